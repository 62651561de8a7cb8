"""Figures that show images, or what was computed from them."""

import itertools
import textwrap
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from sklearn.manifold import TSNE
from torch import Tensor

from pmae.bases import Basis
from pmae.data.imageset import UNLABELLED, ImageSet
from pmae.data.preprocessing import to_unit
from pmae.maskings import BUILT_IN, objective_of
from pmae.results.pictures import displayable
from pmae.results.plots.style import BLUE, GREY, PALETTE, WIDTH, image_grid, short, styled
from pmae.results.summary import Record
from pmae.scoring.metrics import check_features
from pmae.solvers import nearest

COLUMNS = 8
MARKERS = "o^sDvP*X<>"


def _shown(data: ImageSet, rows: np.ndarray) -> np.ndarray:
    return displayable(to_unit(torch.from_numpy(data.images[rows])))


def _classes(data: ImageSet, rows: np.ndarray) -> np.ndarray:
    """One class for each of `rows`, where there is exactly one to give."""
    if data.labels is None or data.multilabel:
        return np.full(len(rows), UNLABELLED)
    return data.labels[rows]


def _caption(data: ImageSet, row: int) -> str:
    """An image's class, or else its file's name, wrapped to the width of a thumbnail."""
    label = _classes(data, np.array([row]))[0]
    name = data.paths[row].rpartition("/")[2] if data.paths else ""
    return textwrap.fill(short(name if label == UNLABELLED else data.classes[label]), 13)


def samples(data: ImageSet) -> Figure:
    """Training images as the model gets them, with a column for each of the first classes."""
    rows = data.splits["train"]
    labels = _classes(data, rows)
    present = np.unique(labels[labels != UNLABELLED])[:COLUMNS]
    if len(present) < 2:
        columns, titles = np.array_split(rows[: 3 * COLUMNS], min(COLUMNS, len(rows))), []
    else:
        columns = [rows[labels == label][:3] for label in present]
        titles = [[_caption(data, column[0]) for column in columns]]
    lines = np.array([column[: min(map(len, columns))] for column in columns]).T
    return image_grid({" " * i: _shown(data, line) for i, line in enumerate(lines)}, titles)


def _with_objects(images: np.ndarray, masks: np.ndarray) -> np.ndarray:
    colours = 255 * np.array(PALETTE)[(masks - 1) % len(PALETTE)]
    tinted = images.copy()
    tinted[..., :3] = 0.25 * images[..., :3] + 0.75 * colours * (masks > 0)[..., None]
    return tinted


def contact_sheet(data: ImageSet, most_rows: int = 12) -> Figure:
    """Images as they were decoded: a row for each class or split, and one for their masks."""
    groups = {split: rows for split, rows in data.splits.items() if len(rows)}
    if data.labels is not None and not data.multilabel:
        groups = {name: np.flatnonzero(data.labels == k) for k, name in enumerate(data.classes)}
        groups = dict(itertools.islice(groups.items(), most_rows))
        groups["(no label)"] = np.flatnonzero(data.labels == UNLABELLED)
    lines, captions = {}, []
    for number, (name, rows) in enumerate(group for group in groups.items() if len(group[1])):
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, 6).astype(int))]
        unique = "\u200b" * number  # two names may be alike once they are shortened
        lines[textwrap.fill(short(name), 12) + unique] = shown = _shown(data, rows)
        names = [data.paths[row].rpartition("/")[2] if data.paths else f"row {row}" for row in rows]
        captions.append([textwrap.fill(short(text), 13) for text in names])
        if data.masks is not None:
            lines[f"objects{unique}"] = _with_objects(shown, data.masks[rows])
            captions.append([""])
    return image_grid(lines, captions)


@styled
def spectrum(basis: Basis) -> Figure:
    """Each component's share of the variance, and their running total."""
    shares = 100 * basis.shares.cpu().numpy()
    rank = np.arange(1, len(shares) + 1)
    figure = Figure(figsize=(WIDTH, 2.6))
    each, total = figure.subplots(1, 2)
    each.loglog(rank, shares, color=BLUE, marker=".", markersize=3)
    each.set(xlabel="Component", ylabel="Share of the variance, %")
    total.semilogx(rank, shares.cumsum(), color=BLUE, marker=".", markersize=3)
    total.set(xlabel="Leading components", ylabel="Their total share, %", ylim=(0, 102))
    for axis in (each.xaxis, each.yaxis, total.xaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter("")
    return figure


def reconstructions(pictures: dict[str, np.ndarray]) -> Figure:
    return image_grid({name.capitalize(): images for name, images in pictures.items()})


def reconstruction_caption(record: Record) -> str:
    """What the rows of `reconstructions` show, and where their contrast comes from."""
    config = record["config"]
    if config["masking"] not in BUILT_IN:
        return "Each image, what the model was given of it, what was hidden, and what it restored."
    if config["target"] == "codes":
        how = (
            "Grey squares are absent patches. The model names a code for each, which the "
            "tokenizer turns into pixels."
        )
    elif not config.get("normalise_target", True):
        how = "Grey squares are absent patches, and the model predicts their pixels."
    elif objective_of(config["masking"]).hides_patches:
        how = (
            "Grey squares are absent patches. The model predicts a hidden patch's pattern alone, "
            "which is drawn with the brightness and contrast of the average visible patch."
        )
    elif config["target"] == "image":
        how = (
            "The hidden components are drawn on the data set's mean colour. The model predicts "
            "each patch's pattern alone, which is drawn with the brightness and contrast of the "
            "visible patch, or of the average one where it is grey, and so absent."
        )
    else:
        how = (
            "The hidden part is drawn on the data set's mean colour. The reconstruction is the "
            "visible part plus the model's prediction of the hidden components"
        ) + (
            ", which is scaled to their contrast over the training set."
            if config["target"] == "pixels"
            else "."
        )
    return f"{how} No statistic of the hidden content is used."


def map_points(features: Tensor) -> tuple[np.ndarray, str]:
    """The vectors in two dimensions, and the name of the method."""
    vectors = features.cpu()
    if len(vectors) > 10 and not check_features(vectors)["collapsed"]:
        tsne = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), max_iter=400, random_state=0)
        return tsne.fit_transform(vectors.numpy()), "t-SNE"
    left, singular, _ = torch.linalg.svd(vectors - vectors.mean(dim=0), full_matrices=False)
    return F.pad(left * singular, (0, 2))[:, :2].numpy(), "Principal component"


@styled
def embedding_map(
    data: ImageSet, rows: np.ndarray, features: Tensor, narrow: bool = False
) -> Figure:
    """The vectors of `rows` in two dimensions, and marked by class."""
    points, method = map_points(features)
    figure = Figure(figsize=(WIDTH, 4.6))
    axes, labels = figure.subplots(), _classes(data, rows)
    found, counts = np.unique(labels[labels != UNLABELLED], return_counts=True)
    largest = np.sort(found[np.argsort(-counts, kind="stable")[: len(PALETTE)]])
    groups = [(labels == k, short(data.classes[k])) for k in largest]
    looks = list(itertools.islice(zip(PALETTE, MARKERS, strict=True), len(groups)))
    if (rest := ~np.isin(labels, largest)).any():
        groups.append((rest, "other or unlabelled"))
        looks.append((GREY if len(largest) else BLUE, "."))
    handles = [
        axes.scatter(
            points[chosen, 0], points[chosen, 1], s=14, color=colour, marker=marker, linewidths=0
        )
        for (chosen, _), (colour, marker) in zip(groups, looks, strict=True)
    ]
    if len(largest):
        names = [name for _, name in groups]
        place: Any = "outside lower center" if narrow else "outside right upper"
        figure.legend(
            handles,
            names,
            loc=place,
            ncols=1 + narrow,
            fontsize=9,
            columnspacing=0,
            handletextpad=0,
            markerscale=1.8,
        )
    axes.set(xticks=[], yticks=[], xlabel=f"{method} 1", ylabel=f"{method} 2")
    return figure


def neighbours(data: ImageSet, rows: np.ndarray, features: Tensor, queries: int = 6) -> Figure:
    """A column for each of a few images, and below it its nearest others among `rows`."""
    asked = np.unique(np.linspace(0, len(rows) - 1, queries).astype(int))
    found = nearest(features[torch.from_numpy(asked)], features, min(5, len(rows))).cpu().numpy()
    others = [
        [i for i in near if i != own][: len(near) - 1]
        for own, near in zip(asked, found, strict=True)
    ]
    lines = rows[np.column_stack([asked, others]).T]
    titles = ["Image", "Nearest", "Second", "Third", "Fourth"]
    captions = [[_caption(data, row) for row in line] for line in lines]
    return image_grid(
        {t: _shown(data, line) for t, line in zip(titles, lines, strict=False)}, captions
    )
