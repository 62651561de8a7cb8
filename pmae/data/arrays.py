"""Arrays in the MedMNIST layout: `{train,val,test}_{images,labels,masks}` and `classes`."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from torchvision.transforms import InterpolationMode

from pmae.data.imageset import SPLITS, UNLABELLED, ImageSet, pixel_digest
from pmae.data.label_images import MOST_INSTANCES, TOO_MANY, background_notes, numbered
from pmae.data.listing import SPLIT_NAMES, TABLES
from pmae.data.resize import MOST_CHANNELS, Frame, Shape, fit_arrays, resized_note, with_channels
from pmae.errors import PmaeError, some

FEW_OBJECTS = 16  # higher numbers, such as 255, are replaced: a step's work grows with the highest
ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
KEYS = {"classes"} | {f"{s}_{part}" for s in SPLITS for part in ("images", "labels", "masks")}


def _usual(key: str) -> str:
    """`valid_images` is `val_images`."""
    split, bar, part = key.lower().partition("_")
    return SPLIT_NAMES.get(split, split) + bar + part


def notes_on_keys(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as file:
        keys = [name.removesuffix(".npy") for name in file.namelist()]
    unread = [key for key in keys if _usual(key) not in KEYS]
    return [f"Arrays that are not read: {some(unread)}."] if unread else []


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """The arrays of the layout that an .npz file holds."""
    with path.open("rb") as stream:
        zipped = stream.read(2) == b"PK"
    if path.suffix.lower() in ARCHIVES:
        raise PmaeError(f"{path} is an archive. Unpack it, and give the folder of images.")
    if (not zipped or path.suffix.lower() in TABLES) and path.suffix.lower() != ".npz":
        table = " A table goes with --labels." if path.suffix.lower() in TABLES else ""
        raise PmaeError(
            f"{path} is a {path.suffix or 'nameless'} file, which pmae does not read as data. Give "
            f"an image, a folder of images, or arrays that numpy.savez wrote.{table}"
        )
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
            keys = {_usual(key): key for key in file if _usual(key) in KEYS}
            if twice := [key for key in file if keys.get(_usual(key), key) != key]:
                raise PmaeError(f"{path} has {twice[0]} and {keys[_usual(twice[0])]}. Keep one.")
            if not any(f"{split}_images" in keys for split in SPLITS):
                raise PmaeError(
                    f"{path} has no 'train_images'; its keys are {some(file.files) or 'none'}. "
                    "Save train_images and train_labels, and the same for val and test if any."
                )
            return {usual: file[key] for usual, key in keys.items()}
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise PmaeError(
            f"{path} is cut short or is not an .npz file ({error}). Copy or download it again."
        ) from error
    except ValueError as error:
        raise PmaeError(
            f"{path} holds pickled objects or a damaged array ({error}). Save plain arrays of "
            "numbers or text."
        ) from error


def _checked_images(where: str, images: np.ndarray) -> np.ndarray:
    """Images as [N, H, W, C]."""
    shaped = images[..., None] if images.ndim == 3 else images
    if shaped.ndim == 4 and shaped.shape[1] <= 4 < min(shaped.shape[2:]):
        raise PmaeError(
            f"{where} has shape {list(images.shape)}, with its channels first. Save it as "
            "[N, H, W, C], channels last, by images.transpose(0, 2, 3, 1)."
        )
    if shaped.ndim != 4 or not 0 < shaped.shape[3] < min(MOST_CHANNELS + 1, *shaped.shape[1:3]):
        raise PmaeError(
            f"{where} has shape {list(images.shape)}. pmae reads 2-D images, as [N, H, W] or "
            f"[N, H, W, C] with up to {MOST_CHANNELS} channels last; slice 3-D volumes first."
        )
    if images.dtype != np.uint8:
        raise PmaeError(f"{where} is {images.dtype}. Save it as uint8, from 0 to 255.")
    return shaped


def _text(source: str, values: np.ndarray) -> np.ndarray:
    try:
        return np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values
    except UnicodeDecodeError:
        raise PmaeError(
            f"{source} has labels of bytes that are not UTF-8. Save them as text."
        ) from None


def _within(values: np.ndarray, count: int) -> bool:
    """Whether these could number so many classes, from 0 or from 1."""
    return any(first <= values.min() and values.max() < first + count for first in (0, 1))


def _labels(
    source: str, arrays: Mapping[str, np.ndarray], counts: dict[str, int]
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """Class indices [N] or flags [N, classes] for all splits together, and the classes' names."""
    if not any(f"{split}_labels" in arrays for split in counts):
        return None, ()
    parts = []
    for split, count in counts.items():
        part = arrays.get(f"{split}_labels")
        if part is None:
            raise PmaeError(f"{source} has no '{split}_labels'. Label every split, or none.")
        if part.ndim not in (1, 2) or len(part) != count or not part.size:
            raise PmaeError(
                f"{source}: {split}_labels has shape {list(part.shape)} for {count} images. "
                "Give one row for each image."
            )
        parts.append(_text(source, part).reshape(count, -1))
    if len({part.shape[1] for part in parts}) > 1:
        raise PmaeError(f"{source}: the splits' labels differ in their number of columns.")
    values = np.concatenate(parts)
    if values.dtype.kind in "fb":
        if not (np.isfinite(values) & (values == values.astype(float).round())).all():
            raise PmaeError(
                f"{source}: labels must be whole numbers or text, and -1 where there is none."
            )
        values = values.astype(np.int64)
    names = tuple(_text(source, np.asarray(arrays.get("classes", ()))).astype(str).ravel().tolist())
    known = np.ones(len(values), bool)
    # Among classes such as -1 and 1, or -2 to 2, it is one like any other.
    if values.dtype.kind == "i" and values.min() == -1 and set(np.unique(values)) != {-1, 1}:
        known = (values != -1).any(axis=1)
    if not known.any():
        return None, ()
    values = values[known]
    if values.shape[1] > 1:
        if not np.isin(values, (0, 1)).all():
            raise PmaeError(f"{source}: labels with several columns must all be 0 or 1.")
        one_hot = (values.sum(axis=1) == 1).all()
        labels, found = values.argmax(axis=1) if one_hot else values, np.arange(values.shape[1])
    elif names and values.dtype.kind in "iu" and _within(values, len(names)):
        first = int(values.max() == len(names))  # they count from 1
        if values.min() != 0 and not first:
            raise PmaeError(
                f"{source}: the labels run from {values.min()} to {values.max()}, and there are "
                f"{len(names)} 'classes', so they may count from 0 or 1. Save the names as labels."
            )
        labels, found = values[:, 0] - first, np.arange(len(names))
    else:
        found, labels = np.unique(values[:, 0], return_inverse=True)
    if not names or values.dtype.kind in "US":
        names = tuple(found.astype(str).tolist())
    if len(names) != len(found):
        raise PmaeError(
            f"{source}: 'classes' has {len(names)} names for {len(found)} classes. Give one each."
        )
    every = np.full((len(known), *labels.shape[1:]), UNLABELLED, np.int64)
    every[known] = labels
    return every, names


def _masks(
    source: str, arrays: Mapping[str, np.ndarray], images: dict[str, np.ndarray], frame: Frame
) -> np.ndarray | None:
    if not any(f"{split}_masks" in arrays for split in images):
        return None
    parts = []
    for split, part in images.items():
        masks = arrays.get(f"{split}_masks", np.zeros(part.shape[:3], np.uint8))
        count, height, width = part.shape[:3]
        times = max(1, masks.shape[1] // height) if masks.ndim > 1 else 1
        fitting = count, times * height, times * width
        if masks.shape not in (fitting, (*fitting, 1)):
            raise PmaeError(
                f"{source}: {split}_masks has shape {list(masks.shape)}, and its images need "
                f"{list(part.shape[:3])} or a whole multiple of that size."
            )
        small = masks.dtype in (np.uint8, np.bool_)
        masks = masks.reshape(*fitting, 1).astype(np.uint8 if small else np.int32)
        parts.append(fit_arrays(masks, frame, InterpolationMode.NEAREST)[..., 0])
    masks = np.concatenate(parts)
    if masks.min() >= 0 and masks.max() <= FEW_OBJECTS:
        return masks.astype(np.uint8, copy=False)
    return np.stack([numbered(mask) for mask in masks])


def from_arrays(
    name: str, arrays: Mapping[str, np.ndarray], shape: Shape, source: str | None = None
) -> ImageSet:
    """Check and resize arrays in the layout. Messages call them `source`."""
    source = source or name
    images = {
        split: _checked_images(f"{source}: {split}_images", arrays[f"{split}_images"])
        for split in SPLITS
        if np.size(arrays.get(f"{split}_images", ()))
    }
    if not images:
        raise PmaeError(f"{source} holds no image.")
    counts = {split: len(part) for split, part in images.items()}
    labels, classes = _labels(source, arrays, counts)
    _, height, width, channels = next(iter(images.values())).shape
    side, channels = shape.side(min(height, width)), shape.channels or channels
    shape.check(counts.get("train", 0), channels, side)
    masks = _masks(source, arrays, images, frame := Frame(side, shape.crop))
    fitted = [with_channels(source, fit_arrays(part, frame), channels) for part in images.values()]
    rows = np.split(np.arange(sum(counts.values())), np.cumsum(list(counts.values()))[:-1])
    notes = []
    if (height, width) != (side, side):
        notes.append(f"Resized from {width}×{height} {resized_note(frame, height == width)}")
    if labels is not None and (labels == UNLABELLED).any():
        notes.append("The label -1 means that an image has none.")
    if masks is not None:
        notes += background_notes(masks)
        notes += [f"Some masks may {TOO_MANY}."] if masks.max() == MOST_INSTANCES else []
    return ImageSet(
        name=name,
        images=np.concatenate(fitted),
        digests=np.array([pixel_digest(i) for part in images.values() for i in part], np.uint64),
        splits=dict(zip(counts, rows, strict=True)),
        labels=labels,
        classes=classes,
        masks=masks,
        notes=tuple(notes),
        stretched=not shape.crop and any(p.shape[1] != p.shape[2] for p in images.values()),
        originals=() if (height, width) == (side, side) else tuple(images.values()),
    )
