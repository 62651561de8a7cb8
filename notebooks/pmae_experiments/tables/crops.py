"""The table and sentences on probes that are fitted or scored on cropped images."""

from typing import Any

import pandas as pd

from pmae.results.records import Record
from pmae_experiments.claims import BASELINE_NAMES
from pmae_experiments.published import Published
from pmae_experiments.summaries import over_seeds
from pmae_experiments.tables.components import Rows
from pmae_experiments.verdicts import Comparison

MAE, PMAE = "MAE, standard", "PMAE, component target"
PROTOCOLS = {
    "whole": "Whole images\nas in this book",
    "fitted_on_crops": "Fitted on crops\nas for CIFAR-10",
    "scored_on_crops": "Scored on crops too\nas for MedMNIST",
}
PROBES = {"linear": "Logistic probe", "linear_sgd": "The paper's SGD probe"}


def scores(method: str, record: Record) -> list[dict[str, Any]]:
    """A row for each of the record's figures. The baselines are taken from MAE's runs alone."""
    titles = {"encoder": method} | (BASELINE_NAMES if method == MAE else {})
    seed = record["config"]["seed"]
    return [
        {"features": title, "protocol": protocol, "probe": probe, "seed": seed, "score": value}
        for name, title in titles.items()
        for protocol, probes in record["exam"]["crops"][name].items()
        for probe, value in probes.items()
    ]


def protocols_table(final: pd.DataFrame) -> Rows:
    """Each kind of features under each protocol, and PMAE's lead under it."""
    found = final.groupby(["probe", "features", "protocol"]).score.agg(list)
    rows = [["Accuracy, %", *PROTOCOLS.values()]]
    for probe, heading in PROBES.items():
        rows.append([heading])
        for title in (t for t in (MAE, PMAE, *BASELINE_NAMES.values()) if (probe, t) in found):
            rows.append([title, *(over_seeds(found[probe, title, p]) for p in PROTOCOLS)])
        leads = (Comparison(found[probe, PMAE, p], found[probe, MAE, p], True) for p in PROTOCOLS)
        rows.append(["PMAE's lead", *map(str, leads)])
    return rows


def _beside(value: float, other: float) -> str:
    return f"{abs(value - other):.1f} points {'below' if value < other else 'above'}"


def answer(final: pd.DataFrame, published: Published, dataset: str) -> list[str]:
    """What the authors' scoring costs the pixels and MAE, and where that leaves their MAE."""
    mean = final.groupby(["probe", "features", "protocol"]).score.mean()
    pixels, mae = (
        (mean[probe, title, "whole"], mean[probe, title, "scored_on_crops"])
        for probe, title in (("linear", "Pixels"), ("linear_sgd", MAE))
    )
    sentences = [
        "When the scored images are cropped too, our probe on pixels goes from "
        f"{pixels[0]:.1f} to {pixels[1]:.1f}, and our standard MAE, by the paper's SGD probe, from "
        f"{mae[0]:.1f} to {mae[1]:.1f}."
    ]
    if theirs := published.accuracy(dataset, ("MAE", "standard", "pixels"), "linear"):
        sentences += [
            f"The published MAE's {theirs:.1f} is {_beside(theirs, pixels[0])} the pixels of whole "
            f"images, and {_beside(theirs, pixels[1])} those scored in its own way.",
            f"It is {_beside(theirs, mae[0])} our small MAE on whole images, and "
            f"{_beside(theirs, mae[1])} it on crops.",
        ]
    return sentences
