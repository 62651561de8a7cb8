"""Masked autoencoders that hide principal components, patches or objects.

run = pmae.pretrain("scenes", out="runs/scenes")
print(run)
vectors = pmae.embed(run, "scenes")["embeddings"]
"""

import importlib
from typing import TYPE_CHECKING, Any

from pmae.errors import PmaeError
from pmae.maskings import register_basis, register_objective

if TYPE_CHECKING:
    from pmae import probes, transforms
    from pmae.commands.embed import embed
    from pmae.commands.evaluate import evaluate
    from pmae.commands.export import export
    from pmae.commands.finetune import finetune
    from pmae.commands.inpaint import inpaint
    from pmae.commands.inspect import inspect
    from pmae.commands.predict import predict
    from pmae.commands.pretrain import pretrain
    from pmae.commands.probe import probe
    from pmae.commands.segment import segment
    from pmae.commands.sweep import sweep
    from pmae.config import Config
    from pmae.model import vit_tiny_patch8
    from pmae.results.frames import read_records
    from pmae.results.run import Run

__version__ = "0.1.0"
__all__ = [
    "Config",
    "PmaeError",
    "Run",
    "embed",
    "evaluate",
    "export",
    "finetune",
    "inpaint",
    "inspect",
    "predict",
    "pretrain",
    "probe",
    "probes",
    "read_records",
    "register_basis",
    "register_objective",
    "segment",
    "sweep",
    "transforms",
    "vit_tiny_patch8",
]
# Each is imported on use: `pmae --help` needs no PyTorch, and the library none of the commands.
_HOMES = {
    "Config": "config",
    "Run": "results.run",
    "read_records": "results.frames",
    "vit_tiny_patch8": "model",
}


def __getattr__(name: str) -> Any:
    if name in ("probes", "transforms"):
        return importlib.import_module(f"pmae.{name}")
    if name in __all__:
        home = _HOMES.get(name, f"commands.{name}")
        return getattr(importlib.import_module(f"pmae.{home}"), name)
    raise AttributeError(f"module 'pmae' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
