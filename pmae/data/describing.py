"""What pmae understood of a data set, in words."""

import numpy as np

from pmae.data.imageset import ImageSet
from pmae.errors import plural, some

MOST_CLASSES = 30


def class_counts(data: ImageSet) -> np.ndarray:
    """The labelled images [splits, classes]."""
    assert data.labels is not None
    labels = [data.labels[data.labelled(split)] for split in data.splits]
    if data.multilabel:
        return np.array([part.sum(axis=0) for part in labels])
    return np.array([np.bincount(part, minlength=len(data.classes)) for part in labels])


def copied_rows(data: ImageSet) -> np.ndarray:
    """Those that have a copy, with the copies of a picture side by side."""
    _, picture, counts = np.unique(data.copies, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(counts[picture] > 1)
    return rows[np.argsort(picture[rows], kind="stable")]


def describe(data: ImageSet, most_classes: int = MOST_CLASSES) -> list[str]:
    """The splits, the pixels, the classes with their counts, and then every note of the reader."""
    splits = ", ".join(
        f"{len(rows):,} {split}{' (cut from train)' if split in data.cut else ''}"
        for split, rows in data.splits.items()
    )
    low, high = data.levels or (0, 255)
    pixels = (
        f"{data.size} px, {plural(data.channels, 'channel')}, on a scale of {low:g} to {high:g}"
    )
    lines = [f"{data.name}: {splits}; {len(data.classes)} classes; {pixels}."]
    if data.labels is None:
        lines.append("There are no labels.")
    else:
        counts = zip(data.classes, class_counts(data).T, strict=True)
        listed = [f"{name} ({'/'.join(f'{n:,}' for n in each)})" for name, each in counts]
        what = "Labels, several to an image" if data.multilabel else "Classes"
        lines.append(f"{what} (train/val/test): {some(listed, most_classes)}.")
    if data.masks is not None:
        objects = data.masks.max(axis=(1, 2))
        lines.append(
            f"Masks show objects in {plural(int((objects > 0).sum()), 'image')}, and at most "
            f"{objects.max()} in one."
        )
    copies, leaked = len(copied_rows(data)), [len(data.leaked(s)) for s in ("val", "test")]
    if copies:
        lines.append(
            f"{copies:,} images are copies of one another, exact or saved anew. {leaked[0]:,} of "
            f"val and {leaked[1]:,} of test have one in an earlier split, and are not scored."
        )
    return [*lines, *data.notes]
