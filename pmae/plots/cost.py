"""Figures of what training costs, and of what it buys."""

from matplotlib.figure import Figure

from pmae.cost.tables import full_run_minutes
from pmae.plots.style import BLUE, GREEN, ORANGE, WIDTH, styled
from pmae.records import Record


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
