"""The masking strategies."""

from pmae.bases import obtain_basis
from pmae.checkpoint import Checkpoint
from pmae.config import Config
from pmae.objectives.base import Objective
from pmae.objectives.components import ComponentMasking
from pmae.objectives.objects import ObjectMasking
from pmae.objectives.patches import PatchMasking
from pmae.objectives.vqgan import obtain_tokenizer
from pmae.preprocessing import Sample
from pmae.randomness import Stream, seeded

__all__ = ["ComponentMasking", "ObjectMasking", "Objective", "PatchMasking", "build_objective"]


def build_objective(config: Config, train: Sample, stored: Checkpoint | None = None) -> Objective:
    """The untrained objective that `config` names, on the device of `train`.

    A tokenizer is taken from `stored`, if that has one.
    """
    channels = train.data.channels
    if not config.hides_patches:
        basis = obtain_basis(config.masking, train, config.components, config.gamma)
        with seeded(config.seed, Stream.WEIGHTS):
            return ComponentMasking(config, channels, basis).to(train.device)
    tokenizer = obtain_tokenizer(config, train, stored) if config.target == "codes" else None
    with seeded(config.seed, Stream.WEIGHTS):
        if config.masking == "patch":
            return PatchMasking(config, channels, tokenizer).to(train.device)
        return ObjectMasking(config, channels, train.data.most_objects, tokenizer).to(train.device)
