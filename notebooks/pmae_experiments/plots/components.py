"""The figures of the paper's experiments: a panel for each data set, narrow enough for a phone."""

import math
import statistics
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmae.results.plots.style import BLUE, GREEN, GREY, ORANGE, PALETTE, PANEL_WIDTH, short, styled
from pmae.results.summary import metric_name
from pmae_experiments.claims import BASELINE_NAMES
from pmae_experiments.design import Arm
from pmae_experiments.published import EPOCHS, TITLES, Published, counterpart
from pmae_experiments.study import Study
from pmae_experiments.tables.recipes import training_flops

# Where arms share a plot, each has its own marker as well as its own colour. These are by title.
LOOKS = {
    "MAE, standard": (GREY, "v"),
    "MAE, oracle": (ORANGE, "s"),
    "PMAE, oracle": (BLUE, "o"),
    "PMAE, a mask for each image": (GREEN, "D"),
    "PMAE, component target": (PALETTE[4], "^"),
}
OTHER_LOOKS = [(PALETTE[3], "P"), (PALETTE[5], "X"), ("black", "*")]
PUBLISHED_CURVES = {
    "MAE, standard": ("MAE", "standard", "pixels"),
    "MAE, oracle": ("MAE", "oracle", "pixels"),
    "PMAE, oracle": ("PMAE", "oracle", "pixels"),
    "PMAE, component target": ("PMAE", "oracle", "components"),
}


def _panel(title: str, height: float = 3.8) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(PANEL_WIDTH, height))
    axes = figure.subplots()
    axes.set_title(title, fontweight="bold")
    return figure, axes


def _finish(figure: Figure, columns: int = 2) -> Figure:
    figure.legend(loc="outside lower center", ncols=columns, fontsize=8, columnspacing=1)
    return figure


def _mean_and_deviation(groups: Sequence[Sequence[float]]) -> tuple[np.ndarray, np.ndarray]:
    values = np.array(groups)
    return values.mean(axis=1), values.std(axis=1, ddof=min(1, values.shape[1] - 1))


def _band(axes: Axes, x: Sequence[float], groups: Sequence[Sequence[float]], arm: Arm) -> None:
    """The mean over the seeds, and their standard deviation to either side."""
    colour, marker = LOOKS.get(arm.title, OTHER_LOOKS[len(axes.lines) % len(OTHER_LOOKS)])
    mean, deviation = _mean_and_deviation(groups)
    label = arm.method.replace(", a mask for each image", ", mask per image")
    axes.plot(x, mean, color=colour, marker=marker, ms=4, label=label)
    axes.fill_between(x, mean - deviation, mean + deviation, color=colour, alpha=0.2, lw=0)


def _baselines(axes: Axes, study: Study, split: str | None, upright: bool = False) -> None:
    line = axes.axvline if upright else axes.axhline
    for name, style in (("untrained", "--"), ("pixels", ":"), ("edges", "-.")):
        value = statistics.fmean(study.baseline(name, split))
        line(value, color="black", ls=style, lw=0.9, label=BASELINE_NAMES[name], zorder=1)


def _axis_title(study: Study, split: str) -> str:
    return f"Linear {metric_name(study.first)} on {split}, %"


@styled
def comparison(study: Study, published: Published) -> Figure:
    """Each arm's linear probe, beside the baselines and the published figure."""
    arms = study.arms
    figure, axes = _panel(short(study.name), 1.6 + 0.42 * len(arms))
    mean, deviation = _mean_and_deviation([study.scores(arm) for arm in arms])
    dots: dict[str, Any] = {"fmt": "o", "ms": 4, "capsize": 3}
    axes.errorbar(mean, range(len(arms)), xerr=deviation, color=BLUE, label="Ours", **dots)
    theirs = [published.accuracy(study.name, arm.published, "linear") for arm in arms]
    if any(theirs):
        label = f"Published: {TITLES[counterpart(study.name)]},\n{EPOCHS} epochs"
        values = np.array(theirs, dtype=float)
        axes.plot(values, range(len(arms)), "D", color=GREY, mfc="white", mew=1.3, label=label)
    _baselines(axes, study, None, upright=True)
    axes.set_yticks(range(len(arms)), [textwrap.fill(arm.title, 22) for arm in arms], fontsize=8)
    axes.set_xlabel(_axis_title(study, study.first["reported"]["split"]), fontsize=9)
    axes.set_ylim(len(arms) - 0.5, -0.5)
    axes.grid(axis="y", color="0.92")
    return _finish(figure)


def _ticks(study: Study) -> list[float]:
    """The ratios of the sweeps, or every few of them where they are too many to label."""
    ratios = sorted({ratio for arm in study.experiment.swept for ratio in arm.candidates})
    return ratios[:: math.ceil(len(ratios) / 6)]


@styled
def by_ratio(study: Study) -> Figure:
    """The paper's figures 5 and 10."""
    figure, axes = _panel(short(study.name))
    axes.axvspan(0.1, 0.2, color=GREY, alpha=0.15, lw=0, label="Published best for PMAE")
    for arm in study.experiment.swept:
        sweep = dict(sorted(study.sweep_scores(arm).items()))
        _band(axes, list(sweep), list(sweep.values()), arm)
    for arm in study.arms:
        if arm.ratio_of:
            _band(axes, [study.choice(arm)["ratio"]], [study.scores(arm, split="val")], arm)
    _baselines(axes, study, "val")
    axes.set(xlabel="Masking ratio", ylabel=_axis_title(study, "val"), xticks=_ticks(study))
    return _finish(figure)


@styled
def really_hidden(study: Study) -> Figure:
    """How the share of the variance that PMAE's masks hid was distributed, at each ratio."""
    figure, axes = _panel(short(study.name))
    arm = next(arm for arm in study.experiment.swept if not study.experiment.hides_patches(arm))
    sweep = {ratio: runs[0]["hidden_share"] for ratio, runs in sorted(study.sweep(arm).items())}
    for index, (ratio, share) in enumerate(sweep.items()):
        counts = np.array(share["counts"])
        widths, step = 0.13 * counts / counts.max(), 100 / len(counts)
        centres = step * (np.arange(len(counts)) + 0.5)
        label = None if index else "How often"
        axes.barh(
            centres, widths, step, ratio - widths / 2, color=BLUE, alpha=0.5, lw=0, label=label
        )
    means = [100 * share["mean"] for share in sweep.values()]
    axes.plot(list(sweep), means, "o-", color=BLUE, ms=4, label="Mean")
    axes.plot([0, 1], [0, 100], color="black", ls="--", lw=0.9, label="As asked")
    axes.set(xlabel="Masking ratio", ylabel="Variance really hidden, %", xticks=_ticks(study))
    axes.set(xlim=(0, 1), ylim=(0, 100))
    return _finish(figure, 3)


@styled
def curves(study: Study, by_compute: bool = False) -> Figure:
    """The paper's figures 6 (left) and 11, against epochs or against arithmetic."""
    figure, axes = _panel(short(study.name), 4.1)
    for arm in study.arms:
        records = study.finals(arm)
        whole = training_flops(records[0]) / 1e12 if by_compute else records[0]["config"]["epochs"]
        points = list(zip(*(record["curve"]["val"] for record in records), strict=True))
        _band(axes, [whole * share for share in records[0]["curve"]["progress"]], points, arm)
    _baselines(axes, study, "val")
    unit = "The model's arithmetic, TFLOP" if by_compute else "Epochs"
    axes.set(xlabel=unit, ylabel=_axis_title(study, "val"), xlim=(0, None))
    return _finish(figure)


@styled
def published_curves(published: Published) -> Figure:
    figure, axes = _panel("Published: CIFAR-10", 4.1)
    for title, method in PUBLISHED_CURVES.items():
        if points := published.by_epoch("cifar10", method):
            (colour, marker), label = LOOKS[title], title.removesuffix(", oracle")
            look: dict[str, Any] = {"color": colour, "marker": marker, "mfc": "white"}
            axes.plot(list(points), list(points.values()), ":", label=label, **look)
    axes.set(xlabel="Epochs", ylabel="Linear accuracy on test, %", xlim=(0, None))
    return _finish(figure)
