"""A record in words: the verdict, the warnings and the table that every front end shows."""

import math
import shlex
from collections.abc import Sequence
from typing import Any

from pmae.errors import some
from pmae.results.stale import FAULT, MARK, finetuning_is_stale
from pmae.scoring import FEWEST_UNITS, IMBALANCE

PROBES = {
    "linear": "Linear probe",
    "linear_sgd": "Linear probe, the paper's SGD",
    "mlp": "MLP probe",
    "knn": "k-NN",
    "finetune": "Fine-tuned",
}
# Those of every record. Later ones have the edge map too, and with `compare` a public encoder.
BASELINES = {
    "untrained": "Untrained encoder",
    "pixels": "Pixels' leading components",
    "majority": "Largest class",
}
ALL_BASELINES = {"public": "Public encoder", "edges": "Edge map"} | BASELINES
JOINED = {"joined": "Public encoder + ours", "edges_joined": "Public encoder + edge map"}
POOLING_NAMES = {
    "output": "the encoder's own output",
    "cls": "the [CLS] token",
    "mean": "the mean of the patch tokens",
    "mean-max": "the mean and the maximum of the patch tokens",
    "grid": "the patch tokens, pooled on a grid",
    "grid-edges": "the patch tokens, pooled on a grid and joined to the fixed edge map",
}
METRICS = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "auc": "mean AUC"}
FEW_IMAGES = 100
Record = dict[str, Any]


def metric_name(record: Record) -> str:
    return "mean AUC" if record["metric"] == "auc" else "accuracy"


def baselines(record: Record) -> dict[str, dict[str, Any]]:
    """The baselines that were scored, by their titles."""
    return {t: record["baselines"][n] for n, t in ALL_BASELINES.items() if n in record["baselines"]}


def best_baseline(record: Record) -> tuple[str, float]:
    """The baseline of the verdict, or else the best on validation, and its reported score."""
    split, entries = record["reported"]["split"], record["baselines"]
    name = max(entries, key=lambda name: entries[name].get("val", entries[name][split]) or 0)
    name = record.get("verdict", {}).get("against", name)
    return name, entries[name][split]


def _unpaired(record: Record) -> dict[str, Any]:
    """For a record with no verdict: two standard errors, as if the scores were independent."""
    split, images = record["reported"]["split"], record["reported"]["images"]
    ours, (name, theirs) = record["scores"]["linear"][split], best_baseline(record)
    noise = 2 * math.sqrt((ours * (100 - ours) + theirs * (100 - theirs)) / images)
    low, high = ours - theirs - noise, ours - theirs + noise
    outcome = "better" if low > 0 else "worse" if high < 0 else "undecided"
    return {
        "outcome": outcome if images >= FEWEST_UNITS else "undecided",
        **{"against": name, "ours": ours, "theirs": theirs, "lead": ours - theirs},
        **{"interval": [low, high], "metric": record["metric"], "on": split},
        **{"images": images, "units": images},
    }


def _evidence(found: dict[str, Any], title: str) -> str:
    lead, (low, high) = found["lead"], found["interval"]
    relation = (
        f"{abs(lead):.1f} points {'above' if lead > 0 else 'below'}"
        if abs(lead) >= 0.05
        else "level with"
    )
    text = (
        f"{found['ours']:.1f}% {METRICS[found['metric']]} on {found['on']}, {relation} the "
        f"best of them ({title}, {found['theirs']:.1f}%)."
    )
    if found["units"] < FEWEST_UNITS:
        what = "images" if found["units"] == found["images"] else "independent groups"
        return f"{text} Only {found['units']} {what} were scored, which is too few to tell."
    text += (
        f" The lead's 95% interval is {low:+.1f} to {high:+.1f}, from {found['images']:,} images"
    )
    if found["outcome"] == "undecided":
        text += ", so the difference is within the sampling error"
    return text + (". So few give only a rough guide." if found["images"] < FEW_IMAGES else ".")


def _higher_on_test(record: Record) -> str:
    """A small validation split may choose a baseline that another one beats on test."""
    found = record.get("verdict", {})
    if found.get("on") != "test":
        return ""
    balanced = found["metric"] == "balanced_accuracy"
    entries = {t: e["balanced_accuracy"] if balanced else e for t, e in baselines(record).items()}
    score, title = max((entry["test"] or 0, title) for title, entry in entries.items())
    if score < found["theirs"] + 0.05:
        return ""
    return f" That baseline was best on validation; on test, {title.lower()} has {score:.1f}%."


def verdict(record: Record) -> str:
    """Whether pre-training helped, and the evidence."""
    if not record["scores"]:
        return f"There is no verdict, because {record['probes_skipped']}: the probes were skipped."
    split = record["reported"]["split"]
    ours = record["scores"]["linear"][split]
    if ours is None:
        return f"There is no verdict, because every {split} image has the same labels."
    if not record["baselines"]:
        return (
            f"The linear probe has {ours:.1f}% {metric_name(record)} on {split}. There is no "
            "verdict, because the baselines were left out: evaluate with probes 'all' for one."
        )
    found = record.get("verdict") or _unpaired(record)
    opening = {
        "better": "Better. The encoder beat its baselines",
        "worse": "Worse. The encoder did not beat its baselines",
        "undecided": "Undecided. The encoder is not clearly better than its baselines"
        if found["lead"] > 0
        else "Undecided. The encoder did not beat its baselines, nor clearly lose to them",
    }[found["outcome"]]
    title = {"pixels": "pixels"}.get(found["against"], ALL_BASELINES[found["against"]].lower())
    return f"{opening}: its linear probe has {_evidence(found, title)}{_higher_on_test(record)}"


def comparison(record: Record) -> str:
    """What ours adds to a public encoder, or how to find out."""
    if not (compared := record.get("compare")):
        return (
            "A public encoder may do better. To find out, run pmae evaluate RUN --compare "
            "vit_small_patch14_dinov2.lvd142m, which downloads it."
        )
    found = compared["verdict"]
    title = (ALL_BASELINES | JOINED)[found["against"]].lower()
    return (
        f"The public encoder is {compared['model']}, frozen, at {compared['size']} px. Joining "
        f"ours to it, against using it alone or with the edge map, is {found['outcome']}: that has "
        f"{_evidence(found, title)}"
    )


def class_table(record: Record) -> list[list[str]]:
    """Each class's sensitivity in percent, as the verdict measured it. It may have no rows."""
    found = record.get("verdict", {})
    if "sensitivity" not in found:
        return []
    rows = [["Sensitivity, %", "Images", "Ours", ALL_BASELINES[found["against"]]]]
    columns = (found[name] for name in ("class_sizes", "sensitivity", "their_sensitivity"))
    for name, size, *values in zip(record["data"]["classes"], *columns, strict=True):
        rows.append([name, f"{size:,}", *("n/a" if v is None else f"{v:.0f}" for v in values)])
    return rows


def used(record: Record, split: str) -> int:
    """How many of a split's images took part."""
    return min(record["data"][split], record["config"]["limit"] or record["data"][split])


def warnings(record: Record) -> list[str]:
    checks, found = record["checks"], []
    if checks.get(MARK):
        found.append(f"This encoder was pre-trained {FAULT}. Train it again.")
    if finetuning_is_stale(record["scores"].get("finetune", {})):
        found.append(f"This classifier was fine-tuned {FAULT}. Train it again.")
    if checks["collapsed"]:
        found.append(
            f"The features have collapsed (effective rank {checks['effective_rank']:.1f}, spread "
            f"{checks['spread']:.2%}): different images get nearly the same vector. Check that "
            "the images differ, or lower the learning rates."
        )
    for split in ("test", "val"):
        if count := checks[f"{split}_in_train"]:
            effect = "are not scored" if checks.get("copies_left_out") else "flatter its scores"
            found.append(
                f"{count:,} of the {used(record, split):,} {split} images are copies of one in an "
                f"earlier split, and {effect}."
            )
    if (
        record["scores"]
        and record["reported"]["split"] == "val"
        and record["scores"]["linear"]["test"]
    ):
        found.append(
            "The test images were cut from your train split and may share its patients or scenes, "
            "so the scores here are on your own val. That also chose the probes' settings: for a "
            "stricter score, add a test split."
        )
    for title, count in checks.get("test_groups_in_train", {}).items():
        if count:
            found.append(
                f"{count:,} of the {used(record, 'test'):,} test images share their {title!r} with "
                "train. If that is a patient or specimen, the scores are too high: add "
                f"--group-column {shlex.quote(title)}."
            )
    rows = class_table(record)[1:] if record["scores"] and imbalanced(record) else []
    if missed := [f"{row[0]} ({row[2]}%)" for row in rows if row[2].isdigit() and int(row[2]) < 50]:
        found.append(f"The probe finds under half of these classes' images: {some(missed, 8)}.")
    tuned, frozen = (record["scores"].get(name, {}).get("val") for name in ("finetune", "linear"))
    if tuned is not None and tuned < frozen:
        found.append(
            f"On val, fine-tuning ({tuned:.1f}%) is below the linear probe on the frozen encoder "
            f"({frozen:.1f}%). Its default recipe is made for large models and sets: try more "
            "epochs, a smaller batch, no mixup and milder crops."
        )
    return found


def imbalanced(record: Record) -> bool:
    if record.get("verdict", {}).get("metric") == "balanced_accuracy":
        return True
    sizes = [size for row in record["confusion"] or () if (size := sum(row))]
    return bool(sizes) and max(sizes) >= IMBALANCE * min(sizes)


def score_table(record: Record) -> list[list[str]]:
    """A header, and a row for each probe and baseline, in percent."""
    split = record["reported"]["split"]
    splits = ["val", "test"] if split == "test" else ["val"]
    extras = {"balanced_accuracy": "balanced", "auc": "AUC"} if imbalanced(record) else {}
    extras |= (
        {"average_precision": "mAP"} if "average_precision" in record["scores"]["linear"] else {}
    )
    rows = [[f"{metric_name(record)}, %", *splits, *(f"{split} {x}" for x in extras.values())]]
    entries = [
        (PROBES[name], record["scores"][name]) for name in PROBES if name in record["scores"]
    ]
    if "compare" in record:
        entries += [(title, record["compare"][name]) for name, title in JOINED.items()]
    entries += [(f"Baseline: {title.lower()}", entry) for title, entry in baselines(record).items()]
    for title, entry in entries:
        values = [entry[s] for s in splits] + [entry.get(extra, {}).get(split) for extra in extras]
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


def token_pooling(record: Record) -> str:
    """[CLS] or the mean: what timm gives, and the probes other than the linear one use."""
    return record.get("token_pooling") or record["pooling"]


def features(record: Record) -> str:
    text, tokens = f"Features: {POOLING_NAMES[record['pooling']]}.", record.get("token_pooling")
    untrained = record["baselines"].get("untrained", {}).get("pooling")
    if untrained and record["config"]["pooling"] == "search":
        same = untrained == record["pooling"]
        text += f" The untrained encoder chose {'the same' if same else POOLING_NAMES[untrained]}."
    if "knn" in record["scores"] and tokens not in (None, record["pooling"]):
        text += f" The other probes have {POOLING_NAMES[record['token_pooling']]}."
    return text


def summary(record: Record) -> str:
    """The closing table, the verdict and any warnings, as plain text."""
    lines = []
    if record["scores"]:
        lines = aligned(score_table(record))
        lines += [features(record), ""]
        if imbalanced(record) and 1 < len(rows := class_table(record)) <= 30:
            lines += [*aligned(rows), ""]
    lines += [verdict(record), *([comparison(record)] if "compare" in record else [])]
    return "\n".join([*lines, *(f"Warning: {w}" for w in warnings(record))])
