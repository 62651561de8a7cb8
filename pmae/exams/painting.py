"""Hide something, have a run's model paint it, and score the painting."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pmae.config import Config
from pmae.data import ImageSet, grids, scenes
from pmae.data.scenes import LEADER, PARTNER, Objects
from pmae.device import pick_device
from pmae.exams.judge import Reading, marks, read_objects
from pmae.model import patchify
from pmae.objectives import PatchMasking, build_objective
from pmae.objectives.objects import choose_objects, draw_objects
from pmae.objectives.patches import hidden_patches
from pmae.preprocessing import Normaliser, Sample, to_unit
from pmae.randomness import Draws, Stream
from pmae.run import Run

IMAGES, SHOWN, AT_ONCE = 1000, 5, 64
CPU = torch.device("cpu")


class Answers(NamedTuple):
    scores: dict[str, Any]
    pictures: dict[str, np.ndarray]  # `image` and `painted` [N, S, S, C], and `hidden` [N, S, S]


class Candidate:
    """A run that hides patches, and the split on which it is examined."""

    def __init__(self, run: Run, config: Config, data: ImageSet) -> None:
        self.config, self.data, self.device = config, data, pick_device(config.device)
        splits = ("test", "val", "train")[not config.score_test :]
        self.split = next(split for split in splits if len(data.splits[split]))
        self.count = min(IMAGES, config.limit or IMAGES, len(data.splits[self.split]))
        train = Sample(data, data.splits["train"], run.preprocessing, self.device)
        objective = build_objective(config, train, run.checkpoint)
        assert isinstance(objective, PatchMasking), "a model of components paints no patches"
        run.checkpoint.load_weights(objective)
        self.objective = objective
        self.normalise = Normaliser(run.preprocessing).to(self.device)

    @torch.no_grad()
    def paint(self, images: np.ndarray, hidden: Tensor) -> np.ndarray:
        """Stored images [N, S, S, C], with the patches that are `hidden` [N, L] painted anew."""
        painted, counts = images.astype(np.float32), hidden.sum(dim=1)
        for count in counts[counts < hidden.shape[1]].unique():  # a batch keeps equally many
            for rows in (counts == count).nonzero()[:, 0].split(AT_ONCE):
                kept = (~hidden[rows]).nonzero()[:, 1].view(len(rows), -1).to(self.device)
                given = to_unit(torch.from_numpy(images[rows.numpy()]).to(self.device))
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

    def synthetic(self, compose: Any) -> tuple[dict[str, np.ndarray], dict[int, Objects]]:
        """The first images of the split, made again so that what they show is known."""
        seed = list(scenes.COUNTS).index(self.split)
        backgrounds, placed = compose(scenes.COUNTS[self.split], self.data.size, seed)
        placed = {number: objects.take(slice(self.count)) for number, objects in placed.items()}
        return scenes.paint(backgrounds[: self.count], placed), placed

    def shown(
        self, images: np.ndarray, hidden: Tensor, painted: np.ndarray, rows: Any = slice(SHOWN)
    ) -> dict[str, np.ndarray]:
        return {
            "image": images[rows].astype(np.uint8),
            "hidden": self.pixels(hidden)[rows],
            "painted": painted[rows].round().astype(np.uint8),
        }


def detail(images: np.ndarray, where: np.ndarray, patch_size: int) -> float:
    """The mean step between neighbouring pixels. The seams between patches are no detail."""
    within = np.arange(1, images.shape[1]) % patch_size > 0
    down = abs(np.diff(images, axis=1))[:, within][where[:, 1:][:, within]]
    across = abs(np.diff(images, axis=2))[:, :, within][where[:, :, 1:][:, :, within]]
    return float(down.sum() + across.sum()) / max(1, down.size + across.size)


def inpainting(candidate: Candidate) -> Answers:
    """Every model gets the same masks: those of object masking with its defaults."""
    data, size = candidate.data, candidate.config.patch
    assert data.masks is not None
    rows = data.splits[candidate.split][: candidate.count]
    config = Config(preset="paper", masking="object", image_size=data.size, patch_size=size)
    assert isinstance(config.ratio, float)
    draws = Draws(0, Stream.EXAM, 0, CPU)
    noise = draw_objects(draws, len(rows), data.most_objects, config, config.ratio)
    choice = choose_objects(torch.from_numpy(data.masks[rows]), noise, config)
    hidden = hidden_patches(choice.kept, config.grid**2)
    images, where = data.images[rows].astype(np.float32), candidate.pixels(hidden)
    painted = candidate.paint(images, hidden)
    scores = {
        "images": len(rows),
        "rmse": float(np.sqrt(np.square(painted - images)[where].mean(dtype=np.float64))),
        "detail": 100 * detail(painted, where, size) / (detail(images, where, size) or 1),
    }
    return Answers(scores, candidate.shown(images, hidden, painted))


def context(candidate: Candidate) -> Answers:
    """Hide the partner in `scenes`, which the leader predicts.

    With the leader hidden too, only the mask can tell the shape: `outlines` lets it, and `squares`
    does not. `blank` is how the judge reads plain grey, and `true` how it reads the real thing.
    """
    made, placed = candidate.synthetic(scenes.compose)
    images, partner = made["images"], placed[PARTNER]
    hidden = candidate.squares(partner)
    pair = {
        "outlines": candidate.covering(np.isin(made["masks"], (LEADER, PARTNER))),
        "squares": hidden | candidate.squares(placed[LEADER]),
    }
    paintings = {
        "partner": candidate.paint(images, hidden),
        **{name: candidate.paint(images, patches) for name, patches in pair.items()},
        "blank": np.where(candidate.pixels(hidden)[..., None], scenes.GREY, images),
        "true": images,
    }
    scores = {name: marks(read_objects(p, partner), partner) for name, p in paintings.items()}
    pictures = candidate.shown(images, hidden, paintings["partner"])
    return Answers({"images": len(images), **scores}, pictures)


def prompting(candidate: Candidate) -> Answers:
    """Hide the answer in `grids`, and score by whether its pair was held out, and by the task."""
    made, placed = candidate.synthetic(grids.compose)
    images, answer = made["images"], placed[grids.ANSWER]
    hidden = candidate.squares(answer)
    painted = candidate.paint(images, hidden)
    readings = {
        "painted": read_objects(painted, answer),
        "true": read_objects(images, answer),
        "copy_example": Reading(*placed[grids.AFTER][:2]),
        "copy_query": Reading(*placed[grids.QUERY][:2]),
    }
    new, recolour = grids.held_out(answer), placed[grids.AFTER].colours == answer.colours
    groups = {
        "seen": ~new,
        "held_out": new,
        "held_out_recolour": new & recolour,
        "held_out_reshape": new & ~recolour,
    }
    scores = {
        group: {"images": int(rows.sum())}
        | {
            name: marks(Reading(shapes[rows], colours[rows]), answer.take(rows))
            for name, (shapes, colours) in readings.items()
        }
        for group, rows in groups.items()
        if rows.any()
    }
    return Answers(scores, candidate.shown(images, hidden, painted, np.flatnonzero(new)[:SHOWN]))
