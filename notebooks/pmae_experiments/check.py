"""Scores the two committed encoders on CIFAR-10, with timm and scikit-learn alone.

    python -m pmae_experiments.check

pmae only fetches the images. With PMAE_PUBLISH=1 this writes data/benchmarks/check.json.
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
from scipy.stats import ttest_rel
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pmae.config import Config
from pmae.console import say
from pmae.data import load_dataset
from pmae_experiments.benchmarks.measuring import write_rows
from pmae_experiments.notebook import switched_on
from pmae_experiments.paths import project_data

ENCODERS = {"MAE": "mae", "PMAE, component target": "pmae"}


@torch.no_grad()
def right_answers(
    folder: Path, images: np.ndarray, labels: np.ndarray, test: np.ndarray
) -> np.ndarray:
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    view = timm.data.resolve_model_data_config(model)
    mean, std = torch.tensor([view["mean"], view["std"]])
    batches = ((x / 255 - mean) / std for x in torch.tensor(images).split(128))
    features = torch.cat([model(x.permute(0, 3, 1, 2)) for x in batches]).numpy()
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    probe.fit(features[~test], labels[~test])
    return probe.predict(features[test]) == labels[test]


def main() -> None:
    if not (encoders := project_data("encoders")).exists():
        sys.exit(f"{encoders} does not exist. Run this in a clone of pmae.")
    data = load_dataset(Config(dataset="cifar10"))
    assert data.labels is not None
    test, right = np.isin(np.arange(len(data.labels)), data.splits["test"]), {}
    for method, name in ENCODERS.items():
        say(f"Scoring {method}, which takes a minute or two.")
        right[method] = 100.0 * right_answers(encoders / name, data.images, data.labels, test)
    mae, pmae = right.values()
    low, high = ttest_rel(mae, pmae).confidence_interval()
    found = {method: f"{answers.mean():.1f}" for method, answers in right.items()}
    found["MAE less PMAE"] = f"{(mae - pmae).mean():.1f} (95% interval {low:.1f} to {high:.1f})"
    rows = [{"Encoder": name, "Test accuracy, %": value} for name, value in found.items()]
    write_rows("check", rows, keep=switched_on("PMAE_PUBLISH"))


if __name__ == "__main__":
    main()
