"""A record in words: the verdict, the warnings and the table that every front end shows."""

import math
import statistics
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
    caveat = f", which is within the sampling error of {images:,} images" * (0 < margin < noise)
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


def machine(record: Record) -> str:
    used = record["environment"]
    threads = f", {used['threads']} threads" if used["device"] == "cpu" else ""
    return f"{used['hardware']}{threads}, {used['precision']}"


def provenance(record: Record, trained: bool) -> str:
    """What was trained and on which machine, and whether the record is a stored one."""
    config = record["config"]
    return (
        f"{'This run' if trained else 'A stored record'}: preset {config['preset']} on "
        f"{record['data']['name']}, {config['masking']} masking at ratio {config['ratio']}. Its "
        f"{config['epochs']} epochs took {record['training_seconds']:.0f} s "
        f"({machine(record)}). Its key is {record['keys']['training']}."
    )


def over_seeds(values: Sequence[float], digits: int = 1) -> str:
    """The mean, and the standard deviation if there are several values."""
    if any(map(math.isnan, values)):
        return "n/a"
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):,.{digits}f}{spread}"


def comparison_table(groups: Sequence[Sequence[Record]]) -> list[list[str]]:
    """The linear probe and the baselines. Each group holds the seeds of one data set."""
    rows = [["Data set", "Pre-trained", *BASELINES.values(), "Lead over the best baseline"]]
    for records in groups:
        name = records[0]["data"]["name"]
        if not records[0]["baselines"]:
            rows.append([f"{name} (not probed)", *["n/a"] * (len(rows[0]) - 1)])
            continue
        split = records[0]["reported"]["split"]
        ours = [record["scores"]["linear"][split] for record in records]
        theirs = [[record["baselines"][n][split] for record in records] for n in BASELINES]
        leads = [score - best_baseline(r)[1] for score, r in zip(ours, records, strict=True)]
        title = name if split == "test" else f"{name} ({split})"
        rows.append([title, *map(over_seeds, (ours, *theirs, leads))])
    return rows


def cost_table(groups: Sequence[Sequence[Record]]) -> list[list[str]]:
    """What training took. Each group holds the seeds of one data set."""
    rows = [["Data set", "Epochs", "Images seen", "Seconds", "Images a second", "Machine"]]
    for records in groups:
        measured = ("images_seen", "training_seconds", "images_per_second")
        cells = [f"{statistics.mean(r[name] for r in records):,.0f}" for name in measured]
        machines = "; ".join(sorted({machine(record) for record in records}))
        rows.append(
            [records[0]["data"]["name"], str(records[0]["config"]["epochs"]), *cells, machines]
        )
    return rows
