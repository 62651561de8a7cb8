"""A faster step is taken only once it has given the plain step's loss and gradients."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor

from pmae.console import warn

T = TypeVar("T")
TOLERANCES = {torch.float32: 2e-3, torch.float16: 0.03, torch.bfloat16: 0.03}
Outcome = Sequence[Tensor]  # a loss, and then its gradients


def _errors(found: Outcome, expected: Outcome) -> Tensor:
    """Relative ones. A tiny gradient is judged beside the usual size of the others."""
    sizes = torch.stack([value.norm() for value in expected])
    errors = torch.stack([(a - b).norm() for a, b in zip(found, expected, strict=True)])
    sizes[1:] += sizes[1:].median() / 10
    return (errors / sizes.clamp(min=1e-30)).where(sizes.isfinite(), 0)  # fp16 may overflow


def require_alike(
    found: Outcome, expected: Outcome, dtype: torch.dtype, rounded: Outcome | None = None
) -> None:
    """`rounded` shows what `dtype` alone does to `expected`, which grows as a model learns."""
    errors = _errors(found, expected)
    allowed = TOLERANCES[dtype] + 3 * _errors(rounded or expected, expected)
    if not (errors <= allowed).all():
        raise ArithmeticError(f"the loss or a gradient is {errors.max():.1%} off the plain step's")


def attempt(what: str, make: Callable[[], T]) -> T | None:
    """What `make` gives, or else a word on why the run goes without."""
    try:
        return make()
    except Exception as error:  # drivers and compilers raise every kind
        reason = " ".join(str(error).split())[:300]
        warn(f"Training without {what}, which is slower. {type(error).__name__}: {reason}")
        return None


@contextmanager
def undone(state: Callable[[], list[Tensor]]) -> Iterator[None]:
    """Afterwards each tensor of `state` has its old values, in its own memory, or else zeros."""
    before = {tensor: tensor.detach().clone() for tensor in state()}
    try:
        yield
    finally:
        for tensor in state():
            tensor.detach().copy_(before[tensor] if tensor in before else torch.zeros_like(tensor))
