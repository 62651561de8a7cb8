"""The default recipe against its baselines. A group holds the seeds of one data set."""

import statistics
from collections.abc import Mapping, Sequence

from pmae.results.summary import METRICS, Record, used
from pmae.scoring.verdict import value_of
from pmae_experiments.summaries import baseline_title, over_seeds
from pmae_experiments.tables.recipes import Rows, val

Groups = Sequence[Sequence[Record]]
WANTED_LEAD = 2
COLUMNS = {
    "linear": "Pre-trained",
    "untrained": "Untrained",
    "edges": "Edge map",
    "pixels": "Pixels",
}
FEATURES = {"cls": "[CLS]", "mean-max": "mean, maximum", "grid-edges": "grid, edge map"}


def _judged(groups: Groups) -> Groups:
    return [records for records in groups if "verdict" in records[0]]


def _lead(records: Sequence[Record]) -> float:
    return statistics.fmean(record["verdict"]["lead"] for record in records)


def answer(groups: Groups) -> str:
    leads = {records[0]["data"]["name"]: _lead(records) for records in _judged(groups)}
    if not leads:
        return "No set has labels and baselines, so there is no verdict."
    met, missed = (
        ", ".join(
            f"{name} ({lead:+.1f})" for name, lead in leads.items() if (lead >= WANTED_LEAD) == side
        )
        for side in (True, False)
    )
    parts = [
        f"The default recipe leads its best baseline by two points or more on {met}."
        if met
        else "",
        f"The lead is under two points on {missed}." if missed else "",
    ]
    return " ".join(filter(None, parts))


def verdict_table(groups: Groups) -> Rows:
    """With several seeds, the features and the interval are those of the first."""
    pixels = baseline_title("pixels", groups[0][0])
    rows = [["Data set", *(COLUMNS | {"pixels": pixels}).values(), "Lead"]]
    for records in _judged(groups):
        first, found = records[0], records[0]["verdict"]
        split, metric = first["reported"]["split"], found["metric"]
        cells = [
            over_seeds(
                [
                    value_of((r["scores"] | r["baselines"])[name], metric, split) or 0
                    for r in records
                ]
            )
            for name in COLUMNS
        ]
        cells[0] += f"\n{FEATURES.get(first['pooling'], first['pooling'])}"
        about = f"{used(first, 'train'):,} images at {first['config']['image_size']} px"
        low, high = found["interval"]
        lead = f"{_lead(records):+.1f} ({low:+.1f} to {high:+.1f})\n{found['outcome']}"
        rows.append(
            [f"{first['data']['name']}\n{about}; {METRICS[metric]} on {split}", *cells, lead]
        )
    return rows


def trial_table(trials: Mapping[str, Sequence[Record]]) -> Rows:
    names = [record["data"]["name"] for record in next(iter(trials.values()))]
    rows = [["Recipe\non validation", "Mean", *names]]
    for title, records in trials.items():
        scores = [*map(val, records)]
        rows.append([title, *(f"{x:.1f}" for x in (statistics.fmean(scores), *scores))])
    return rows
