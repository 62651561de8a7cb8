"""How well `predict`'s probabilities are calibrated, and how often it flags another set's images.

Writes data/benchmarks/predict.json. Trains the default recipe on each set, unless `runs/` has it.
"""

import numpy as np

import pmae
from pmae.commands.planning import plan
from pmae.data.preprocessing import Subset
from pmae.device import pick_device
from pmae.results.predictions import read_classifiers
from pmae.results.run import file_stem
from pmae.scoring.features import appearance, edge_features, extract_features
from pmae_experiments.benchmarks.measuring import write_rows
from pmae_experiments.notebook import project_store

SETS = ("pbc_blood", "ham10000", "cifar10")
IMAGES = 2000


def flagged(run: pmae.Run, name: str) -> float:
    """The percentage of that set's test images."""
    data = run.load(run.configure(name))
    sample = Subset(data, data.splits["test"][:IMAGES], run.preprocessing, pick_device())
    features = appearance(extract_features(run.encoder(), sample)["mean"], edge_features(sample))
    flags = read_classifiers(run.classifier_path).familiar.flags(features).numpy()
    return round(100 * float(np.mean(flags)), 1)


def main() -> None:
    rows = []
    for name in SETS:
        key = plan(pmae.Config(dataset=name)).keys["training"]
        run = pmae.pretrain(name, out=project_store().runs / file_stem(name, key))
        rows.append(
            {
                "Trained on": name,
                "Calibration error, points": round(run.result["calibration_error"], 1),
            }
            | {f"Flagged of {other}, %": flagged(run, other) for other in SETS}
        )
    write_rows("predict", rows)
