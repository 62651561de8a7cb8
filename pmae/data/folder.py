"""A folder of image files as an `ImageSet`."""

import dataclasses
from contextlib import suppress
from pathlib import Path

import numpy as np

from pmae.config import Config
from pmae.data import coco
from pmae.data.categories import apply_categories
from pmae.data.decoding import decode_files, pixel_notes
from pmae.data.groups import numbered_groups
from pmae.data.imageset import SPLITS, UNLABELLED, ImageSet
from pmae.data.layout import read_layout
from pmae.data.listing import TABLES, Listing, find_files
from pmae.data.mask_files import separate
from pmae.data.masks import read_coco, read_label_images
from pmae.data.resize import Frame, Shape
from pmae.data.split_tables import apply_tables
from pmae.errors import PmaeError, some
from pmae.files import absolute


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


def _without_placeholders(listing: Listing) -> None:
    """Other loaders want unlabelled images in a folder such as `test/unknown/`."""
    found: dict[str | None, set[str]] = {split: set() for split in (*SPLITS, None)}
    for split, names in zip(listing.splits, listing.labels, strict=True):
        found[split].update(names or ())
    for split in SPLITS[1:]:
        if len(found[split]) == 1 and found["train"] and not found[split] & found["train"]:
            pairs = zip(listing.splits, listing.labels, strict=True)
            listing.labels = [None if own == split else names for own, names in pairs]
            listing.notes.append(
                f"All of {split} is {min(found[split])!r}, which train lacks, so it is unlabelled."
            )


def read_one_image(path: Path, config: Config, shape: Shape) -> ImageSet:
    images, index, levels = decode_files(path.parent, [path.name], shape, config)
    return ImageSet(
        name=path.name,
        images=images,
        digests=np.array(index.digests, np.uint64),
        splits={"train": np.arange(1)},
        paths=(path.name,),
        levels=levels,
        no_data=config.no_data,
        root=path.parent,
        notes=tuple(pixel_notes(index, shape, images, levels)),
    )


def read_folder(root: Path, config: Config, shape: Shape, with_masks: bool = True) -> ImageSet:
    """The labels are class folders, the table `config.labels`, COCO's categories, or absent."""
    given, annotations = (
        absolute(config.masks) if config.masks else None,
        coco.annotation_files(root),
    )
    paths, others, notes = find_files(root, root / "annotations" if annotations else None)
    files = separate(root, paths, given if given and given.is_dir() else None, config.layout)
    by_coco = annotations and config.layout == "auto"
    listing = read_layout(
        root, files.images, "flat" if by_coco else config.layout, bool(config.labels)
    )
    if by_coco:
        coco.apply_layout(listing, annotations)
    if config.labels:
        columns = config.file_column, config.label_column, config.split_column, config.group_column
        apply_tables(listing, root, absolute(config.labels), *columns, config.ignore_columns)
        if (config.group_column or config.split_column) and all(n is None for n in listing.labels):
            listing.labels = read_layout(root, files.images, config.layout).labels
    elif tables := [name for name in others if name.lower().endswith(TABLES)]:
        notes.append(f"Labels in {some(tables, 3)} would be read only with --labels.")
    _without_placeholders(listing)
    # A run of 7959873 resumes without categories, which it did not read, and is scored with them.
    wants_labels = not (config.labels or any(listing.labels) or config.layout == "flat")
    wants_labels &= shape.fixed or not shape.as_released
    by_files = files.of_image and not (given and given.is_file())
    if given and given.is_file():
        annotations = [given]
    elif not annotations and (wants_labels or (with_masks and not by_files)):
        annotations = coco.other_files(root, others)
    labelling = []
    with suppress(PmaeError):  # reading the masks reports it, and a command without them goes on
        if wants_labels and annotations and apply_categories(listing, annotations):
            labelling = annotations
    images, index, levels = decode_files(root, listing.paths, shape, config)
    kept = [row for row, path in enumerate(listing.paths) if path not in index.problems]
    paths = [listing.paths[row] for row in kept]
    splits = np.array([listing.splits[row] or "" for row in kept])
    labels, classes = _label_array([listing.labels[row] for row in kept], listing.multilabel)
    digests = np.array(index.digests, np.uint64)

    def grouped(cells: list[str]) -> np.ndarray:
        return numbered_groups([cells[row] for row in kept], digests)

    data = ImageSet(
        name=root.name,
        images=images,
        digests=digests,
        splits={split: np.flatnonzero(splits == split) for split in SPLITS},
        labels=labels,
        classes=classes,
        paths=tuple(paths),
        levels=levels,
        no_data=config.no_data,
        groups=grouped(listing.groups) if listing.groups else None,
        likely_groups={title: grouped(cells) for title, cells in listing.likely_groups.items()},
        likely_splits=tuple(listing.likely_splits),
        root=root,
        annotations=tuple(labelling),
        stretched=not shape.crop and any(width != height for width, height in index.sizes),
        notes=(*notes, *listing.notes, *files.notes, *pixel_notes(index, shape, images, levels)),
    )
    if not with_masks:
        return data
    where = paths, index.sizes, Frame(data.size, shape.crop)
    if by_files:
        masks, notes = read_label_images(files.of_image, *where, config.background, config.skip_bad)
    elif annotations:
        masks, notes = read_coco(annotations, *where, config.skip_bad)
    else:
        return data
    return dataclasses.replace(data, masks=masks).with_notes(*notes)
