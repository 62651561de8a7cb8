"""Groups of images, such as a patient's, which must stay on one side of every split."""

import dataclasses
import re
import shlex
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from pmae.data.imageset import HELD_OUT_SHARE, SPLITS, ImageSet
from pmae.errors import PmaeError, plural

GROUP_TITLE = r"(?i)patient|lesion|subject|person|participant|donor|case|slide|study|specimen|group"


def looks_like_groups(title: str, cells: Sequence[str], labels: Sequence[object]) -> bool:
    """By its title, or since it has many values that recur, and mostly under one label."""
    members = defaultdict(list)
    for cell, label in zip(cells, labels, strict=True):
        members[cell].append(label)
    members.pop("", None)
    several = [found for found in members.values() if len(found) > 1]
    if several and len(members) > 2 and re.search(GROUP_TITLE, title):
        return True
    pure = sum(len(set(found)) == 1 for found in several)
    return len(members) >= max(10, 3 * len(set(labels))) and pure > max(4, 0.9 * len(several))


def numbered_groups(cells: Sequence[str], digests: np.ndarray) -> np.ndarray:
    """Each image's group from 0, in the order of the digests. Copies of an image share one."""
    from scipy.sparse import coo_array, csgraph

    images = np.unique(digests, return_inverse=True)[1]
    first: dict[str, int] = {}
    pairs = zip(cells, images, strict=True)
    linked = [first.setdefault(cell.casefold(), image) if cell else image for cell, image in pairs]
    links = coo_array((np.ones(len(images)), (images, linked)), shape=(images.max() + 1,) * 2)
    return csgraph.connected_components(links, directed=False)[1][images]


def folds(
    labels: np.ndarray, groups: np.ndarray, count: int, seed: int = 0
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Up to `count` pairs of train and held-out places, with whole groups and alike in classes."""
    from sklearn.model_selection import StratifiedGroupKFold

    strata = labels if labels.ndim == 1 else np.zeros(len(labels), int)
    count = min(count, len(np.unique(groups)), np.bincount(strata).max())
    shuffled = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    with warnings.catch_warnings(action="ignore"):  # about a class smaller than `count`
        found = [*StratifiedGroupKFold(count).split(labels, strata, shuffled)] if count > 1 else []
    return (fold for fold in found if len(fold[0]) and len(fold[1]))


def with_grouped_splits(data: ImageSet) -> ImageSet:
    """Cut each missing split from train by groups. A group in two given splits keeps the later."""
    assert data.groups is not None
    splits, groups, cut = dict(data.splits), data.groups, []
    for earlier, later in (("val", "test"), ("train", "test"), ("train", "val")):
        shared = np.isin(groups[splits[earlier]], groups[splits[later]])
        if shared.any():
            splits[earlier] = splits[earlier][~shared]
            count = plural(int(shared.sum()), "image")
            data = data.with_notes(f"Left out of {earlier}: {count} whose group is in {later}.")
    data = dataclasses.replace(data, splits=dict(splits))
    if data.labels is None:
        return data
    rows = data.labelled("train")
    if missing := [split for split in SPLITS[1:] if not len(splits[split])]:
        parts = (
            [*folds(data.labels[rows], groups[rows], round(1 / HELD_OUT_SHARE))]
            if len(rows)
            else []
        )
        if len(parts) <= len(missing):
            raise PmaeError(
                f"{data.name} has too few groups to hold some out: {len(np.unique(groups[rows]))} "
                "with labels in train. Give a --group-column with more."
            )
        for split, (_, held) in zip(missing, parts[::-1], strict=False):
            chosen = np.isin(groups[splits["train"]], groups[rows[held]])
            splits[split], splits["train"] = splits["train"][chosen], splits["train"][~chosen]
            cut.append(split)
    return dataclasses.replace(data, splits=splits, cut=tuple(cut))


def refuse_unused_columns(data: ImageSet) -> None:
    """Before anything is scored: a table's column that may make those scores too high."""
    for title in data.likely_splits:
        quoted = shlex.quote(title)
        raise PmaeError(
            f"The column {title!r} may hold your own splits. Keep them with --split-column "
            f"{quoted}, as train, val and test, or pass it over with --ignore-columns {quoted}."
        )
    for title, groups in data.likely_groups.items():
        train, *held_out = (groups[rows] for rows in data.splits.values())
        if np.isin(np.concatenate(held_out), train).any():
            quoted = shlex.quote(title)
            raise PmaeError(
                f"The column {title!r} looks like a patient or specimen, and some are in two "
                f"splits.\nKeep each on one side with --group-column {quoted}, or if it is no such "
                f"thing, add --ignore-columns {quoted}."
            )
