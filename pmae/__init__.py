"""Masked autoencoders that hide principal components, patches or objects.

run = pmae.pretrain("scenes", out="runs/scenes")
print(run)
vectors = pmae.embed(run, "scenes")["embeddings"]
"""

import importlib
from typing import TYPE_CHECKING, Any

from pmae import released  # first, since it takes part in the imports of the others
from pmae.config import Config
from pmae.errors import PmaeError
from pmae.maskings import register_basis, register_objective

if TYPE_CHECKING:
    from pmae.commands.embed import embed
    from pmae.commands.evaluate import evaluate
    from pmae.commands.export import export
    from pmae.commands.finetune import finetune
    from pmae.commands.inspect import inspect
    from pmae.commands.predict import predict
    from pmae.commands.pretrain import pretrain
    from pmae.commands.segment import segment
    from pmae.commands.sweep import sweep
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
    "inspect",
    "predict",
    "pretrain",
    "register_basis",
    "register_objective",
    "segment",
    "sweep",
]

# These load PyTorch, which `pmae --help` should not wait for.
_COMMANDS = [name for name in __all__ if name.islower() and not name.startswith("register")]
_MODULES = {name: f"pmae.commands.{name}" for name in _COMMANDS} | {"Run": "pmae.results.run"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(_MODULES[name]), name)
    if f"pmae.{name}" in released.MODULES:
        return importlib.import_module(f"pmae.{name}")
    raise AttributeError(f"module 'pmae' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
