"""Tensors with a JSON header, in safetensors. Reading one never runs code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from pmae.errors import PmaeError
from pmae.files import check_version, write_bytes


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: dict[str, Any]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, safetensors.torch.save(packed, {"pmae": json.dumps(header)}))


def read_tensors(path: Path, newest: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the header, whose format version is at most `newest`."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("pmae", "{}"))
            check_version(path, header, newest)
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, header
    except (safetensors.SafetensorError, ValueError) as error:
        raise PmaeError(
            f"{path} is not a whole safetensors file ({error}). Restore or delete it."
        ) from error
