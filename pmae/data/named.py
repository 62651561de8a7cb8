"""Public data sets, downloaded on first use or placed by hand in the data folder."""

import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from torchvision import datasets
from torchvision.datasets.utils import check_md5, extract_archive

from pmae.console import quiet, say
from pmae.data.arrays import from_arrays, read_npz
from pmae.data.imageset import ImageSet
from pmae.data.resize import Shape
from pmae.errors import MissingDataError, PmaeError
from pmae.files import data_folder

CIFAR = {"cifar10": datasets.CIFAR10, "cifar100": datasets.CIFAR100}
MEDMNIST = (
    *("bloodmnist", "breastmnist", "chestmnist", "dermamnist", "octmnist", "organamnist"),
    *("organcmnist", "organsmnist", "pathmnist", "pneumoniamnist", "retinamnist", "tissuemnist"),
)
MEDMNIST_SIZES = (28, 64, 128, 224)
TINY_IMAGENET_URL = "https://cs231n.stanford.edu/tiny-imagenet-200.zip"
TINY_IMAGENET_MD5 = "90528d7ca1a48142e341f4ef8d21d0de"
TIMEOUT = 15  # seconds of silence after which a server counts as unreachable


def _fetch(url: str, name: str, md5: str, download: bool, hint: str = "") -> Path:
    """The file `name` in the data folder. A download takes that name only once it is whole."""
    path = data_folder() / name
    if path.exists():
        return path
    remedy = f"Put {name} from {url} in {path.parent} (set by PMAE_DATA).{hint}"
    if not download:
        raise MissingDataError(remedy)
    import gdown  # late: an .npz trains without it

    # A chunk that is cut off is lost, and on a poor line gdown's half megabyte may never arrive.
    vars(sys.modules["gdown.download"])["CHUNK_SIZE"] = 2**14
    unchecked = path.with_name(f".{name}.unchecked")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        options: dict[str, Any] = {"resume": True, "timeout": TIMEOUT, "use_cookies": False}
        gdown.download(url, str(unchecked), quiet(), user_agent="pmae", **options)
        if not check_md5(unchecked, md5):
            unchecked.unlink()
            raise OSError("its checksum differs")
    except (OSError, gdown.exceptions.DownloadError) as error:
        reason = " ".join(str(error).split())[:200]
        raise MissingDataError(
            f"Cannot download {name}: {reason}\nRun this again to resume. Or: {remedy}"
        ) from error
    return unchecked.replace(path)


def _unpacked(folder: str, url: str, name: str, md5: str, download: bool) -> Path:
    """`folder` in the data folder, unpacked from its archive if need be."""
    path = data_folder() / folder
    if not path.exists():
        archive = _fetch(url, name, md5, download)
        if not check_md5(archive, md5):
            raise PmaeError(f"{archive} is not the official file. Delete it, or get it from {url}.")
        say(f"Unpacking {archive}.")
        with tempfile.TemporaryDirectory(prefix=".unpack-", dir=path.parent) as scratch:
            try:
                extract_archive(archive, scratch)
            except (tarfile.TarError, zipfile.BadZipFile) as error:
                raise PmaeError(f"Cannot unpack {archive}: {error}.") from error
            (Path(scratch) / folder).replace(path)
    return path


def cifar(name: str, shape: Shape, download: bool) -> ImageSet:
    kind = CIFAR[name]
    folder = _unpacked(kind.base_folder, kind.url, kind.filename, kind.tgz_md5, download)
    arrays: dict[str, np.ndarray] = {}
    for split in ("train", "test"):
        try:
            part = kind(folder.parent, train=split == "train")
        except RuntimeError as error:
            raise PmaeError(f"{folder} is damaged. Delete it, and run this again.") from error
        arrays |= {f"{split}_images": part.data, f"{split}_labels": np.array(part.targets)}
    return from_arrays(name, arrays | {"classes": np.array(part.classes)}, shape)


def medmnist(name: str, shape: Shape, download: bool) -> ImageSet:
    """The official file whose size is nearest to the one asked for, which by default is 64."""
    from medmnist.info import DEFAULT_ROOT, INFO  # here, so that an .npz trains without it

    info = INFO[name]
    size = min(MEDMNIST_SIZES, key=lambda size: abs(size - shape.side(64)))
    suffix = "" if size == 28 else f"_{size}"
    file, folders = f"{name}{suffix}.npz", [data_folder(), Path(DEFAULT_ROOT or data_folder())]
    small = any((folder / f"{name}.npz").exists() for folder in folders)
    hint = f" The 28 px {name}.npz is here already: image_size 28 uses it." if small else ""
    path = next((folder / file for folder in folders if (folder / file).exists()), None)
    path = path or _fetch(info[f"url{suffix}"], file, info[f"MD5{suffix}"], download, hint)
    if not check_md5(path, info[f"MD5{suffix}"]):
        raise PmaeError(
            f"{path} is not the official {size} px file: its checksum differs. Delete it to "
            "download that one, or give its path to use it under its own name."
        )
    arrays = read_npz(path) | {"classes": np.array(list(info["label"].values()))}
    return from_arrays(name, arrays, shape, str(path)).with_notes(f"Read {file} ({size} px).")


def tiny_imagenet_folder(download: bool) -> Path:
    name = "tiny-imagenet-200"
    return _unpacked(name, TINY_IMAGENET_URL, f"{name}.zip", TINY_IMAGENET_MD5, download)
