"""Runs the notebooks of the contents by papermill, before Sphinx reads them."""

import base64
import os
import posixpath
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

import nbformat
import papermill
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.util import logging
from sphinx_external_toc.parsing import parse_toc_yaml

from pmae.config import Config as Settings
from pmae.errors import unknown
from pmae.settings import parse_pairs, rules
from pmae_experiments.executing import Kernel
from pmae_experiments.notebook import RETRAINING, project_store, switched_on
from pmae_experiments.site import prepare, unlink

logger = logging.getLogger(__name__)
GLUED_PICTURE = "application/papermill.record/image/png"


def top(app: Sphinx) -> Path:
    return Path(app.srcdir).parent


def _save_glued_pictures(notebook: Any, folder: Path) -> None:
    """`glue:figure` cannot cross pages, so prose shows a glued picture from a file."""
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        name = output.get("metadata", {}).get("scrapbook", {}).get("name")
        data = output.get("data", {})
        if name and (png := data.get("image/png") or data.get(GLUED_PICTURE)):
            (folder / f"{name}.png").write_bytes(base64.b64decode(png))


def _parameters(sources: list[Path]) -> dict[Path, dict[str, str]]:
    """`PMAE_SCALE`, for notebooks with the tag `protocol`. A grid goes to those that have it."""
    scale = parse_pairs(shlex.split(os.environ.get("PMAE_SCALE", "")), "PMAE_SCALE")
    known = {
        source: {*rules(Settings), *papermill.inspect_notebook(source)}
        for source in (sources if scale else [])
        if any("protocol" in c.metadata.get("tags", ()) for c in nbformat.read(source, 4).cells)
    }
    if extra := sorted(scale.keys() - (valid := set().union(*known.values()))):
        raise unknown("parameter", extra[0], sorted(valid))
    return {path: {n: scale[n] for n in scale.keys() & names} for path, names in known.items()}


def run_notebooks(app: Sphinx, config: Config) -> None:
    """Execute each into book/notebooks."""
    pages = parse_toc_yaml(top(app) / "_toc.yml")
    sources = [(top(app) / p).with_suffix(".ipynb") for p in pages if p.startswith("notebooks/")]
    given, executed = _parameters(sources), Path(app.srcdir) / "notebooks"
    os.environ.setdefault("PMAE_PUBLISH", "1")
    marker = project_store().runs / RETRAINING
    if (retraining := switched_on("PMAE_RETRAIN")) and not marker.exists():
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    shutil.rmtree(executed, ignore_errors=True)
    executed.mkdir()
    with Kernel() as kernel:
        for source in sources:
            logger.info("Running notebooks/%s", source.name)
            out = executed / source.name
            notebook = kernel.execute(source, out, given.get(source), stderr_file=sys.stderr)
            _save_glued_pictures(notebook, executed)
            prepare(notebook)
            nbformat.write(notebook, out)
    if retraining:
        marker.unlink()


def unlink_pages_left_out(app: Sphinx, page: str, source: list[str]) -> None:
    """A link to a page that exists but is not in the contents becomes plain words."""

    def left_out(target: str) -> bool:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(page), target))
        folder = top(app) if path.startswith("notebooks/") else Path(app.srcdir)
        return (folder / path).exists() and posixpath.splitext(path)[0] not in app.env.found_docs

    source[0] = unlink(source[0], left_out)


def copy_records(app: Sphinx, error: Exception | None) -> None:
    """A figure links to its records, by the paths that they have in a checkout."""
    if not error and app.builder.name == "html":
        shutil.rmtree(Path(app.outdir, "data"), ignore_errors=True)
        if (results := project_store().results).exists():
            shutil.copytree(results, Path(app.outdir, "data", "results"))
