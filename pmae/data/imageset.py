"""`ImageSet`: a data set at the size that the model sees, however it was stored."""

import dataclasses
import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pmae.data.copies import shared_digests
from pmae.errors import some

SPLITS = ("train", "val", "test")
HELD_OUT_SHARE = 0.1
UNLABELLED = -1


def pixel_digest(image: np.ndarray) -> int:
    """A 64-bit hash of one image's pixels."""
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(image).data).digest()[:8], "little")


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Images in the source's order, and the rows that belong to each split.

    A split lists its rows in the order of their digests. So nothing that follows from a split,
    from the fingerprint to the batches, depends on the order of the source.
    """

    name: str
    images: np.ndarray  # [N, S, S, C] from 0 to 255: uint8, or float32 for deeper images
    digests: np.ndarray  # [N] `pixel_digest` of each image before it was resized
    splits: dict[str, np.ndarray]
    labels: np.ndarray | None = None  # [N] class indices or [N, classes] flags, or UNLABELLED
    classes: tuple[str, ...] = ()
    masks: np.ndarray | None = None  # [N, S, S] uint8: each image's objects from 1, and else 0
    paths: tuple[str, ...] | None = None
    levels: tuple[float, float] | None = None  # the values of deep images that became 0 and 255
    no_data: float | None = None  # the value that marks a missing pixel in those
    cut: tuple[str, ...] = ()  # the splits that were cut from train
    notes: tuple[str, ...] = field(default=())  # what the user should know about the reading
    groups: np.ndarray | None = None  # [N] numbers, shared by the images of a patient or the like
    likely_groups: dict[str, np.ndarray] = field(default_factory=dict)  # by a table's titles
    likely_splits: tuple[str, ...] = ()
    cropped: bool = False  # an image that is not square would be cut to its central square
    stretched: bool = False  # some were squeezed into a square
    root: Path | None = None  # the folder that `paths` are in
    annotations: tuple[Path, ...] = ()  # the COCO files whose categories are the labels
    originals: tuple[np.ndarray, ...] = ()  # or the arrays, before they were resized
    memo: dict[str, np.ndarray] = field(default_factory=dict, repr=False)  # of the images alone

    def __post_init__(self) -> None:
        ordered = {}
        for split in SPLITS:
            rows = np.asarray(self.splits.get(split, ()), dtype=np.int64)
            ordered[split] = rows[np.lexsort(self._identities(rows).T[::-1])]
        object.__setattr__(self, "splits", ordered)

    def _identities(self, rows: np.ndarray) -> np.ndarray:
        """Each row's digest and labels, side by side."""
        columns = [self.digests[rows].astype("<u8").view("<i8")]
        if self.labels is not None:
            columns.append(self.labels[rows])
        return np.column_stack(columns).astype("<i8")

    @property
    def size(self) -> int:
        return int(self.images.shape[1])

    @property
    def channels(self) -> int:
        return int(self.images.shape[3])

    @property
    def multilabel(self) -> bool:
        return self.labels is not None and self.labels.ndim == 2

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the pixels, labels and splits, whatever the order of the rows."""
        whole = hashlib.sha256(b"stretched" * self.stretched)
        for split, rows in self.splits.items():
            whole.update(f"{split}:{len(rows)}".encode() + self._identities(rows).tobytes())
            if self.groups is not None:
                whole.update(self.groups[rows].astype("<i8").tobytes())
        return whole.hexdigest()[:16]

    @property
    def images_fingerprint(self) -> str:
        """Identifies the images, whatever their labels and splits."""
        return hashlib.sha256(np.sort(self.digests).astype("<u8").tobytes()).hexdigest()[:16]

    @cached_property
    def masks_fingerprint(self) -> str | None:
        """Identifies the training images' masks, or is None if they show no object."""
        rows = self.splits["train"]
        if self.masks is None or not any(self.masks[row].any() for row in rows):
            return None
        digests = np.array([pixel_digest(self.masks[row]) for row in rows], "<u8")
        return hashlib.sha256(digests.tobytes()).hexdigest()[:16]

    @cached_property
    def most_objects(self) -> int:
        """The highest number in any mask."""
        return 0 if self.masks is None else int(self.masks.max())

    def labelled(self, split: str) -> np.ndarray:
        """The rows of `split` that have labels."""
        rows = self.splits[split]
        if self.labels is None:
            return rows[:0]
        known = self.labels[rows] != UNLABELLED
        return rows[known.all(axis=1) if self.multilabel else known]

    @property
    def copies(self) -> np.ndarray:
        """[N] digests, of which the copies of a picture share one however they were saved."""
        if "copies" not in self.memo:
            self.memo["copies"] = shared_digests(self.images, self.digests)
        return self.memo["copies"]

    @property
    def test_depends_on_train(self) -> bool:
        """The user's own val may keep patients apart, which a test cut from train does not."""
        return self.cut == ("test",) and self.groups is None and len(self.splits["val"]) > 0

    def leaked(self, split: str) -> np.ndarray:
        """The rows of `split` that have a copy in an earlier one."""
        earlier = [self.splits[name] for name in SPLITS[: SPLITS.index(split)]]
        rows = self.splits[split]
        if not (earlier and len(rows)):
            return rows[:0]
        return rows[np.isin(self.copies[rows], self.copies[np.concatenate(earlier)])]

    def scored(self, split: str) -> np.ndarray:
        """The rows of `split` that a probe is fitted on or scored on."""
        rows = self.labelled(split)
        return rows[~np.isin(rows, self.leaked(split))] if len(rows) else rows

    def name_of(self, row: int) -> str:
        """Its path, or its place among an array's images: train's first, then val's and test's."""
        return self.paths[row] if self.paths else f"row {row}"

    def limited(self, limit: int | None) -> "ImageSet":
        """At most `limit` images of each split. The digests' order makes this a random sample."""
        return dataclasses.replace(self, splits={s: r[:limit] for s, r in self.splits.items()})

    def with_notes(self, *notes: str) -> "ImageSet":
        return dataclasses.replace(self, notes=self.notes + notes)

    def with_scorable_splits(self) -> "ImageSet":
        """In a labelled set, val and test keep only what a classifier of train can be scored on."""
        splits, notes = dict(self.splits), []
        for split in SPLITS[1:] if self.labels is not None else ():
            splits[split] = self.labelled(split)
            if self.multilabel or self.labels is None or not len(self.labelled("train")):
                continue
            own = np.unique(self.labels[splits[split]])
            if new := [self.classes[k] for k in np.setdiff1d(own, self.labels[splits["train"]])]:
                outcome = "so they can only be answered wrongly"
                if len(new) == len(own):
                    splits[split], outcome = splits[split][:0], "and no other, so it is not scored"
                notes.append(
                    f"The {split} split has classes that train lacks, {outcome}: {some(new)}."
                )
        outside = np.setdiff1d(np.arange(len(self.images)), np.concatenate([*splits.values()]))
        if len(outside):
            names = f": {some([self.paths[row] for row in outside])}" if self.paths else ""
            notes.append(
                f"{len(outside):,} images are in no split, and can only be embedded{names}."
            )
        if self.labels is not None and (bare := len(splits["train"]) - len(self.labelled("train"))):
            notes.append(
                f"{bare:,} training images have no label. They pre-train, and are not probed."
            )
        return dataclasses.replace(self, splits=splits).with_notes(*notes) if notes else self

    def with_all_splits(self, exact: bool = False) -> "ImageSet":
        """Cut each missing split from train: a tenth of each class, chosen by digest.

        Copies of a picture stay together, or if `exact` those with its very pixels. A class keeps
        at least one image in train.
        """
        if self.labels is None:
            return self
        missing = [split for split in SPLITS[1:] if not len(self.labelled(split))]
        rows, units = self.labelled("train"), self.digests if exact or not missing else self.copies
        strata = np.zeros(len(rows)) if self.multilabel else self.labels[rows]
        by_class = [np.unique(units[rows[strata == k]]) for k in np.unique(strata)]
        splits, cut = dict(self.splits), []
        for turn, split in enumerate(missing):
            chosen = [self.digests[:0]]
            for digests in by_class:
                count = max(1, round(HELD_OUT_SHARE * len(digests)))
                if (turn + 1) * count < len(digests):
                    chosen.append(digests[turn * count : (turn + 1) * count])
            held = np.isin(units[splits["train"]], np.concatenate(chosen))
            if held.any():
                splits[split], splits["train"] = splits["train"][held], splits["train"][~held]
                cut.append(split)
        return dataclasses.replace(self, splits=splits, cut=tuple(cut))

    def describe(self) -> dict[str, Any]:
        """The `data` entry of a record."""
        return {
            "name": self.name,
            "fingerprint": self.fingerprint,
            "classes": list(self.classes),
            **{split: len(rows) for split, rows in self.splits.items()},
            "cut_from_train": list(self.cut),
            "channels": self.channels,
            **({} if self.groups is None else {"groups": len(np.unique(self.groups))}),
        }
