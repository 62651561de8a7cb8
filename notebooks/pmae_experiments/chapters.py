"""Reads the experiments out of the notebooks, for a page or a build that needs several of them.

A chapter declares its experiment in the cells tagged `design`, and trains it in those tagged `run`.
The tag `protocol`, on its parameters, says that it follows the set-up of the first paper.
"""

import json
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from pmae_experiments.notebook import Parameters, project_folder
from pmae_experiments.store import Store

if TYPE_CHECKING:
    from pmae_experiments.results import Results

Cell = tuple[list[str], str]  # its tags and its code


def _folder() -> Path:
    """The checkout's notebooks, or else the copies that were installed with this package."""
    if (project_folder() / "_toc.yml").exists():
        return project_folder() / "notebooks"
    return Path(str(files("pmae_experiments"))) / "notebooks"


def contents(top: Path) -> list[str]:
    """The notebooks that `top`'s table of contents names, in its order."""
    parts = yaml.safe_load((top / "_toc.yml").read_text("utf-8"))["parts"]
    pages = [chapter["file"] for part in parts for chapter in part["chapters"]]
    return [page.removeprefix("notebooks/") for page in pages if page.startswith("notebooks/")]


class Notebook:
    def __init__(self, name: str, folder: Path | None = None) -> None:
        self.name, self.path = name, (folder or _folder()) / f"{name}.ipynb"
        self.cells: list[Cell] = [
            (cell["metadata"].get("tags", []), "".join(cell["source"]))
            for cell in json.loads(self.path.read_bytes())["cells"]
            if cell["cell_type"] == "code"
        ]

    def has(self, tag: str) -> bool:
        return any(tag in tags for tags, _ in self.cells)

    def _execute(self, code: str, variables: dict[str, Any]) -> None:
        exec(compile(code, self.path, "exec"), variables)

    def declare(self, given: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Its variables after the cells of its design, with the parameters `given`."""
        variables: dict[str, Any] = {}
        for tags, code in self.cells:
            if "design" in tags or "parameters" in tags:
                self._execute(code, variables)
            if "parameters" in tags:
                variables.update(given or {})
        return variables

    def own_parameters(self) -> list[str]:
        """Those that are no settings, such as its grids."""
        return next(v.own for v in self.declare().values() if isinstance(v, Parameters))

    def taken(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """`given`, without the grids that only other chapters of the protocol have."""
        others = set(protocol_parameters()) - set(self.own_parameters()) if given else set()
        return {name: value for name, value in given.items() if name not in others}

    def results(self, given: Mapping[str, Any], store: Store, run: bool = False) -> "list[Results]":
        """Its experiments. With `run`, they are trained as its own cells train them."""
        from pmae_experiments.results import Results  # late: the runner does without pandas

        variables = self.declare(given)
        found = [value for value in variables.values() if isinstance(value, Results)]
        for results in found:
            results.store = store
        for tags, code in self.cells:
            if run and "run" in tags:
                self._execute(code, variables)
        return found


def _chapters(tag: str) -> list[Notebook]:
    if (project_folder() / "_toc.yml").exists():
        names = contents(project_folder())
    else:
        names = sorted(path.stem for path in _folder().glob("*.ipynb"))
    return [notebook for notebook in map(Notebook, names) if notebook.has(tag)]


def declared_results(store: Store) -> "list[Results]":
    """Every chapter's experiments, with its own parameters. This trains nothing."""
    return [results for chapter in _chapters("design") for results in chapter.results({}, store)]


def protocol_chapters() -> list[Notebook]:
    return _chapters("protocol")


def protocol_parameters() -> list[str]:
    return list(dict.fromkeys(n for c in protocol_chapters() for n in c.own_parameters()))
