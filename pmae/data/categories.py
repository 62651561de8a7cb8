"""The categories of a COCO file's objects, as the labels of its images."""

from collections.abc import Sequence
from pathlib import Path

from pmae.cache import read_value, write_value
from pmae.data import coco
from pmae.data.decoding import stamp
from pmae.data.listing import Listing
from pmae.files import cache_folder, digest

FORMAT_VERSION = 1


def _in_each(files: Sequence[Path], paths: Sequence[str]) -> list[list[str] | None]:
    """None for an image that no file lists. It is cached, since a large file is slow to parse."""
    key = digest([FORMAT_VERSION, paths, [(str(file), stamp(file)) for file in files]])
    if (found := read_value(cache := cache_folder() / "categories" / f"{key}.json")) is None:
        found = [None] * len(paths)
        for row, entry in coco.match(files, paths, required=False).items():
            found[row] = sorted({a["category"] for a in entry.annotations} - {None})
        write_value(cache, found)
    return found


def apply_categories(listing: Listing, files: Sequence[Path]) -> bool:
    """Label each image with its objects' categories, and return whether there are two or more.

    COCO and Pascal VOC keep their test labels secret, and results are reported on their val.
    """
    found = _in_each(files, listing.paths)
    if len(classes := sorted({name for names in found for name in names or ()})) < 2:
        return False
    pairs = list(zip(listing.splits, found, strict=True))
    labelled = {split for split, names in pairs if names}  # a split with no object is unannotated
    listing.labels = [None if n is None or s not in labelled else tuple(n) for s, n in pairs]
    listing.multilabel = tuple(classes)
    listing.notes.append(f"The labels are the {len(classes)} categories of the annotated objects.")
    if labelled == {"train", "val"}:
        moved: dict[str | None, str] = {"train": "train", "val": "test"}
        listing.splits = [moved.get(split) for split in listing.splits]
        listing.notes.append("The validation split serves as test.")
    return True
