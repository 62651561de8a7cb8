"""Which files of a folder are images."""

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
TABLES = (".csv", ".tsv", ".xlsx")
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
    groups: list[str] | None = None  # each image's, or empty
    # By their titles, a table's unused columns that look like groups, or like splits.
    likely_groups: dict[str, list[str]] = field(default_factory=dict)
    likely_splits: list[str] = field(default_factory=list)


def composed(text: str) -> str:
    """One spelling of accented letters, which macOS stores decomposed in file names."""
    return unicodedata.normalize("NFC", text)


def find_images(root: Path, with_masks: bool = False) -> tuple[list[str], list[str]]:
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
            annotates = not with_masks and name == "masks" and "images" in subfolders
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


def find_files(root: Path, *leave_out: Path | None) -> tuple[list[str], list[str], list[str]]:
    """The images and masks but for those below `leave_out`, the other files, and notes on those."""
    paths, skipped = find_images(root, with_masks=True)
    for folder in filter(None, leave_out):
        paths, skipped = (
            [path for path in found if not (root / path).is_relative_to(folder)]
            for found in (paths, skipped)
        )
    notes = [_skipped_note(skipped)] if skipped else []
    if not paths:
        remedy = "Give PNG, JPEG, TIFF, BMP or WebP files."
        raise PmaeError(" ".join([f"{root} holds no image.", *notes, remedy]))
    return paths, skipped, notes
