"""A frozen public encoder from timm, which sees the images as they came and not at our size."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn

from pmae.checkpoint import cached_tensors
from pmae.console import counted
from pmae.data import ImageSet
from pmae.data.pixels import read_for_display
from pmae.errors import PmaeError
from pmae.files import cache_folder, digest

FORMAT_VERSION = 1
DINOV2_SIZE = 224  # timm has it at 518 px, which takes eight times as long
BATCH_SIZE = {"cpu": 8, "cuda": 128}


class Public(NamedTuple):
    model: nn.Module
    transform: Any
    size: int
    channels: int
    weights: str  # identifies them


@lru_cache(maxsize=1)
def load_public(name: str, size: int | None = None) -> Public:
    size = size or (DINOV2_SIZE if "dinov2" in name else None)
    try:
        model = timm.create_model(name, pretrained=True, num_classes=0)
        settings = timm.data.resolve_model_data_config(model)
        if size and hasattr(model, "set_input_size"):
            model.set_input_size(img_size=(size, size))  # type: ignore[operator]
    except Exception as error:  # timm and the Hub raise many kinds
        raise PmaeError(
            f"Cannot load compare={name}: {' '.join(str(error).split())[:200]}\nGive a name from "
            "timm.list_pretrained(), such as vit_small_patch14_dinov2.lvd142m, or local-dir:FOLDER."
        ) from error
    channels, size = settings["input_size"][0], size or settings["input_size"][1]
    transform = timm.data.create_transform(**settings | {"input_size": (channels, size, size)})
    weights = digest([weight.flatten()[:4].tolist() for weight in model.parameters()])
    return Public(model.eval(), transform, size, channels, weights)


def _original(data: ImageSet, row: int) -> Image.Image:
    if data.root and data.paths:
        return read_for_display(data.root / data.paths[row])
    for part in data.originals or (data.images,):
        if row < len(part):
            return Image.fromarray(part[row, ..., :3] if part.shape[3] > 2 else part[row, ..., 0])
        row -= len(part)
    raise IndexError(row)


@torch.no_grad()
def public_features(
    name: str, size: int | None, data: ImageSet, rows: np.ndarray, device: torch.device
) -> Tensor:
    """Its pooled vectors [N, W] for `rows`. They are cached, since they take minutes on a CPU."""
    public, count = load_public(name, size), BATCH_SIZE[device.type]

    def embed() -> dict[str, Tensor]:
        model, mode, vectors = public.model.to(device), "L" if public.channels == 1 else "RGB", []
        for start in counted(f"Embedding at {public.size} px", range(0, len(rows), count), "batch"):
            images = [_original(data, row).convert(mode) for row in rows[start : start + count]]
            vectors.append(model(torch.stack([*map(public.transform, images)]).to(device)))
        return {"vectors": torch.cat(vectors).float()}

    key = digest([FORMAT_VERSION, name, public.size, public.weights, data.digests[rows].tolist()])
    path = cache_folder() / "features" / f"{key}.safetensors"
    return cached_tensors(path, FORMAT_VERSION, embed)["vectors"].to(device)
