"""A record in words: the verdict, the warnings and the table that every front end shows."""

import math
from collections.abc import Sequence
from typing import Any

PROBES = {
    "linear": "Linear probe",
    "linear_sgd": "Linear probe, the paper's SGD",
    "mlp": "MLP probe",
    "knn": "k-NN",
    "finetune": "Fine-tuned",
}
BASELINES = {"untrained": "Untrained encoder", "pixels": "Pixels", "majority": "Largest class"}
POOLING_NAMES = {"cls": "the [CLS] token", "mean": "the mean of the patch tokens"}
IMBALANCE = 2  # the largest class over the smallest
Record = dict[str, Any]


def metric_name(record: Record) -> str:
    return "mean AUC" if record["metric"] == "auc" else "accuracy"


def baselines(record: Record) -> dict[str, dict[str, Any]]:
    """The baselines that were scored, by their titles."""
    return {t: record["baselines"][n] for n, t in BASELINES.items() if n in record["baselines"]}


def best_baseline(record: Record) -> tuple[str, float]:
    """The hardest baseline to beat on the reported split, and its score."""
    split = record["reported"]["split"]
    name = max(BASELINES, key=lambda name: record["baselines"][name][split])
    return name, record["baselines"][name][split]


def verdict(record: Record) -> str:
    """One sentence on whether pre-training helped."""
    if not record["scores"]:
        return f"There is no verdict, because {record['probes_skipped']}: the probes were skipped."
    split, images = record["reported"]["split"], record["reported"]["images"]
    ours = record["scores"]["linear"][split]
    if ours is None:
        return f"There is no verdict, because every {split} image has the same labels."
    if not record["baselines"]:
        return (
            f"The linear probe has {ours:.1f}% {metric_name(record)} on {split}. There is no "
            "verdict, because the baselines were left out: evaluate with probes 'all' for one."
        )
    name, theirs = best_baseline(record)
    margin = ours - theirs
    # Two standard errors of a difference of two proportions, as if they were independent. For a
    # mean AUC this is only a rough guide.
    noise = 2 * math.sqrt((ours * (100 - ours) + theirs * (100 - theirs)) / images)
    if margin <= 0:
        outcome, relation = "did not beat its baselines", f"{abs(margin):.1f} points below"
    else:
        outcome, relation = "beat its baselines", f"{margin:.1f} points above"
    caveat = ""
    if 0 < margin < noise:
        caveat = f", which is within the sampling error of {images:,} images"
    return (
        f"The encoder {outcome}: its linear probe has {ours:.1f}% {metric_name(record)} on "
        f"{split}, {relation if margin else 'level with'} the best of them "
        f"({BASELINES[name].lower()}, {theirs:.1f}%){caveat}."
    )


def warnings(record: Record) -> list[str]:
    checks, found = record["checks"], []
    if checks["collapsed"]:
        found.append(
            f"The features have collapsed (effective rank {checks['effective_rank']:.1f}, spread "
            f"{checks['spread']:.2%}): different images get nearly the same vector. Check that "
            "the images differ, or lower the learning rates."
        )
    for split in ("test", "val"):
        if count := checks[f"{split}_in_train"]:
            found.append(
                f"{count:,} of the {record['data'][split]:,} {split} images also occur in train, "
                f"which flatters the {split} scores."
            )
    tuned, frozen = (record["scores"].get(name, {}).get("val") for name in ("finetune", "linear"))
    if tuned is not None and tuned < frozen:
        found.append(
            f"On val, fine-tuning ({tuned:.1f}%) is below the linear probe on the frozen encoder "
            f"({frozen:.1f}%). Its default recipe is made for large models and sets: try more "
            "epochs, a smaller batch, no mixup and milder crops."
        )
    return found


def imbalanced(record: Record) -> bool:
    sizes = [size for row in record["confusion"] or () if (size := sum(row))]
    return bool(sizes) and max(sizes) >= IMBALANCE * min(sizes)


def score_table(record: Record) -> list[list[str]]:
    """A header, and a row for each probe and baseline, in percent."""
    split = record["reported"]["split"]
    splits = ["val", "test"] if split == "test" else ["val"]
    extras = {"balanced_accuracy": "balanced", "auc": "AUC"} if imbalanced(record) else {}
    rows = [[f"{metric_name(record)}, %", *splits, *(f"{split} {x}" for x in extras.values())]]
    entries = [
        (PROBES[name], record["scores"][name]) for name in PROBES if name in record["scores"]
    ]
    entries += [(f"Baseline: {title.lower()}", entry) for title, entry in baselines(record).items()]
    for title, entry in entries:
        values = [entry[s] for s in splits] + [entry[extra][split] for extra in extras]
        rows.append([title, *("n/a" if value is None else f"{value:.1f}" for value in values)])
    return rows


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table as lines of plain text."""
    full = [row for row in rows if len(row) == len(rows[0])]  # a shorter one is a heading
    first, *widths = (max(map(len, column)) for column in zip(*full, strict=True))
    return [
        title.ljust(first) + "".join(c.rjust(w + 3) for c, w in zip(cells, widths, strict=False))
        for title, *cells in rows
    ]


def summary(record: Record) -> str:
    """The closing table, the verdict and any warnings, as plain text."""
    lines = []
    if record["scores"]:
        lines = aligned(score_table(record))
        lines += [f"Features: {POOLING_NAMES[record['pooling']]}.", ""]
    return "\n".join([*lines, verdict(record), *(f"Warning: {w}" for w in warnings(record))])
