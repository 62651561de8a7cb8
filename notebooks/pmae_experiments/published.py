"""The figures of the two papers, which `data/` holds as they were published."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pmae.config import Config
from pmae_experiments.cost.flops import model_flops

EPOCHS = 800
CIFAR_IMAGES = 50_000
TITLES = {
    "cifar10": "CIFAR-10",
    "tinyimagenet": "Tiny ImageNet",
    "dermamnist": "DermaMNIST",
    "bloodmnist": "BloodMNIST",
    "pathmnist": "PathMNIST",
}
Method = tuple[str, str, str]  # the method, the strategy for the ratio, and the target


def counterpart(dataset: str) -> str:
    """The paper's set with the same source images. Two of ours have other splits than theirs."""
    return {"pbc_blood": "bloodmnist", "ham10000": "dermamnist"}.get(dataset, dataset)


def method_of(settings: Mapping[str, Any], tunes: str | None) -> Method | None:
    """The row of the first paper's tables that has these settings and this tuning, if one does."""
    if not settings.keys() <= {"masking", "target", "ratio"}:
        return None
    masking, target = settings.get("masking", "pca"), settings.get("target", "pixels")
    ratio = settings.get("ratio")
    name = {"patch": "MAE", "pca": "PMAE", "kernel": "KMAE"}.get(masking)
    if name and tunes == ("gamma" if name == "KMAE" else "ratio"):
        return name, "oracle", target
    if name and (ratio, target, tunes) == ("random", "pixels", None):
        return name, "random", target
    if (name, ratio, tunes) == ("MAE", 0.75, None):
        return "MAE", "standard", target
    return None


@dataclass(frozen=True)
class Curve:
    """Linear accuracy on CIFAR-10's test split, at one or more points of a run."""

    title: str
    method: str
    flops: list[float]  # by our count, for the model of the authors' code
    accuracies: list[float]


def _read(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _of(rows: list[dict[str, str]], dataset: str, method: Method | None) -> list[dict[str, str]]:
    wanted = (counterpart(dataset), method)
    return [r for r in rows if (r["dataset"], (r["method"], r["strategy"], r["target"])) == wanted]


class Published:
    """The first paper's tables, the accuracies by epoch in its code, and the second's tables."""

    def __init__(self, folder: Path) -> None:
        self._final = _read(folder / "published.csv")
        self._by_epoch = _read(folder / "published-epochs.csv")
        self._ratios = _read(folder / "published-ratios.csv")
        self.objects = _read(folder / "published-objects.csv")

    def of_objects(self, model: str, measure: str) -> float | None:
        rows = (row for row in self.objects if (row["model"], row["measure"]) == (model, measure))
        return next((float(row["value"]) for row in rows), None)

    def covers(self, dataset: str) -> bool:
        return counterpart(dataset) in TITLES

    def accuracy(self, dataset: str, method: Method | None, probe: str) -> float | None:
        rows = _of(self._final, dataset, method)
        return next((float(row["accuracy"]) for row in rows if row["probe"] == probe), None)

    def ratio(self, dataset: str, method: Method | None) -> float | None:
        """The best one in the authors' code."""
        return next((float(row["ratio"]) for row in _of(self._ratios, dataset, method)), None)

    def by_epoch(self, dataset: str, method: Method | None) -> dict[int, float]:
        return {
            int(r["epochs"]): float(r["accuracy"]) for r in _of(self._by_epoch, dataset, method)
        }

    def _cifar_curve(self, title: str, method: Method) -> Curve:
        rows = _of(self._by_epoch, "cifar10", method) or _of(self._final, "cifar10", method)[:1]
        masking = "patch" if method[0] == "MAE" else "pca"
        config = Config(
            preset="released", image_size=32, masking=masking, ratio=rows[0].get("ratio")
        )
        epoch = CIFAR_IMAGES * model_flops(config, 3)
        flops = [epoch * float(row.get("epochs", EPOCHS)) for row in rows]
        return Curve(title, method[0], flops, [float(row["accuracy"]) for row in rows])

    def cifar_curves(self) -> list[Curve]:
        """Each method at its best ratio, and MAE at the standard one."""
        return [
            self._cifar_curve("KMAE", ("KMAE", "oracle", "components")),
            self._cifar_curve("PMAE, component target", ("PMAE", "oracle", "components")),
            self._cifar_curve("PMAE, pixel target", ("PMAE", "oracle", "pixels")),
            self._cifar_curve("MAE, best ratio", ("MAE", "oracle", "pixels")),
            self._cifar_curve("MAE, standard", ("MAE", "standard", "pixels")),
        ]
