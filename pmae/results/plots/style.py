"""The one style of every figure, and the pieces that figures share."""

import functools
import io
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
import numpy as np
import seaborn as sns
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

PALETTE = sns.color_palette("colorblind")
BLUE, ORANGE, GREY = PALETTE[0], PALETTE[1], PALETTE[7]
ABSENT = "#c8c8c8"  # behind the pixels that a mask removes
WIDTH = 7.0  # inches
PANEL_WIDTH = 4.0  # two fit side by side on a page, and one on a phone
LONGEST_NAME = 24
STYLE: dict[Any, Any] = {
    **sns.axes_style("ticks"),
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial", "sans-serif"],
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # a class named $x_1$ is text
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "pmae",
}
_RC = threading.RLock()  # all threads share matplotlib's settings
P = ParamSpec("P")
R = TypeVar("R")


def styled(draw: Callable[P, R]) -> Callable[P, R]:
    """Run `draw` in our style, and leave the caller's as it is."""

    @functools.wraps(draw)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        with _RC, mpl.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            return draw(*args, **kwargs)

    return wrapper


@styled
def render(figure: Figure, kind: str = "png", dpi: int = 150) -> bytes:
    """The figure as the bytes of a `png` or `svg` file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=dpi, metadata={"Creator": None})
    return buffer.getvalue()


def short(name: str) -> str:
    """A class or file name that fits a plot: its start and end, in printable characters."""
    name = "".join(character if character.isprintable() else "?" for character in name)
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def show_image(axes: Axes, image: np.ndarray) -> None:
    axes.imshow(image, interpolation="nearest")
    axes.set(xticks=[], yticks=[], facecolor=ABSENT)
    axes.spines[:].set_visible(False)


@styled
def image_grid(
    rows: Mapping[str, Sequence[np.ndarray] | np.ndarray],
    captions: Sequence[Sequence[str]] = (),
    side: float = 1.3,
) -> Figure:
    """Named rows of images, at most `side` inches each, with `captions` over the first rows."""
    columns = max(len(images) for images in rows.values())
    margin = (
        0.085 * max(len(line.rstrip("\u200b")) for title in rows for line in title.split("\n"))
        + 0.15
    )
    side = min(side, (WIDTH - margin) / columns)
    lines = sum(1 + max(text.count("\n") for text in texts) for texts in captions)
    figure = Figure(figsize=(margin + side * columns, side * len(rows) + 0.15 * lines + 0.1))
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for line, (title, images) in zip(grid, rows.items(), strict=True):
        for axes, image in zip(line, images, strict=False):
            show_image(axes, image)
        for axes in line[len(images) :]:
            axes.set_axis_off()
        line[0].set_ylabel(title, rotation=0, ha="right", va="center")
    for line, texts in zip(grid, captions, strict=False):
        for axes, text in zip(line, texts, strict=False):
            axes.set_title(text, fontsize=8, pad=3)
    return figure
