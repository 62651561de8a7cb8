"""Instance masks at the model's size, from label images or COCO files, made once and cached."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pmae.cache import has_rows, read_value, tidy, write_rows, write_value
from pmae.data import coco
from pmae.data.decoding import stamp
from pmae.data.label_images import background_notes, read_objects
from pmae.data.parallel import in_parallel
from pmae.data.resize import Frame
from pmae.errors import PmaeError, by_cause, some
from pmae.files import cache_folder, digest

FORMAT_VERSION = 2
Size = tuple[int, int]
Readers = dict[int, Callable[[], tuple[np.ndarray, set[str]]]]  # for the rows that have a mask
Noted = tuple[np.ndarray, list[str]]  # mapped masks [N, S, S], and what the user should know


def _cached(
    files: Sequence[Path],
    names: Sequence[str],
    what: object,
    frame: Frame,
    find: Callable[[], Readers],
    skip_bad: bool,
) -> Noted:
    """The masks of the images `names`. They depend on `files` and on `what`."""
    where, side, problems = os.path.commonpath(files), frame.side, {}
    remarks: dict[str, list[str]] = {}

    def rows() -> Iterator[np.ndarray]:
        readers, blank = find(), np.zeros((side, side), np.uint8)
        read = in_parallel(
            lambda row: readers[row]() if row in readers else (blank, ()),
            range(len(names)),
            "Masks",
        )
        for name, found in zip(names, read, strict=True):
            if isinstance(found, str):
                problems[name], found = found, (blank, ())
            for remark in found[1]:
                remarks.setdefault(remark, []).append(name)
            yield found[0]
        if problems and not skip_bad:
            raise PmaeError(
                f"Cannot use {len(problems):,} of the masks in {where}: {by_cause(problems)}.\n"
                "Correct them, or do without them by --skip-bad."
            )

    folder = cache_folder() / "masks" / f"{digest(where)}-{side}"
    key = digest([FORMAT_VERSION, frame, names, what, [(str(file), stamp(file)) for file in files]])
    path, noted = folder / f"{key}.bin", folder / f"{key}.json"
    if (notes := read_value(noted)) is None or not has_rows(path):
        write_rows(path, rows())
        notes = [f"Masks that {r} ({len(m):,}): {some(m)}." for r, m in sorted(remarks.items())]
        if problems:  # this is not kept, so that they are tried again
            notes.append(f"Left out {len(problems):,} unusable masks: {by_cause(problems)}.")
        else:
            write_value(noted, notes)
        tidy(folder, key)
    return np.memmap(path, np.uint8, "r", shape=(len(names), side, side)), notes


def read_label_images(
    files: Mapping[str, list[Path]],
    paths: Sequence[str],
    sizes: Sequence[Size],
    frame: Frame,
    background: Collection[int] = (0,),
    skip_bad: bool = False,
) -> Noted:
    """The objects in the `files` of each image. One that has none gets no instances."""
    readers: Readers = {
        row: partial(read_objects, files[path], frame, sizes[row], background)
        for row, path in enumerate(paths)
        if path in files
    }
    every = [file for group in files.values() for file in group]
    top = Path(os.path.commonpath([file.parent for file in every]))
    shown = [files[p][0].relative_to(top).as_posix() if p in files else p for p in paths]
    what = [sizes, sorted(background)]
    masks, notes = _cached(every, shown, what, frame, lambda: readers, skip_bad)
    return masks, notes + background_notes(masks)


def read_coco(
    files: Sequence[Path],
    names: Sequence[str],
    sizes: Sequence[Size] | None,
    frame: Frame,
    skip_bad: bool = False,
) -> Noted:
    """The objects that `files` give each of the images `names`, whose `sizes` they must have."""

    def draw(row: int, entry: coco.Entry) -> tuple[np.ndarray, set[str]]:
        return coco.draw(entry, frame, sizes[row] if sizes else None), set()

    def find() -> Readers:
        return {row: partial(draw, row, entry) for row, entry in coco.match(files, names).items()}

    masks, notes = _cached(files, names, sizes, frame, find, skip_bad)
    listed = some([f"{file.parent.name}/{file.name}" for file in files])
    return masks, [f"Masks come from {listed}.", *notes]
