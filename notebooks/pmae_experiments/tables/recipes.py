"""Tables that compare the runs of a tuning, and the final runs that came of it."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

from pmae.config import POOLINGS, Config
from pmae.results.records import Record
from pmae_experiments.cost.flops import model_flops
from pmae_experiments.published import Curve
from pmae_experiments.summaries import machine

Rows = list[list[str]]
Runs = Mapping[str, Record]
SHORT_POOLINGS = {"cls": "[CLS]", "mean": "Mean"}
PROTOCOLS = {"linear": "Logistic regression", "linear_sgd": "The paper's SGD"}


def val(record: Record) -> float:
    """The score on which choices are made: the linear probe, under the better pooling."""
    return record["scores"]["linear"]["val"]


def training_flops(record: Record) -> float:
    channels = record["data"]["channels"]
    return record["images_seen"] * model_flops(Config(**record["config"]), channels)


def standard_error(accuracy: float, images: int) -> float:
    """Of an accuracy in percent, from the sampling of the images alone."""
    return math.sqrt(accuracy * (100 - accuracy) / images)


def _row(title: str, record: Record, against: Record | None) -> list[str]:
    scores = (record["scores_by_pooling"][pooling]["linear"]["val"] for pooling in POOLINGS)
    gain = f"{val(record) - val(against):+z.1f}" if against else ""
    return [title, *(f"{s:.1f}" for s in scores), gain, f"{record['training_seconds']:.0f}"]


def _header(title: str) -> list[str]:
    return [f"{title}\non validation", *SHORT_POOLINGS.values(), "Gain", "Seconds"]


def ladder_table(title: str, runs: Runs) -> Rows:
    """Each run against the one before it."""
    pairs = pairwise([None, *runs.values()])
    rows = (_row(name, runs[name], before) for name, (before, _) in zip(runs, pairs, strict=True))
    return [_header(title), *rows]


def variation_table(title: str, runs: Runs) -> Rows:
    """Each run against the first."""
    start = next(iter(runs.values()))
    rows = (_row(name, run, None if run is start else start) for name, run in runs.items())
    return [_header(title), *rows]


def final_table(runs: Runs) -> Rows:
    """A column for each run, on its reported split."""
    records = list(runs.values())
    split = records[0]["reported"]["split"]

    def row(title: str, entries: Sequence[Record]) -> list[str]:
        return [title, *(f"{entry[split]:.1f}" for entry in entries)]

    edges = [record["baselines"].get("edges") for record in records]
    rows = [[f"Accuracy on {split}, %", *runs]]
    for probe, protocol in PROTOCOLS.items():
        for pooling, name in SHORT_POOLINGS.items():
            entries = [record["scores_by_pooling"][pooling][probe] for record in records]
            rows.append(row(f"{protocol}, {name}", entries))
    return [
        *rows,
        row("MLP probe", [record["scores"]["mlp"] for record in records]),
        row("k-NN", [record["scores"]["knn"] for record in records]),
        row(
            "Baseline: untrained encoder", [record["baselines"]["untrained"] for record in records]
        ),
        row(
            f"Baseline: pixels\n{records[0]['config']['width']} leading components",
            [record["baselines"]["pixels"] for record in records],
        ),
        *([row("Baseline: edge map, with no training", edges)] if all(edges) else []),
        ["Epochs", *(str(record["config"]["epochs"]) for record in records)],
        ["Minutes of pre-training", *(f"{r['training_seconds'] / 60:.1f}" for r in records)],
        ["Machine", *map(machine, records)],
    ]


def contest(runs: Runs) -> str:
    """Which of two runs has the better linear probe, and whether sampling could explain that."""
    first = next(iter(runs.values()))
    split, images = first["reported"]["split"], first["reported"]["images"]
    scores = {name: record["scores"]["linear"][split] for name, record in runs.items()}
    (ahead, high), (behind, low) = sorted(scores.items(), key=lambda item: -item[1])
    noise = 2 * math.hypot(standard_error(high, images), standard_error(low, images))
    outcome = f"more than that, so {ahead} wins" if high - low > noise else "within that"
    return (
        f"By logistic regression, with the pooling chosen on validation, {ahead} has {high:.1f}% "
        f"on {split} and {behind} has {low:.1f}%. Two standard errors of the difference are "
        f"{noise:.1f} points, and the gap is {outcome}. Each had one seed."
    )


def in_short(record: Record) -> str:
    split, config = record["reported"]["split"], record["config"]
    return (
        f"On {record['data']['name']}, our preset {config['preset']} reaches "
        f"{record['scores']['linear'][split]:.1f}% by linear probe after "
        f"{record['training_seconds'] / 60:.0f} minutes of pre-training. A fixed edge map has "
        f"{record['baselines']['edges'][split]:.1f}% with no training at all."
    )


def beside_published(record: Record, curves: Sequence[Curve]) -> list[str]:
    """Sentences that set a run, under the paper's own probe, beside its two best figures."""
    ours = record["scores_by_pooling"]["cls"]["linear_sgd"]["test"]
    if ours is None or not curves:
        return []
    first, second, *_ = sorted(curves, key=lambda curve: -curve.accuracies[-1])
    sides = [
        f"{abs(ours - theirs):.1f} points {'above' if ours >= theirs else 'below'} the published "
        f"{theirs:.1f}% ({title})"
        for title, theirs in ((curve.title, curve.accuracies[-1]) for curve in (second, first))
    ]
    sentences = [
        f"With [CLS] and the paper's probe, our PMAE has {ours:.1f}%: {', and '.join(sides)}.",
        f"Those runs took {first.flops[-1] / training_flops(record):,.0f} times its arithmetic.",
    ]
    if edges := record["baselines"].get("edges"):
        sentences.append(
            f"But the fixed edge map has {edges['test']:.1f}% by logistic regression with no "
            f"training at all, so by that probe pre-training adds "
            f"{record['scores']['linear']['test'] - edges['test']:.1f} points to it."
        )
    return sentences
