"""Which device to use, and the precision and attention kernel that are fastest on it."""

import ctypes
import os
import platform

import torch

from pmae.errors import PmaeError


def pick_device(name: str = "auto") -> torch.device:
    """The named device. `auto` is CUDA where there is one, and else the CPU.

    Under `torchrun`, plain `cuda` is the GPU with the process's number on its machine.
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise PmaeError(f"device {name!r} is not present on this machine. Use 'auto' or 'cpu'.")
    return device


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bf16. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def compute_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """The type in which training multiplies matrices."""
    bf16 = has_bf16(device) if precision == "auto" else precision == "bf16"
    return torch.bfloat16 if bf16 else torch.float32


def precision_name(dtype: torch.dtype, earlier: str | None = None) -> str:
    """`bf16` or `fp32`, or `bf16+fp32` if training began in an `earlier` one that differs."""
    names = {"bf16" if dtype == torch.bfloat16 else "fp32"}
    if earlier:
        names.update(earlier.split("+"))
    return "+".join(sorted(names))


def meets(precision: str | None, asked: str) -> bool:
    """Whether a result in `precision`, which is None if unknown, serves for the one `asked`."""
    return asked in ("auto", precision)


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """A context that computes in `dtype`."""
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def fused_attention_wins(device: torch.device, dtype: torch.dtype, tokens: int) -> bool:
    """Whether `scaled_dot_product_attention` trains faster than plain matrix products.

    On a CPU the two are level in fp32, and plain products win in bf16 while the tokens are few.
    This is a rule and not a timing at start-up, so that a resumed run does the same arithmetic.
    """
    return device.type == "cuda" or dtype == torch.float32 or tokens > 256


def keep_freed_memory() -> None:
    """Have glibc keep what a step frees, for the next step. This lasts as long as the process.

    Otherwise it hands large tensors back to the system, and every step faults their pages in anew.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_threshold, 2**25)  # the most that it takes
