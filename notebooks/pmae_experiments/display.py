"""What a notebook shows. Each thing has a form for a page, and one for a terminal."""

import base64
import builtins
import html
import io
import itertools
import textwrap
import warnings
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from pmae.results.plots.style import PALETTE, STYLE, render
from pmae_experiments.paths import project_data

NO_MATHS = "tex2jax_ignore mathjax_ignore"
WORDS = {  # the headings of columns
    "dataset": "Data",
    "method": "Method",
    "scale": "Scale",
    "ratio": "Ratio",
    "seed": "Seed",
    "linear": "Linear probe",
    "linear_val": "Linear probe, on validation",
    "linear_cls": "Linear probe on [CLS]",
    "linear_mean": "Linear probe on the mean token",
    "linear_sgd": "SGD probe",
    "linear_balanced": "Balanced accuracy",
    "mlp": "MLP probe",
    "knn": "k-NN",
    "finetune": "Fine-tuned",
    "edges": "Gabor features",
    "untrained": "Untrained encoder",
    "pixels": "Pixels",
    "score": "Score",
    "difference": "Difference (95% interval)",
    "over": "Interval over",
}
# These keep their colour and marker throughout the book.
LOOKS = {
    "MAE": (PALETTE[0], "o"),
    "PMAE, component target": (PALETTE[3], "s"),
    "PMAE, pixel target": (PALETTE[2], "^"),
    "KMAE": (PALETTE[4], "D"),
}
warnings.simplefilter("ignore", pd.errors.PerformanceWarning)  # our frames are wide, and short
plt.rcParams.update(STYLE | {"figure.constrained_layout.use": False})  # seaborn lays out its own


@dataclass(frozen=True, repr=False)
class Shown:
    plain: str
    kind: str  # a MIME type
    data: str
    metadata: dict[str, Any] | None = None

    def __repr__(self) -> str:
        return self.plain

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, str], dict[str, Any]]:
        return {self.kind: self.data}, {self.kind: self.metadata} if self.metadata else {}


def show(thing: Shown) -> None:
    getattr(builtins, "display", print)(thing)  # IPython puts `display` there


def prose(text: str) -> None:
    """Markdown of our own, with numbers from the records."""
    show(Shown(text := textwrap.dedent(text).strip(), "text/markdown", text))


def paragraph(*sentences: str) -> Shown:
    """Text that may hold a user's names, shown as it is."""
    text = " ".join(filter(None, sentences))
    return Shown(text, "text/html", f'<p class="{NO_MATHS}">{html.escape(text)}</p>')


def signed(value: float) -> str:
    return f"{value:+z.1f}".replace("-", "−")


def points(row: pd.Series) -> str:
    """A row of `compare`, for a sentence."""
    return f"{signed(row.difference)} points (95% interval {signed(row.low)} to {signed(row.high)})"


def interval(row: pd.Series) -> str:
    """A row of `compare`, for a table."""
    ends = "" if pd.isna(row.low) else f" ({signed(row.low)} to {signed(row.high)})"
    return signed(row.difference) + ends


def spread(values: pd.Series) -> str:
    """The mean, and the standard deviation if there are several values that differ."""
    deviation = f"\u00a0±\u00a0{values.std():.1f}" if values.nunique() > 1 else ""
    return f"{values.mean():z.1f}{deviation}".replace("-", "−") if values.count() else ""


def table(frame: pd.DataFrame, caption: str = "", digits: int = 1) -> None:
    """Show `frame`, with a named index as its first columns."""
    if (measure := frame.attrs.get("measure")) in WORDS:  # it comes from `compare`
        caption = caption or f"{WORDS[measure]}: accuracy in percent"
    if "score" in frame and frame.index.nlevels > 1 and len(frame.index.unique("method")) == 1:
        frame = frame.rename(columns={"score": frame.index[0][-1]}).droplevel("method")
    if not len(frame):
        return
    if "difference" in frame:
        frame = frame.assign(difference=frame.apply(interval, axis=1)).drop(columns=["low", "high"])
    names = [name for name in frame.index.names if name]
    cells = frame.reset_index(drop=not names).rename_axis(columns=None)
    if len(names) > 1:
        cells[names[0]] = cells[names[0]].mask(cells[names[0]].eq(cells[names[0]].shift()), "")
    if "ratio" in cells:
        cells["ratio"] = cells.ratio.astype(str)
    cells = cells.rename(columns=lambda name: WORDS.get(name, name))
    form: dict[str, Any] = {
        "index": False,
        "na_rep": "",
        "float_format": lambda x: f"{x:z,.{digits}f}".replace("-", "−"),
    }
    page = cells.to_html(border=0, justify="left", **form).replace("dataframe", "table", 1)
    page = f'<div class="pmae-table {NO_MATHS}"><small>{html.escape(caption)}</small>{page}</div>'
    show(Shown(f"{caption}\n{cells.to_string(**form)}\n", "text/html", page))


def look(frame: pd.DataFrame) -> dict[str, Any]:
    """seaborn's arguments that give each method its colour and marker."""
    others = itertools.cycle(zip([PALETTE[i] for i in (7, 1, 9, 5, 6)], "vPX<>", strict=True))
    looks = {name: LOOKS.get(name) or next(others) for name in frame.method.unique()}
    palette, markers = ({name: pair[i] for name, pair in looks.items()} for i in (0, 1))
    return {"hue": "method", "style": "method", "palette": palette, "markers": markers}


def dashed(values: pd.Series, vertical: bool = False, **_: object) -> None:
    """A baseline, for a seaborn grid's `map`."""
    (plt.axvline if vertical else plt.axhline)(values.mean(), color="black", ls="--", lw=1)


def _png(data: bytes, description: str) -> Shown:
    text = base64.b64encode(data).decode()
    return Shown(f"[A figure: {description}]", "image/png", text, {"alt": description})


def picture(drawn: Figure, description: str) -> Shown:
    """A figure of pmae's own to display or glue, described for those who cannot see it."""
    return _png(render(drawn), description)


def figure(description: str, *frames: pd.DataFrame) -> None:
    """Show pyplot's current figure, and links to the book's records among those of `frames`."""
    plt.savefig(buffer := io.BytesIO(), format="png", dpi=150, bbox_inches="tight")
    plt.close()
    show(_png(buffer.getvalue(), description))
    results, items = project_data("results"), ""
    for row in (row for frame in frames for row in frame.itertuples()):
        if row.path.is_relative_to(results):
            text = f"{row.dataset}, {row.scale}: {row.method}, ratio {row.ratio}, seed {row.seed}"
            link = f"../data/results/{quote(row.path.relative_to(results).as_posix())}"
            items += f'<li><a href="{link}">{html.escape(text)}</a></li>'
    if items:
        inside = f"<summary>The records behind this figure</summary><ul>{items}</ul>"
        show(Shown("", "text/html", f'<details class="pmae-links {NO_MATHS}">{inside}</details>'))
