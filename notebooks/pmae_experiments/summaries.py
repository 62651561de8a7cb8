"""Records in words and rows, as only the book shows them."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from pmae.results.summary import ALL_BASELINES, BASELINES, Record, best_baseline

if TYPE_CHECKING:
    import pandas as pd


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


def baseline_title(name: str, record: Record) -> str:
    """The pixels' score depends on the encoder's width, which is the number of their components."""
    count = record["config"]["width"]
    return f"Pixels\n{count} leading components" if name == "pixels" else ALL_BASELINES[name]


def over_seeds(values: Sequence[float], digits: int = 1, signed: bool = False) -> str:
    """The mean, and the standard deviation if there are several values."""
    if any(map(math.isnan, values)):
        return "n/a"
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):{'+' * signed},.{digits}f}{spread}"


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


def as_frame(records: Iterable[Record]) -> "pd.DataFrame":
    """A row for each record: its settings, and each score on val and on test."""
    import pandas as pd  # late: a run on a GPU machine may have only what training needs

    rows = []
    for record in records:
        row = record["config"] | {"dataset": record["data"]["name"]}
        for name, entry in (record["scores"] | record["baselines"]).items():
            row |= {f"{name}_val": entry["val"], f"{name}_test": entry["test"]}
        rows.append(row | {"training_seconds": record["training_seconds"]})
    return pd.DataFrame(rows)
