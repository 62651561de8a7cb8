"""What every notebook needs: its papermill parameters, validated, and the project's records."""

import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pmae.config import Config
from pmae.errors import PmaeError, unknown
from pmae.objectives.objects import OF_OBJECTS
from pmae.settings import as_list, parse_flag, parse_pairs, rules
from pmae_experiments.paths import project_data, project_folder
from pmae_experiments.store import Store

PATHS = ("dataset", "labels", "masks", "init_from", "out")
# Two of our sets have the source images of the first paper's, under other splits.
COUNTERPARTS = {"pbc_blood": "bloodmnist", "ham10000": "dermamnist"}
SMOKE_SIZE = 32  # at 64 px a kernel basis takes minutes to fit
# What an experiment on either paper decides, so that a caller may not. These are its method.
_EITHER = {"ratio": None, "target": "pixels", "drop_patches": 0.0, "edge_weight": 0.0}
_EITHER |= {"view_weight": 0.0, "init_from": None, "curve": False}
COMPONENTS: dict[str, Any] = _EITHER | {
    "masking": "pca",
    "mask_per": "batch",
    "gamma": 1.0,
    "probes": "all",
    "snapshots": True,  # whichever run of a sweep wins, its curve can be drawn
}
OBJECTS: dict[str, Any] = _EITHER | {
    "masking": "object",
    "mask_per": "image",
    "components": None,
    "gan_weight": 0.0,
    "normalise_target": False,  # or what is inpainted would have no colour of its own to score
    "probes": "linear",
    **{name: getattr(Config, name) for name in OF_OBJECTS},
}
RETRAINING = "retraining"  # a file in `runs/`, from when a book's retraining begins until it ends


def _check_path(name: str, value: object) -> None:
    """papermill makes a number of 007 or 1e3, and their spelling is lost."""
    if isinstance(value, int | float):
        alike = [
            p.name for p in Path.cwd().iterdir() if p.name.isdecimal() and int(p.name) == value
        ]
        if alike != [str(value)]:
            raise PmaeError(
                f"papermill took {name} for the number {value}. Give it with -r, not -p."
            )


class Parameters:
    """Finds a notebook's parameters. Make it with `globals()` just above the parameters cell.

    papermill only warns about a parameter that the notebook does not declare, and runs with the
    default. Here, each variable that appears before `configs` is called must be a known one.
    A notebook's script takes its parameters from the command line, as `NAME=VALUE`.
    """

    def __init__(self, namespace: dict[str, Any], own: Sequence[str] = ()) -> None:
        self._namespace, self._before, self.own = namespace, set(namespace), list(own)
        # The function `compare` has the name of a setting.
        self._imported = {name: namespace[name] for name in namespace.keys() & rules(Config).keys()}
        self._checked, self._kept = False, dict[str, Any]()
        self.scripted = "__file__" in namespace

    @property
    def changed(self) -> bool:
        """Whether the caller gave any."""
        cells = self._namespace.get("In", ())
        injected = any(re.match(r"# Parameters\n(?!PAPERMILL_)\w", cell) for cell in cells)
        return injected or bool(self.scripted and sys.argv[1:])

    @property
    def ours(self) -> bool:
        """Whether this is the book's own experiment, which the prose is about."""
        return not (self.changed or os.environ.get("PMAE_RESULTS"))

    def given(self) -> dict[str, Any]:
        """The parameters that are set, by name."""
        valid = [*self.own, "seeds", *rules(Config)]
        for name, word in parse_pairs(sys.argv[1:] if self.scripted else [], "A script").items():
            if name not in valid:
                raise unknown("parameter", name, valid)
            self._namespace[name] = word
        for name, value in [] if self._checked else list(self._namespace.items()):
            theirs = name.startswith(("_", "PAPERMILL_"))
            if not (name in self._before or name in valid or theirs or value is self):
                raise unknown("parameter", name, valid)
        self._checked = True  # on running this cell again, the later cells' variables exist too
        unset = self._set_to_none()
        for name, imported in self._imported.items():
            value, self._namespace[name] = self._namespace[name], imported
            self._kept[name] = self._kept.get(name) if value is imported else value
        values = {name: self._namespace.get(name) for name in valid} | self._kept
        for name in PATHS:
            _check_path(name, values.get(name))
        return {name: v for name, v in values.items() if v is not None or name in unset}

    def _set_to_none(self) -> set[str]:
        """Settings that papermill was given as None, which unsets them as on the command line.

        Where the notebook's own cell has None too, that stands for the preset's value.
        """
        found: dict[bool, set[str]] = {True: set(), False: set()}
        for cell in self._namespace.get("In", ()):
            found[cell.startswith("# Parameters\n")] |= {*re.findall(r"(?m)^(\w+) = None\b", cell)}
        return (found[True] - found[False]) & rules(Config).keys()

    def configs(self, **defaults: Any) -> list[Config]:
        """A config for each of `seeds`, from the variables that are named as its settings."""
        given = defaults | {name: v for name, v in self.given().items() if name in rules(Config)}
        seeds = self._namespace.get("seeds")
        if seeds is None:
            return [Config(**given)]
        if "seed" in given or not as_list(seeds):
            raise PmaeError("Give either seed, or seeds as a list such as [0, 1].")
        return list(dict.fromkeys(Config(**given, seed=seed) for seed in as_list(seeds)))

    def experiment(
        self, usual: Sequence[str], method: Mapping[str, Any] = COMPONENTS, **defaults: Any
    ) -> tuple[list[Config], list[int]]:
        """`method` with the first seed on each data set, or on the `usual` ones; and the seeds."""
        configs = self.configs(**defaults)
        base, datasets = configs[0], self._namespace.get("datasets")
        if fixed := [setting for setting in method if setting in base.given]:
            raise PmaeError(
                f"The experiment sets {fixed[0]} itself. Leave it out, or use "
                "notebooks/pretrain.ipynb for a run of your own design."
            )
        if base.preset == "smoke":
            base, usual = base.replace(image_size=base.image_size or SMOKE_SIZE), ["scenes"]
        if "dataset" in base.given and datasets is not None:
            raise PmaeError("Give either dataset, or datasets as a list such as [cifar10, scenes].")
        names = as_list(usual if datasets is None else datasets)
        if not (names := [base.dataset] if "dataset" in base.given else names):
            raise PmaeError("datasets is empty. Give a list such as [cifar10, scenes].")
        bases = [base.replace(dataset=name, **method) for name in dict.fromkeys(names)]
        for config in bases:
            if config.masking == "object":
                project_store().source(config)  # refuses data without masks, before any training
        return bases, [config.seed for config in configs]


def switched_on(variable: str) -> bool:
    return parse_flag(variable, os.environ.get(variable) or "0")


def project_store() -> Store:
    """The checkout's committed records, and `runs/` for whatever has to be trained.

    `PMAE_RETRAIN=1` trains everything again. `PMAE_PUBLISH=1` adds new records to the store, which
    is the folder `PMAE_RESULTS` if that is set.
    """
    results = Path(os.environ.get("PMAE_RESULTS") or project_data("results"))
    runs, since = Path(os.environ.get("PMAE_RUNS") or project_folder() / "runs"), 0.0
    if switched_on("PMAE_RETRAIN"):
        # The notebooks of one build share their runs, so they must agree on what counts as old.
        marker = runs / RETRAINING
        since = marker.stat().st_mtime if marker.exists() else time.time()
    return Store(results, runs, switched_on("PMAE_PUBLISH"), since, project_data("encoders"))
