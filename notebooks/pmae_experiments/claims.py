"""A claim says that one figure is above another. These are the figures that it can name."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pmae_experiments.design import Arm
from pmae_experiments.published import Published
from pmae_experiments.study import Study, score
from pmae_experiments.verdicts import Comparison

LOW_RATIO = 0.2
BASELINE_NAMES = {"untrained": "Untrained encoder", "pixels": "Pixels", "edges": "Edge map"}


Baseline = Callable[[Study], tuple[str, float] | None]


@dataclass(frozen=True)
class Side:
    """One side of a comparison: ours for each seed, and the paper's for a data set of its own."""

    arm: Arm
    ours: Callable[[Study], list[float]]
    published: Callable[[Published, str], float | None] = lambda published, dataset: None
    measure: str = ""  # names what is measured, if that is of the arm's final runs alone
    on_val: bool = False
    baseline: Baseline = lambda study: None


def without_training(probe: str = "linear", split: str | None = None) -> Baseline:
    """The baseline that is best on validation. For fine-tuning, it is training from scratch."""

    def best(study: Study) -> tuple[str, float] | None:
        if probe == "finetune":
            return "from scratch", statistics.fmean(score(r, probe) for r in study.from_scratch())
        name = max(BASELINE_NAMES, key=lambda name: statistics.fmean(study.baseline(name, "val")))
        return BASELINE_NAMES[name].lower(), statistics.fmean(study.baseline(name, split))

    return best


class Claim:
    """`higher` is above `lower`. An arm stands for its score by the probe `by`.

    `where` is its place in the version of the paper that we read, or None for a question of our
    own. `benchmark` names the data of the published figures, where it is no counterpart of ours.
    """

    def __init__(
        self,
        text: str,
        where: str | None,
        higher: Arm | Side,
        lower: Arm | Side,
        benchmark: str | None = None,
        *,
        by: str = "linear",
    ) -> None:
        self.text, self.where, self.benchmark = text, where, benchmark
        self.higher = probed(higher, by) if isinstance(higher, Arm) else higher
        self.lower = probed(lower, by) if isinstance(lower, Arm) else lower

    def tested(self, study: Study) -> bool:
        return self.higher.arm in study.arms and self.lower.arm in study.arms

    def compare(self, study: Study) -> Comparison:
        higher, lower = self.runs(study)
        same = bool(self.higher.measure) and higher == lower
        return Comparison(self.higher.ours(study), self.lower.ours(study), True, same)

    def runs(self, study: Study) -> tuple[tuple[str, ...], ...]:
        """Each side's measure, and the keys of its runs."""
        return tuple(
            (side.measure, *(record["keys"]["training"] for record in study.finals(side.arm)))
            for side in (self.higher, self.lower)
        )

    def printed(self, published: Published, dataset: str) -> tuple[float, float] | None:
        higher, lower = (side.published(published, dataset) for side in (self.higher, self.lower))
        return None if higher is None or lower is None else (higher, lower)

    def counted(self, studies: Iterable[Study], published: Published) -> dict[str, Comparison]:
        """Its tests by data set, but for those that test nothing that was claimed."""
        found = {}
        for study in filter(self.tested, studies):
            theirs, ours = self.printed(published, study.name), self.compare(study)
            if not (ours.same or (self.where and theirs and theirs[0] <= theirs[1])):
                found[study.name] = ours
        return found

    def verdict(self, studies: Iterable[Study], published: Published) -> str:
        """One for the claim, which names the data sets where they disagree."""
        sets: dict[str, list[str]] = {}
        for name, comparison in self.counted(studies, published).items():
            sets.setdefault(comparison.verdict, []).append(name)
        if len(sets) < 2:
            return next(iter(sets), "not tested")
        return "; ".join(f"{verdict} on {' and '.join(names)}" for verdict, names in sets.items())


def probed(arm: Arm, probe: str = "linear", split: str | None = None) -> Side:
    return Side(
        arm,
        lambda study: study.scores(arm, probe, split),
        lambda published, dataset: published.accuracy(dataset, arm.published, probe),
        f"{probe} {split}",
        split == "val",
        without_training(probe, split),
    )


def by_mean_token(arm: Arm) -> Side:
    """The linear probe on the mean of the patch tokens."""

    def ours(study: Study) -> list[float]:
        pooled = (r | {"scores": r["scores_by_pooling"]["mean"]} for r in study.finals(arm))
        return [score(record) for record in pooled]

    return Side(arm, ours, measure="mean token", baseline=without_training())


def at_a_quarter(curve: Mapping[str, list[float]]) -> float:
    """The linear probe on validation, a quarter of the way along a record's curve."""
    return float(np.interp(0.25, curve["progress"], curve["val"]))


def after_a_quarter(arm: Arm) -> Side:

    def ours(study: Study) -> list[float]:
        return [at_a_quarter(record["curve"]) for record in study.finals(arm)]

    def published(paper: Published, dataset: str) -> float | None:
        return paper.by_epoch(dataset, arm.published).get(200)

    return Side(arm, ours, published, "quarter", True, without_training(split="val"))


def over_ratios(arm: Arm, summarise: Callable[[dict[float, float]], float]) -> Side:
    """One number from each seed's validation scores by ratio."""

    def ours(study: Study) -> list[float]:
        sweep = study.sweep_scores(arm)
        by_seed = zip(*sweep.values(), strict=True)
        return [summarise(dict(zip(sweep, scores, strict=True))) for scores in by_seed]

    return Side(arm, ours, on_val=True)


def spread(arm: Arm) -> Side:
    """The standard deviation over the ratios."""

    def deviation(scores: dict[float, float]) -> float:
        return statistics.stdev(scores.values()) if len(scores) > 1 else math.nan

    return over_ratios(arm, deviation)


def mean_at(arm: Arm, low: bool) -> Side:
    """The mean over the ratios up to `LOW_RATIO`, or over those above it."""

    def mean(scores: dict[float, float]) -> float:
        chosen = [value for ratio, value in scores.items() if (ratio <= LOW_RATIO) == low]
        return statistics.fmean(chosen) if chosen else math.nan

    return replace(over_ratios(arm, mean), baseline=without_training(split="val"))
