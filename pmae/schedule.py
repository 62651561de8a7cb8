"""The learning rate's course, which pre-training, fine-tuning and the probes share."""

import math
from collections.abc import Iterable

import torch


def schedule(progress: float, warmup: float) -> float:
    """The rate's factor at `progress` in [0, 1]: a linear rise until `warmup`, then a cosine."""
    if progress < warmup:
        return progress / warmup
    return 0.5 * (1 + math.cos(math.pi * (progress - warmup) / (1 - warmup)))


def set_rates(optimisers: Iterable[torch.optim.Optimizer], factor: float) -> None:
    """Set each group's rate to `factor` times the rate that it was built with."""
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            rate = factor * group.setdefault("peak_lr", group["lr"])
            group["lr"] = group["lr"].fill_(rate) if torch.is_tensor(group["lr"]) else rate
