"""Matrix products in fp32, by oneDNN on a CPU where no gradient is wanted.

PyTorch gives them to MKL, which takes twice as long on AMD's CPUs, and more if a side is narrow.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

LEAST_WORK = 2**22  # multiplications: oneDNN first generates code for each new shape


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. The weight may be a transposed view."""
    if (
        not torch.compiler.is_compiling()
        and input.is_cpu
        and input.dtype == weight.dtype == torch.float32
        and input.numel() * len(weight) >= LEAST_WORK
        and not (torch.is_grad_enabled() and (input.requires_grad or weight.requires_grad))
        and not torch.is_autocast_enabled("cpu")
        and torch.backends.mkldnn.is_available()
    ):
        weight = weight if weight.T.is_contiguous() else weight.contiguous()
        return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
    return F.linear(input, weight, bias)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    return linear(left, right.T)


class FastLinearLayers(TorchFunctionMode):
    """Within this, any model's linear layers use `linear`."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return (linear if function is F.linear else function)(*args, **kwargs or {})
