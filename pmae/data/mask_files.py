"""Which image files of a folder are masks, and of which image."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from pmae.data.listing import composed, find_images, wrapper_depth
from pmae.data.pixels import read_for_display
from pmae.errors import PmaeError, plural, some

ROLE = r"masks?|labels?|annotations?|trimaps?|seg|segmentations?(class|object)?|gt|ground.?truth"
PICTURE = r"images?|imgs?|jpegimages"
MASK_FOLDER = re.compile(rf"(?i)((?<![a-z])({ROLE}|gtfine|gtcoarse|manual)|annot)(?![a-z])")
MASK_NAME = re.compile(rf"(?i)[-_. ](cp_)?({ROLE}|flows)([-_ ]?\d+)?$|^({ROLE})[-_ ]")
IMAGE_NAME = re.compile(rf"(?i)[-_. ]({PICTURE})$|^({PICTURE})[-_ ]")


@dataclass
class MaskFiles:
    images: list[str]  # what is left of the folder's files
    of_image: dict[str, list[Path]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _stem(path: str) -> str:
    return composed(path.rpartition("/")[2].rpartition(".")[0]).casefold()


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


@cache
def _places(folder: str) -> frozenset[str]:
    """A path's folders, without the words that say whether they hold images or masks."""
    plain = re.sub(rf"(?<![a-z])({ROLE}|{PICTURE})(?![a-z])", "", composed(folder).casefold())
    plain = re.sub(r"annot\b", "", plain)
    return frozenset(part.strip("-_. ") for part in plain.split("/")) - {""}


def pair(masks: Sequence[str], images: Sequence[str]) -> dict[str, str]:
    """The image of each mask that has exactly one: by its name, and then by its folders."""
    by_stem, beside = defaultdict(list), defaultdict(list)
    for image in images:
        for stem in {_stem(image), IMAGE_NAME.sub("", _stem(image))}:
            by_stem[stem].append(image)
        beside[_folder(_folder(image))].append(image)
    depth, image_depth, pairs = wrapper_depth(list(masks)), wrapper_depth(list(images)), {}
    for mask in masks:
        folder, stem = _folder(mask), _stem(mask)
        needed = _places("/".join(folder.split("/")[depth:]))
        shorter = MASK_NAME.sub("", stem), re.sub(r"_[a-z]+$", "", stem)
        names = stem, *shorter, folder.rpartition("/")[2].casefold()
        found = next((by_stem[name] for name in names if name in by_stem), [])
        if len(found) != 1 or found[0].count("/") > image_depth:
            found = [i for i in found if needed <= _places(_folder(i)) | {_stem(i)}]
        if len(found) > 1:
            shared = {i: len(_places(folder) & _places(_folder(i))) for i in found}
            found = [i for i in found if shared[i] == max(shared.values())]
        if not found and _folder(folder):  # ID/masks/ has a file for each object of ID/images/
            found = beside[_folder(folder)]
        if len(found) == 1:
            pairs[mask] = found[0]
    return pairs


def _look_like_masks(root: Path, paths: Sequence[str], most_values: int = 256) -> bool:
    """Whether most of a few of these files are made of flat areas."""
    votes = []
    for path in paths[:: max(1, len(paths) // 5)]:
        with suppress(Exception):  # decoding will name it
            values = np.asarray(read_for_display(root / path).convert("L"))
            flat = np.mean(values[:, 1:] == values[:, :-1]) > 0.6
            votes.append(flat and len(np.unique(values)) <= most_values)
    return 2 * sum(votes) > len(votes)


def _in_mask_folders(root: Path, paths: list[str], layout: str, given: bool) -> set[str]:
    """`masks` beside `images` holds masks. Any other such name must be borne out by the files."""
    depth, by_folder = wrapper_depth(paths), defaultdict(list)
    for path in paths:
        by_folder[_folder(path)].append(path)
    every = {"/".join(f.split("/")[:n]) for f in by_folder for n in range(f.count("/") + 2)}
    pictured = {_folder(f) for f in every if re.fullmatch(f"(?i){PICTURE}", f.rpartition("/")[2])}
    groups: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for folder, files in by_folder.items():
        parts = folder.split("/")
        first = depth + (layout == "classes")
        named = [n for n in range(first, len(parts)) if MASK_FOLDER.search(parts[n])]
        if named:
            groups[parts[named[-1]], "/".join(parts[: named[-1]]) in pictured] += files
    masks: set[str] = set()
    for (name, beside_images), files in groups.items():
        others = sorted(set(paths) - set(files))
        paired = beside_images or 2 * len(pair(files, others)) >= len(files)
        if (beside_images and name.lower() == "masks") or (
            others
            and _look_like_masks(root, files, 256 if paired else 32)
            and (beside_images or not _look_like_masks(root, others, 32))
        ):
            # Cityscapes' folder is no class. DRIVE's `1st_manual` is one, unless beside `images`.
            sure = beside_images or (paired and "manual" not in name.lower())
            if given or sure or name.lower() in ("gtfine", "gtcoarse"):
                masks.update(files)
            elif layout == "auto":
                raise PmaeError(
                    f"In {root}, {name} may hold masks or a class. Say which, with --masks and "
                    "that folder, or with --layout classes or --layout splits."
                )
    return masks


def _named_as_masks(paths: Sequence[str]) -> list[str]:
    """Files such as `NAME_mask.png`, if most of them have their `NAME.png`."""
    named = [path for path in paths if MASK_NAME.search(_stem(path))]
    paired = named and pair(named, sorted(set(paths) - set(named)))
    return named if 2 * len(paired) >= len(named) else []


def _refuse_unnamed(root: Path, paths: list[str]) -> None:
    """One of two folders with the same file names may hold the masks of the other, or a class."""
    depth, tops = wrapper_depth(paths), defaultdict(list)
    for path in paths:
        tops["/".join(path.split("/")[: depth + 1])].append(path)
    stems = [{_stem(path) for path in files} for files in tops.values()] if len(tops) == 2 else []
    if stems and len(stems[0] & stems[1]) > 0.9 * min(map(len, stems)):
        flat = [top for top, files in tops.items() if _look_like_masks(root, files, 8)]
        if len(flat) == 1 and len(tops[flat[0]]) > 1:
            raise PmaeError(
                f"{root / flat[0]} may hold masks, or a class. Say which, with --masks "
                f"{root / flat[0]} or with --layout classes."
            )


def separate(root: Path, paths: list[str], given: Path | None, layout: str = "auto") -> MaskFiles:
    """Take the masks out of a folder's `paths`. Those in `given` are used in place of any other."""
    found = _in_mask_folders(root, paths, layout, bool(given))
    named, notes = _named_as_masks([path for path in paths if path not in found]), []
    if named and _look_like_masks(root, named):
        found.update(named)
    elif named and not given:
        notes.append(f"Named as masks, and read as images since they look so: {some(named)}.")
    base, used = root, sorted(found)
    if given:
        base, used = given, find_images(given, with_masks=True)[0]
        real, top = given.resolve(), root.resolve()
        used = _named_as_masks(used) or ([] if top.is_relative_to(real) else used)
        within = {os.path.relpath(real / path, top).replace(os.sep, "/") for path in used}
        if real.is_relative_to(top) or top.is_relative_to(real):
            base, used = root, sorted(within & set(paths) or within)
            found.update(used)
    elif not found and layout == "auto":
        _refuse_unnamed(root, paths)
    images = [path for path in paths if path not in found]
    pairs = pair([path for path in used if not _stem(path).endswith("_flows")], images)
    if given and not pairs:
        raise PmaeError(
            f"No file in {given} is named as an image is. Name each mask as its image, or as "
            "NAME_mask, or give the images' own folder as the dataset."
        )
    files = MaskFiles(images, notes=notes)
    for mask, image in pairs.items():
        files.of_image.setdefault(image, []).append(base / mask)
    if pairs:
        mask, image = next(iter(pairs.items()))
        notes.append(
            f"Read as masks of {plural(len(files.of_image), 'image')}: "
            f"{plural(len(pairs), 'file')}, such as {mask} for {image}."
        )
    if unused := sorted((found | set(used)) - set(pairs)):
        notes.append(
            f"Left out, as masks that go with no one image ({len(unused):,}): {some(unused)}."
        )
    return files
