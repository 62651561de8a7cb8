"""`ObjectStudy`: a study whose models are scored by what they paint as well as by probes."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from pmae.commands.planning import plan
from pmae.config import Config
from pmae.results.pictures import read_pictures
from pmae.results.records import Record
from pmae_experiments.design import Arm
from pmae_experiments.diagnostics import Diagnostics
from pmae_experiments.objects.design import METHOD, ObjectExperiment
from pmae_experiments.store import Store
from pmae_experiments.study import Job, Study

PAINTINGS = {"scenes": ("inpainting", "context"), "grids": ("prompting",)}
APART = ("leak", "few_labels")  # these have records of their own, since not every run takes them


def _numbers(entry: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in entry.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}_")
        elif prefix:
            yield prefix + name, value


class ObjectStudy(Study):
    """Without labels there is nothing to tune by, and no probe: the paintings are all there is."""

    experiment: ObjectExperiment
    needs_labels = False

    def __init__(
        self, experiment: ObjectExperiment, store: Store, base: Config, seeds: Sequence[int]
    ) -> None:
        super().__init__(experiment, store, base, seeds)
        self.labelled, self.sweep_seeds = self.source.labelled, self.seeds[:1]
        self.saturates = base.dataset == "scenes"  # with all of its labels, probes near 100%
        self.judged = self.labelled or bool(experiment.needs)
        if not self.source.masks:
            plan(base.replace(**METHOD))  # refuses, with the remedy
        if not self.labelled:
            self.arms = [arm for arm in self.arms if self.paints(arm)]

    def paints(self, arm: Arm) -> bool:
        return self.experiment.hides_patches(arm)

    def tuned(self, *arms: Arm) -> list[Arm]:
        return super().tuned(*arms) if self.labelled else []

    def choice(self, arm: Arm) -> dict[str, float]:
        return super().choice(arm) if self.labelled else {}

    def _finetuned_seeds(self, arm: Arm) -> list[int]:
        return super()._finetuned_seeds(arm) if self.labelled else []

    def _diagnosis(self, arm: Arm, seed: int, part: str = "") -> Job:
        if part in APART:
            return self._final(arm, seed)._replace(exam=Diagnostics((part,)))
        parts = PAINTINGS.get(self.base.dataset, ("inpainting",))
        return self._final(arm, seed)._replace(exam=Diagnostics(parts, seed == self.seeds[0]))

    def _diagnoses(self, arm: Arm, seed: int) -> Iterator[Job]:
        if self.paints(arm):
            yield self._diagnosis(arm, seed)
        if self.saturates and self.experiment.few_labels:
            yield self._diagnosis(arm, seed, "few_labels")
        if arm in self.experiment.leak:
            yield self._diagnosis(arm, seed, "leak")

    def _jobs_of(self, arm: Arm) -> Iterator[Job]:
        yield from self.trials(arm)
        for seed in self.seeds:
            yield self._final(arm, seed)
            yield from self._diagnoses(arm, seed)
            yield from self._finetunings(arm, seed)

    def measurements(self, arm: Arm, seed: int) -> dict[str, Any]:
        row = super().measurements(arm, seed)
        for job in self._diagnoses(arm, seed):
            row.update(_numbers(self._need(job)["exam"]))
        return row

    def by_object_ratio(self) -> dict[float, Arm]:
        """The arms that name the share of the objects to hide."""
        arms = [arm for arm in self.arms if "object_ratio" in arm.settings]
        return {arm.settings["object_ratio"]: arm for arm in arms}

    def by_style(self) -> dict[str, Arm]:
        """The arms whose leak is measured."""
        return {a.settings.get("mask_style", Config.mask_style): a for a in self.experiment.leak}

    def diagnosed(self, arm: Arm, part: str = "") -> list[Record]:
        return [self._need(self._diagnosis(arm, seed, part)) for seed in self.seeds]

    def marks(self, arm: Arm, part: str, *path: str) -> list[Any]:
        """For each seed, one figure of a `part` of the diagnostics."""
        return [reduce(getitem, path, r["exam"][part]) for r in self.diagnosed(arm, part)]

    def few_labels(self, arm: Arm) -> list[float]:
        return self.marks(arm, "few_labels", "accuracy")

    def paintings(self, arm: Arm, part: str) -> dict[str, np.ndarray]:
        """The first seed's pictures. A store publishes those of synthetic images alone."""
        path = self.store.locate(self.store.place_of(self.diagnosed(arm)[0]).with_suffix(".npz"))
        stored = read_pictures(path) if path else {}
        return {k.removeprefix(f"{part}/"): v for k, v in stored.items() if k.startswith(part)}
