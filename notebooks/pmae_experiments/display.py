"""What a notebook shows. Each thing has a form for a page, and one for a terminal."""

import base64
import builtins
import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from pmae.results.plots import render
from pmae.results.summary import aligned

if TYPE_CHECKING:
    import pandas as pd

PANEL_PIXELS = 340
UNBROKEN = 30  # a cell of figures with at most this many characters stays on one line
NO_MATHS = "tex2jax_ignore mathjax_ignore"


@dataclass(frozen=True, repr=False)
class Text:
    data: str  # HTML
    plain: str

    def __repr__(self) -> str:
        return self.plain

    def _repr_html_(self) -> str:
        return self.data


@dataclass(frozen=True, repr=False)
class Picture:
    data: bytes  # PNG
    description: str
    width: int | None = None  # on the page, in CSS pixels

    def __repr__(self) -> str:
        return f"[A figure: {self.description}]"

    def _repr_png_(self) -> tuple[str, dict[str, Any]]:
        size = {"width": self.width} if self.width else {}
        return base64.b64encode(self.data).decode(), {"alt": self.description} | size


def picture(figure: Figure, description: str) -> Picture:
    """A figure to display or glue, with a description for those who cannot see it."""
    return Picture(render(figure), description)


def panel(figure: Figure, description: str) -> Picture:
    """A picture that shares its line with another where the screen is wide enough."""
    return Picture(render(figure, dpi=200), description, PANEL_PIXELS)


def links(summary: str, targets: Mapping[str, str]) -> Text:
    """A folded list of links, by their texts."""
    items = "".join(
        f'<li><a href="{html.escape(target)}">{html.escape(text)}</a></li>'
        for text, target in targets.items()
    )
    return Text(
        f'<details class="pmae-links {NO_MATHS}"><summary>{html.escape(summary)}</summary>'
        f"<ul>{items}</ul></details>",
        f"[{summary}]",
    )


def paragraph(*sentences: str, strong: str = "") -> Text:
    """Computed text, shown as it is, after an opening that is `strong`."""
    text = " ".join(filter(None, sentences))
    opening = f"<strong>{html.escape(strong)}</strong> " if strong else ""
    page = f'<p class="{NO_MATHS}">{opening}{html.escape(text)}</p>'
    return Text(page, f"{strong} {text}".strip())


class Answer:
    """A chapter's opening, which its last cell fills in and repeats."""

    def __init__(self) -> None:
        waiting = paragraph("The answer appears here when the last cell has run.")
        display = getattr(builtins, "display", None)
        self._place = display(waiting, display_id=True) if display else None

    def __call__(self, *sentences: str) -> None:
        self.in_paragraphs(" ".join(filter(None, sentences)) or "These data cannot answer that.")

    def in_paragraphs(self, *texts: str) -> None:
        parts = [paragraph(text) for text in texts if text]
        text = Text("".join(part.data for part in parts), "\n\n".join(part.plain for part in parts))
        if self._place:
            self._place.update(text)
        show(text)


def command(line: str) -> Text:
    return Text(f"<pre><code>{html.escape(line)}</code></pre>", line)


def _cell(tag: str, text: str, span: int) -> str:
    main, _, note = map(html.escape, text.partition("\n"))
    wraps = len(main) > UNBROKEN or (" " in main and not any(map(str.isdigit, main)))
    content = f"{main}<br><small>{note}</small>" if note else main
    if span > 1:
        return f'<th colspan="{span}">{content}</th>'
    return f'<{tag} class="long">{content}</{tag}>' if wraps else f"<{tag}>{content}</{tag}>"


def table(rows: Sequence[Sequence[str]]) -> Text:
    """A header and rows of text, shown as they are.

    A cell's second line is a note in small print, and a row of one cell is a heading.
    """
    lines = [
        "<tr>" + "".join(_cell(tag, cell, len(rows[0]) // len(row)) for cell in row) + "</tr>"
        for row, tag in zip(rows, ["th"] + ["td"] * (len(rows) - 1), strict=True)
    ]
    return Text(
        f'<div class="pmae-table {NO_MATHS}"><table class="table">'
        f"<thead>{lines[0]}</thead><tbody>{''.join(lines[1:])}</tbody></table></div>",
        "\n".join(aligned([[cell.replace("\n", "; ") for cell in row] for row in rows])),
    )


def frame(results: "pd.DataFrame", numbers: str = ".3g") -> Text:
    """A DataFrame as a `table`, with its `numbers` in that format."""

    def text(value: object) -> str:
        return format(value, numbers) if isinstance(value, float) else str(value)

    body = ([text(value) for value in row] for row in results.itertuples(index=False))
    return table([list(map(str, results.columns)), *body])


def show(*things: Text | Picture) -> None:
    """Display these in a notebook, or print them in a script."""
    for thing in things:
        if hasattr(builtins, "display"):  # IPython puts it there
            builtins.display(thing)
        else:
            print(thing, end="\n\n")
