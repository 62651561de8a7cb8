"""Tensors with a JSON header, in safetensors, and checkpoints in that form. Reading runs no code.

A checkpoint has the weights, the optimiser's state and the traces. The schedule and every random
draw are functions of the seed and the step, so those two numbers are their whole state.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from pmae.errors import PmaeError, some
from pmae.files import check_version, write_bytes

FORMAT_VERSION = 1


def checksum(tensors: Mapping[str, Tensor]) -> int:
    total = 0
    for name in sorted(tensors):
        values = tensors[name].cpu().contiguous().flatten()
        total = zlib.crc32(values.view(torch.uint8).numpy().data, total)
    return total


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: dict[str, Any]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = header | {"checksum": checksum(packed)}
    write_bytes(path, safetensors.torch.save(packed, {"pmae": json.dumps(header)}))


def read_tensors(path: Path, newest: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the header, whose format version is at most `newest`."""
    try:
        # `safe_open` opens the file twice, and training may replace it in between.
        content = path.read_bytes()
        loaded = safetensors.torch.load(content)  # in an order that differs between processes
        tensors = {name: loaded[name].clone() for name in sorted(loaded)}
        described = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        header = json.loads(described.get("__metadata__", {}).get("pmae", "{}"))
        check_version(path, header, newest)
        if "checksum" in header and header.pop("checksum") != checksum(tensors):
            raise ValueError("its checksum differs")
        return tensors, header
    except (safetensors.SafetensorError, ValueError) as error:
        raise PmaeError(
            f"{path} is not a whole safetensors file ({error}). Restore or delete it."
        ) from error


def cached_tensors(
    path: Path, version: int, make: Callable[[], Mapping[str, Tensor]]
) -> dict[str, Tensor]:
    """The tensors in the cache's file `path`, which are made if it is absent or damaged."""
    with suppress(PmaeError, OSError):
        return read_tensors(path, version)[0]
    write_tensors(path, make(), {"format_version": version})
    return read_tensors(path, version)[0]


def _named_weights(model: nn.Module, optimiser: Optimizer) -> list[str]:
    """The names of the optimiser's weights, in the order that its state uses."""
    names = {weight: name for name, weight in model.named_parameters()}
    return [names[weight] for group in optimiser.param_groups for weight in group["params"]]


def write_checkpoint(
    path: Path,
    header: dict[str, Any],
    model: nn.Module,
    optimisers: Sequence[Optimizer],
    traces: dict[str, Tensor],
) -> None:
    tensors = {f"weights/{name}": weight for name, weight in model.state_dict().items()}
    for optimiser in optimisers:
        names = _named_weights(model, optimiser)
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{names[index]}/{key}": value for key, value in state.items()}
    tensors |= {f"traces/{name}": trace for name, trace in traces.items()}
    write_tensors(path, tensors, header | {"format_version": FORMAT_VERSION})


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    header: dict[str, Any]
    tensors: dict[str, Tensor]

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        tensors, header = read_tensors(path, FORMAT_VERSION)
        return cls(path, header, tensors)

    def _under(self, prefix: str) -> dict[str, Tensor]:
        return {k.removeprefix(prefix): v for k, v in self.tensors.items() if k.startswith(prefix)}

    def has_weights(self, prefix: str) -> bool:
        return bool(self._under(f"weights/{prefix}"))

    def load_weights(self, model: nn.Module, prefix: str = "") -> None:
        """Fill `model` with the weights under `prefix`, which must be exactly its own."""
        stored, wanted = self._under(f"weights/{prefix}"), model.state_dict()
        problems = [f"{name} is missing" for name in wanted if name not in stored]
        for name, weight in stored.items():
            if name not in wanted:
                problems.append(f"{name} has no place in the model")
            elif weight.shape != wanted[name].shape:
                problems.append(f"{name} is {list(weight.shape)}, not {list(wanted[name].shape)}")
        if problems:
            raise PmaeError(f"{self.path} does not fit the model: {some(problems, 3)}.")
        model.load_state_dict(stored)

    def restore(
        self, model: nn.Module, optimisers: Sequence[Optimizer], traces: dict[str, Tensor]
    ) -> None:
        """Put everything back as it was when this checkpoint was written."""
        self.load_weights(model)
        states: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in self._under("optimiser/").items():
            name, _, part = key.partition("/")
            states[name][part] = value
        # In fp16, every step so far may have overflowed and been left out.
        stepped = self.header["step"] and (states or "scaler" not in self.header)
        for optimiser in optimisers if stepped else ():
            names = _named_weights(model, optimiser)
            if missing := [name for name in names if name not in states]:
                raise PmaeError(f"{self.path} has no optimiser state for {some(missing, 3)}.")
            state = {index: states[name] for index, name in enumerate(names)}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        for name, trace in traces.items():
            trace.copy_(self.tensors[f"traces/{name}"])
