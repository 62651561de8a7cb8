"""What `--compile` does to a step. A GPU launches each operator that is left outside on its own."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from pmae.config import Config
from pmae.distributed import World
from pmae.randomness import Draws

T = TypeVar("T")
STATIC: dict[str, Any] = {"fullgraph": True, "dynamic": False}


def compile_mode(config: Config, device: torch.device, world: World) -> str:
    """On CUDA, `reduce-overhead` records the kernels once, and replays them as a graph.

    A graph's gradients are overwritten by its next replay, so they cannot add up. And one that
    holds a collective, as the edge loss's would, hangs when the processes disconnect.
    """
    collective = world.size > 1 and config.edge_weight
    replayed = device.type == "cuda" and not config.micro_batch and not collective
    return "reduce-overhead" if replayed else "default"


class _Listed(Draws):
    """Notes the shape of each draw."""

    permutes = False

    def __init__(self, draws: Draws) -> None:
        vars(self).update(vars(draws))
        self.shapes: list[tuple[int, ...]] = []

    def uniform(self, *shape: int) -> Tensor:
        self.shapes.append(shape)
        return super().uniform(*shape)

    def permutation(self, count: int) -> Tensor:
        self.permutes = True
        return super().permutation(count)


class _Drawn(Draws):
    """Hands out numbers that were drawn beforehand."""

    def __init__(self, numbers: list[Tensor], device: torch.device) -> None:
        self.numbers, self.device = list(numbers), device

    def uniform(self, *shape: int) -> Tensor:
        return self.numbers.pop(0)


def compile_draw(draw: Callable[[Draws], T], trial: Draws) -> Callable[[Draws], T]:
    """A generator cannot be in a graph, so the numbers that `draw` takes of `trial` come first.

    A function that takes anything else, such as a random ratio, stays as it is.
    """
    listed = _Listed(trial)
    state = trial.host.bit_generator.state
    draw(listed)
    if listed.permutes or trial.host.bit_generator.state != state:
        return draw
    compiled = torch.compile(
        lambda numbers: draw(_Drawn(numbers, trial.device)), mode="default", **STATIC
    )
    return lambda draws: compiled([draws.uniform(*shape) for shape in listed.shapes])
