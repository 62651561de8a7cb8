"""`TrainedModel`: a finished run, and what the diagnostics ask of it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pmae.config import Config
from pmae.data import ImageSet, scenes
from pmae.data.preprocessing import Normaliser, Subset, to_unit
from pmae.data.scenes import Objects
from pmae.device import pick_device
from pmae.model import patchify
from pmae.objectives import PatchMasking, build_objective
from pmae.products import FastLinearLayers
from pmae.results.run import Run
from pmae.scoring.features import Samples, labelled_samples

IMAGES, SHOWN, AT_ONCE = 1000, 5, 64
CPU = torch.device("cpu")
Composer = Callable[[int, int, int], tuple[np.ndarray, dict[int, Objects]]]


class Measured(NamedTuple):
    scores: dict[str, Any]
    pictures: dict[str, np.ndarray]  # `image` and `painted` [N, S, S, C], and `hidden` [N, S, S]


class TrainedModel:
    """It is measured on test, or on what there is if test is absent or is not to be scored."""

    def __init__(self, run: Run, config: Config, data: ImageSet) -> None:
        self.config, self.data, self.device = config, data, pick_device(config.device)
        splits = ["test", "val", "train"] if config.score_test else ["val", "train"]
        self.split = next(split for split in splits if len(data.splits[split]))
        self.count = min(IMAGES, config.limit or IMAGES, len(data.splits[self.split]))
        self.run, self.normalise = run, Normaliser(run.preprocessing).to(self.device)

    def sample(self, rows: np.ndarray) -> Subset:
        return Subset(self.data, rows, self.run.preprocessing, self.device)

    @cached_property
    def samples(self) -> Samples:
        """The labelled images of each split that is in use. The last is the one to report."""
        data = self.data.limited(self.config.limit)
        return labelled_samples(data, self.run.preprocessing, self.device, self.config.score_test)

    @cached_property
    def objective(self) -> PatchMasking:
        stored, train = self.run.checkpoint, self.sample(self.data.splits["train"])
        objective = build_objective(self.config, train, stored)
        assert isinstance(objective, PatchMasking), "a model of components paints no patches"
        stored.load_weights(objective)
        return objective

    @torch.no_grad()
    def paint(self, images: np.ndarray, hidden: Tensor) -> np.ndarray:
        """Stored images [N, S, S, C], with the patches that are `hidden` [N, L] painted anew."""
        painted, counts = images.astype(np.float32), hidden.sum(dim=1)
        for count in counts[counts < hidden.shape[1]].unique():  # a batch keeps equally many
            for rows in (counts == count).nonzero()[:, 0].split(AT_ONCE):
                kept = (~hidden[rows]).nonzero()[:, 1].view(len(rows), -1).to(self.device)
                given = to_unit(torch.from_numpy(images[rows.numpy()]).to(self.device))
                with FastLinearLayers():
                    result = self.normalise.undo(self.objective.paint(self.normalise(given), kept))
                painted[rows.numpy()] = 255 * result.clamp(0, 1).permute(0, 2, 3, 1).cpu().numpy()
        painted[(counts == hidden.shape[1]).numpy()] = scenes.GREY  # there is nothing to go by
        return painted

    def covering(self, pixels: np.ndarray) -> Tensor:
        """The patches [N, L] that have any of `pixels` [N, S, S]."""
        return patchify(torch.from_numpy(pixels)[:, None], self.config.patch).any(dim=-1)

    def pixels(self, patches: Tensor) -> np.ndarray:
        side, size = self.config.grid, self.config.patch
        return patches.view(-1, side, side).numpy().repeat(size, axis=1).repeat(size, axis=2)

    def squares(self, objects: Objects) -> Tensor:
        """The patches of the square around each, which is the same whatever its shape."""
        x, y = objects.coordinates(self.data.size)
        return self.covering((abs(x) <= 1) & (abs(y) <= 1))

    def synthetic(self, compose: Composer) -> tuple[dict[str, np.ndarray], dict[int, Objects]]:
        """The first images of the split, made again so that what they show is known."""
        seed = list(scenes.COUNTS).index(self.split)
        backgrounds, placed = compose(scenes.COUNTS[self.split], self.data.size, seed)
        placed = {number: objects.take(slice(self.count)) for number, objects in placed.items()}
        return scenes.paint(backgrounds[: self.count], placed), placed

    def shown(
        self,
        images: np.ndarray,
        hidden: Tensor,
        painted: np.ndarray,
        rows: slice | np.ndarray = slice(SHOWN),
    ) -> dict[str, np.ndarray]:
        return {
            "image": images[rows].astype(np.uint8),
            "hidden": self.pixels(hidden)[rows],
            "painted": painted[rows].round().astype(np.uint8),
        }
