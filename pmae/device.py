"""Which device to use, and the precision and attention kernel that are fastest on it."""

import ctypes
import functools
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from pmae.console import say
from pmae.errors import PmaeError

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def _why_unusable(device: torch.device) -> str | None:
    """A GPU may be counted, and yet have too old a driver, or no kernels in this PyTorch."""
    if (device.index or 0) >= torch.cuda.device_count():
        return "is not present on this machine"
    if not torch.cuda.is_available():
        return f"has a driver that is too old for CUDA {torch.version.cuda}, or does not start"
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    major, minor = torch.cuda.get_device_capability(device)
    # A binary serves its own major version from its minor on, and PTX any later GPU.
    if not built or any(
        int(level) <= 10 * major + minor and (kind == "compute" or int(level) // 10 == major)
        for kind, level in built
    ):
        return None
    return f"has compute capability {major}.{minor}, for which this PyTorch has no kernels"


@functools.cache
def _say_once(line: str) -> None:
    say(line)


def pick_device(name: str = "auto") -> torch.device:
    """The named device. `auto` is CUDA where there is a GPU that works, and else the CPU.

    Under `torchrun`, plain `cuda` is the GPU with the process's number on its machine.
    """
    if name == "auto":
        reason = _why_unusable(torch.device("cuda"))
        if reason and torch.cuda.device_count():
            _say_once(f"Using the CPU, since the GPU {reason}. See the manual's page Install.")
        name = "cpu" if reason else "cuda"
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    device = torch.device(name)
    if device.type == "cuda" and (reason := _why_unusable(device)):
        raise PmaeError(f"device {name!r} {reason}. Use 'auto' or 'cpu'.")
    return device


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bf16. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":  # `is_bf16_supported` asks the current GPU, and not this one
        return bool(torch.version.hip) or torch.cuda.get_device_capability(device)[0] >= 8
    return bool(torch.cpu._is_avx512_bf16_supported())


def interprets_kernels() -> bool:
    """Whether Triton runs its kernels on the CPU, which it does slowly and in fp32, for tests."""
    return os.environ.get("TRITON_INTERPRET") == "1"


def compute_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """The type in which training multiplies matrices."""
    if precision != "auto":
        return DTYPES[precision]
    if has_bf16(device) and not (device.type == "cpu" and interprets_kernels()):
        return torch.bfloat16
    tensor_cores = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 7
    return torch.float16 if tensor_cores else torch.float32


def precision_name(dtype: torch.dtype, earlier: str | None = None) -> str:
    """Such as `fp32`, or `bf16+fp32` if training began in an `earlier` one that differs."""
    names = {name for name, known in DTYPES.items() if known == dtype}
    if earlier:
        names.update(earlier.split("+"))
    return "+".join(sorted(names))


def meets(precision: str | None, asked: str) -> bool:
    """Whether a result in `precision`, which is None if unknown, serves for the one `asked`."""
    return asked in ("auto", precision)


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """A context that computes in `dtype`, with the weights as they are now.

    PyTorch keeps its cache of cast weights until the outermost autocast ends, even a disabled
    one. So within any other, the cache would give every step the weights of the first.
    """
    if dtype == torch.float32:
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype, cache_enabled=False)


@contextmanager
def default_modes() -> Iterator[None]:
    """Undo a caller's `no_grad`, `inference_mode` and `autocast`. Each command starts with this."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False, cache_enabled=False),
        torch.autocast("cuda", enabled=False) if torch.is_autocast_enabled() else nullcontext(),
    ):
        yield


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
