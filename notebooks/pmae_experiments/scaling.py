"""PMAE's lead over MAE in comparisons of several sizes, of which any may have yet to run."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import pandas as pd

from pmae.config import Config
from pmae.errors import plural
from pmae.results.records import Record
from pmae_experiments.chapters import Notebook
from pmae_experiments.store import Store
from pmae_experiments.study import score
from pmae_experiments.summaries import over_seeds
from pmae_experiments.tables.components import NOT_RUN, Rows
from pmae_experiments.tables.recipes import training_flops
from pmae_experiments.verdicts import FEWEST_SEEDS, Comparison

PAPER = "The paper's scale"
PROBES = {
    "logistic_cls": "Logistic, [CLS]",
    "logistic_mean": "Logistic, mean",
    "sgd_cls": "SGD, [CLS]",
    "sgd_mean": "SGD, mean",
}


def as_frame(
    planned: Sequence[tuple[str, str, Config]], records: Sequence[Record | None]
) -> pd.DataFrame:
    """A row for each planned run that has a record."""
    rows = []
    for (title, method, config), record in zip(planned, records, strict=True):
        if record:
            pooled, split = record["scores_by_pooling"], record["reported"]["split"]
            scores = [
                pooled[p][n][split] for n in ("linear", "linear_sgd") for p in ("cls", "mean")
            ]
            baselines = score(record, "pixels"), score(record, "untrained")
            rows.append([title, method, config.seed, training_flops(record), *scores, *baselines])
    columns = ["comparison", "method", "seed", "flops", *PROBES, "pixels", "untrained"]
    return pd.DataFrame(rows, columns=columns)


def planned_runs(
    runs: Iterable[tuple[str, str, Config]], dataset: str
) -> list[tuple[str, str, Config]]:
    """A plan's `runs`, and the same two methods at the paper's own scale."""
    methods = [("MAE", "oracle", "pixels"), ("PMAE", "oracle", "components")]
    at_scale = Notebook("paper_scale").declare()["runs"]()
    return [
        *runs,
        *((PAPER, m[0], c) for m, c in at_scale if c.dataset == dataset and m in methods),
    ]


def of_every_scale(store: Store) -> pd.DataFrame:
    """The runs on `cifar10` that differ in size and length alone, as far as they have records."""
    design = Notebook("scaling").declare()
    planned = [
        run
        for run in planned_runs(design["runs"](), "cifar10")
        if run[0] in (*design["SCALES"], PAPER)
    ]
    return as_frame(planned, store.find_all(config for _, _, config in planned))


def comparisons(final: pd.DataFrame, probe: str) -> dict[str, Comparison]:
    """PMAE against MAE wherever both have run, from the least arithmetic to the most."""
    found = {}
    for title, runs in final.sort_values(["flops", "seed"]).groupby("comparison", sort=False):
        pmae, mae = (runs[probe][runs.method == name].tolist() for name in ("PMAE", "MAE"))
        if pmae and mae:
            found[title] = Comparison(pmae, mae, paired=True)
    return found


def _lead(comparison: Comparison) -> str:
    interval = " ({:+.1f} to {:+.1f})".format(*comparison.interval) if comparison.interval else ""
    return f"{comparison.lead:+.1f}{interval}"


def lead_table(final: pd.DataFrame, titles: Sequence[str]) -> Rows:
    """Each lead, above PMAE's score and MAE's."""
    by_probe = [comparisons(final, probe) for probe in PROBES]
    rows = [["PMAE's lead", *(name.replace(", ", "\n") for name in PROBES.values())]]
    for title in (title for title in titles if title in by_probe[0]):
        runs, pairs = final[final.comparison == title], [found[title] for found in by_probe]
        note = f"{plural(pairs[0].seeds, 'seed')}; pixels {runs.pixels.mean():.1f}, "
        note += f"untrained {runs.untrained.mean():.1f}"
        cells = [f"{_lead(c)}\n{over_seeds(c.higher)} against {over_seeds(c.lower)}" for c in pairs]
        rows.append([f"{title}\n{note}", *cells])
    return rows + [
        [title, *[NOT_RUN] * len(PROBES)] for title in titles if title not in by_probe[0]
    ]


def answer(scales: pd.DataFrame) -> list[str]:
    """Sentences on where the lead stands by the logistic probe on [CLS], and on its verdict."""
    found = comparisons(scales, "logistic_cls")
    if not found:
        return ["No comparison of the plan has both of its runs yet, so the question is open."]
    leads = "; ".join(f"{_lead(comparison)} at {title}" for title, comparison in found.items())
    sentences = [f"From the least arithmetic to the most, PMAE's lead in points is {leads}."]
    crossings = [(a, b) for a, b in pairwise(found) if (found[a].lead > 0) != (found[b].lead > 0)]
    if crossings:
        sentences += [f"The lead changes its sign between {a} and {b}." for a, b in crossings]
    else:
        ahead = "PMAE" if next(iter(found.values())).lead > 0 else "MAE"
        sentences.append(f"The curves do not cross in what has run: {ahead} is ahead throughout.")
    if decided := [title for title in found if found[title].seeds >= FEWEST_SEEDS]:
        verdict = found[decided[-1]].verdict
        sentences.append(
            f"The largest scale with {FEWEST_SEEDS} seeds is {decided[-1]}. The verdict there on "
            f"the claim that PMAE beats MAE is “{verdict}”."
        )
    else:
        sentences.append(f"None of these has {FEWEST_SEEDS} seeds yet, so there is no verdict.")
    return sentences
