"""Random numbers that depend only on the seed and the step.

No generator carries state from one step to the next, so a resumed run draws what an unbroken
one would have drawn.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor

_GLOBAL_GENERATORS = threading.RLock()  # all threads share them


class Stream(IntEnum):
    """The independent uses of one seed."""

    WEIGHTS = 0
    ORDER = 1
    STEP = 2
    PROBE = 3
    PICTURES = 4
    FINETUNE = 5
    DROP_PATH = 6
    TOKENIZER = 7
    EXAM = 8


def derive_seed(seed: int, stream: Stream, index: int = 0) -> int:
    """A well-mixed seed for one use of `seed`."""
    return int(np.random.SeedSequence([seed, stream, index]).generate_state(1, np.uint64)[0])


class Draws:
    """The random numbers of one step: tensors made on the device, and scalars on the host."""

    def __init__(self, seed: int, stream: Stream, index: int, device: torch.device) -> None:
        key = derive_seed(seed, stream, index)
        self.device = device
        self.host = np.random.default_rng(key)
        self._generator = torch.Generator(device).manual_seed(key)

    def uniform(self, *shape: int) -> Tensor:
        """Numbers in [0, 1)."""
        return torch.rand(shape, generator=self._generator, device=self.device)

    def between(self, low: float, high: float) -> float:
        return float(self.host.uniform(low, high))

    def orders(self, count: int, length: int) -> Tensor:
        """`count` shuffles of 0 to `length` - 1."""
        keys = self.uniform(count, length)
        if self.device.type == "cpu" and not torch.compiler.is_compiling():
            # NumPy's sort is vectorised, and several times as fast.
            return torch.from_numpy(keys.numpy().argsort(axis=1))
        return keys.argsort(dim=1)

    def permutation(self, count: int) -> Tensor:
        """0 to `count` - 1, shuffled."""
        return torch.randperm(count, generator=self._generator, device=self.device)


@contextmanager
def seeded(seed: int, stream: Stream, index: int = 0) -> Iterator[None]:
    """Seed torch's global generators, which layers draw from, and put them back afterwards."""
    # Touching a GPU's generator would start CUDA, which may not be wanted, or may not work.
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with _GLOBAL_GENERATORS, torch.random.fork_rng(devices=gpus):
        key = derive_seed(seed, stream, index)
        torch.default_generator.manual_seed(key)
        if gpus:
            torch.cuda.manual_seed_all(key)
        yield
