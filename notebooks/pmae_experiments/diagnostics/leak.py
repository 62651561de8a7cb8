"""What a mask gives away: a small network learns to name the shape of `scenes`' hidden leader.

It sees which patches are hidden, and no pixel. A better reader could only score higher.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pmae.config import Config
from pmae.data.scenes import LEADER, SHAPES
from pmae.randomness import Draws, Stream, seeded
from pmae.schedule import schedule, set_rates
from pmae.transforms.objects import choose_objects, draw_objects
from pmae.transforms.patches import hidden_patches
from pmae_experiments.diagnostics.model import CPU, Measured, TrainedModel

EPOCHS, BATCH_SIZE, RATE, WIDTH = 8, 128, 1e-2, 64


def _drawn(masks: Tensor, config: Config, index: int, topped_up: bool) -> Tensor:
    """Fresh masks [N, 1, G, G] in `config`'s style: -1 where a patch is visible, and else 1."""
    assert isinstance(config.ratio, float)
    draws, side = Draws(config.seed, Stream.EXAM, index, CPU), config.grid
    choice = choose_objects(masks, draw_objects(draws, len(masks), 1, config, config.ratio), config)
    hidden = hidden_patches(choice.kept, side**2) if topped_up else choice.wanted
    return 2.0 * hidden.view(-1, 1, side, side) - 1


def read_shapes(
    train: tuple[Tensor, Tensor], scored: tuple[Tensor, Tensor], config: Config, topped_up: bool
) -> float:
    """The reader's accuracy in percent. Each pair is masks of one object [N, S, S], and labels."""
    window = config.grid // 4 * 2 + 1  # it holds a whole object
    with seeded(config.seed, Stream.EXAM):
        reader = nn.Sequential(
            *(nn.Conv2d(1, WIDTH, window, padding="same"), nn.AdaptiveMaxPool2d(1), nn.Flatten()),
            *(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, len(SHAPES))),
        )
    optimiser = torch.optim.Adam(reader.parameters(), RATE)
    batches = list(zip(*(part.split(BATCH_SIZE) for part in train), strict=True)) * EPOCHS
    for step, (masks, labels) in enumerate(batches):
        F.cross_entropy(reader(_drawn(masks, config, 1 + step, topped_up)), labels).backward()
        set_rates([optimiser], schedule((step + 0.5) / len(batches), 0.05))
        optimiser.step()
        optimiser.zero_grad()
    with torch.no_grad():
        answers = reader(_drawn(scored[0], config, 0, topped_up)).argmax(dim=1)
    return 100 * float((answers == scored[1]).float().mean())


def leak(trained: TrainedModel) -> Measured:
    """At the run's own patches, and at twice as many a side, where an outline shows better."""
    config, data = trained.config, trained.data.limited(trained.config.limit)
    assert data.masks is not None and data.labels is not None
    train, scored = (
        (torch.from_numpy(data.masks[rows] == LEADER), torch.from_numpy(data.labels[rows]))
        for rows in (data.splits["train"], data.splits[trained.split])
    )
    sizes = [config.patch]
    if config.patch % 2 == 0:
        sizes.append(config.patch // 2)
    by_grid = {
        str(finer.grid): {
            name: read_shapes(train, scored, finer, topped_up)
            for name, topped_up in (("alone", False), ("topped_up", True))
        }
        for finer in (config.replace(patch_size=size) for size in sizes)
    }
    return Measured({"images": len(scored[1]), "by_grid": by_grid}, {})
