"""The masking strategies."""

from pmae.bases import obtain_basis
from pmae.config import Config
from pmae.objectives.base import Objective
from pmae.objectives.components import ComponentMasking
from pmae.objectives.patches import PatchMasking
from pmae.preprocessing import Sample
from pmae.randomness import Stream, seeded

__all__ = ["ComponentMasking", "Objective", "PatchMasking", "build_objective"]


def build_objective(config: Config, train: Sample) -> Objective:
    """The untrained objective that `config` names, on the device of `train`."""
    channels = train.data.channels
    if config.masking == "patch":
        with seeded(config.seed, Stream.WEIGHTS):
            return PatchMasking(config, channels).to(train.device)
    basis = obtain_basis(config.masking, train, config.components, config.gamma)
    with seeded(config.seed, Stream.WEIGHTS):
        return ComponentMasking(config, channels, basis).to(train.device)
