"""`Study`: the runs of an experiment on one data set, and their records."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pmae.config import Config
from pmae.exams import Exam
from pmae.paper.design import (
    MAE_STANDARD,
    METHOD,
    PRESET,
    SWEPT_ONCE,
    Arm,
    Experiment,
    finetuning_recipe,
)
from pmae.recipe import Recipe
from pmae.records import Record
from pmae.store import Store

CHEAP: dict[str, Any] = {"probes": "linear", "curve": False}


class Job(NamedTuple):
    """One record: of pre-training and probing, or of fine-tuning or an exam after it."""

    config: Config
    recipe: Recipe | None = None
    after: Config | None = None  # the first stage, if this is a second
    exam: Exam | None = None


def score(record: Record, probe: str = "linear", split: str | None = None) -> float:
    """A probe's or a baseline's score, by default on the split that the record reports."""
    entry = (record["scores"] | record["baselines"])[probe]
    value = entry[split or record["reported"]["split"]]
    return math.nan if value is None else value


class Study:
    """Finds records, and never trains. `missing` says what has to be.

    With `central`, it leaves out each extra arm that lacks a record.
    """

    needs_labels = True

    def __init__(
        self,
        experiment: Experiment,
        store: Store,
        base: Config,
        seeds: Sequence[int],
        central: bool = False,
    ) -> None:
        self.experiment, self.store, self.base, self.seeds = experiment, store, base, list(seeds)
        self.source = store.source(base.replace(masking="patch", components=None))
        self.name = self.source.name
        once = base.preset == PRESET and self.name in SWEPT_ONCE
        self.sweep_seeds = self.seeds[:1] if once else self.seeds
        self._records: dict[tuple[str, ...], Record] = {}
        optional = experiment.extra if central else ()
        self.left_out = [arm for arm in optional if not all(map(self._find, self._jobs_of(arm)))]
        self.arms = [arm for arm in experiment.arms if arm not in self.left_out]

    def _find(self, job: Job) -> Record | None:
        keys = tuple(self.source.keys(*job).values())
        if keys not in self._records and (record := self.store.find(self.source, *job)):
            self._records[keys] = record
        return self._records.get(keys)

    def _need(self, job: Job) -> Record:
        record = self._find(job)
        assert record, "train what is missing first"
        return record

    def _config(self, arm: Arm, seed: int, choice: dict[str, float]) -> Config:
        settings = METHOD | {"curve": arm.curve, "seed": seed, **arm.settings} | choice
        if settings["masking"] == "patch":
            settings |= {"mask_per": "image", "components": None}
        return self.base.replace(**settings)

    def _job(self, arm: Arm, seed: int, choice: dict[str, float]) -> Job:
        return Job(self._config(arm, seed, choice))

    def _trial(self, arm: Arm, value: float, seed: int) -> Job:
        """A run that leaves test unscored. One that was scored in full since serves as well."""
        assert arm.tunes
        full = self._job(arm, seed, {arm.tunes: value})
        trial = full._replace(config=full.config.replace(**CHEAP, score_test=False))
        return full if not self._find(trial) and self._find(full) else trial

    def choice(self, arm: Arm) -> dict[str, float]:
        """What validation chose for `arm`. Until its sweep is whole, this is a placeholder."""
        if arm.ratio_of:
            return self.choice(arm.ratio_of)
        if not arm.tunes:
            return {}
        found = {v: self._find(self._trial(arm, v, self.seeds[0])) for v in arm.candidates}
        scores = {v: score(record, split="val") for v, record in found.items() if record}
        if len(scores) < len(found):
            return {arm.tunes: arm.candidates[len(found) // 2]}
        return {arm.tunes: max(scores, key=lambda value: scores[value])}

    def _final(self, arm: Arm, seed: int) -> Job:
        return self._job(arm, seed, self.choice(arm))

    def _finetuning(self, arm: Arm, seed: int, from_scratch: bool = False) -> Job:
        recipe = finetuning_recipe(self.base.preset, seed, from_scratch)
        final = self._final(arm, seed)
        return final._replace(config=final.config.replace(**CHEAP), recipe=recipe)

    def _finetuned_seeds(self, arm: Arm) -> list[int]:
        return self.seeds[: self.experiment.finetuned.get(arm, 0)]

    def _jobs_of(self, arm: Arm) -> Iterator[Job]:
        tuned = arm.ratio_of or arm
        yield from (self._trial(tuned, value, self.seeds[0]) for value in tuned.candidates)
        for seed in self.seeds:
            yield self._final(arm, seed)
            if seed in self._finetuned_seeds(arm):
                yield self._finetuning(arm, seed)
                if arm is MAE_STANDARD:  # any run would do: this takes only its shape
                    yield self._finetuning(arm, seed, from_scratch=True)

    def jobs(self) -> Iterator[Job]:
        """In the order in which to run them: a later one may depend on how an earlier one ends.

        All that needs one run's weights comes together, so that few weights need to be kept.
        """
        for arm in self.arms:
            yield from self._jobs_of(arm)
        for arm in self.experiment.swept:
            for seed in self.sweep_seeds:
                yield from (self._trial(arm, value, seed) for value in arm.candidates)

    def missing(self) -> Iterator[Job]:
        return (job for job in self.jobs() if not self._find(job))

    def records(self) -> list[Record]:
        """Every record that the experiment uses, once."""
        return list({id(record): record for record in map(self._need, self.jobs())}.values())

    def finals(self, arm: Arm) -> list[Record]:
        """A record for each seed."""
        return [self._need(self._final(arm, seed)) for seed in self.seeds]

    def sweep(self, arm: Arm) -> dict[float, list[Record]]:
        """The records of each candidate. Use their validation scores alone."""
        seeds = self.sweep_seeds if arm in self.experiment.swept else self.seeds[:1]
        return {v: [self._need(self._trial(arm, v, s)) for s in seeds] for v in arm.candidates}

    def sweep_scores(self, arm: Arm) -> dict[float, list[float]]:
        """Each candidate's validation score, for each seed of its sweep."""
        return {v: [score(r, split="val") for r in runs] for v, runs in self.sweep(arm).items()}

    def finetuned(self, arm: Arm, from_scratch: bool = False) -> list[Record]:
        seeds = self._finetuned_seeds(arm)
        return [self._need(self._finetuning(arm, seed, from_scratch)) for seed in seeds]

    def scores(self, arm: Arm, probe: str = "linear", split: str | None = None) -> list[float]:
        """A score for each seed."""
        records = self.finetuned(arm) if probe == "finetune" else self.finals(arm)
        return [score(record, probe, split) for record in records]

    def baseline(self, name: str, split: str | None = None) -> list[float]:
        """It does not depend on the method, so any arm has it."""
        return self.scores(self.arms[0], name, split)

    @property
    def first(self) -> Record:
        """A record that shows the study's scale and data."""
        return self.finals(self.arms[0])[0]
