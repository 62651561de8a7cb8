"""Records in words and rows, as only the book shows them."""

import math
import statistics
from collections.abc import Sequence

from pmae.results.summary import ALL_BASELINES, Record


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
