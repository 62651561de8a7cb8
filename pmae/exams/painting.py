"""Hide something, have a run's model paint it, and score the painting."""

import numpy as np
import torch

from pmae.config import Config
from pmae.data import grids, scenes
from pmae.data.scenes import LEADER, PARTNER
from pmae.exams.candidate import CPU, SHOWN, Answers, Candidate
from pmae.exams.judge import Reading, marks, read_objects
from pmae.objectives.objects import choose_objects, draw_objects
from pmae.objectives.patches import hidden_patches
from pmae.randomness import Draws, Stream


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
