"""A trained model's outputs on a few images, as small pictures that are stored with the run."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pmae.data.batches import Batch
from pmae.data.preprocessing import Normaliser, Subset
from pmae.errors import PmaeError
from pmae.files import atomic, check_version
from pmae.objectives import Objective
from pmae.randomness import Draws, Stream

FORMAT_VERSION = 1
COUNT = 8
ROWS = ("image", "visible", "hidden", "reconstructed")


def displayable(images: Tensor) -> np.ndarray:
    """Images [N, C, S, S] from 0 to 1 as RGBA [N, S, S, 4]. NaN becomes transparent.

    Of more than three channels the first three are shown, and of two their mean.
    """
    shown = images[:, :3] if images.shape[1] >= 3 else images.mean(1, True).expand(-1, 3, -1, -1)
    rgba = torch.cat([shown.nan_to_num().clamp(0, 1), shown[:, :1].isfinite()], dim=1)
    return (255 * rgba).round().byte().permute(0, 2, 3, 1).cpu().numpy()


@torch.no_grad()
def make_pictures(objective: Objective, train: Subset) -> dict[str, np.ndarray]:
    """Each of `ROWS` for a few whole images, held out from training if the data has any such."""
    shown = train.held_out(COUNT)
    images = next(shown.chunks(COUNT))
    mask = objective.draw(
        Draws(objective.config.seed, Stream.PICTURES, 0, train.device), len(images)
    )
    parts = (images, *objective.pictures(Batch(images, shown.masks()), mask))
    undo = Normaliser(train.preprocessing).to(train.device).undo
    return {name: displayable(undo(part)) for name, part in zip(ROWS, parts, strict=True)}


def write_pictures(path: Path, pictures: dict[str, np.ndarray]) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, format_version=FORMAT_VERSION, **pictures)


def read_pictures(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as stream, np.load(stream) as file:
            check_version(path, {"format_version": int(file["format_version"])}, FORMAT_VERSION)
            return {name: file[name] for name in file if name != "format_version"}
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise PmaeError(f"{path} is damaged. Delete it, and run the same command again.") from error
