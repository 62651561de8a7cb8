"""PMAE's lead over MAE in comparisons of several sizes, of which any may have yet to run."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from pmae.config import Config
from pmae.results.frames import as_row
from pmae.results.records import Record
from pmae_experiments.chapters import Notebook
from pmae_experiments.claims import BASELINE_NAMES, at_a_quarter
from pmae_experiments.published import Curve
from pmae_experiments.store import Store
from pmae_experiments.tables.recipes import training_flops
from pmae_experiments.verdicts import FEWEST_SEEDS, Comparison

PAPER = "The paper's scale"
PUBLISHED = {"PMAE": "PMAE, component target", "MAE": "MAE, best ratio"}  # the curves' titles
PROBES = {
    "logistic_cls": "Logistic, [CLS]",
    "logistic_mean": "Logistic, mean",
    "sgd_cls": "SGD, [CLS]",
    "sgd_mean": "SGD, mean",
}
NONLINEAR = {"mlp": "MLP, [CLS]", "knn": "k-NN, [CLS]"}
MAIN = "logistic_cls"
COLUMNS = [
    *("comparison", "method", "seed", "flops", *PROBES, *NONLINEAR),
    *("val", "quarter_val", "curve", *BASELINE_NAMES),
]


class ScaleClaim(NamedTuple):
    """PMAE's figure in the column `of_pmae` is above MAE's in `of_mae`."""

    text: str
    of_pmae: str
    of_mae: str
    papers: bool = True  # and not a question of our own

    @property
    def on_val(self) -> bool:
        return self.of_mae == "val"


CLAIMS = [
    ScaleClaim("With the component target, PMAE beats MAE", MAIN, MAIN),
    ScaleClaim("It does so by the MLP probe too", "mlp", "mlp"),
    ScaleClaim("It does so by k-NN too", "knn", "knn"),
    ScaleClaim("After a quarter of its training, it beats the finished MAE", "quarter_val", "val"),
    ScaleClaim("By the mean of the tokens, it beats MAE", "logistic_mean", "logistic_mean", False),
]


def _measured(record: Record) -> dict[str, Any]:
    flat, split = as_row(record), record["reported"]["split"]
    names = {n: n.replace("logistic", "linear").replace("sgd", "linear_sgd") for n in PROBES}
    names |= {name: name for name in (*NONLINEAR, *record["baselines"])}
    row = {name: flat[f"{column}_{split}"] for name, column in names.items()}
    row |= {"flops": training_flops(record), "val": flat["linear_val"]}
    if curve := record.get("curve"):
        row |= {"curve": curve, "quarter_val": at_a_quarter(curve)}
    return row


def as_frame(
    planned: Sequence[tuple[str, str, Config]], records: Sequence[Record | None]
) -> pd.DataFrame:
    """A row for each planned run that has a record."""
    rows = [
        {"comparison": title, "method": method, "seed": config.seed, **_measured(record)}
        for (title, method, config), record in zip(planned, records, strict=True)
        if record
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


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


def by_method(published: Sequence[Curve]) -> dict[str, Curve]:
    return {name: c for name, title in PUBLISHED.items() for c in published if c.title == title}


def of_comparison(store: Store, wanted: str) -> pd.DataFrame:
    """Both methods' runs in one of the plan's comparisons, under the title of their scale."""
    planned = [
        (f"{config.depth}×{config.width}, {config.epochs} epochs", method, config)
        for title, method, config in Notebook("scaling").declare()["runs"]()
        if title == wanted
    ]
    return as_frame(planned, store.find_all(config for _, _, config in planned))


def pairs(final: pd.DataFrame) -> pd.DataFrame:
    """A row for each comparison and seed that both methods have, from the least arithmetic up.

    PMAE's columns keep their names, and MAE's end in `_mae`.
    """
    pmae, mae = (final[final.method == name] for name in ("PMAE", "MAE"))
    both = pmae.merge(mae, on=["comparison", "seed"], suffixes=("", "_mae"))
    return both.sort_values(["flops", "seed"])


def comparisons(final: pd.DataFrame, probe: str, of_mae: str = "") -> dict[str, Comparison]:
    """PMAE against MAE in each of the `pairs`' comparisons. `of_mae` is its column, if another."""
    rival = f"{of_mae or probe}_mae"
    groups = pairs(final).dropna(subset=[probe, rival]).groupby("comparison", sort=False)
    return {
        str(title): Comparison(runs[probe].tolist(), runs[rival].tolist(), paired=True)
        for title, runs in groups
    }


def deciding(scales: pd.DataFrame, claim: ScaleClaim) -> tuple[str, Comparison] | None:
    """The largest scale at which `claim` has enough seeds for a verdict."""
    found = comparisons(scales, claim.of_pmae, claim.of_mae).items()
    return next(((t, c) for t, c in reversed(found) if c.seeds >= FEWEST_SEEDS), None)


def change(
    final: pd.DataFrame, before: tuple[str, str], after: tuple[str, str]
) -> Comparison | None:
    """One lead against another, over the seeds that both have. Each is a comparison and a probe."""
    both = pairs(final).set_index("seed")
    leads = [
        (both[probe] - both[f"{probe}_mae"])[both.comparison == title]
        for title, probe in (after, before)
    ]
    new, old = leads[0].align(leads[1], join="inner")
    return Comparison(new.tolist(), old.tolist(), paired=True) if len(new) else None
