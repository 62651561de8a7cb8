"""`Study`: the runs of an experiment on one data set, and their records."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pmae.config import Config, FinetuneConfig
from pmae.results.frames import as_row
from pmae.results.records import Record
from pmae_experiments.design import PRESET, SWEPT_ONCE, Arm, Experiment, finetuning_recipe
from pmae_experiments.diagnostics import Diagnostics
from pmae_experiments.edge_map import with_edge_map
from pmae_experiments.store import Store

CHEAP: dict[str, Any] = {"probes": "linear", "curve": False}


class Job(NamedTuple):
    """One record: of pre-training and probing, or of fine-tuning or diagnostics after it."""

    config: Config
    recipe: FinetuneConfig | None = None
    after: Config | None = None  # the first stage, if this is a second
    exam: Diagnostics | None = None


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
    judged = True  # the experiment's claims can be tested on it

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
        self.name, self._resolved = self.source.name, self.source.resolve(base)
        once = base.preset == PRESET and self.name in SWEPT_ONCE
        self.sweep_seeds = self.seeds[:1] if once else self.seeds
        self.chosen: dict[str, dict[str, Any]] = {}  # by an arm's title: what a notebook chose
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
        settings = {**self.experiment.method, "curve": arm.curve, "seed": seed, **arm.settings}
        settings |= arm.scaled(self._resolved) | (self.choice(arm.like) if arm.like else {})
        if self.experiment.hides_patches(arm):
            settings |= {"mask_per": "image", "components": None}
        return self.base.replace(**settings | choice)

    def _job(self, arm: Arm, seed: int, choice: dict[str, float]) -> Job:
        config = self._config(arm, seed, choice)
        if not arm.after:
            return Job(config)
        first = self._config(arm.after, seed, self.choice(arm.after))
        return Job(config, after=first.replace(**CHEAP, score_test=False))

    def _trial(self, arm: Arm, value: float, seed: int) -> Job:
        """A run that leaves test unscored. One that was scored in full since serves as well."""
        assert arm.tunes
        full = self._job(arm, seed, {arm.tunes: value})
        trial = full._replace(config=full.config.replace(**CHEAP, score_test=False))
        return full if not self._find(trial) and self._find(full) else trial

    def choice(self, arm: Arm) -> dict[str, float]:
        """What was `chosen` for `arm`, or else its best on validation.

        Until its sweep is whole, this is a placeholder.
        """
        if arm.ratio_of:
            return self.choice(arm.ratio_of)
        if not arm.tunes:
            return {}
        if arm.title in self.chosen:
            return self.chosen[arm.title]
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

    def tuned(self, *arms: Arm) -> list[Arm]:
        """The arms whose sweeps these, or all, depend on. A sweep comes after any that it needs."""
        found: list[Arm] = []
        for arm in arms or self.arms:
            for other in filter(None, (arm.after, arm.like, arm.ratio_of)):
                found += self.tuned(other)
            if arm.tunes:
                found.append(arm)
        return list(dict.fromkeys(found))

    def trials(self, *arms: Arm) -> Iterator[Job]:
        """The runs on which the choices for these arms, or for all, are made."""
        for arm in self.tuned(*arms):
            yield from (self._trial(arm, value, self.seeds[0]) for value in arm.candidates)

    def _finetunings(self, arm: Arm, seed: int) -> Iterator[Job]:
        if seed in self._finetuned_seeds(arm):
            yield self._finetuning(arm, seed)
            if arm == next(iter(self.experiment.finetuned)):  # this takes only the run's shape
                yield self._finetuning(arm, seed, from_scratch=True)

    def _jobs_of(self, arm: Arm) -> Iterator[Job]:
        yield from self.trials(arm)
        for seed in self.seeds:
            yield self._final(arm, seed)
            yield from self._finetunings(arm, seed)

    def jobs(self) -> Iterator[Job]:
        """In the order in which to run them: a later one may depend on how an earlier one ends.

        All that needs one run's weights comes together, so that few weights need to be kept.
        """
        for arm in self.arms:
            yield from self._jobs_of(arm)
        for arm in self.experiment.swept:
            for seed in self.sweep_seeds:
                yield from (self._trial(arm, value, seed) for value in arm.candidates)

    def missing(self, jobs: Iterable[Job] | None = None) -> Iterator[Job]:
        """Those of `jobs`, or of all, that have no record."""
        return (job for job in (self.jobs() if jobs is None else jobs) if not self._find(job))

    def records(self) -> list[Record]:
        """Every record that the experiment uses, once."""
        return list({id(record): record for record in map(self._need, self.jobs())}.values())

    def finals(self, arm: Arm) -> list[Record]:
        """A record for each seed."""
        return [self._need(self._final(arm, seed)) for seed in self.seeds]

    def sweep(self, arm: Arm, every_seed: bool = True) -> dict[float, list[Record]]:
        """The records of each candidate. Use their validation scores alone."""
        seeds = self.sweep_seeds if every_seed and arm in self.experiment.swept else self.seeds[:1]
        return {v: [self._need(self._trial(arm, v, s)) for s in seeds] for v in arm.candidates}

    def sweep_scores(self, arm: Arm) -> dict[float, list[float]]:
        """Each candidate's validation score, for each seed of its sweep."""
        return {v: [score(r, split="val") for r in runs] for v, runs in self.sweep(arm).items()}

    def finetuned(self, arm: Arm, from_scratch: bool = False) -> list[Record]:
        seeds = self._finetuned_seeds(arm)
        return [self._need(self._finetuning(arm, seed, from_scratch)) for seed in seeds]

    def from_scratch(self) -> list[Record]:
        """Fine-tuning's baseline: the same training from random weights."""
        return self.finetuned(next(iter(self.experiment.finetuned)), from_scratch=True)

    def measurements(self, arm: Arm, seed: int) -> dict[str, Any]:
        """All that was measured of an arm's final run, as a row of a DataFrame."""
        record = self._need(self._final(arm, seed))
        row = {"ratio": record["config"]["ratio"], **self.choice(arm)}
        row |= {"precision": record["environment"]["precision"]}
        if not record["scores"]:
            return row
        split = record["reported"]["split"]
        flat = as_row(with_edge_map(self.store, record) if record["baselines"] else record)
        row |= {"split": split, "linear_val": flat["linear_val"]}
        row |= {
            n.removesuffix(f"_{split}"): v
            for n, v in flat.items()
            if n.endswith(f"_{split}") and n != "score_test"
        }
        if seed in self._finetuned_seeds(arm):
            row["finetune"] = score(self._need(self._finetuning(arm, seed)), "finetune")
        return row

    def scores(self, arm: Arm, probe: str = "linear", split: str | None = None) -> list[float]:
        """A score for each seed."""
        records = self.finetuned(arm) if probe == "finetune" else self.finals(arm)
        return [score(record, probe, split) for record in records]

    def baseline(self, name: str, split: str | None = None) -> list[float]:
        """It does not depend on the method, so any arm has it."""
        if name == "edges":
            return [score(with_edge_map(self.store, self.first), name, split)]
        return self.scores(self.arms[0], name, split)

    @property
    def first(self) -> Record:
        """A record that shows the study's scale and data."""
        return self.finals(self.arms[0])[0]
