"""Figures that explain the method, drawn from photographs with the code that training uses."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image
from sklearn.decomposition import PCA
from torch import Tensor

from pmae.bases import Basis, obtain_basis
from pmae.data.arrays import from_arrays
from pmae.data.preprocessing import Normaliser, Preprocessing, Subset, to_unit
from pmae.data.resize import Frame, Shape, fit
from pmae.data.scenes import cut_squares, photographs
from pmae.model import patchify, unpatchify
from pmae.randomness import Draws, Stream
from pmae.results.pictures import displayable
from pmae.results.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    PANEL_WIDTH,
    WIDTH,
    image_grid,
    show_image,
    styled,
)
from pmae.transforms.components import draw_hidden, split
from pmae.transforms.patches import draw_kept, hidden_patches

SIZE, PATCH_SIZE, SQUARES, COMPONENTS = 64, 8, 4000, 512
PATCHES = (SIZE // PATCH_SIZE) ** 2
CPU = torch.device("cpu")
ASTRONAUT, CAT, COFFEE = 0, 1, 2
BASES_SIZE = 32  # where the bases are compared
MASKS = 100  # of these, the one is shown that hides most nearly `ratio` of this photograph


def photograph_squares(size: int, spans: list[int]) -> Subset:
    """Squares cut from the photographs that we may show, to fit a basis to."""
    squares = cut_squares(photographs(), SQUARES, size, np.random.default_rng(0), spans)
    data = from_arrays("photographs", {"train_images": squares}, Shape())
    return Subset(data, data.splits["train"], Preprocessing.fit(data), CPU)


@dataclass(frozen=True)
class Example:
    """Four whole photographs, and a basis fitted to squares cut from them."""

    images: Tensor
    basis: Basis
    normalise: Normaliser
    ratio: float
    seed: int
    squares: int = SQUARES

    @classmethod
    def from_photographs(cls, ratio: float, seed: int) -> "Example":
        sample = photograph_squares(SIZE, [2, 3, 4])
        return cls.of(sample, obtain_basis("pca", sample, COMPONENTS), ratio, seed)

    @classmethod
    def of(cls, squares: Subset, basis: Basis, ratio: float, seed: int) -> "Example":
        size, normalise = squares.data.size, Normaliser(squares.preprocessing)
        whole = np.stack(
            [
                np.asarray(fit(Image.fromarray(photo), Frame(size, crop=True)))
                for photo in photographs()
            ]
        )
        return cls(normalise(to_unit(torch.from_numpy(whole))), basis, normalise, ratio, seed)

    def draws(self, index: int) -> Draws:
        return Draws(self.seed, Stream.PICTURES, index, CPU)

    def shown(self, images: Tensor) -> np.ndarray:
        return displayable(self.normalise.undo(images))

    def typical_mask(self, ratio: float) -> Tensor:
        """The first of many masks [1, K] that hides nearly as much as `ratio` allows."""
        masks = draw_hidden(self.draws(0), 200, self.basis.shares, ratio)
        shortfall = (ratio - (masks * self.basis.shares).sum(dim=1)).abs()
        return masks[shortfall.clamp(min=0.05 * ratio).argmin()][None]

    def without_patches(self, photo: int, hidden: Tensor) -> Tensor:
        """A photograph once for each mask [B, L], with NaN where that is true."""
        patches = patchify(self.images[photo][None], PATCH_SIZE).expand(len(hidden), -1, -1)
        return unpatchify(patches.masked_fill(hidden[..., None], torch.nan), PATCH_SIZE)


@styled
def overview(example: Example) -> Figure:
    """An image, its two parts, and the model between them."""
    image, mask = example.images[ASTRONAUT][None], example.typical_mask(example.ratio)
    visible, hidden, _ = split(example.basis, image, mask)
    figure = Figure(figsize=(WIDTH, 3.5))
    axes = figure.subplots()
    axes.set(xlim=(0, 14), ylim=(0, 7), aspect="equal")
    axes.set_axis_off()

    def photo(pixels: Tensor, x: float, y: float, title: str) -> None:
        inset = axes.inset_axes((x - 1.2, y - 1.2, 2.4, 2.4), transform=axes.transData)
        show_image(inset, example.shown(pixels)[0])
        inset.set_title(title)

    def box(text: str, x: float, y: float, colour: tuple[float, ...]) -> None:
        frame = {"boxstyle": "round,pad=0.5", "facecolor": (*colour, 0.2), "edgecolor": colour}
        axes.text(x, y, text, ha="center", va="center", bbox=frame)

    photo(image, 1.2, 3.3, "Image")
    box("Shuffle the\ncomponents,\nand split", 4.5, 3.3, GREY)
    photo(visible, 8, 5.1, "Visible part")
    photo(hidden, 8, 1.5, "Hidden part")
    box("Encoder\nand decoder", 12, 5.1, BLUE)
    box("Squared\nerror", 12, 1.5, ORANGE)
    for start, end in [
        ((2.5, 3.3), (3.3, 3.3)),
        ((5.7, 3.9), (6.7, 4.8)),
        ((5.7, 2.7), (6.7, 1.8)),
        ((9.3, 5.1), (10.8, 5.1)),
        ((9.3, 1.5), (11.1, 1.5)),
        ((12, 4.5), (12, 2.1)),
    ]:
        axes.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": "black"})
    axes.text(12.15, 3.3, "prediction", va="center")
    return figure


def patch_luck(example: Example) -> Figure:
    """Of many standard patch masks, those that keep the most and the least of the centre."""
    hidden = hidden_patches(draw_kept(example.draws(1), 200, PATCHES, 0.75), PATCHES)
    side = SIZE // PATCH_SIZE
    lost = hidden.view(-1, side, side)[:, 1:-3, 2:-2].sum(dim=(1, 2))
    masked = example.without_patches(COFFEE, hidden[[int(lost.argmin()), int(lost.argmax())]])
    images = torch.cat([example.images[COFFEE][None], masked])
    return image_grid(
        {"": example.shown(images)}, [["Image", "A lucky mask", "An unlucky mask"]], side=1.8
    )


def strategies(example: Example) -> Figure:
    """Both kinds of mask at a low, a middling and the standard ratio."""
    ratios, image = (0.2, 0.5, 0.75), example.images[CAT][None]
    kept = [draw_kept(example.draws(2), 1, PATCHES, ratio) for ratio in ratios]
    patches = torch.cat([hidden_patches(indices, PATCHES) for indices in kept])
    masks = torch.cat([example.typical_mask(ratio) for ratio in ratios])
    visible, hidden, _ = split(example.basis, image.expand(len(ratios), -1, -1, -1), masks)
    rows = {
        "Visible": [example.without_patches(CAT, patches), visible],
        "Hidden": [example.without_patches(CAT, ~patches), hidden],
    }
    titles = [f"{kind}\nr = {ratio}" for kind in ("Patches", "Components") for ratio in ratios]
    return image_grid(
        {name: example.shown(torch.cat(parts)) for name, parts in rows.items()}, [titles]
    )


@styled
def mask_design(example: Example) -> Figure:
    """The components as bars as long as their variance: in order, and in four shuffles."""
    shares = example.basis.shares
    figure = Figure(figsize=(WIDTH, 3.0))
    axes = figure.subplots()

    def bar(row: int, order: Tensor, colours: list[tuple[float, ...]]) -> None:
        lengths = 100 * shares[order].numpy()
        starts = lengths.cumsum() - lengths
        axes.broken_barh(
            list(zip(starts, lengths, strict=True)), (row - 0.35, 0.7), color=colours, lw=0
        )
        large = lengths > 1
        edges = np.concatenate([starts[large], (starts + lengths)[large]])
        axes.vlines(edges, row - 0.35, row + 0.35, color="white", linewidth=0.8)
        for index in np.flatnonzero(lengths > 3):
            middle = starts[index] + lengths[index] / 2
            axes.text(
                middle, row, str(int(order[index]) + 1), ha="center", va="center", color="white"
            )

    bar(0, torch.arange(len(shares)), [GREY] * len(shares))
    titles = ["Largest first"]
    for row in range(1, 5):
        random = row > 2
        ratio = float(example.draws(row).host.uniform(0.1, 0.9)) if random else example.ratio
        order = example.draws(row).uniform(1, len(shares)).argsort(dim=1)[0]
        hidden = draw_hidden(example.draws(row), 1, shares, ratio)[0]  # draws that same order
        bar(row, order, [ORANGE if hide else BLUE for hide in hidden[order]])
        axes.vlines(100 * ratio, row - 0.48, row + 0.48, color="black", linewidth=2)
        titles.append(f"{'Random' if random else 'Fixed'} r = {ratio:.2f}")
    axes.set(xlabel="Running share of the variance, %", xlim=(0, 100), ylim=(4.6, -0.6))
    axes.set_yticks(range(5), titles)
    keys = {"hidden": ORANGE, "visible": BLUE, "the ratio r": "black"}
    handles = [Patch(color=colour, label=label) for label, colour in keys.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=3)
    return figure


def bands(example: Example) -> Figure:
    """Photographs split into their first, middle and last components."""
    images, rank = example.images[:3], torch.arange(len(example.basis.shares))
    first, middle = (
        split(example.basis, images, m)[1] for m in (rank < 16, (rank >= 16) & (rank < 256))
    )
    columns = torch.stack([images, first, middle, images - first - middle], dim=1)
    shares = example.basis.shares
    held = [float(shares[:16].sum()), float(shares[16:256].sum()), 1 - float(shares[:256].sum())]
    names = ("Components 1 to 16", "17 to 256", "All the rest")
    titles = ["Image", *(f"{n}\n{s:.0%} of the variance" for n, s in zip(names, held, strict=True))]
    return image_grid(
        {" " * i: example.shown(row) for i, row in enumerate(columns)}, [titles], side=1.6
    )


def _cloud(axes: Axes, points: np.ndarray, labels: tuple[str, str]) -> None:
    axes.scatter(points[:, 0], points[:, 1], s=4, color=BLUE, linewidths=0)
    axes.set(xlabel=labels[0], ylabel=labels[1], xticks=[], yticks=[])


@styled
def dependence(seed: int) -> Figure:
    """Principal components are always uncorrelated, but only sometimes independent."""
    rng = np.random.default_rng(seed)
    flat, normal, noise = rng.uniform(-1, 1, 1000), *rng.normal(size=(2, 1000))
    clouds = {
        "Gaussian sources,\nmixed linearly": (normal, normal + noise),
        "Uniform sources,\nmixed linearly": (flat, flat + rng.uniform(-1, 1, 1000)),
        "A curved relation": (flat, flat**2 + 0.08 * noise),
    }
    figure = Figure(figsize=(WIDTH, 4.4))
    for (title, xy), (above, below) in zip(clouds.items(), figure.subplots(2, 3).T, strict=True):
        points = np.column_stack(xy)
        pca = PCA().fit(points)
        _cloud(above, points, ("x", "y"))
        above.set(title=title)
        above.set_aspect("equal", adjustable="datalim")
        for axis, deviation in zip(pca.components_, pca.explained_variance_**0.5, strict=True):
            tip = pca.mean_ + 1.5 * deviation * axis
            above.annotate("", tip, pca.mean_, arrowprops={"arrowstyle": "-|>", "color": "black"})
        _cloud(below, pca.transform(points), ("Component 1", "Component 2"))
    return figure


def what_each_hides(bases: Mapping[str, tuple[str, float]], ratio: float) -> Figure:
    """A row for each titled masking and gamma: a photograph, and its two parts.

    The bases are fitted to squares cut from photographs that we may show, and not to a data set.
    """
    sample = photograph_squares(BASES_SIZE, [4, 6, 8])

    def row(basis: Basis) -> np.ndarray:
        example = Example.of(sample, basis, ratio, seed=0)
        image = example.images[CAT][None]
        masks = draw_hidden(example.draws(0), MASKS, basis.shares, ratio)
        visible, hidden, _ = split(basis, image.expand(MASKS, -1, -1, -1), masks)
        shares = hidden.square().sum(dim=(1, 2, 3)) / image.square().sum()
        nearest = (shares - ratio).abs().argmin()
        return example.shown(torch.stack([image[0], visible[nearest], hidden[nearest]]))

    rows = {title: row(obtain_basis(name, sample, None, g)) for title, (name, g) in bases.items()}
    return image_grid(rows, [["Image", "Visible", "Hidden"]], side=(PANEL_WIDTH - 1) / 3)
