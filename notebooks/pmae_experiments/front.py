"""The front page's sentences and figure on the first paper's main claim."""

import pandas as pd

from pmae.errors import plural
from pmae_experiments import findings, scaling
from pmae_experiments.design import Arm
from pmae_experiments.published import EPOCHS
from pmae_experiments.results import Results
from pmae_experiments.store import Store
from pmae_experiments.study import Study
from pmae_experiments.verdicts import FAILS, HOLDS

MAE, PIXELS, COMPONENTS = (
    ("MAE", "oracle", "pixels"),
    ("PMAE", "oracle", "pixels"),
    ("PMAE", "oracle", "components"),
)


def _arm(results: Results, method: tuple[str, str, str]) -> Arm:
    return next(arm for arm in results.experiment.arms if arm.published == method)


def at_the_largest(scales: pd.DataFrame, whose: str = "its lead") -> list[str]:
    """A sentence on the comparison that gives the verdict, and on each of the two largest.

    Each has both poolings, which can disagree.
    """
    by_cls, by_mean = (scaling.comparisons(scales, p) for p in (scaling.MAIN, "logistic_mean"))
    decided = scaling.deciding(scales, scaling.CLAIMS[0])
    titles = dict.fromkeys(([decided[0]] if decided else []) + [*by_cls][-2:])
    return [
        f"At {title} of cifar10 ({plural(by_cls[title].seeds, 'seed')}), {whose} is "
        f"{findings.signed(by_cls[title].lead)} by [CLS] and "
        f"{findings.signed(by_mean[title].lead)} by the mean of the tokens."
        for title in titles
    ]


def other_leads(store: Store) -> list[str]:
    """Sentences on two of the paper's own choices, which the verdict's runs do not share."""
    whose = {
        "The paper's AdamW": "its lead with the paper's AdamW in place of our Muon",
        "The pixel target": "the pixel target's lead with Muon",
    }
    return [
        sentence
        for title, lead in whose.items()
        for sentence in at_the_largest(scaling.of_comparison(store, title), lead)
    ]


def _outcome(verdicts: set[str]) -> str:
    if HOLDS in verdicts:
        return "held" if len(verdicts) == 1 else "held on some data"
    return "did not hold" if FAILS in verdicts else "is undecided"


def headline(small: set[str], scales: pd.DataFrame) -> str:
    """The verdict at the largest scale that has one, then the `small` encoder's."""
    claim = "the claim that hiding components beats hiding patches"
    if not (decided := scaling.deciding(scales, scaling.CLAIMS[0])):
        return f"With a small encoder, {claim} {_outcome(small)}."
    title, found = decided
    return (
        f"At our largest scale with {found.seeds} seeds ({title}) and the component target, "
        f"{claim} {_outcome({found.verdict})}. With a small encoder and the pixel target, it "
        f"{_outcome(small)}."
    )


def main_claim(main: Results, scales: pd.DataFrame) -> tuple[str, list[str]]:
    """A headline, and the small encoder's scale and figures."""
    claim = next(
        c for c in main.claims if (c.higher.arm.published, c.lower.arm.published) == (PIXELS, MAE)
    )
    verdicts = {found.verdict for found in claim.counted(main.studies, main.published).values()}
    config = main.studies[0].first["config"]
    epochs = sorted({study.first["config"]["epochs"] for study in main.studies})
    return headline(verdicts, scales), [
        f"The small encoder has {plural(config['depth'], 'layer')} of width {config['width']} and "
        f"trains for {' or '.join(map(str, epochs))} epochs, where the paper's has 12 of 192 and "
        f"trains for {EPOCHS}.",
        findings.lead(main, "By linear probe, PMAE", claim.higher, "MAE", claim.lower),
        findings.lead(
            main, "With the component target, PMAE", _arm(main, COMPONENTS), "MAE", claim.lower
        ),
    ]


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
