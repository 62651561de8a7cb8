"""What a notebook shows. Each thing has a form for a page, and one for a terminal."""

import base64
import builtins
import html
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from pmae.plots import render
from pmae.summary import aligned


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

    def __repr__(self) -> str:
        return f"[A figure: {self.description}]"

    def _repr_png_(self) -> tuple[str, dict[str, str]]:
        return base64.b64encode(self.data).decode(), {"alt": self.description}


def picture(figure: Figure, description: str) -> Picture:
    """A figure to display or glue, with a description for those who cannot see it."""
    return Picture(render(figure), description)


def paragraph(*sentences: str) -> Text:
    """Computed text, shown as it is."""
    text = " ".join(sentences)
    return Text(f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(text)}</p>', text)


def table(rows: Sequence[Sequence[str]]) -> Text:
    """A header and rows of text, shown as they are."""
    lines = [
        "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for row, tag in zip(rows, ["th"] + ["td"] * (len(rows) - 1), strict=True)
    ]
    return Text(
        '<div class="pmae-table tex2jax_ignore mathjax_ignore"><table class="table">'
        f"<thead>{lines[0]}</thead><tbody>{''.join(lines[1:])}</tbody></table></div>",
        "\n".join(aligned(rows)),
    )


def show(*things: Text | Picture) -> None:
    """Display these in a notebook, or print them in a script."""
    for thing in things:
        if hasattr(builtins, "display"):  # IPython puts it there
            builtins.display(thing)
        else:
            print(thing, end="\n\n")
