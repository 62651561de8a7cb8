"""Figures of what training costs, and of what it buys."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from pmae.results.plots.style import BLUE, GREEN, GREY, ORANGE, WIDTH, styled
from pmae.results.records import Record
from pmae_experiments.published import Curve
from pmae_experiments.tables.cost import full_run_minutes
from pmae_experiments.tables.recipes import training_flops, val

METHODS = {"PMAE": (BLUE, "o"), "MAE": (ORANGE, "s"), "KMAE": (GREEN, "D")}


@styled
def training_time(record: Record) -> Figure:
    """The paper's figure 9: the time of 800 CIFAR-10 epochs, worked out from timed steps."""
    ratios = [name for name in record["contenders"] if name.startswith("patch")]
    groups = [
        (ORANGE, {name: f"MAE, {float(name.split()[1]):.0%} hidden" for name in ratios}),
        (BLUE, {"paper": "PMAE, any ratio"}),
        (GREEN, {"light": "PMAE, light decoder", "best": "Our preset best"}),
    ]
    unit, minutes = ("Hours", 60) if record["environment"]["device"] == "cpu" else ("Minutes", 1)
    figure = Figure(figsize=(WIDTH, 3.0))
    axes = figure.subplots()
    for colour, titles in groups:
        times = [full_run_minutes(record, name) / minutes for name in titles]
        axes.bar_label(axes.barh(list(titles.values()), times, color=colour), fmt="%.1f", padding=4)
    axes.set(xlabel=f"{unit} for 800 epochs of 50,000 images, from timed steps")
    axes.margins(x=0.1)
    axes.invert_yaxis()
    return figure


@styled
def accuracy_by_compute(ours: Mapping[str, Sequence[Record]], published: Sequence[Curve]) -> Figure:
    """Our runs of each method, from short to long, beside the published ones."""
    figure = Figure(figsize=(WIDTH, 4.0))
    axes = figure.subplots()
    for method, records in ours.items():
        colour, marker = METHODS[method]
        flops, last = [training_flops(record) for record in records], records[-1]
        label = f"Our {method}, validation"
        axes.plot(flops, list(map(val, records)), color=colour, marker=marker, ms=5, label=label)
        if (test := last["scores"]["linear"]["test"]) is not None:
            star: dict[str, Any] = {"marker": "*", "ms": 13, "mec": "black", "mew": 0.5, "ls": ""}
            axes.plot(flops[-1], test, color=colour, label=f"Our {method}, test", **star)
    for curve in published:
        colour, marker = METHODS[curve.method]
        axes.plot(curve.flops, curve.accuracies, ":", color=colour, marker=marker, mfc="white")
        end = (curve.flops[-1], curve.accuracies[-1])
        axes.annotate(curve.title, end, (7, 0), textcoords="offset points", va="center", size=8)
    if published:
        axes.plot([], [], ":o", color=GREY, mfc="white", label="Published, test")
    axes.set(xscale="log", ylabel="Linear probe's accuracy, %")
    axes.set(xlabel="Floating-point operations of the model in pre-training")
    axes.xaxis.set_major_formatter(EngFormatter("FLOP"))  # the default needs maths, which is off
    axes.xaxis.set_minor_formatter("")
    figure.legend(loc="outside upper center", ncols=3)
    return figure
