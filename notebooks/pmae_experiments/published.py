"""The first paper's figures, which `data/` holds as they were published, and our runs of them."""

from dataclasses import replace

import pandas as pd

from pmae.config import Config
from pmae_experiments.notebook import COUNTERPARTS
from pmae_experiments.paths import project_data
from pmae_experiments.runs import SHORT_FINETUNING, runs

# By the paper's method, strategy for the ratio, and target.
NAMES = {
    ("MAE", "oracle", "pixels"): "MAE",
    ("MAE", "standard", "pixels"): "MAE, 75% hidden",
    ("MAE", "random", "pixels"): "MAE, random ratio",
    ("PMAE", "oracle", "pixels"): "PMAE, pixel target",
    ("PMAE", "random", "pixels"): "PMAE, random ratio",
    ("PMAE", "oracle", "components"): "PMAE, component target",
    ("KMAE", "oracle", "components"): "KMAE",
}
OF_LONG_RUNS = replace(SHORT_FINETUNING, epochs=20)  # how we fine-tuned the 800-epoch encoders


def published(name: str = "published") -> pd.DataFrame:
    """`published`, `published-epochs` or `published-ratios`, with the book's names for methods."""
    frame = pd.read_csv(project_data(f"{name}.csv"))
    rows = zip(frame.method, frame.strategy, frame.target, strict=True)
    return frame.assign(method=[NAMES[row] for row in rows])


def long_runs(dataset: str = "cifar10", **options: object) -> pd.DataFrame:
    """The records that there are of ViT-T/8 after 800 epochs, at the authors' best ratios."""
    best = published("published-ratios")
    methods = {
        row.method: {"ratio": row.ratio, "target": row.target}
        | {"masking": "patch" if row.method == "MAE" else "pca"}
        for row in best[best.dataset == COUNTERPARTS.get(dataset, dataset)].itertuples()
    }
    methods["KMAE"] = {"masking": "kernel", "target": "components", "ratio": 0.3}
    base = Config(preset="paper", dataset=dataset, curve=True)
    return runs(base, methods, seed=[0, 1, 2], train=False, **options)  # type: ignore[arg-type]
