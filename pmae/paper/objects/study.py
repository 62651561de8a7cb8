"""`StagedStudy`: a study whose runs may be second stages, and are examined as well as probed."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from pmae.config import Config
from pmae.errors import PmaeError
from pmae.exams import Exam
from pmae.paper.design import Arm
from pmae.paper.objects.design import (
    BY_STYLE,
    EXPERIMENTS,
    FIRST,
    METHOD,
    NOTEBOOKS,
    PMAE,
    Stage,
)
from pmae.paper.running import bases_of
from pmae.paper.study import CHEAP, Job, Study
from pmae.pictures import read_pictures
from pmae.pretraining import plan
from pmae.records import Record
from pmae.store import Store, place

EXAMS = {"scenes": ("inpainting", "context"), "grids": ("prompting",)}
APART = ("leak", "few_labels")  # these have records of their own, since not every run takes them


class StagedStudy(Study):
    """Without labels there is nothing to tune by, and no probe: the paintings are all there is."""

    needs_labels = False

    def __init__(self, title: str, store: Store, base: Config, seeds: Sequence[int]) -> None:
        super().__init__(EXPERIMENTS[title], store, base, seeds)
        self.title, self.labelled, self.sweep_seeds = title, self.source.labelled, self.seeds[:1]
        self.saturates = base.dataset == "scenes"  # with all of its labels, probes near 100%
        if not self.source.masks:
            plan(base.replace(**METHOD))  # refuses, with the remedy
        if not self.labelled:
            self.arms = [arm for arm in self.arms if arm is not PMAE]

    def choice(self, arm: Arm) -> dict[str, float]:
        return super().choice(arm) if self.labelled else {}

    def _config(self, arm: Arm, seed: int, choice: dict[str, float]) -> Config:
        assert isinstance(arm, Stage)
        base, shared = self.source.resolve(self.base), self.choice(arm.like) if arm.like else {}
        settings = METHOD | {"seed": seed, **arm.settings} | arm.scaled(base) | shared | choice
        return self.base.replace(**settings)

    def _job(self, arm: Arm, seed: int, choice: dict[str, float]) -> Job:
        assert isinstance(arm, Stage)
        config = self._config(arm, seed, choice)
        if not arm.after:
            return Job(config)
        return Job(
            config, after=self._config(arm.after, seed, {}).replace(**CHEAP, score_test=False)
        )

    def _exam(self, arm: Arm, seed: int, part: str = "") -> Job:
        parts = EXAMS.get(self.base.dataset, ("inpainting",))
        exam = Exam((part,)) if part in APART else Exam(parts, pictures=seed == self.seeds[0])
        return self._final(arm, seed)._replace(exam=exam)

    def _jobs_of(self, arm: Arm) -> Iterator[Job]:
        for value in arm.candidates if self.labelled else ():
            yield self._trial(arm, value, self.seeds[0])
        for seed in self.seeds:
            yield self._final(arm, seed)
            if arm is not PMAE:
                yield self._exam(arm, seed)
            if self.saturates and self.title != "context":
                yield self._exam(arm, seed, "few_labels")
            if self.title == "ablations" and arm in BY_STYLE.values():
                yield self._exam(arm, seed, "leak")
            if self.labelled and seed in self._finetuned_seeds(arm):
                yield self._finetuning(arm, seed)
                if arm is FIRST:
                    yield self._finetuning(arm, seed, from_scratch=True)

    def examined(self, arm: Arm, part: str = "") -> list[Record]:
        return [self._need(self._exam(arm, seed, part)) for seed in self.seeds]

    def marks(self, arm: Arm, part: str, *path: str) -> list[Any]:
        """For each seed, one figure of an exam's `part`."""
        return [reduce(getitem, path, r["exam"][part]) for r in self.examined(arm, part)]

    def few_labels(self, arm: Arm) -> list[float]:
        return self.marks(arm, "few_labels", "accuracy")

    def paintings(self, arm: Arm, part: str) -> dict[str, np.ndarray]:
        """The first seed's pictures. A store publishes those of synthetic images alone."""
        keys = self.examined(arm)[0]["keys"]
        path = self.store.locate(place(self.name, keys).with_suffix(".npz"))
        stored = read_pictures(path) if path else {}
        return {k.removeprefix(f"{part}/"): v for k, v in stored.items() if k.startswith(part)}


def open_staged(
    notebook: str, configs: Sequence[Config], datasets: object, store: Store
) -> dict[str, list[StagedStudy]]:
    """The studies of each of a notebook's experiments. All but `two_stages` need `scenes`."""
    titles, seeds = NOTEBOOKS[notebook], [config.seed for config in configs]
    bases = bases_of(configs[0], datasets, EXPERIMENTS[titles[0]].datasets, METHOD)
    synthetic = [base for base in bases if base.dataset == "scenes"]
    if "two_stages" not in titles and synthetic != bases:
        raise PmaeError(
            f"{notebook} scores paintings by the rules of scenes, and of the grids made from it. "
            "Leave out dataset, or use notebooks/object_masking.ipynb for other images."
        )
    grids = [base.replace(dataset="grids") for base in synthetic]
    chosen = {"two_stages": bases, "prompting": grids}
    return {
        title: [StagedStudy(title, store, base, seeds) for base in chosen.get(title, synthetic)]
        for title in titles
    }
