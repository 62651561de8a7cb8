"""What a finished model paints, what its masks give away, and how it does under other probes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmae.config import Config
from pmae.data import ImageSet
from pmae.files import digest
from pmae.results.run import Run
from pmae_experiments.diagnostics.crops import crops
from pmae_experiments.diagnostics.few_labels import few_labels
from pmae_experiments.diagnostics.leak import leak
from pmae_experiments.diagnostics.model import Measured, TrainedModel
from pmae_experiments.diagnostics.painting import context, inpainting, prompting
from pmae_experiments.diagnostics.photographs import examples, hidden_object, recognition
from pmae_experiments.diagnostics.probing import labels, layers, renormalised, spectrum

VERSION = 1  # raise this when a change to the code changes what a part measures
# These names are hashed into the keys of records, so they must never change.
PARTS: dict[str, Callable[[TrainedModel], Measured]] = {
    "inpainting": inpainting,
    "context": context,
    "prompting": prompting,
    "leak": leak,
    "few_labels": few_labels,
    "crops": crops,
    "layers": layers,
    "labels": labels,
    "spectrum": spectrum,
    "renormalised": renormalised,
    "recognition": recognition,
    "hidden_object": hidden_object,
    "examples": examples,
}
PAINTINGS = ("inpainting", "context", "prompting", "examples")  # the parts that have pictures
NEED_A_DECODER = (*PAINTINGS, "hidden_object")


@dataclass(frozen=True)
class Diagnostics:
    parts: tuple[str, ...]
    pictures: bool = False  # keep a few of the paintings

    @property
    def key(self) -> str:
        return digest([VERSION, self.parts, self.pictures])

    def run(
        self, run: Run, config: Config, data: ImageSet
    ) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The `exam` entry of a record, and the pictures as `PART/ROW`."""
        trained = TrainedModel(run, config, data)
        measured = {name: PARTS[name](trained) for name in self.parts}
        entry = {name: part.scores for name, part in measured.items()}
        shown = {f"{n}/{row}": p for n, a in measured.items() for row, p in a.pictures.items()}
        return {"split": trained.split, **entry}, shown if self.pictures else {}
