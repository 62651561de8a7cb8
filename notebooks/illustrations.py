# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Drawing the method
#
# This notebook draws the figures of the two method chapters, with the same masking code that
# training uses. Its images are squares cut from four photographs that ship with scikit-image, and
# the principal components are fitted to those squares. The last figure shows `scenes`.

# %% tags=["hide-cell"]
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from myst_nb import glue
from sklearn.decomposition import PCA
from torch import Tensor

from pmae.config import STYLES, Config
from pmae.data.preprocessing import to_unit
from pmae.data.scenes import generate
from pmae.randomness import Draws, Stream
from pmae.results.pictures import displayable
from pmae.results.plots.style import BLUE, GREY, ORANGE, WIDTH, image_grid, show_image, styled
from pmae.transforms.components import draw_hidden, split
from pmae.transforms.objects import choose_objects, draw_objects
from pmae.transforms.patches import draw_kept, hidden_patches
from pmae_experiments.display import picture
from pmae_experiments.notebook import Parameters
from pmae_experiments.pictures import ASTRONAUT, CAT, COFFEE, PATCH_SIZE, PATCHES, SIZE, Example
from pmae_experiments.playground import playground

parameters = Parameters(globals())

# %% tags=["parameters", "hide-cell"]
ratio = 0.2
seed = 0

# %% tags=["hide-input"]
(config,) = parameters.configs()
example = Example.from_photographs(config.ratio, config.seed)
glue("method_squares", example.squares, display=False)
glue("playground", playground(), display=False)


# %% tags=["hide-input"]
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


glue("overview", picture(overview(example), "The steps of component masking"))


# %% tags=["hide-input"]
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


glue("patch_luck", picture(patch_luck(example), "Patch masks that keep or miss the subject"))


# %% tags=["hide-input"]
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


glue("strategies", picture(strategies(example), "Patch and component masks at several ratios"))


# %% tags=["hide-input"]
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


glue("mask_design", picture(mask_design(example), "How a component mask is drawn"))


# %% tags=["hide-input"]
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


glue("bands", picture(bands(example), "Photographs split into bands of components"))


# %% tags=["hide-input"]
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


glue("dependence", picture(dependence(config.seed), "Three point clouds and their axes"))


# %% tags=["hide-input"]
def mask_styles() -> Figure:
    """The same objects of `scenes` in each style. Black hides them, and grey is added at random."""
    made = generate(5, 128, seed=3)
    rows = {"Image": made["images"]}
    for style in STYLES:
        config = Config(masking="object", mask_style=style, image_size=128, patch_size=8)
        draws = Draws(1, Stream.PICTURES, 0, torch.device("cpu"))
        drawn = draw_objects(draws, 5, int(made["masks"].max()), config, config.ratio)
        kept, wanted, _ = choose_objects(torch.from_numpy(made["masks"]), drawn, config)
        hidden = hidden_patches(kept, config.patches)
        under, absent = (
            patches.view(5, config.grid, -1).numpy().repeat(8, axis=1).repeat(8, axis=2)
            for patches in (wanted & hidden, hidden)
        )
        rows[style] = displayable(to_unit(torch.from_numpy(made["images"])))
        rows[style][absent], rows[style][under] = 0, (0, 0, 0, 255)
    return image_grid(rows)


glue("mask_styles", picture(mask_styles(), "Objects hidden by shape, by box and by either"))
