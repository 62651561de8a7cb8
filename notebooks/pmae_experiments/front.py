"""The front page's sentences and figure on the first paper's main claim."""

import pandas as pd

from pmae.errors import plural
from pmae_experiments import findings, scaling
from pmae_experiments.design import Arm
from pmae_experiments.published import EPOCHS
from pmae_experiments.results import Results
from pmae_experiments.study import Study
from pmae_experiments.verdicts import FAILS, HOLDS

MAE, PIXELS, COMPONENTS = (
    ("MAE", "oracle", "pixels"),
    ("PMAE", "oracle", "pixels"),
    ("PMAE", "oracle", "components"),
)


def _arm(results: Results, method: tuple[str, str, str]) -> Arm:
    return next(arm for arm in results.experiment.arms if arm.published == method)


def at_the_largest(scales: pd.DataFrame) -> list[str]:
    """A sentence on each of the two largest comparisons, by both poolings, which can disagree."""
    by_cls, by_mean = (scaling.comparisons(scales, p) for p in (scaling.MAIN, "logistic_mean"))
    return [
        f"At {title} of cifar10 ({plural(found.seeds, 'seed')}), its lead is "
        f"{findings.signed(found.lead)} by [CLS] and {findings.signed(by_mean[title].lead)} by "
        "the mean of the tokens."
        for title, found in [*by_cls.items()][-2:]
    ]


def main_claim(main: Results, scales: pd.DataFrame) -> tuple[str, list[str]]:
    """A headline, and the scale and figures behind it."""
    claim = next(
        c for c in main.claims if (c.higher.arm.published, c.lower.arm.published) == (PIXELS, MAE)
    )
    verdicts = {found.verdict for found in claim.counted(main.studies, main.published).values()}
    outcome = "held" if verdicts == {HOLDS} else "held on some data" if HOLDS in verdicts else None
    outcome = outcome or ("did not hold" if FAILS in verdicts else "is undecided")
    headline = f"At our scale, the claim that hiding components beats hiding patches {outcome}."
    config = main.studies[0].first["config"]
    epochs = sorted({study.first["config"]["epochs"] for study in main.studies})
    sentences = [
        f"We trained {plural(config['depth'], 'layer')} of width {config['width']} for "
        f"{' or '.join(map(str, epochs))} epochs, where the paper trains 12 of 192 for {EPOCHS}.",
        findings.lead(main, "By linear probe, PMAE", claim.higher, "MAE", claim.lower),
        findings.lead(
            main, "With the component target, PMAE", _arm(main, COMPONENTS), "MAE", claim.lower
        ),
    ]
    if decided := scaling.deciding(scales, scaling.CLAIMS[0]):
        title, found = decided
        headline += (
            f" At our largest with {found.seeds} seeds ({title}), the verdict on the component "
            f"target is “{found.verdict}”."
        )
    return headline, [*sentences, *at_the_largest(scales)]


def with_chapters_runs(main: Results, scales: pd.DataFrame) -> tuple[Study, pd.DataFrame]:
    """The first data set, and its runs at every scale."""
    study, planned, records = main.studies[0], [], []
    for method in (MAE, COMPONENTS):
        for record in study.finals(_arm(main, method)):
            config = record["config"]
            title = f"{config['depth']}×{config['width']}, {plural(config['epochs'], 'epoch')}"
            planned.append((title, method[0], study.base.replace(seed=config["seed"])))
            records.append(record)
    own = scaling.as_frame(planned, records)
    larger = [scales] if study.name == "cifar10" and len(scales) else []
    return study, pd.concat([own, *larger], ignore_index=True)
