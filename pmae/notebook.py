"""What every notebook needs: its papermill parameters, validated, and a way to show things."""

import html
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from IPython.display import HTML, Image
from matplotlib.figure import Figure

from pmae.config import Config
from pmae.errors import PmaeError, unknown
from pmae.plots import render
from pmae.settings import as_list as as_list
from pmae.settings import parse_flag, rules
from pmae.store import Store


class Parameters:
    """Finds a notebook's parameters. Make it with `globals()` just above the parameters cell.

    papermill only warns about a parameter that the notebook does not declare, and runs with the
    default. Here, each variable that appears before `configs` is called must be a known one.
    """

    def __init__(self, namespace: dict[str, Any], own: Sequence[str] = ()) -> None:
        self._namespace, self._before, self._own = namespace, set(namespace), list(own)
        self._checked = False

    def configs(self) -> list[Config]:
        """A config for each of `seeds`, from the variables that are named as its settings."""
        settings = list(rules(Config))
        valid = [*self._own, "seeds", *settings]
        for name, value in [] if self._checked else list(self._namespace.items()):
            if not (name in self._before or name in valid or name[0] == "_" or value is self):
                raise unknown("parameter", name, valid)
        self._checked = True  # on running this cell again, the later cells' variables exist too
        given = {name: v for name in settings if (v := self._namespace.get(name)) is not None}
        seeds = self._namespace.get("seeds")
        if seeds is None:
            return [Config(**given)]
        if "seed" in given or not as_list(seeds):
            raise PmaeError("Give either seed, or seeds as a list such as [0, 1].")
        return list(dict.fromkeys(Config(**given, seed=seed) for seed in as_list(seeds)))


def project_store() -> Store:
    """The checkout's committed records, and `runs/` for whatever has to be trained.

    `PMAE_RETRAIN=1` trains everything again. `PMAE_PUBLISH=1` adds new records to the store, which
    is the folder `PMAE_RESULTS` if that is set.
    """
    checkout = Path(__file__).parent.parent
    root = checkout if (checkout / "_toc.yml").exists() else Path.cwd()
    publish, retrain = (
        parse_flag(name, os.environ.get(name) or "0") for name in ("PMAE_PUBLISH", "PMAE_RETRAIN")
    )
    results = Path(os.environ.get("PMAE_RESULTS") or root / "data" / "results")
    return Store(results, Path(os.environ.get("PMAE_RUNS") or root / "runs"), publish, retrain)


def picture(figure: Figure, description: str) -> Image:
    """A figure to display or glue, with a description for those who cannot see it."""
    return Image(render(figure), format="png", alt=description)


def paragraph(*sentences: str) -> HTML:
    """Computed text, shown as it is."""
    return HTML(f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(" ".join(sentences))}</p>')


def table(rows: Sequence[Sequence[str]]) -> HTML:
    """A header and rows of text, shown as they are."""
    lines = [
        "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for row, tag in zip(rows, ["th"] + ["td"] * (len(rows) - 1), strict=True)
    ]
    return HTML(
        '<div class="pmae-table tex2jax_ignore mathjax_ignore"><table class="table">'
        f"<thead>{lines[0]}</thead><tbody>{''.join(lines[1:])}</tbody></table></div>"
    )
