"""Records as one tidy DataFrame."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from pmae.config import DEFAULTS
from pmae.errors import PmaeError
from pmae.outputs import KINDS
from pmae.results.records import Record, read_record

FURTHER = {"balanced_accuracy": "balanced", "auc": "auc", "average_precision": "map"}
FIRST = ["path", "kind", "dataset", "seed", "linear_val", "linear_test"]


def _scores(name: str, entry: dict[str, Any]) -> dict[str, float]:
    parts = {name: entry} | {
        f"{name}_{word}": entry[m] for m, word in FURTHER.items() if m in entry
    }
    return {
        f"{title}_{split}": float("nan") if part[split] is None else part[split]
        for title, part in parts.items()
        for split in ("val", "test")
    }


def as_row(record: Record) -> dict[str, Any]:
    data, machine, verdict = record["data"], record["environment"], record.get("verdict", {})
    kinds = {"exam": "exam" in record, "finetune": "finetune" in record["scores"]}
    kinds |= {"evaluate": "pretrained_on" in record, "probe": "encoder" in record, "pretrain": True}
    # A setting that was added since has its neutral value.
    row = ({} if "encoder" in record else DEFAULTS) | record["config"]
    row |= {"kind": next(name for name, holds in kinds.items() if holds), "dataset": data["name"]}
    row |= {f"{name}_key": key for name, key in record["keys"].items()}
    row |= {f"{split}_images": data[split] for split in ("train", "val", "test")}
    row |= {"encoder": record.get("encoder", {}).get("name"), "metric": record.get("metric")}
    row |= {"chosen_pooling": record["pooling"], "verdict": verdict.get("outcome")}
    row |= {name: machine.get(name) for name in ("precision", "hardware", "commit")}
    row |= {n: record.get(n) for n in ("images_seen", "training_seconds", "images_per_second")}
    for name, entry in (record["scores"] | record["baselines"]).items():
        row |= _scores(name, entry)
    for pooling, entries in record.get("scores_by_pooling", {}).items():
        for name, entry in entries.items():
            row |= _scores(f"{name}_{pooling.replace('-', '_')}", entry)
    return row


def read_records(*places: str | os.PathLike[str]) -> pd.DataFrame:
    """A row for each record in or below these files, runs or folders."""
    rows = []
    for place in (Path(place).expanduser() for place in places):
        if not place.exists():
            raise PmaeError(f"{place} does not exist. Give a run, or a folder of runs or records.")
        for path in [place] if place.is_file() else sorted(place.rglob("*.json")):
            if KINDS["record"](path):
                rows.append({"path": str(path)} | as_row(read_record(path)))
    frame = pd.DataFrame(rows)
    return frame.reindex(columns=list(dict.fromkeys([*FIRST, *frame.columns])))
