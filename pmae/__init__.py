"""Masked autoencoders that hide principal components, patches or objects.

run = pmae.pretrain("scenes", out="runs/scenes")
print(run)
vectors = pmae.embed(run, "scenes")["embeddings"]
"""

import importlib
from typing import TYPE_CHECKING, Any

from pmae.config import Config
from pmae.errors import PmaeError

if TYPE_CHECKING:
    from pmae.embedding import embed
    from pmae.evaluation import evaluate
    from pmae.exporting import export
    from pmae.finetuning import finetune
    from pmae.pretraining import pretrain
    from pmae.run import Run
    from pmae.segmenting import segment
    from pmae.sweeping import sweep

__version__ = "0.1.0"
__all__ = [
    "Config",
    "PmaeError",
    "Run",
    "embed",
    "evaluate",
    "export",
    "finetune",
    "pretrain",
    "segment",
    "sweep",
]

# These load PyTorch, which `pmae --help` should not wait for.
_MODULES = {
    "Run": "run",
    "embed": "embedding",
    "evaluate": "evaluation",
    "export": "exporting",
    "finetune": "finetuning",
    "pretrain": "pretraining",
    "segment": "segmenting",
    "sweep": "sweeping",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'pmae' has no attribute {name!r}")
    return getattr(importlib.import_module(f"pmae.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
