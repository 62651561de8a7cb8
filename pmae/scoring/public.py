"""A frozen encoder that pmae did not train. It sees the images as they came, at its own size."""

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pmae.checkpoint import cached_tensors, checksum
from pmae.console import counted
from pmae.data import ImageSet
from pmae.data.decoding import Levels
from pmae.data.pixels import WHITE, read_original, spans_16_bits
from pmae.data.preprocessing import Normaliser, Preprocessing, to_unit
from pmae.data.resize import Frame, fit, fit_planes, with_channels
from pmae.errors import PmaeError
from pmae.files import cache_folder, digest
from pmae.products import FastLinearLayers

VERSION = 2  # raise this when a change to this file changes the vectors
DINOV2_SIZE = 224  # timm has it at 518 px, which takes eight times as long
PIXELS_IN_A_BATCH = {"cpu": 8 * 224**2, "cuda": 128 * 224**2}
OUTPUT = "output"  # the name of its one pooling


def seen(levels: Levels | None) -> Levels | None:
    """A model that learned on 8 bits gets a 16-bit picture as that same picture in 8."""
    return (0, WHITE) if spans_16_bits(levels) else levels


def _original(data: ImageSet, row: int, levels: Levels | None = None) -> Image.Image | np.ndarray:
    """A picture, or values [H, W, C] from 0 to 255 on the scale of the whole set."""
    if data.root and data.paths:
        return read_original(data.root / data.paths[row], levels or seen(data.levels), data.no_data)
    for part in data.originals or (data.images,):
        if row < len(part):
            return part[row]
        row -= len(part)
    raise IndexError(row)


def _folded(model: nn.Module) -> nn.Module:
    """A copy of timm's ResNet with each batch norm folded into its convolution."""
    model = copy.deepcopy(model)
    for parent in list(model.modules()):
        pairs = ("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3")
        for first, second in pairs if type(parent).__module__ == "timm.models.resnet" else ():
            conv, norm = (getattr(parent, name, None) for name in (first, second))
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())
    return model


class Public(nn.Module):
    """`recipe` has what timm builds the `model` from, and is None for any other module."""

    def __init__(
        self, model: nn.Module, view: Preprocessing, name: str, recipe: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.model, self.view, self.name, self.recipe = model, view, name, recipe
        self.size = view.size
        self.transform: Any = None  # timm's own, for a classifier that was fitted through that

    @property
    def identity(self) -> list[Any]:
        return [VERSION, self.recipe, self.view.as_dict(), checksum(self.model.state_dict())]

    def forward(self, images: Tensor) -> Tensor:
        """Vectors of normalised images. Tokens or a feature map are averaged."""
        output = self.model(images)
        if not (isinstance(output, Tensor) and output.ndim in (2, 3, 4)):
            raise PmaeError(f"{self.name} must give one tensor [B, D], [B, T, D] or [B, D, H, W].")
        return output if output.ndim == 2 else output.mean(dim=1 if output.ndim == 3 else (2, 3))

    def _pixels(self, data: ImageSet, row: int) -> np.ndarray:
        image, view = _original(data, row, self.view.levels), self.view
        frame = Frame(view.size, data.cropped)
        if isinstance(image, Image.Image):
            pixels = np.atleast_3d(np.asarray(fit(image, frame)))
        else:
            pixels = fit_planes(image, frame)
        pixels = pixels[..., :3] if view.channels in (1, 3) else pixels
        return with_channels(data.name, pixels[None], view.channels)[0]

    def _batch(self, data: ImageSet, rows: np.ndarray, device: torch.device) -> Tensor:
        if self.transform:
            pictures = (_as_picture(_original(data, row), self.view.channels) for row in rows)
            return torch.stack([*map(self.transform, pictures)]).to(device)
        pixels = torch.from_numpy(np.stack([self._pixels(data, row) for row in rows]))
        return Normaliser(self.view).to(device)(to_unit(pixels.to(device)))

    @torch.no_grad()
    def embed(self, data: ImageSet, rows: np.ndarray, device: torch.device) -> Tensor:
        count = max(1, min(512, PIXELS_IN_A_BATCH[device.type] // self.size**2))
        # timm's models take this layout, in which a CPU's convolutions are fastest.
        layout = torch.channels_last if self.recipe else torch.contiguous_format
        model = _folded(self.model) if self.recipe else self.model
        fast: Any = Public(model, self.view, self.name).to(device)
        fast, vectors = fast.to(memory_format=layout) if self.recipe else fast, []
        for start in counted(f"Embedding at {self.size} px", range(0, len(rows), count), "batch"):
            images = self._batch(data, rows[start : start + count], device)
            with FastLinearLayers():
                vectors.append(fast(images.contiguous(memory_format=layout)).float())
        if not (found := torch.cat(vectors)).isfinite().all():
            raise PmaeError(f"{self.name} gives vectors that are NaN or infinite.")
        return found

    def cached(self, data: ImageSet, rows: np.ndarray, device: torch.device) -> Tensor:
        """`embed`, which takes minutes on a CPU. Another module's code may change at any time."""
        if not self.recipe:
            return self.embed(data, rows, device)
        key = digest(
            [self.identity, data.digests[rows].tolist(), data.levels, data.no_data, data.cropped]
        )
        path = cache_folder() / "features" / f"{key}.safetensors"
        found = cached_tensors(path, VERSION, lambda: {"vectors": self.embed(data, rows, device)})
        return found["vectors"].to(device)

    def tried(self, remedy: str) -> "Public":
        """Refuse at once a model that cannot take its images."""
        shape = 2, self.view.channels, self.size, self.size
        with _explained(f"{self.name} fails on images {[*shape]}", remedy), torch.no_grad():
            self(torch.zeros(shape))
        return self


def _as_picture(image: Image.Image | np.ndarray, channels: int) -> Image.Image:
    if isinstance(image, np.ndarray):
        values = image[..., :3] if image.shape[2] > 2 else image[..., 0]
        image = Image.fromarray(values.round().clip(0, 255).astype(np.uint8))
    return image.convert("L" if channels == 1 else "RGB")


@contextmanager
def _explained(what: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except PmaeError:
        raise
    except Exception as error:  # models, timm and the Hub raise many kinds
        raise PmaeError(f"{what}: {' '.join(str(error).split())[:200]}\n{remedy}") from error


def build_timm(recipe: dict[str, Any]) -> nn.Module:
    """With random weights."""
    return timm.create_model(recipe["architecture"], **recipe["model_args"]).eval()


@lru_cache(maxsize=1)
def _from_timm(name: str, size: int | None, stamp: object) -> Public:
    remedy = "Give a name from timm.list_pretrained(), such as resnet18.a1_in1k, or an export."
    source, _, place = name.partition(":")
    with _explained(f"Cannot load {name}", remedy):
        model: Any = timm.create_model(name, pretrained=True, num_classes=0).eval()
        settings = timm.data.resolve_model_data_config(model)
        described = {"architecture": name.partition(".")[0]}
        if place:
            hub = timm.models._hub.download_from_hf
            path = (
                Path(place, "config.json") if source == "local-dir" else hub(place, "config.json")
            )
            described = json.loads(Path(path).read_bytes())
    given: Any = described.get("model_args", {})
    recipe = {"architecture": described["architecture"], "model_args": given | {"num_classes": 0}}
    channels, own, _ = settings["input_size"]
    if size and size != own and hasattr(model, "set_input_size"):
        model.set_input_size(img_size=(size, size))
        recipe["model_args"]["img_size"] = size
    mean, std = (
        np.broadcast_to(settings[n][:channels], channels).tolist() for n in ("mean", "std")
    )
    ours: Any = described.get("pmae", {})  # an export of deep images has their scale
    view = Preprocessing(
        size or own, channels, mean, std, ours.get("levels") and (*ours["levels"],)
    )
    return Public(model, view, name, recipe).tried(f"Leave its size at {own} px.")


def load_public(name: str, size: int | None = None) -> Public:
    """By timm's name for it, or from a folder that `export` or timm wrote."""
    config = Path(name.removeprefix("local-dir:")).expanduser() / "config.json"
    if config.is_file():
        stamp = [path.stat().st_mtime_ns for path in sorted(config.parent.iterdir())]
        return _from_timm(f"local-dir:{config.parent}", size, (config.absolute(), *stamp))
    if config.with_name("checkpoint.safetensors").exists():
        raise PmaeError(f"{name} is a run. Give its export, or use: pmae evaluate {name}")
    return _from_timm(name, size or (DINOV2_SIZE if "dinov2" in name else None), None)


def with_timms_transform(public: Public) -> Public:
    """As the classifiers of release 7959873 saw their images: cropped at the centre."""
    settings = timm.data.resolve_model_data_config(public.model)
    settings["input_size"] = public.view.channels, public.size, public.size
    cropping = Public(public.model, public.view, public.name, public.recipe)
    cropping.transform = timm.data.create_transform(**settings)
    return cropping
