"""Accuracy, and PMAE's lead over MAE, against the arithmetic of training."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from pmae.results.plots.style import BLUE, ORANGE, PALETTE, PANEL_WIDTH, short, styled
from pmae_experiments.published import Curve
from pmae_experiments.scaling import MAIN, PROBES, by_method, comparisons, pairs

LOOKS = {"PMAE": (BLUE, "o"), "MAE": (ORANGE, "s")}
MARKERS = "v^PX*<>"  # of the comparisons
HOLLOW: dict[str, Any] = {"ls": ":", "mfc": "white", "ms": 5}  # of what is published


def _published_lead(axes: Axes, published: Sequence[Curve], label: str | None = None) -> None:
    if curves := by_method(published):
        leads = np.subtract(curves["PMAE"].accuracies, curves["MAE"].accuracies)
        axes.plot(curves["PMAE"].flops, leads, color="black", marker="D", label=label, **HOLLOW)


def _leads(axes: Axes, scales: pd.DataFrame, probe: str, colour: Any) -> None:
    """Each comparison's lead and interval, at PMAE's arithmetic, which is more than MAE's."""
    flops = scales[scales.method == "PMAE"].groupby("comparison").flops.mean()
    for (title, found), marker in zip(comparisons(scales, probe).items(), cycle(MARKERS)):
        axes.plot(flops[title], found.lead, marker, color=colour, label=title)
        if found.interval:
            axes.plot([flops[title]] * 2, found.interval, "_-", color=colour)


@styled
def against_arithmetic(scales: pd.DataFrame, probe: str, published: Sequence[Curve]) -> Figure:
    figure = Figure(figsize=(PANEL_WIDTH, 5))
    above, below = figure.subplots(2, sharex=True, height_ratios=[3, 2])
    curves = by_method(published)
    for method, (colour, marker) in LOOKS.items():
        runs = scales[scales.method == method].groupby("comparison")[["flops", probe]].mean()
        above.plot(runs.flops, runs[probe], marker, color=colour, ms=5, label=method)
        if curve := curves.get(method):
            look = HOLLOW | {"color": colour, "marker": marker, "label": f"{method}, published"}
            above.plot(curve.flops, curve.accuracies, **look)
    if len(scales):
        above.axhline(
            scales.edges.mean(), color="black", ls="--", lw=0.9, label="Edge map, logistic"
        )
    _leads(below, scales, probe, "black")
    _published_lead(below, published)
    below.axhline(0, color="grey", lw=0.9)
    above.set_title(PROBES[probe], fontweight="bold")
    above.set(ylabel="Test accuracy, %", xscale="log", xlim=(1e13, 1e18))
    below.set(ylabel="PMAE's lead, points", xlabel="The model's arithmetic in pre-training")
    below.set_xticks([1e13, 1e15, 1e17])
    below.margins(y=0.2)
    below.xaxis.set_major_formatter(EngFormatter("FLOP"))  # the default needs maths, which is off
    below.xaxis.set_minor_formatter("")
    figure.legend(loc="outside lower center", ncols=2, fontsize=8)
    return figure


@styled
def lead_along_runs(scales: pd.DataFrame) -> Figure:
    """The lead on validation at several points of each comparison's runs, in the seeds' mean."""
    figure = Figure(figsize=(PANEL_WIDTH, 3.6))
    axes, both = figure.subplots(), pairs(scales).dropna(subset=["curve", "curve_mae"])
    axes.set_prop_cycle(color=PALETTE[2:9], marker=[*MARKERS])  # not those of PMAE and MAE
    for title, runs in both.groupby("comparison", sort=False):
        pmae, mae = (np.mean([c["val"] for c in runs[n]], axis=0) for n in ("curve", "curve_mae"))
        percent = 100 * np.array(runs.curve.iloc[0]["progress"])
        axes.plot(percent, pmae - mae, ms=4, label=title)
    axes.axhline(0, color="grey", lw=0.9)
    axes.set(xlabel="Share of the run, %", ylabel="PMAE's lead, points", xlim=(0, 103))
    axes.set_title(f"{PROBES[MAIN]}, on validation", fontweight="bold")
    if len(both):
        figure.legend(loc="outside lower center", ncols=2, fontsize=8)
    return figure


@styled
def lead_by_arithmetic(scales: pd.DataFrame, published: Sequence[Curve], dataset: str) -> Figure:
    """The lower half of `against_arithmetic`, for the front page."""
    figure = Figure(figsize=(PANEL_WIDTH + 0.6, 3.4))
    axes = figure.subplots()
    _leads(axes, scales, MAIN, BLUE)
    _published_lead(axes, published, "12×192, published")
    axes.axhline(0, color="grey", lw=0.9)
    axes.set(
        xscale="log", xlabel="Arithmetic of pre-training", ylabel="PMAE's lead over MAE, points"
    )
    axes.set_title(short(dataset), fontweight="bold")
    axes.margins(0.12)
    axes.xaxis.set_major_locator(LogLocator(100))
    axes.xaxis.set_major_formatter(EngFormatter("FLOP"))
    axes.xaxis.set_minor_formatter("")
    axes.legend(loc="lower right", fontsize=9)
    return figure
