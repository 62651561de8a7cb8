"""Accuracy, and PMAE's lead over MAE, against the arithmetic of training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from pmae.results.plots.style import BLUE, ORANGE, PALETTE, PANEL_WIDTH, short, styled
from pmae_experiments.published import Curve
from pmae_experiments.scaling import MAIN, PROBES, comparisons, pairs

LOOKS = {"PMAE": (BLUE, "o"), "MAE": (ORANGE, "s")}
PUBLISHED = {"PMAE": "PMAE, component target", "MAE": "MAE, best ratio"}
BESIDE: dict[str, Any] = {"textcoords": "offset points", "va": "center"}


@styled
def against_arithmetic(scales: pd.DataFrame, probe: str, published: Sequence[Curve]) -> Figure:
    """A lead stands at PMAE's arithmetic, which is more than MAE's in the same comparison."""
    figure = Figure(figsize=(PANEL_WIDTH, 4.6))
    above, below = figure.subplots(2, sharex=True, height_ratios=[3, 2])
    curves = {
        name: curve for name, t in PUBLISHED.items() for curve in published if curve.title == t
    }
    hollow: dict[str, Any] = {"ls": ":", "mfc": "white", "ms": 5}
    for method, (colour, marker) in LOOKS.items():
        runs = scales[scales.method == method].groupby("comparison")[["flops", probe]].mean()
        above.plot(runs.flops, runs[probe], marker, color=colour, ms=5, label=method)
        if curve := curves.get(method):
            look = hollow | {"color": colour, "marker": marker, "label": f"{method}, published"}
            above.plot(curve.flops, curve.accuracies, **look)
    if len(scales):
        above.axhline(
            scales.edges.mean(), color="black", ls="--", lw=0.9, label="Edge map, logistic"
        )
    flops = scales[scales.method == "PMAE"].groupby("comparison").flops.mean()
    for title, comparison in comparisons(scales, probe).items():
        half = comparison.interval[1] - comparison.lead if comparison.interval else None
        below.errorbar(flops[title], comparison.lead, half, fmt="D", color="black", ms=4, capsize=3)
        below.annotate(title, (flops[title], comparison.lead), (6, -2), **BESIDE, fontsize=7)
    if curves:
        leads = np.subtract(curves["PMAE"].accuracies, curves["MAE"].accuracies)
        below.plot(curves["PMAE"].flops, leads, color="black", marker="D", **hollow)
    below.axhline(0, color="grey", lw=0.9)
    above.set_title(PROBES[probe], fontweight="bold")
    above.set(ylabel="Test accuracy, %", xscale="log", xlim=(1e13, 1e18))
    below.set(ylabel="PMAE's lead, points", xlabel="The model's arithmetic in pre-training")
    below.set_xticks([1e13, 1e15, 1e17])
    below.margins(y=0.2)
    below.xaxis.set_major_formatter(EngFormatter("FLOP"))  # the default needs maths, which is off
    below.xaxis.set_minor_formatter("")
    figure.legend(loc="outside lower center", ncols=3, fontsize=8, columnspacing=1)
    return figure


@styled
def lead_along_runs(scales: pd.DataFrame) -> Figure:
    """The lead on validation at several points of each comparison's runs, in the seeds' mean."""
    figure = Figure(figsize=(PANEL_WIDTH, 3.6))
    axes, both = figure.subplots(), pairs(scales).dropna(subset=["curve", "curve_mae"])
    axes.set_prop_cycle(color=PALETTE[2:8], marker=[*"D^vP*X"])  # not those of PMAE and MAE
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
    """The lower half of `against_arithmetic`, with each point named."""
    figure = Figure(figsize=(PANEL_WIDTH + 0.6, 3.4))
    axes, flops = (
        figure.subplots(),
        scales[scales.method == "PMAE"].groupby("comparison").flops.mean(),
    )
    beside: dict[str, Any] = BESIDE | {"fontsize": 9}
    for number, (title, found) in enumerate(comparisons(scales, MAIN).items()):
        half = found.interval[1] - found.lead if found.interval else None
        label = None if number else "Ours"
        axes.errorbar(flops[title], found.lead, half, fmt="o", color=BLUE, capsize=3, label=label)
        axes.annotate(title, (flops[title], found.lead), (7, 6 if number % 2 else -6), **beside)
    curves = {curve.title: curve for curve in published}
    if curves:
        pmae, mae = (curves[PUBLISHED[name]] for name in ("PMAE", "MAE"))
        leads = np.subtract(pmae.accuracies, mae.accuracies)
        axes.plot(pmae.flops, leads, "D:", color="black", mfc="white", ms=5, label="Published")
        axes.annotate(
            "12×192, 800 epochs", (pmae.flops[-1], leads[-1]), (-14, 4), ha="right", **beside
        )
    axes.axhline(0, color="grey", lw=0.9)
    axes.set(
        xscale="log", xlabel="Arithmetic of pre-training", ylabel="PMAE's lead over MAE, points"
    )
    axes.set_title(short(dataset), fontweight="bold")
    axes.margins(0.12)
    axes.xaxis.set_major_locator(LogLocator(100))
    axes.xaxis.set_major_formatter(EngFormatter("FLOP"))
    axes.xaxis.set_minor_formatter("")
    axes.legend(loc="lower right")
    return figure
