"""The paper's claims, and our own questions, each as a comparison of two figures."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pmae.paper import design
from pmae.paper.design import COMPONENTS, MAE, MAE_RANDOM, MAE_STANDARD, PMAE, PMAE_RANDOM, Arm
from pmae.paper.study import Study, score
from pmae.paper.verdicts import Comparison
from pmae.published import Published

LOW_RATIO = 0.2


@dataclass(frozen=True)
class Figure:
    """One side of a comparison: ours for each seed, and the paper's for a data set of its own."""

    arm: Arm
    ours: Callable[[Study], list[float]]
    published: Callable[[Published, str], float | None] = lambda published, dataset: None


@dataclass(frozen=True)
class Claim:
    experiment: str
    text: str
    where: str | None  # in the version of the paper that we read; None for a question of our own
    higher: Figure
    lower: Figure
    benchmark: str | None = None  # of the published figures, where it is no counterpart of ours

    def tested(self, study: Study) -> bool:
        return self.higher.arm in study.arms and self.lower.arm in study.arms

    def compare(self, study: Study) -> Comparison:
        return Comparison(self.higher.ours(study), self.lower.ours(study))


def probed(arm: Arm, probe: str = "linear", split: str | None = None) -> Figure:
    return Figure(
        arm,
        lambda study: study.scores(arm, probe, split),
        lambda published, dataset: published.accuracy(dataset, arm.published, probe),
    )


def by_mean_token(arm: Arm) -> Figure:
    def ours(study: Study) -> list[float]:
        pooled = (r | {"scores": r["scores_by_pooling"]["mean"]} for r in study.finals(arm))
        return [score(record) for record in pooled]

    return Figure(arm, ours)


def after_a_quarter(arm: Arm) -> Figure:
    def ours(study: Study) -> list[float]:
        curves = [record["curve"] for record in study.finals(arm)]
        return [float(np.interp(0.25, curve["progress"], curve["val"])) for curve in curves]

    return Figure(arm, ours, lambda paper, name: paper.by_epoch(name, arm.published).get(200))


def over_ratios(arm: Arm, summarise: Callable[[dict[float, float]], float]) -> Figure:
    """One number from each seed's validation scores by ratio."""

    def ours(study: Study) -> list[float]:
        sweep = study.sweep_scores(arm)
        by_seed = zip(*sweep.values(), strict=True)
        return [summarise(dict(zip(sweep, scores, strict=True))) for scores in by_seed]

    return Figure(arm, ours)


def spread(arm: Arm) -> Figure:
    return over_ratios(arm, lambda scores: float(np.std(list(scores.values()), ddof=1)))


def mean_at(arm: Arm, low: bool) -> Figure:
    return over_ratios(
        arm,
        lambda scores: statistics.fmean(s for r, s in scores.items() if (r <= LOW_RATIO) == low),
    )


def _beats(
    experiment: str, text: str, where: str | None, higher: Arm, lower: Arm, probe: str = "linear"
) -> Claim:
    return Claim(experiment, text, where, probed(higher, probe), probed(lower, probe))


_MAIN, _RATIO, _CURVES, _TARGET, _KERNEL, _BASES = design.EXPERIMENTS
CLAIMS = [
    _beats(_MAIN, "PMAE beats the standard MAE", "table 1", PMAE, MAE_STANDARD),
    _beats(_MAIN, "PMAE beats MAE, each at its best ratio", "table 1", PMAE, MAE),
    _beats(_MAIN, "It does so by the MLP probe too", "table 1", PMAE, MAE, "mlp"),
    _beats(_MAIN, "It does so by k-NN too", "table 5", PMAE, MAE, "knn"),
    _beats(_MAIN, "PMAE beats MAE, each at a random ratio", "table 1", PMAE_RANDOM, MAE_RANDOM),
    _beats(_MAIN, "PMAE at a random ratio beats the tuned MAE", "section 1", PMAE_RANDOM, MAE),
    _beats(
        _MAIN,
        "After fine-tuning, PMAE with the component target beats MAE",
        "table 7",
        COMPONENTS,
        MAE,
        "finetune",
    ),
    Claim(
        _MAIN,
        "With the mean of the patch tokens as features, PMAE beats MAE",
        None,
        by_mean_token(PMAE),
        by_mean_token(MAE),
    ),
    _beats(_MAIN, "A mask for each image beats one for a batch", None, design.PMAE_EACH, PMAE),
    _beats(_RATIO, "MAE's best ratio beats the standard 75%", "figure 5", MAE, MAE_STANDARD),
    Claim(
        _RATIO,
        f"PMAE does better at a ratio up to {LOW_RATIO:.0%} than at the higher ones, on average",
        "figures 5 and 10",
        mean_at(PMAE, low=True),
        mean_at(PMAE, low=False),
    ),
    Claim(
        _RATIO,
        "MAE's accuracy has a larger standard deviation over the ratios than PMAE's",
        "figure 6",
        spread(MAE),
        spread(PMAE),
    ),
    Claim(
        _CURVES,
        "After a quarter of its training, PMAE beats the finished MAE",
        "figures 6 and 11",
        after_a_quarter(PMAE),
        probed(MAE, split="val"),
    ),
    _beats(_TARGET, "The component target beats the pixel target", "table 6", COMPONENTS, PMAE),
    _beats(
        _TARGET, "At a random ratio, it does so too", None, design.COMPONENTS_RANDOM, PMAE_RANDOM
    ),
    _beats(_KERNEL, "Kernel PCA, as released, beats PCA", "table 8", design.KERNEL, COMPONENTS),
    _beats(_KERNEL, "Kernel PCA, as described, beats PCA", "table 8", design.PREIMAGE, COMPONENTS),
    _beats(_BASES, "PCA beats a random basis", None, COMPONENTS, design.RANDOM_BASIS),
    _beats(_BASES, "PCA beats the DCT", None, COMPONENTS, design.DCT),
    _beats(_BASES, "PCA beats Haar wavelets", None, COMPONENTS, design.WAVELET),
]
