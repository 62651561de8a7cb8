"""Data sets, by name or by path."""

import dataclasses
from pathlib import Path

import numpy as np

from pmae.config import Config
from pmae.data import named
from pmae.data.arrays import from_arrays, notes_on_keys, read_npz
from pmae.data.coco import array_names
from pmae.data.folder import read_folder, read_one_image
from pmae.data.groups import numbered_groups, with_grouped_splits
from pmae.data.imageset import ImageSet
from pmae.data.label_images import without
from pmae.data.listing import SUFFIXES
from pmae.data.masks import read_coco
from pmae.data.resize import Frame, Shape
from pmae.errors import MissingDataError, PmaeError, unknown
from pmae.files import absolute, data_folder

__all__ = ["NAMES", "SYNTHETIC", "ImageSet", "Shape", "load_dataset", "locate"]

SYNTHETIC = ("scenes", "grids")
NAMES = (*SYNTHETIC, *named.CIFAR, "tinyimagenet", *named.MEDMNIST)


def locate(dataset: str) -> Path | None:
    """The file or folder that `dataset` means, or None if a built-in source is to be read.

    A built-in name is never taken for a path: `./cifar10` is the folder of that name. Any
    folder NAME or file NAME.npz in the data folder can be asked for by NAME. For CIFAR, that file
    saves the download.
    """
    placed = data_folder() / f"{dataset}.npz"
    if dataset in NAMES:
        return placed if dataset in named.CIFAR and placed.exists() else None
    path = absolute(dataset)
    if path.exists():
        return path
    if Path(dataset).suffix or Path(dataset).name != dataset:
        raise MissingDataError(f"dataset {path} does not exist. Give an .npz file or a folder.")
    if placed.exists():
        return placed.absolute()
    if (folder := data_folder() / dataset).is_dir():
        return folder.absolute()
    raise MissingDataError(
        f"{unknown('dataset', dataset, NAMES)}\n"
        f"Or give the path of an .npz file or a folder, or put {placed.name} in {placed.parent}."
    )


def _read_arrays(config: Config, path: Path | None, shape: Shape, download: bool) -> ImageSet:
    name = config.dataset
    if path:
        arrays, notes = read_npz(path), notes_on_keys(path)
        for key in arrays if config.mask_background else ():
            arrays[key] = without(arrays[key], config.background) if "masks" in key else arrays[key]
        return from_arrays(path.stem, arrays, shape, str(path)).with_notes(*notes)
    if name in SYNTHETIC:
        from pmae.data import grids, scenes

        make, side = (scenes.scenes, 32) if name == "scenes" else (grids.grids, 64)
        shape.check(scenes.COUNTS["train"], 3, shape.side(side))
        return from_arrays(name, make(shape.side(side)), shape)
    if name in named.CIFAR:
        return named.cifar(name, shape, download)
    if name in named.MEDMNIST:
        return named.medmnist(name, shape, download)
    # Tiny ImageNet's test images have no public labels, so papers report on its validation split.
    data = read_folder(named.tiny_imagenet_folder(download), config, shape, with_masks=False)
    splits = {"train": data.splits["train"], "test": data.splits["val"]}
    data = dataclasses.replace(data, name=name, splits=splits)
    return data.with_notes("The official validation split serves as test.")


def _read(config: Config, shape: Shape, download: bool, with_masks: bool) -> ImageSet:
    path, masks = locate(config.dataset), absolute(config.masks) if config.masks else None
    if with_masks and masks and not masks.exists():
        raise PmaeError(f"masks {masks} does not exist. Give a COCO .json file or a folder.")
    if path and path.is_dir():
        return read_folder(path, config, shape, with_masks)
    if path and path.suffix.lower() in SUFFIXES and not config.labels:
        return read_one_image(path, config, shape)
    if config.labels or (masks and masks.is_dir()):
        what = "labels" if config.labels else "A folder of masks"
        raise PmaeError(f"{what} goes with a folder of images, and {config.dataset} is not one.")
    data = _read_arrays(config, path, shape, download)
    if not (masks and with_masks):
        return data
    names = data.paths or array_names(data.digests)
    found, notes = read_coco([masks], names, None, Frame(data.size, shape.crop), config.skip_bad)
    return dataclasses.replace(data, masks=np.array(found)).with_notes(*notes)


def load_dataset(
    config: Config, shape: Shape | None = None, download: bool = True, with_masks: bool = True
) -> ImageSet:
    """The data set that `config` names, with any missing split cut from train.

    `shape` is that of an earlier run; without it, the size is `config`'s or the data's own. Unless
    it is `with_masks`, their files are not read.
    """
    shape = shape or Shape(config.image_size, config.size_step, crop=config.centre_crop)
    if config.group_column and not config.labels:
        raise PmaeError("group_column is a column of a folder's table. Give that with --labels.")
    data = _read(config, shape, download, with_masks).with_scorable_splits()
    data = dataclasses.replace(data, cropped=shape.crop)
    # The splits of a public set are fixed, since every record of it depends on them.
    exact = shape.as_released or data.name in NAMES or data.labels is None
    for split in ("val", "test") if not exact else ():
        if len(data.splits[split]) == len(data.leaked(split)) > 0:
            note = f"Every {split} image is a copy of one in an earlier split, so it is left out."
            splits = data.splits | {split: data.splits[split][:0]}
            data = dataclasses.replace(data, splits=splits).with_notes(note)
    if data.groups is None:
        return data.with_all_splits(exact)
    if not exact:
        groups = numbered_groups(data.groups.astype(str).tolist(), data.copies)
        data = dataclasses.replace(data, groups=groups)
    return with_grouped_splits(data)
