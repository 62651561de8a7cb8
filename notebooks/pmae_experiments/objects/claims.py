"""The figures that a claim on objects can name. The scores of paintings are our own."""

import math
import statistics
from collections.abc import Callable

from pmae_experiments.claims import Side
from pmae_experiments.design import Arm
from pmae_experiments.objects.study import ObjectStudy
from pmae_experiments.study import Study

MEASURES = {"linear": "linear", "finetune": "fine-tuned"}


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
    return _side(arm, lambda study: study.scores(arm, probe), model, MEASURES[probe])


def few(arm: Arm, model: str = "", measure: str = "linear") -> Side:
    """With few labels. On `scenes` the probe with every label leaves no room for a lead."""
    return _side(arm, lambda study: study.few_labels(arm), model, measure)


def few_on_average(arms: list[Arm], otherwise: Arm) -> Side:
    """The mean of `few` over `arms`. If there are none, the claim on `otherwise` stays open."""

    def ours(study: ObjectStudy) -> list[float]:
        by_seed = zip(*map(study.few_labels, arms), strict=True)
        return [statistics.fmean(scores) for scores in by_seed] or [math.nan]

    return _side(arms[-1] if arms else otherwise, ours)


def marked(arm: Arm, *path: str) -> Side:
    """The figure at `path` in the diagnostics."""
    return _side(arm, lambda study: study.marks(arm, *path))


def leak(arm: Arm) -> Side:
    """How often the hidden shape is named from a training mask alone."""

    def ours(study: ObjectStudy) -> list[float]:
        own = str(study.source.resolve(study.base).grid)
        return study.marks(arm, "leak", "by_grid", own, "topped_up")

    return _side(arm, ours)
