"""A whole classifier, or a user's module, as a `torch.export` program that runs without pmae."""

import io
import json
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from pmae.data.batches import bicubic_weights
from pmae.data.preprocessing import Normaliser, Preprocessing
from pmae.data.resize import LUMA
from pmae.errors import PmaeError
from pmae.model import Encoder, pool
from pmae.objectives.edges import EdgeMap
from pmae.results.classifiers import Chosen
from pmae.results.run import Run
from pmae.scoring.classifier import Head
from pmae.scoring.public import Public, seen


def program_bytes(
    module: nn.Module, example: Tensor, free_axes: tuple[int, ...], extra: Mapping[str, str] = {}
) -> bytes:
    """A .pt2 file, whose input may have any length along `free_axes`."""
    axes = dict.fromkeys(free_axes, torch.export.Dim.DYNAMIC)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        program = torch.export.export(
            module.requires_grad_(False), (example,), dynamic_shapes=(axes,)
        )
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)  # which has the paths of the user's machine
        torch.export.save(program, buffer := io.BytesIO(), extra_files=dict(extra))
    return buffer.getvalue()


def _resized(images: Tensor, side: int, crop: bool, deep: bool) -> Tensor:
    """`resize.fit` for images [N, C, H, W], in operators that take any H and W."""
    places = [torch.arange(n, dtype=torch.float64) + 0.5 for n in images.shape[:1:-1]]
    lengths = [axis[-1] + 0.5 for axis in places]
    low, high = images.amin((1, 2, 3), keepdim=True), images.amax((1, 2, 3), keepdim=True)
    for axis, length in zip(places, lengths, strict=True):  # across, and then down
        scaled = (side * length / (torch.minimum(*lengths) if crop else length)).floor()
        step = length / scaled
        centres = (((scaled - side) / 2).round() + torch.arange(side) + 0.5) * step
        weights = bicubic_weights((axis - centres[:, None]).abs() / step.clamp(min=1))
        images = (images @ weights.float().T).mT
        images = images if deep else (images + 0.5).floor().clamp(0, 255)
    return images.clamp(low, high) if deep else images


class _Vectors(nn.Module):
    """From images [N, C, H, W] as they were stored, to what `extract_features` gives."""

    def __init__(self, encoder: Encoder | Public, pooling: str, own: Preprocessing) -> None:
        super().__init__()
        self.view = encoder.view if isinstance(encoder, Public) else own
        self.encoder, self.pooling, self.crop = encoder.cpu(), pooling, own.crop
        self.levels = own.levels and (self.view.levels or seen(own.levels))
        self.normalise, self.edges = Normaliser(self.view), EdgeMap(self.view.channels)

    def forward(self, images: Tensor) -> Tensor:
        low, high = self.levels or (0, 255)
        images = (_resized(images, self.view.size, self.crop, bool(self.levels)) - low) / (
            high - low or 1
        )
        if images.shape[1] > self.view.channels:
            images = images[:, :3]
        if images.shape[1] > self.view.channels:
            images = (images * images.new_tensor(LUMA.tolist())[:, None, None]).sum(1, keepdim=True)
            images = images if self.levels else (255 * images).round() / 255
        images = self.normalise(images.expand(-1, self.view.channels, -1, -1))
        if isinstance(self.encoder, Public):
            return self.encoder(images)
        vectors = pool(self.encoder.forward_features(images), self.pooling.removesuffix("-edges"))
        return torch.cat([vectors, self.edges(images)], 1) if "edges" in self.pooling else vectors


class _Classifier(nn.Module):
    def __init__(self, parts: list[_Vectors], head: Head, multilabel: bool) -> None:
        super().__init__()
        self.parts, self.head, self.multilabel = nn.ModuleList(parts), head, multilabel

    def forward(self, images: Tensor) -> Tensor:
        images = images.permute(0, 3, 1, 2).float()
        vectors = torch.cat([part(images) for part in self.parts], dim=1)
        return self.head.predict(vectors, self.multilabel)


def classifier_program(run: Run, chosen: Chosen) -> tuple[bytes, dict[str, Any]]:
    """From images [N, H, W, C] of any size to `predict`'s probabilities, and a description."""
    about, own = chosen.stored.about, run.preprocessing
    encoders = chosen.encoders(run.encoder())
    if any(getattr(encoder, "transform", None) for encoder, _ in encoders):
        raise PmaeError(f"{chosen.path} is too old to export. Run its 'pmae evaluate' again.")
    parts = [_Vectors(encoder, pooling, own) for encoder, pooling in encoders]
    whole = _Classifier(parts, chosen.stored.heads[chosen.kind], about["multilabel"])
    channels = max(own.channels, *(part.view.channels for part in parts))
    dtype = "float32" if own.levels else "uint8"
    described = {"classifier": chosen.kind, "classes": about["classes"], "channels": channels}
    described |= {"dtype": dtype, "multilabel": about["multilabel"]}
    example = torch.zeros(2, 37, 41, channels, dtype=getattr(torch, dtype))
    extra = {"classifier.json": json.dumps(described)}
    return program_bytes(whole, example, (0, 1, 2), extra), described
