"""The second paper's claims, and our own questions. Where it shows pictures, the score is ours."""

import statistics
from collections.abc import Callable

from pmae.paper.claims import Claim, Figure
from pmae.paper.objects import design
from pmae.paper.objects.design import FIRST, GRID_OBJECTS, GRID_PATCHES, OBJECTS, PATCHES, Stage
from pmae.paper.objects.study import StagedStudy
from pmae.paper.study import Study

MEASURES = {"linear": "linear", "finetune": "fine-tuned"}


def _figure(
    arm: Stage, ours: Callable[[StagedStudy], list[float]], model: str = "", measure: str = ""
) -> Figure:
    """`model` and `measure` find the paper's figure, whichever our data set is."""

    def staged(study: Study) -> list[float]:
        assert isinstance(study, StagedStudy)
        return ours(study)

    return Figure(arm, staged, lambda published, dataset: published.of_objects(model, measure))


def probed(arm: Stage, model: str = "", probe: str = "linear") -> Figure:
    return _figure(arm, lambda study: study.scores(arm, probe), model, MEASURES[probe])


def few(arm: Stage, model: str = "", measure: str = "linear") -> Figure:
    """On `scenes` the probe with every label leaves no room for a lead."""
    return _figure(arm, lambda study: study.few_labels(arm), model, measure)


def marked(arm: Stage, *path: str) -> Figure:
    return _figure(arm, lambda study: study.marks(arm, *path))


def _leak(arm: Stage) -> Figure:
    def ours(study: StagedStudy) -> list[float]:
        own = str(study.source.resolve(study.base).grid)
        return study.marks(arm, "leak", "by_grid", own, "topped_up")

    return _figure(arm, ours)


def _above_half(study: StagedStudy) -> list[float]:
    scores = (study.few_labels(arm) for ratio, arm in design.BY_RATIO.items() if ratio > 0.5)
    return [statistics.fmean(seed) for seed in zip(*scores, strict=True)]


def _table_10(text: str, lower: Stage, model: str, probe: str) -> Claim:
    sides = probed(OBJECTS, "Then objects", probe), probed(lower, model, probe)
    return Claim("two_stages", text, "table 10", *sides, "ImageNet")


def _table_12(text: str, lower: Stage) -> Claim:
    both = few(OBJECTS, "Both terms", measure="accuracy")
    one = few(lower, lower.title, measure="accuracy")
    return Claim("ablations", text, "table 12", both, one, "VQA v2")


def _against_patches(text: str, where: str, mark: str) -> Claim:
    path = "prompting", "held_out", "painted", mark
    return Claim("prompting", text, where, marked(GRID_OBJECTS, *path), marked(GRID_PATCHES, *path))


_PARTNER = "context", "partner", "both"
_SMALL = few(design.SMALL_OBJECTS, "ViT-B, then objects")
CLAIMS = [
    _table_10(
        "A second stage with objects beats one with patches", PATCHES, "Then patches", "linear"
    ),
    _table_10("It does so after fine-tuning too", PATCHES, "Then patches", "finetune"),
    _table_10("A second stage with objects beats the first stage alone", FIRST, "MAE", "linear"),
    _table_10("It beats that after fine-tuning too", FIRST, "MAE", "finetune"),
    Claim("two_stages", "Objects beat components", None, probed(OBJECTS), probed(design.PMAE)),
    Claim(
        "two_stages",
        "They do so after fine-tuning too",
        None,
        probed(OBJECTS, probe="finetune"),
        probed(design.PMAE, probe="finetune"),
    ),
    Claim("ablations", "With few labels, objects beat patches", None, few(OBJECTS), few(PATCHES)),
    Claim(
        "ablations",
        "With few labels, hiding half of the objects beats hiding more, on average",
        "figure 6",
        few(design.BY_RATIO[0.5]),
        _figure(design.BY_RATIO[1.0], _above_half),
    ),
    Claim(
        "ablations",
        "In training, a mask by shape tells more of the hidden shape than a box does",
        "figure 8",
        _leak(design.SHAPE),
        _leak(design.BOX),
    ),
    Claim(
        "ablations",
        "Training by shape teaches a model to cheat from an outline, more than training by box",
        "figure 8",
        marked(design.SHAPE, "context", "outlines", "shape"),
        marked(design.BOX, "context", "outlines", "shape"),
    ),
    *(
        Claim(
            "ablations",
            f"Mixed styles paint the right partner more often than the style {style} does",
            "figures 9 and 10",
            marked(OBJECTS, *_PARTNER),
            marked(design.BY_STYLE[style], *_PARTNER),
        )
        for style in ("shape", "box")
    ),
    _table_12("With few labels, both terms of the loss beat the patch term alone", design.MIM_ONLY),
    _table_12("They beat the object term alone too", design.BALANCE_ONLY),
    Claim(
        "ablations",
        "The GAN loss gives paintings more detail",
        "figure 11",
        marked(design.GAN, "inpainting", "detail"),
        marked(OBJECTS, "inpainting", "detail"),
    ),
    Claim(
        "ablations",
        "With few labels and objects, the larger model beats the smaller",
        "table 11",
        few(OBJECTS, "ViT-L, then objects"),
        _SMALL,
        "CIFAR-100",
    ),
    Claim(
        "ablations",
        "With few labels, the smaller model after objects beats the first stage alone",
        "table 11",
        _SMALL,
        few(design.SMALL_FIRST, "ViT-B, MAE"),
        "CIFAR-100",
    ),
    Claim("ablations", "With few labels, codes beat pixels", None, few(design.CODES), few(OBJECTS)),
    Claim(
        "context",
        "After objects, a model paints the right partner more often than after patches",
        "appendix C",
        marked(OBJECTS, *_PARTNER),
        marked(PATCHES, *_PARTNER),
    ),
    Claim(
        "context",
        "It does so against 75% of the patches too",
        None,
        marked(OBJECTS, *_PARTNER),
        marked(design.MANY_PATCHES, *_PARTNER),
    ),
    _against_patches(
        "After objects, a held-out answer has the right colour more often than after patches",
        "figure 7",
        "colour",
    ),
    _against_patches("It has the right shape more often too", "appendix C", "shape"),
]
