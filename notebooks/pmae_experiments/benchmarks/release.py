"""This checkout against another, each measurement in a fresh process with an empty cache.

Writes data/benchmarks/release.json. Takes the folder of release 8facb5f, whose names the
measurements use since both have them. Needs Linux, `pbc_blood`, and half an hour. Names from
`PARTS` after the folder measure only those rows again, in both checkouts.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from pmae_experiments.benchmarks.measuring import write_rows
from pmae_experiments.notebook import project_data, project_folder

OPERATORS = """
import torch, pmae
from pmae.preprocessing import Preprocessing, Sample
from pmae.pretraining import plan
from pmae.trainer import Trainer
compile_ = torch.compile  # which operators are left outside does not depend on the backend
torch.compile = lambda call, mode, **options: compile_(call, backend="aot_eager", **options)
planned = plan(pmae.Config(preset="best", compile=True, limit=1024, device="cpu"))
data = planned.data.limited(1024)
train = Sample(data, data.splits["train"], Preprocessing.fit(data), torch.device("cpu"))
trainer = Trainer(planned.config, train)
trainer.advance()
with torch.profiler.profile() as profile:
    trainer.advance()
def counts(event):
    if not event.name.startswith("aten::"):
        return False
    name, parent = event.name[6:], event.cpu_parent
    while parent:
        if parent.name.startswith("aten::") or "Compiled" in parent.name:
            return False
        parent = parent.cpu_parent
    operator = getattr(torch.ops.aten, name)
    view = any(getattr(operator, overload).is_view for overload in operator.overloads())
    copies = any(child.name in ("aten::_to_copy", "aten::clone") for child in event.cpu_children)
    return (copies or not view) and name not in ("item", "empty", "result_type")
print(sum(map(counts, profile.events())))
"""
PROBES = """
import time, torch
from pmae import probes
torch.manual_seed(0)
def part(images, classes):
    return probes.Labelled(torch.randn(images, 48), torch.arange(images) % classes)
began = time.perf_counter()
probes.logistic(part(10_000, 1000), part(1000, 1000), 1000)
between = time.perf_counter()
probes.knn(part(160_000, 10), part(20_000, 10), 10)
print([between - began, time.perf_counter() - between])
"""
TABLE = """
import os, pathlib, resource, time
from pmae.data.labels import apply_table
from pmae.data.listing import Listing
names = [f"img_{row:07d}.png" for row in range(200_000)]
table = pathlib.Path(os.environ["PMAE_CACHE"], "table.csv")
table.write_text("file,label\\n" + "".join(f"{n},k{row % 10}\\n" for row, n in enumerate(names)))
paths = [f"b{row % 50}/{name}" for row, name in enumerate(names)]
listing = Listing(paths, ["train"] * len(paths), [None] * len(paths))
def megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
before, began = megabytes(), time.perf_counter()
apply_table(listing, table, None, None)
print([time.perf_counter() - began, megabytes() - before])
"""


def _python(checkout: Path, *words: str, **variables: str) -> tuple[float, str]:
    """The seconds that Python takes with these arguments, and what it prints."""
    with tempfile.TemporaryDirectory() as cache:
        path = os.pathsep.join(map(str, (checkout, checkout / "notebooks")))
        environment = os.environ | {"PYTHONPATH": path, "PMAE_CACHE": cache} | variables
        began = time.perf_counter()
        said = subprocess.check_output([sys.executable, *words], cwd=checkout, env=environment)
        return time.perf_counter() - began, said.decode()


def _default_command(checkout: Path) -> list[float]:
    with tempfile.TemporaryDirectory() as out:
        seconds, _ = _python(
            checkout, "-m", "pmae", "pretrain", "--dataset=pbc_blood", "--out", out
        )
        outside = seconds - json.loads(Path(out, "result.json").read_bytes())["training_seconds"]
    return [outside, 100 * outside / seconds]


def _book(checkout: Path) -> float:
    with tempfile.TemporaryDirectory() as out:
        code = "from jupyter_book.cli.main import main; main()"
        words = ["build", "book/", "--path-output", out]
        return _python(checkout, "-c", code, *words, PMAE_DATA="/nonexistent")[0]


def _printed(checkout: Path, code: str) -> list[float]:
    return np.ravel(json.loads(_python(checkout, "-c", code)[1])).tolist()


def _tests(checkout: Path) -> list[float]:
    return [_python(checkout, "-m", "pytest", "--numprocesses=2", OMP_NUM_THREADS="1")[0]]


# Each part's measurement, and the titles of its figures.
PARTS: dict[str, tuple[Callable[[Path], list[float]], list[str]]] = {
    "command": (
        _default_command,
        [
            "The default command on `pbc_blood`: seconds outside training",
            "The same, as a percentage of its time",
        ],
    ),
    "operators": (
        partial(_printed, code=OPERATORS),
        ["Operators of a compiled `best` step outside its graphs"],
    ),
    "probes": (
        partial(_printed, code=PROBES),
        [
            "Logistic regression, 1,000 classes and 10,000 images: seconds",
            "k-NN at 200,000 images: seconds",
        ],
    ),
    "table": (partial(_printed, code=TABLE), ["A table of 200,000 rows: seconds", "The same: MB"]),
    "book": (lambda checkout: [_book(checkout)], ["The book from its records: seconds"]),
    "tests": (_tests, ["The tests without real images: seconds"]),
}


def main(release: str, *parts: str) -> None:
    checkouts, path = (
        (project_folder(), Path(release).resolve()),
        project_data("benchmarks/release.json"),
    )
    rows = {row["Measured"]: row for row in json.loads(path.read_bytes())["rows"]} if parts else {}
    for checkout in checkouts:
        _python(checkout, "-m", "compileall", "-q", ".", "-x", "venv")
    for measure, titles in (PARTS[name] for name in parts or PARTS):
        for title, ours, theirs in zip(titles, *map(measure, checkouts), strict=True):
            figures = {"Release 8facb5f": round(theirs, 1), "This one": round(ours, 1)}
            rows[title] = {"Measured": title, **figures, "Ratio": round(ours / theirs, 2)}
    write_rows("release", list(rows.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
