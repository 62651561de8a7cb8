"""Figures that need nothing but a record."""

import textwrap

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pmae.maskings import BASES
from pmae.results.plots.style import BLUE, GREY, ORANGE, PANEL_WIDTH, WIDTH, short, styled
from pmae.results.summary import (
    ALL_BASELINES,
    JOINED,
    PROBES,
    Record,
    baselines,
    best_baseline,
    metric_name,
)

MOST_NAMED_CLASSES = 30


@styled
def loss_curve(*records: Record) -> Figure:
    """The training loss of one run, or of several seeds."""
    figure = Figure(figsize=(WIDTH, 2.6))
    axes = figure.subplots()
    for record in records:
        curve, seed = record["loss_curve"], record["config"]["seed"]
        axes.plot(curve["epoch"], curve["loss"], marker=".", markersize=3, label=f"seed {seed}")
    axes.set(xlabel="Epoch", ylabel="Training loss", xlim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(records) > 1:
        axes.legend()
    return figure


@styled
def hidden_share(record: Record) -> Figure:
    """How much the masks of a run really hid, beside the ratio that was asked for."""
    figure = Figure(figsize=(WIDTH, 2.4))
    axes, config, share = figure.subplots(), record["config"], record["hidden_share"]
    counts = np.array(share["counts"])
    edges = np.linspace(0, 100, len(counts) + 1)
    axes.stairs(100 * counts / counts.sum(), edges, fill=True, color=BLUE)
    axes.axvline(100 * share["mean"], color=ORANGE, label=f"mean, {share['mean']:.0%}")
    if config["ratio"] != "random":
        asked = f"ratio asked for, {config['ratio']:.0%}"
        axes.axvline(100 * config["ratio"], color="black", linestyle="--", label=asked)
    what = "variance" if config["masking"] in BASES else "image"
    axes.set(xlabel=f"Share of the {what} hidden, %", ylabel="Images, %", xlim=(0, 100))
    axes.legend()
    return figure


@styled
def scores(record: Record) -> Figure:
    """The probes beside the baselines, on the reported split."""
    split = record["reported"]["split"]
    ours = {PROBES[n]: record["scores"][n][split] or 0 for n in PROBES if n in record["scores"]}
    theirs = {title: entry[split] or 0 for title, entry in baselines(record).items()}
    figure = Figure(figsize=(WIDTH, 3.2))
    axes = figure.subplots()
    for values, colour, label in ((ours, BLUE, "pre-trained encoder"), (theirs, GREY, "baselines")):
        bars = axes.barh(list(values), list(values.values()), color=colour, label=label)
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.bar_label(bars, fmt="%.1f", padding=4, bbox=backing)
    if theirs and record["scores"]["linear"][split] is not None:
        axes.axvline(best_baseline(record)[1], color="black", ls=":", lw=1, label="best baseline")
    axes.set(xlabel=f"{metric_name(record)} on {split}, %", xlim=(0, 108))
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=3)
    return figure


@styled
def confusion_matrix(record: Record, narrow: bool = False) -> Figure:
    """The linear probe's answers. With several labels an image, the AUC of each label instead."""
    names = [short(name) for name in record["data"]["classes"]]
    split = record["reported"]["split"]
    if record["confusion"] is None:
        aucs = record["scores"]["linear"]["auc_by_label"][split]
        figure = Figure(figsize=(WIDTH, 0.8 + 0.25 * min(len(names), 60)))
        axes = figure.subplots()
        bars = axes.barh(range(len(names)), [auc or 0 for auc in aucs], tick_label=names)
        axes.bar_label(bars, ["n/a" if auc is None else f"{auc:.1f}" for auc in aucs], padding=4)
        axes.set(xlabel=f"AUC on {split}, % (50 is chance)", xlim=(0, 108))
        axes.invert_yaxis()
        return figure
    counts = np.array(record["confusion"])
    named = len(names) <= MOST_NAMED_CLASSES
    figure = Figure(figsize=(WIDTH, min(6.0, 2.4 + narrow + 0.35 * len(names))))
    axes = sns.heatmap(
        100 * counts / counts.sum(axis=1, keepdims=True).clip(min=1),
        annot=counts if len(names) <= 12 else False,
        fmt="d",
        cmap="Blues",
        vmin=0,
        vmax=100,
        xticklabels=names if named else "auto",
        yticklabels=names if named else "auto",
        cbar=not narrow,
        annot_kws={"size": 9},
        cbar_kws={"label": "Share of the true class, %"},
        rasterized=not named,
        ax=figure.subplots(),
    )
    axes.set(xlabel="Predicted class", ylabel=f"True class ({split})")
    axes.set_xticks(
        axes.get_xticks(), axes.get_xticklabels(), rotation=40, ha="right", rotation_mode="anchor"
    )
    axes.tick_params(axis="y", labelrotation=0)
    if narrow:
        axes.set_xticklabels(names, rotation=90, ha="right", va="center", fontsize=9)
        axes.set_yticklabels([textwrap.fill(name, 14) for name in names], fontsize=9)
    return figure


@styled
def label_curve(record: Record) -> Figure:
    """Balanced accuracy against the number of labels for each class."""
    curve, titles = record["label_curve"], {"linear": "Ours"} | ALL_BASELINES | JOINED
    figure = Figure(figsize=(PANEL_WIDTH, 3.6))
    axes, counts = figure.subplots(), curve["labels_a_class"]
    for (name, values), marker in zip(curve["balanced_accuracy"].items(), "os^D", strict=False):
        axes.semilogx(counts, values, marker=marker, label=titles[name])
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    split = record["reported"]["split"]
    axes.set(xlabel="Labels for each class", ylabel=f"Balanced accuracy on {split}, %")
    figure.legend(loc="outside lower center")
    return figure
