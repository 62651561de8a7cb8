"""What came out, in sentences that follow the results of any data set."""

import math
import re
import statistics
from collections.abc import Sequence

from pmae_experiments.claims import Claim, Side, without_training
from pmae_experiments.design import Arm
from pmae_experiments.published import TITLES, counterpart
from pmae_experiments.results import Results
from pmae_experiments.study import Study
from pmae_experiments.tables.claims import mixed_precision
from pmae_experiments.verdicts import MARGIN, Comparison

LEVEL_WITH_PIXELS = 2  # points


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def signed(points: float) -> str:
    """A lead as a sentence has it, with a true minus sign."""
    return f"{points:+.1f}".replace("-", "−")


def _relation(found: Comparison) -> str:
    side = "ahead of" if found.lead > 0 else "behind"
    if found.same:
        return "is the very same run as"
    if not found.interval:
        return f"is, with too few seeds to tell, {side if found.lead else 'level with'}"
    if found.interval[0] > 0 or found.interval[1] < 0:
        return f"is {side}"
    return (
        "roughly matches"
        if abs(found.lead) < MARGIN
        else f"is, within the noise of the seeds, {side}"
    )


def lead(results: Results, subject: str, higher: Arm | Side, rival: str, lower: Arm | Side) -> str:
    """How `subject` stands to `rival` on each data set where both were measured."""
    claim, sets = Claim("", None, higher, lower), dict[str, list[str]]()
    for study in results.studies:
        if (
            study.judged
            and claim.tested(study)
            and not math.isnan((found := claim.compare(study)).lead)
        ):
            notes = filter(None, [signed(found.lead), mixed_precision(claim, study)])
            figure = "" if found.same else f" ({', '.join(notes)})"
            sets.setdefault(_relation(found), []).append(study.name + figure)
    parts = [
        f"{relation} {rival} on {listed(names)}"
        for relation, names in sorted(sets.items(), key=lambda item: "," in item[0])
    ]
    sentence = f"{subject} {'. It '.join(parts)}." if parts else ""
    return re.sub(r"\([+−][\d.]+", r"\g<0> points", sentence, count=1)


def against_baselines(results: Results) -> str:
    """The best arm of each data set, beside the best that needs no pre-training."""
    parts = []
    for study in (study for study in results.studies if study.source.labelled):
        best = max(study.arms, key=lambda arm: statistics.fmean(study.scores(arm, split="val")))
        name, theirs = without_training()(study) or ("", math.nan)
        ours = statistics.fmean(study.scores(best))
        parts.append(f"{ours:.1f} against {theirs:.1f} on {study.name} ({name})")
    return (
        f"The best of the arms, against the best baseline with no training, scores {listed(parts)}."
        if parts
        else ""
    )


def published_against_pixels(results: Results, standard: Arm) -> str:
    """The paper's standard MAE, beside our probe on the pixels of the same source images."""
    pairs = {
        TITLES[counterpart(study.name)]: (theirs, statistics.fmean(study.baseline("pixels")))
        for study in results.studies
        if (theirs := results.published.accuracy(study.name, standard.published, "linear"))
    }
    if not pairs:
        return ""
    weak = all(theirs < ours + LEVEL_WITH_PIXELS for theirs, ours in pairs.values())
    relation = (
        "is about level with our probe on pixels, or below it"
        if weak
        else "and our probe on pixels score"
    )
    figures = [
        f"{theirs:.1f} against {ours:.1f} on {name}" for name, (theirs, ours) in pairs.items()
    ]
    split = "; on medical sets their splits differ, and they score random crops" * any(
        s.name not in TITLES for s in results.studies
    )
    return f"The paper's standard MAE {relation}: {listed(figures)}{split}."


def chosen_ratios(results: Results, *arms: Arm) -> str:
    def of(study: Study, arm: Arm) -> str:
        return f"{study.choice(arm)['ratio']:g} on {study.name}"

    return " ".join(
        f"{arm.method} does best at {listed([of(study, arm) for study in results.studies])}."
        for arm in arms
    )
