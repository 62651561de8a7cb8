"""The figures of Bizeul et al. (2025), which `data/` holds as they were published."""

import csv
from dataclasses import dataclass
from pathlib import Path

from pmae.config import Config
from pmae.cost.flops import model_flops

EPOCHS = 800
CIFAR_IMAGES = 50_000


@dataclass(frozen=True)
class Curve:
    """Linear accuracy on CIFAR-10's test split, at one or more points of a run."""

    title: str
    method: str
    flops: list[float]  # by our count, for the model of the authors' code
    accuracies: list[float]


def read_rows(path: Path, **wanted: str) -> list[dict[str, str]]:
    """The rows of a table of published figures that have the `wanted` values."""
    with path.open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


def cifar_curves(folder: Path) -> list[Curve]:
    """Each method at its best ratio, and MAE at the standard one."""

    def curve(title: str, table: str, **wanted: str) -> Curve:
        rows = read_rows(folder / table, dataset="cifar10", probe="linear", **wanted)
        method = wanted["method"]
        masking = "patch" if method == "MAE" else "pca"
        config = Config(
            preset="released", image_size=32, masking=masking, ratio=rows[0].get("ratio")
        )
        epoch = CIFAR_IMAGES * model_flops(config, 3)
        flops = [epoch * float(row.get("epochs", EPOCHS)) for row in rows]
        return Curve(title, method, flops, [float(row["accuracy"]) for row in rows])

    by_epoch, final = "published-epochs.csv", "published.csv"
    return [
        curve("KMAE", final, method="KMAE"),
        curve("PMAE, component target", by_epoch, method="PMAE", target="components"),
        curve("PMAE, pixel target", by_epoch, method="PMAE", target="pixels"),
        curve("MAE, best ratio", by_epoch, method="MAE"),
        curve("MAE, standard", final, method="MAE", strategy="standard"),
    ]
