"""A folder of image files as an `ImageSet`."""

from pathlib import Path

import numpy as np

from pmae.config import Config
from pmae.data import coco
from pmae.data.decoding import Index, decode_files
from pmae.data.imageset import SPLITS, UNLABELLED, ImageSet
from pmae.data.labels import apply_table
from pmae.data.listing import Listing, list_folder
from pmae.data.masks import from_coco, from_label_images
from pmae.data.resize import Shape
from pmae.errors import some
from pmae.files import absolute


def _mask_source(root: Path, config: Config) -> Path | None:
    """The COCO file or the folder of label images that was given, or that lies beside `images`."""
    if config.masks:
        return absolute(config.masks)
    return root / "masks" if (root / "images").is_dir() and (root / "masks").is_dir() else None


def _read_masks(
    root: Path, source: Path | None, paths: list[str], index: Index, side: int
) -> np.ndarray | None:
    if source and source.is_dir():
        return from_label_images(source, paths, index.sizes, side)
    files = [source] if source else coco.annotation_files(root)
    return from_coco(files, paths, index.sizes, side) if files else None


def _label_array(
    labels: list[tuple[str, ...] | None], multilabel: tuple[str, ...]
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """One list of classes serves all splits, so a class that one lacks shifts no index."""
    classes = multilabel or tuple(sorted({names[0] for names in labels if names}))
    if not classes:
        return None, ()
    if multilabel:
        flags = [[UNLABELLED if n is None else c in n for c in classes] for n in labels]
        return np.array(flags, np.int64), classes
    indices = {name: index for index, name in enumerate(classes)}
    return np.array([indices[n[0]] if n else UNLABELLED for n in labels], np.int64), classes


def _settle_splits(listing: Listing) -> None:
    """In a labelled set, an unlabelled image cannot be scored, so it leaves val and test."""
    if all(labels is None for labels in listing.labels):
        return
    for row, labels in enumerate(listing.labels):
        if labels is None and listing.splits[row] != "train":
            listing.splits[row] = None


def _notes(data: ImageSet, index: Index, shape: Shape, outside: list[str]) -> list[str]:
    notes = []
    if index.problems:
        notes.append(f"Left out {len(index.problems):,} unreadable: {some(list(index.problems))}.")
    if any(tuple(size) != (data.size, data.size) for size in index.sizes):
        notes.append(f"Resized to {data.size} px on the shorter side, keeping the central square.")
    if data.channels == 1 and not index.grey:
        notes.append("Colour images were made grey, as the run's images were.")
    if data.levels:
        source = "the run's scale" if shape.levels else "this folder's own range"
        notes.append(f"Deep grey values span {data.levels[0]:g} to {data.levels[1]:g}: {source}.")
    if index.stacks:
        notes.append(f"{index.stacks:,} TIFF files have several pages. Only the first is read.")
    if outside:
        notes.append(
            f"{len(outside):,} images are in no split, and can only be embedded: {some(outside)}."
        )
    if data.labels is not None and (
        bare := len(data.splits["train"]) - len(data.labelled("train"))
    ):
        notes.append(f"{bare:,} training images have no label. They pre-train, and are not probed.")
    return notes


def read_folder(root: Path, config: Config, shape: Shape, with_masks: bool = True) -> ImageSet:
    """Read class folders, or the table `config.labels`, or no labels at all."""
    source, is_coco = _mask_source(root, config), bool(coco.annotation_files(root))
    listing = list_folder(root, source, root / "annotations" if is_coco else None)
    if is_coco:
        coco.apply_layout(listing)
    if config.labels:
        table = Path(config.labels).expanduser()
        apply_table(listing, table, config.file_column, config.label_column)
    _settle_splits(listing)
    images, index, levels = decode_files(root, listing.paths, shape, config.skip_bad)
    kept = [row for row, path in enumerate(listing.paths) if path not in index.problems]
    paths = [listing.paths[row] for row in kept]
    splits = np.array([listing.splits[row] or "" for row in kept])
    labels, classes = _label_array([listing.labels[row] for row in kept], listing.multilabel)
    data = ImageSet(
        name=root.name,
        images=images,
        digests=np.array(index.digests, np.uint64),
        splits={split: np.flatnonzero(splits == split) for split in SPLITS},
        labels=labels,
        classes=classes,
        masks=_read_masks(root, source, paths, index, images.shape[1]) if with_masks else None,
        paths=tuple(paths),
        levels=levels,
    )
    outside = [paths[row] for row in np.flatnonzero(splits == "")]
    return data.with_notes(*listing.notes, *_notes(data, index, shape, outside))
