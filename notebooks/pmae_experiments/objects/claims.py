"""The figures that a claim on objects can name. The scores of paintings are our own."""

import math
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pmae.data.scenes import SHAPES
from pmae_experiments.claims import Side, without_training
from pmae_experiments.design import Arm
from pmae_experiments.objects.study import ObjectStudy
from pmae_experiments.study import Study

MEASURES = {"linear": "linear", "finetune": "fine-tuned"}
BY_LAST_NAME = {  # the baseline of a painting's figure; there are as many colours as shapes
    **dict.fromkeys(("colour", "shape"), ("chance", 100 / len(SHAPES))),
    "both": ("chance", 100 / len(SHAPES) ** 2),
    "detail": ("the true image", 100.0),
}


def _side(
    arm: Arm, ours: Callable[[ObjectStudy], list[float]], model: str = "", measure: str = ""
) -> Side:
    """`model` and `measure` find the paper's figure, whichever our data set is."""

    def checked(study: Study) -> list[float]:
        assert isinstance(study, ObjectStudy)
        return ours(study)

    return Side(arm, checked, lambda published, dataset: published.of_objects(model, measure))


def probed(arm: Arm, model: str = "", probe: str = "linear") -> Side:
    """A probe's score, beside that of the row `model` in the paper's tables."""
    side = _side(arm, lambda study: study.scores(arm, probe), model, MEASURES[probe])
    return replace(side, measure=probe, baseline=without_training(probe))


def _untrained(study: Any) -> tuple[str, float]:
    marks = study.marks(study.arms[0], "few_labels", "untrained")
    return "untrained encoder", statistics.fmean(marks)


def few(arm: Arm, model: str = "", measure: str = "linear") -> Side:
    """With few labels. On `scenes` the probe with every label leaves no room for a lead."""
    side = _side(arm, lambda study: study.few_labels(arm), model, measure)
    return replace(side, measure="few labels", baseline=_untrained)


def few_on_average(arms: list[Arm], otherwise: Arm) -> Side:
    """The mean of `few` over `arms`. If there are none, the claim on `otherwise` stays open."""

    def ours(study: ObjectStudy) -> list[float]:
        by_seed = zip(*map(study.few_labels, arms), strict=True)
        return [statistics.fmean(scores) for scores in by_seed] or [math.nan]

    return replace(_side(arms[-1] if arms else otherwise, ours), baseline=_untrained)


def marked(arm: Arm, *path: str) -> Side:
    """The figure at `path` in the diagnostics."""
    side = replace(_side(arm, lambda study: study.marks(arm, *path)), measure=" ".join(path))
    return replace(side, baseline=lambda study: BY_LAST_NAME.get(path[-1]))


def leak(arm: Arm) -> Side:
    """How often the hidden shape is named from a training mask alone."""

    def ours(study: ObjectStudy) -> list[float]:
        own = str(study.source.resolve(study.base).grid)
        return study.marks(arm, "leak", "by_grid", own, "topped_up")

    return replace(_side(arm, ours), baseline=lambda study: BY_LAST_NAME["shape"])
