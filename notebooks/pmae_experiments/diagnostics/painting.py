"""Hide something, have a run's model paint it, and score the painting."""

import numpy as np
import torch

from pmae.config import Config
from pmae.data import grids, scenes
from pmae.data.scenes import LEADER, PARTNER
from pmae.randomness import Draws, Stream
from pmae.transforms.objects import choose_objects, draw_objects
from pmae.transforms.patches import hidden_patches
from pmae_experiments.diagnostics.model import CPU, SHOWN, Measured, TrainedModel
from pmae_experiments.diagnostics.templates import Match, marks, match_templates


def detail(images: np.ndarray, where: np.ndarray, patch_size: int) -> float:
    """The mean step between neighbouring pixels. The seams between patches are no detail."""
    within = np.arange(1, images.shape[1]) % patch_size > 0
    down = abs(np.diff(images, axis=1))[:, within][where[:, 1:][:, within]]
    across = abs(np.diff(images, axis=2))[:, :, within][where[:, :, 1:][:, :, within]]
    return float(down.sum() + across.sum()) / max(1, down.size + across.size)


def inpainting(trained: TrainedModel) -> Measured:
    """Every model gets the same masks: those of object masking with its defaults."""
    data, size = trained.data, trained.config.patch
    assert data.masks is not None
    rows = data.splits[trained.split][: trained.count]
    config = Config(preset="paper", masking="object", image_size=data.size, patch_size=size)
    assert isinstance(config.ratio, float)
    draws = Draws(0, Stream.EXAM, 0, CPU)
    drawn = draw_objects(draws, len(rows), data.most_objects, config, config.ratio)
    choice = choose_objects(torch.from_numpy(data.masks[rows]), drawn, config)
    hidden = hidden_patches(choice.kept, config.patches)
    images, where = data.images[rows].astype(np.float32), trained.pixels(hidden)
    painted = trained.paint(images, hidden)
    scores = {
        "images": len(rows),
        "rmse": float(np.sqrt(np.square(painted - images)[where].mean(dtype=np.float64))),
        "detail": 100 * detail(painted, where, size) / (detail(images, where, size) or 1),
    }
    return Measured(scores, trained.shown(images, hidden, painted))


def context(trained: TrainedModel) -> Measured:
    """Hide the partner in `scenes`, which the leader predicts.

    With the leader hidden too, only the mask can tell the shape: `outlines` lets it, and `squares`
    does not. `blank` is what the templates make of plain grey, and `true` of the real thing.
    """
    made, placed = trained.synthetic(scenes.compose)
    images, partner = made["images"], placed[PARTNER]
    hidden = trained.squares(partner)
    pair = {
        "outlines": trained.covering(np.isin(made["masks"], (LEADER, PARTNER))),
        "squares": hidden | trained.squares(placed[LEADER]),
    }
    paintings = {
        "partner": trained.paint(images, hidden),
        **{name: trained.paint(images, patches) for name, patches in pair.items()},
        "blank": np.where(trained.pixels(hidden)[..., None], scenes.GREY, images),
        "true": images,
    }
    scores = {name: marks(match_templates(p, partner), partner) for name, p in paintings.items()}
    pictures = trained.shown(images, hidden, paintings["partner"])
    return Measured({"images": len(images), **scores}, pictures)


def prompting(trained: TrainedModel) -> Measured:
    """Hide the answer in `grids`, and score by whether its pair was held out, and by the task."""
    made, placed = trained.synthetic(grids.compose)
    images, answer = made["images"], placed[grids.ANSWER]
    hidden = trained.squares(answer)
    painted = trained.paint(images, hidden)
    readings = {
        "painted": match_templates(painted, answer),
        "true": match_templates(images, answer),
        "copy_example": Match(*placed[grids.AFTER][:2]),
        "copy_query": Match(*placed[grids.QUERY][:2]),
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
            name: marks(Match(shapes[rows], colours[rows]), answer.take(rows))
            for name, (shapes, colours) in readings.items()
        }
        for group, rows in groups.items()
        if rows.any()
    }
    return Measured(scores, trained.shown(images, hidden, painted, np.flatnonzero(new)[:SHOWN]))
