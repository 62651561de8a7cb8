"""Instance masks at the model's size, from label images or COCO files, made once and cached."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pmae.data import coco
from pmae.data.decoding import stamp, tidy, write_rows
from pmae.data.listing import composed, find_images, wrapper_depth
from pmae.data.parallel import in_parallel
from pmae.data.pixels import read_mask
from pmae.errors import PmaeError, some
from pmae.files import cache_folder, digest

FORMAT_VERSION = 1
Size = tuple[int, int]
Readers = dict[int, Callable[[], np.ndarray]]  # for the rows that have a mask


def _cached(
    files: Sequence[Path],
    names: Sequence[str],
    what: object,
    side: int,
    find: Callable[[], Readers],
) -> np.ndarray:
    """Mapped masks [N, S, S] for the images `names`. They depend on `files` and on `what`."""
    where = os.path.commonpath(files)

    def rows() -> Iterator[np.ndarray]:
        readers, blank, problems = find(), np.zeros((side, side), np.uint8), []
        read = in_parallel(lambda row: readers.get(row, blank.copy)(), range(len(names)), "Masks")
        for name, mask in zip(names, read, strict=True):
            if isinstance(mask, str):
                problems.append(f"{name} ({mask})")
            else:
                yield mask
        if problems:
            raise PmaeError(
                f"Cannot use {len(problems):,} of the masks in {where}: {some(problems, 20)}.\n"
                "Save each at the size of its image as that is shown, after any EXIF rotation."
            )

    folder = cache_folder() / "masks" / f"{digest(where)}-{side}"
    key = digest([FORMAT_VERSION, names, what, [(str(file), stamp(file)) for file in files]])
    if not (path := folder / f"{key}.bin").exists():
        write_rows(path, rows())
        tidy(folder, key)
    return np.memmap(path, np.uint8, "r", shape=(len(names), side, side))


def from_label_images(
    folder: Path, paths: Sequence[str], sizes: Sequence[Size], side: int
) -> np.ndarray:
    """Each image's label image. One that has none gets no instances."""

    def names(files: Sequence[str]) -> list[str]:
        depth = wrapper_depth(list(files))
        return [composed(os.path.splitext(file.split("/", depth)[-1])[0]) for file in files]

    files, _ = find_images(folder)
    by_name = dict(zip(names(files), files, strict=True))
    by_name = {re.sub("_(mask|segmentation)$", "", k): v for k, v in by_name.items()} | by_name
    found = {row: by_name[name] for row, name in enumerate(names(paths)) if name in by_name}
    if not found:
        raise PmaeError(
            f"No file in {folder} is named as an image is. Name each mask as its image, or give "
            "the images' own folder as the dataset."
        )
    readers: Readers = {
        row: partial(read_mask, folder / file, side, sizes[row]) for row, file in found.items()
    }
    shown = [found.get(row, path) for row, path in enumerate(paths)]
    return _cached([folder / f for f in found.values()], shown, sizes, side, lambda: readers)


def from_coco(
    files: Sequence[Path], names: Sequence[str], sizes: Sequence[Size] | None, side: int
) -> np.ndarray:
    """The objects that `files` give each of the images `names`, whose `sizes` they must have."""

    def find() -> Readers:
        return {
            row: partial(coco.draw, entry, side, sizes[row] if sizes else None)
            for row, entry in coco.match(files, names).items()
        }

    return _cached(files, names, sizes, side, find)
