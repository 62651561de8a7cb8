"""Runs the notebooks of the contents by papermill, before Sphinx reads them."""

import base64
import os
import shlex
import shutil
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import nbformat
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.util import logging

from pmae.results.records import read_record
from pmae.settings import parse_pairs
from pmae_experiments.chapters import Notebook, contents
from pmae_experiments.executing import Kernel
from pmae_experiments.notebook import RETRAINING, project_store, switched_on
from pmae_experiments.running import Workload, workload
from pmae_experiments.store import Store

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


def _describe_pictures(notebook: Any) -> None:
    """MyST-NB takes a picture's alt text from its cell, and ignores that of the output."""
    for cell in notebook.cells:
        pictures = (o.get("metadata", {}).get("image/png", {}) for o in cell.get("outputs", ()))
        if texts := [picture["alt"] for picture in pictures if "alt" in picture]:
            cell.metadata["mystnb"] = {"image": {"alt": ". ".join(texts)}}


def _own_recipes(store: Store) -> Workload:
    """What retraining has yet to do in the chapters on our own recipes, by their old records."""
    paths = store.results.glob("*/*.json") if store.retrain_before else ()
    old = [read_record(path) for path in paths if path.stat().st_mtime < store.retrain_before]
    old = [record for record in old if record["config"]["preset"] in ("quick", "quick-1", "best")]
    return Workload(len(old), 0, sum(record["training_seconds"] for record in old))


def _parameters(notebook: Notebook, scale: dict[str, str]) -> dict[str, str]:
    """`PMAE_SCALE` is for the set-up page, and for the chapters that follow it."""
    if notebook.has("protocol"):
        return notebook.taken(scale)
    return scale if notebook.name == "protocol" else {}


def _left_to_train(notebooks: list[Notebook], scale: dict[str, str], store: Store) -> Workload:
    declared = [notebook for notebook in notebooks if notebook.has("design")]
    every = [
        r for notebook in declared for r in notebook.results(_parameters(notebook, scale), store)
    ]
    return workload(s for results in every for s in results.studies).plus(_own_recipes(store))


def _execute(
    app: Sphinx, waiting: deque[Notebook], scale: dict[str, str], threads: int | None
) -> None:
    executed = Path(app.srcdir) / "notebooks"
    with Kernel(threads) as kernel:
        while True:
            try:
                source = waiting.popleft()
            except IndexError:
                return
            logger.info("Running notebooks/%s", source.path.name)
            out, given = executed / source.path.name, _parameters(source, scale)
            notebook = kernel.execute(source.path, out, given, stderr_file=sys.stderr)
            _save_glued_pictures(notebook, executed)
            _describe_pictures(notebook)
            nbformat.write(notebook, out)


def run_notebooks(app: Sphinx, config: Config) -> None:
    """Execute each into book/notebooks, having said how much there is to train."""
    notebooks = [Notebook(name, top(app) / "notebooks") for name in contents(top(app))]
    scale = parse_pairs(shlex.split(os.environ.get("PMAE_SCALE", "")), "PMAE_SCALE")
    os.environ.setdefault("PMAE_PUBLISH", "1")
    marker = project_store().runs / RETRAINING
    if (retraining := switched_on("PMAE_RETRAIN")) and not marker.exists():
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    left = _left_to_train(notebooks, scale, project_store())
    logger.info("%s", left)

    executed = Path(app.srcdir) / "notebooks"
    shutil.rmtree(executed, ignore_errors=True)
    executed.mkdir()
    # Drawing takes one core. Training wants the whole machine.
    waiting, kernels = deque(notebooks), 1 if any(left) else min(2, len(notebooks))
    threads = max(1, (os.cpu_count() or 1) // 2) if kernels > 1 else None  # more wait on each other
    with ThreadPoolExecutor(2) as pool:
        try:
            for task in as_completed(
                pool.submit(_execute, app, waiting, scale, threads) for _ in range(kernels)
            ):
                task.result()
        finally:
            waiting.clear()
    if retraining:
        marker.unlink()


def copy_sources(app: Sphinx, error: Exception | None) -> None:
    """A figure links to its notebook and records, by the paths that they have in a checkout."""
    if error or app.builder.name != "html":
        return
    site = Path(app.outdir)
    shutil.rmtree(site / "data", ignore_errors=True)
    shutil.copytree(project_store().results, site / "data" / "results")
    for notebook in (top(app) / "notebooks").glob("*.ipynb"):
        shutil.copy(notebook, site / "notebooks")
