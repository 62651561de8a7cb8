"""Runs the notebooks of the contents by papermill, before Sphinx reads them."""

import base64
import os
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nbformat
import papermill
import yaml
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.util import logging

import pmae
from pmae.notebook import RETRAINING, project_store, switched_on
from pmae.paper.design import EXPERIMENTS, PRESET, SEEDS
from pmae.paper.objects import design as objects
from pmae.paper.objects.study import open_staged
from pmae.paper.running import Workload, open_studies, workload
from pmae.records import read_record
from pmae.settings import as_list, parse_pairs
from pmae.store import Store

logger = logging.getLogger(__name__)
GLUED_PICTURE = "application/papermill.record/image/png"
SCALED = {*EXPERIMENTS, "protocol"}  # the notebooks that take `PMAE_SCALE`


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
    old = [record for record in old if record["config"]["preset"] in ("quick", "best")]
    return Workload(len(old), 0, sum(record["training_seconds"] for record in old))


def _left_to_train(names: list[str], scale: dict[str, str], store: Store) -> Workload:
    settings: dict[str, Any] = {"preset": PRESET} | scale
    seeds, datasets = as_list(settings.pop("seeds", SEEDS)), settings.pop("datasets", None)
    configs = [pmae.Config(**settings | {"seed": seed}) for seed in seeds]
    experiments = [name for name in EXPERIMENTS if name in names]
    studies = [s for name in experiments for s in open_studies(name, configs, datasets, store)]
    configs = [pmae.Config(preset=objects.PRESET, seed=seed) for seed in SEEDS]
    for name in (name for name in objects.NOTEBOOKS if name in names):
        studies += [s for group in open_staged(name, configs, None, store).values() for s in group]
    return workload(studies).plus(_own_recipes(store))


def _execute(app: Sphinx, names: list[str], scale: dict[str, str]) -> None:
    executed = Path(app.srcdir) / "notebooks"
    for name in names:
        logger.info("Running notebooks/%s.ipynb", name)
        notebook = papermill.execute_notebook(
            top(app) / "notebooks" / f"{name}.ipynb",
            executed / f"{name}.ipynb",
            scale if name in SCALED else None,
            progress_bar=False,
            stderr_file=sys.stderr,  # a run's progress
        )
        _save_glued_pictures(notebook, executed)
        _describe_pictures(notebook)
        nbformat.write(notebook, executed / f"{name}.ipynb")


def run_notebooks(app: Sphinx, config: Config) -> None:
    """Execute each into book/notebooks, having said how much there is to train."""
    contents = yaml.safe_load((top(app) / "_toc.yml").read_text("utf-8"))
    pages = [chapter["file"] for part in contents["parts"] for chapter in part["chapters"]]
    names = [page.removeprefix("notebooks/") for page in pages if page.startswith("notebooks/")]
    scale = parse_pairs(shlex.split(os.environ.get("PMAE_SCALE", "")), "PMAE_SCALE")
    os.environ.setdefault("PMAE_PUBLISH", "1")
    marker = project_store().runs / RETRAINING
    if (retraining := switched_on("PMAE_RETRAIN")) and not marker.exists():
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    left = _left_to_train(names, scale, project_store())
    logger.info("%s", left)

    executed = Path(app.srcdir) / "notebooks"
    shutil.rmtree(executed, ignore_errors=True)
    executed.mkdir()
    # Most of a notebook's time is its imports, on one core. Training wants the whole machine.
    aside = [] if any(left) else [name for name in names if name not in SCALED]
    with ThreadPoolExecutor(1) as pool:
        meanwhile = pool.submit(_execute, app, aside, scale)
        _execute(app, [name for name in names if name not in aside], scale)
        meanwhile.result()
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
