"""The tables and sentences on what bf16 changes, and on the comparisons that it could decide."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from pmae.errors import plural
from pmae.results.summary import PROBES
from pmae_experiments.findings import listed
from pmae_experiments.results import Results
from pmae_experiments.summaries import over_seeds
from pmae_experiments.tables.claims import mixed_precision
from pmae_experiments.tables.components import Rows
from pmae_experiments.verdicts import Comparison


class Crossing(NamedTuple):
    """A claim's test whose sides trained in different precisions."""

    arms: str
    about: str
    found: Comparison
    others: list[str]  # the other verdicts that precision could have given


def effect(final: pd.DataFrame, probe: str) -> Comparison:
    bf16, fp32 = (final[probe][final.precision == name].tolist() for name in ("bf16", "fp32"))
    return Comparison(bf16, fp32, paired=True)


def effect_table(final: pd.DataFrame) -> Rows:
    rows = [["Accuracy, %", "bf16", "fp32", "bf16 less fp32"]]
    for probe, title in PROBES.items():
        found = effect(final, probe)
        rows.append([title, over_seeds(found.higher), over_seeds(found.lower), str(found)])
    return rows


def reach(final: pd.DataFrame) -> float:
    """How far precision may move the linear probe, in points."""
    found = effect(final, "linear")
    return max(map(abs, found.interval or [found.lead]))


def other_verdicts(found: Comparison, points: float) -> list[str]:
    """Those that it would have, in place of its own, with its lead moved by so many `points`."""
    moved = (replace(found, higher=[x + by for x in found.higher]) for by in (-points, points))
    return [v for v in dict.fromkeys(one.verdict for one in moved) if v != found.verdict]


def crossing(every: Iterable[Results], points: float) -> list[Crossing]:
    tests = []
    for results in every:
        for study in (study for study in results.studies if not any(study.missing())):
            for claim in results.claims:
                if claim.tested(study) and (mixed := mixed_precision(claim, study)):
                    found, about = claim.compare(study), f"{study.name}, {mixed}"
                    arms = f"“{claim.higher.arm.title}” against “{claim.lower.arm.title}”"
                    tests.append(Crossing(arms, about, found, other_verdicts(found, points)))
    return tests


def crossing_table(tests: Sequence[Crossing]) -> Rows:
    return [
        ["Comparison", "Lead", "Verdict", "With the lead moved"],
        *(
            [f"{arms}\n{about}", str(found), found.verdict, " or ".join(others) or "the same"]
            for arms, about, found, others in tests
        ),
    ]


def answer(final: pd.DataFrame, tests: Sequence[Crossing]) -> list[str]:
    sentences = [
        f"Training in bf16 in place of fp32 moves the linear probe by {effect(final, 'linear')} "
        f"points, and fine-tuning by {effect(final, 'finetune')}."
    ]
    if tests:
        in_doubt = listed([test.arms for test in tests if test.others]) or "none of them"
        sentences.append(
            f"The book has {plural(len(tests), 'comparison')} across precisions, and a shift of "
            f"{reach(final):.1f} points would change the verdict of {in_doubt}."
        )
    return sentences
