"""A claim says that one figure is above another. These are the figures that it can name."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pmae_experiments.design import Arm
from pmae_experiments.published import Published
from pmae_experiments.study import Study, score
from pmae_experiments.verdicts import Comparison

LOW_RATIO = 0.2


@dataclass(frozen=True)
class Side:
    """One side of a comparison: ours for each seed, and the paper's for a data set of its own."""

    arm: Arm
    ours: Callable[[Study], list[float]]
    published: Callable[[Published, str], float | None] = lambda published, dataset: None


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
        return Comparison(self.higher.ours(study), self.lower.ours(study))


def probed(arm: Arm, probe: str = "linear", split: str | None = None) -> Side:
    return Side(
        arm,
        lambda study: study.scores(arm, probe, split),
        lambda published, dataset: published.accuracy(dataset, arm.published, probe),
    )


def by_mean_token(arm: Arm) -> Side:
    """The linear probe on the mean of the patch tokens."""

    def ours(study: Study) -> list[float]:
        pooled = (r | {"scores": r["scores_by_pooling"]["mean"]} for r in study.finals(arm))
        return [score(record) for record in pooled]

    return Side(arm, ours)


def after_a_quarter(arm: Arm) -> Side:
    """The linear probe on validation, a quarter of the way along the arm's curve."""

    def ours(study: Study) -> list[float]:
        curves = [record["curve"] for record in study.finals(arm)]
        return [float(np.interp(0.25, curve["progress"], curve["val"])) for curve in curves]

    return Side(arm, ours, lambda paper, name: paper.by_epoch(name, arm.published).get(200))


def over_ratios(arm: Arm, summarise: Callable[[dict[float, float]], float]) -> Side:
    """One number from each seed's validation scores by ratio."""

    def ours(study: Study) -> list[float]:
        sweep = study.sweep_scores(arm)
        by_seed = zip(*sweep.values(), strict=True)
        return [summarise(dict(zip(sweep, scores, strict=True))) for scores in by_seed]

    return Side(arm, ours)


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

    return over_ratios(arm, mean)
