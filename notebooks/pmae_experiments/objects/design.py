"""How a notebook declares an experiment on object masking."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pmae.config import Config
from pmae.objectives.objects import OF_OBJECTS
from pmae_experiments.design import Arm, Experiment

PRESET = "objects-reduced"
# What an experiment decides, so that a caller may not.
METHOD: dict[str, Any] = {
    "masking": "object",
    "ratio": None,
    "target": "pixels",
    "mask_per": "image",
    "components": None,
    "drop_patches": 0.0,
    "edge_weight": 0.0,
    "gan_weight": 0.0,
    "normalise_target": False,  # or a painting would have no colour of its own to score
    "init_from": None,
    "probes": "linear",
    "curve": False,
    **{name: getattr(Config, name) for name in OF_OBJECTS},
}


@dataclass(frozen=True)
class ObjectExperiment(Experiment):
    """Its arms hide objects unless they say otherwise, and the first is the first stage alone.

    What each arm that hides patches paints is scored too.
    """

    needs: str | None = None  # run it only if this set is among those asked for
    few_labels: bool = True  # on `scenes`, also probe with a few labels of each class
    leak: Sequence[Arm] = ()  # measure how much these arms' masks give away

    method: ClassVar[Mapping[str, Any]] = METHOD
