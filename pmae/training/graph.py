"""A whole step as one CUDA graph, so that the GPU does not wait for Python between its kernels.

A graph reads the same memory at each replay. So whatever changes from step to step is a tensor,
which is filled anew before it.
"""

import gc
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pmae.data.batches import Batch
from pmae.randomness import Draws

WARM_STEPS = 3  # which compile the kernels, and make the optimiser's state
_TURN = threading.Lock()  # while one thread captures, no other may capture or replay
Work = Callable[[], None]


def _on_cuda(warm_up: Work, work: Work, device: torch.device) -> Work:
    # Graphs of one stream share cuBLAS's workspace, so each run keeps to its own if it has one.
    graph, own = torch.cuda.CUDAGraph(), torch.cuda.current_stream(device)
    stream = torch.cuda.Stream(device) if own == torch.cuda.default_stream(device) else own
    stream.wait_stream(own)
    try:
        with torch.cuda.stream(stream):
            warm_up()
            gc.collect()  # freeing an earlier run's graph would spoil the capture
            with _TURN, torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                work()
    finally:
        own.wait_stream(stream)

    def replay() -> None:
        with _TURN:
            graph.replay()

    return replay


# For each kind of device that has graphs: warm up, capture the work, and return its replay.
CAPTURES: dict[str, Callable[[Work, Work, torch.device], Work]] = {"cuda": _on_cuda}


class _Taped(Draws):
    """Gives the same tensors in the same order at each pass, and can fill them for another step."""

    def __init__(self, first: Draws) -> None:
        self.first, self.device, self.place = first, first.device, 0
        self.tape: list[tuple[Tensor, Callable[[Draws], Tensor]]] = []

    def _next(self, draw: Callable[[Draws], Tensor]) -> Tensor:
        if self.place == len(self.tape):
            self.tape.append((draw(self.first), draw))
        self.place += 1
        return self.tape[self.place - 1][0]

    def uniform(self, *shape: int) -> Tensor:
        return self._next(lambda draws: draws.uniform(*shape))

    def permutation(self, count: int) -> Tensor:
        return self._next(lambda draws: draws.permutation(count))

    def between(self, low: float, high: float) -> Any:
        """As a tensor, since a graph would keep a number for ever."""
        return self._next(
            lambda draws: torch.full((), draws.between(low, high), device=draws.device)
        )

    def fill(self, draws: Draws) -> None:
        for numbers, draw in self.tape:
            numbers.copy_(draw(draws))


class Graph:
    """Calling it does what `step` does. Making it takes a few steps on `stored` and `draws`."""

    def __init__(
        self,
        step: Callable[[Batch, Draws], None],
        stored: Batch,
        draws: Draws,
        groups: list[dict[str, Any]],
    ) -> None:
        """`groups` are those of the optimisers, whose learning rates become tensors."""
        self.stored, self.draws = stored, _Taped(draws)

        def work() -> None:
            self.draws.place = 0
            step(self.stored, self.draws)

        def warm_up() -> None:
            for group in groups:
                group["lr"] = torch.full((), group["lr"], device=draws.device)
            for _ in range(WARM_STEPS):
                work()
            for group in groups:
                group["capturable"] = True

        self.replay = CAPTURES[draws.device.type](warm_up, work, draws.device)

    def __call__(self, stored: Batch, draws: Draws) -> None:
        for place, new in zip(self.stored, stored, strict=True):
            if place is not None and new is not None:
                place.copy_(new)
        self.draws.fill(draws)
        self.replay()
