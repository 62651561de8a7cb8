"""Accuracy, and PMAE's lead over MAE, against the arithmetic of training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from pmae.results.plots.style import BLUE, ORANGE, PANEL_WIDTH, styled
from pmae_experiments.published import Curve
from pmae_experiments.scaling import PROBES, comparisons

LOOKS = {"PMAE": (BLUE, "o"), "MAE": (ORANGE, "s")}
PUBLISHED = {"PMAE": "PMAE, component target", "MAE": "MAE, best ratio"}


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
        above.axhline(scales.pixels.mean(), color="black", ls="--", lw=0.9, label="Pixels")
    flops = scales[scales.method == "PMAE"].groupby("comparison").flops.mean()
    for title, comparison in comparisons(scales, probe).items():
        half = comparison.interval[1] - comparison.lead if comparison.interval else None
        below.errorbar(flops[title], comparison.lead, half, fmt="D", color="black", ms=4, capsize=3)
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
