"""Which files of a folder are images, and what their places say about split and class."""

import os
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pmae.errors import PmaeError, some

SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".jp2", ".avif"),
}
CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"}
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass
class Listing:
    """For each image: its path below the folder, its split if any, and its labels if known."""

    paths: list[str]
    splits: list[str | None]
    labels: list[tuple[str, ...] | None]
    multilabel: tuple[str, ...] = ()  # the classes, where an image may have several
    notes: list[str] = field(default_factory=list)


def composed(text: str) -> str:
    """One spelling of accented letters, which macOS stores decomposed in file names."""
    return unicodedata.normalize("NFC", text)


def find_images(root: Path) -> tuple[list[str], list[str]]:
    """The sorted paths of the images below `root`, and of the files and folders passed over."""

    def refuse(error: OSError) -> None:
        raise PmaeError(f"Cannot list {error.filename}: {error.strerror}.")

    images: list[str] = []
    skipped: list[str] = []
    for folder, subfolders, files in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        prefix = "".join(f"{part}/" for part in here.relative_to(root).parts)
        for name in list(subfolders):
            loops = (here / name).is_symlink() and any(
                (here / name).samefile(above) for above in (here, *here.parents)
            )
            annotates = name == "masks" and "images" in subfolders
            if name.startswith(".") or name in CLUTTER or loops or annotates:
                subfolders.remove(name)
                skipped.append(f"{prefix}{name}/")
        for name in files:
            is_image = not name.startswith(".") and os.path.splitext(name)[1].lower() in SUFFIXES
            (images if is_image else skipped).append(prefix + name)
    return sorted(images), sorted(skipped)


def _skipped_note(skipped: list[str]) -> str:
    def kind_of(path: Path) -> str:
        return "._*" if path.name.startswith("._") else path.suffix.lower() or path.name

    kinds = Counter(kind_of(Path(path)) for path in skipped)
    listed = some([f"{kind} ×{n}" if n > 1 else kind for kind, n in kinds.most_common()], 8)
    return f"Skipped {len(skipped):,} hidden or non-image entries: {listed}."


def wrapper_depth(paths: list[str]) -> int:
    """How many leading folders all paths share, such as `images/`, before any split's."""
    depth = 0
    for names in zip(*(path.split("/")[:-1] for path in paths), strict=False):
        if len(set(names)) > 1 or names[0].lower() in SPLIT_NAMES:
            break
        depth += 1
    return depth


def _tiny_imagenet_labels(listing: Listing, root: Path, base: Path) -> None:
    """Tiny ImageNet keeps val and test in `images/` folders, and val's labels in a file."""
    annotations = base / "val" / "val_annotations.txt"
    if not annotations.exists():
        return
    rows = [line.split() for line in annotations.read_text("utf-8-sig").splitlines()]
    labels = {base / "val" / "images" / row[0]: (row[1],) for row in rows if len(row) > 1}
    for index, (path, split) in enumerate(zip(listing.paths, listing.splits, strict=True)):
        if split != "train" and listing.labels[index] == ("images",):
            listing.labels[index] = labels.get(root / path)


def list_folder(root: Path, *leave_out: Path | None) -> Listing:
    """Read the layout `[SPLIT/][CLASS/]…/FILE`, but for the images below `leave_out`."""
    paths, skipped = find_images(root)
    for folder in filter(None, leave_out):
        paths, skipped = (
            [path for path in found if not (root / path).is_relative_to(folder)]
            for found in (paths, skipped)
        )
    notes = [_skipped_note(skipped)] if skipped else []
    if not paths:
        raise PmaeError(
            " ".join(
                [f"{root} holds no image.", *notes, "Give PNG, JPEG, TIFF, BMP or WebP files."]
            )
        )
    depth = wrapper_depth(paths)
    places = [path.split("/")[depth:-1] for path in paths]
    tops = {SPLIT_NAMES.get(place[0].lower()) for place in places if place}
    # Without `train`, a folder named `valid` beside one named `invalid` is a class.
    if "train" in tops or (tops and None not in tops):
        splits = [SPLIT_NAMES.get(place[0].lower()) if place else None for place in places]
        places = [place[1:] if split else [] for place, split in zip(places, splits, strict=True)]
    else:
        splits = ["train"] * len(paths)
    labels = [(composed(place[0]),) if place else None for place in places]
    listing = Listing(paths, splits, list(labels), notes=notes)
    _tiny_imagenet_labels(listing, root, root.joinpath(*paths[0].split("/")[:depth]))
    return listing
