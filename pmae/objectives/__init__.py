"""The masking strategies."""

from pmae.bases import Basis
from pmae.checkpoint import Checkpoint
from pmae.config import Config
from pmae.data.preprocessing import Subset
from pmae.objectives.base import Objective, Output, Pictures
from pmae.objectives.components import ComponentMasking
from pmae.objectives.objects import ObjectMasking
from pmae.objectives.patches import PatchMasking
from pmae.randomness import Stream, seeded

__all__ = [
    "ComponentMasking",
    "ObjectMasking",
    "Objective",
    "Output",
    "PatchMasking",
    "Pictures",
    "build_objective",
]


def build_objective(config: Config, train: Subset, stored: Checkpoint | None = None) -> Objective:
    """The untrained objective that `config` names, on the device of `train`.

    A tokenizer is taken from `stored`, if that has one.
    """
    with seeded(config.seed, Stream.WEIGHTS):
        objective = config.objective.build(config, train, stored).to(train.device)
    # A basis is large and can be fitted again, so checkpoints leave it out.
    for basis in (module for module in objective.modules() if isinstance(module, Basis)):
        for name, tensor in list(basis.named_buffers(recurse=False)):
            basis.register_buffer(name, tensor, persistent=False)
    return objective
