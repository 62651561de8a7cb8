"""Claims and their verdicts, as a table."""

import math
from collections.abc import Sequence

from pmae.errors import plural
from pmae_experiments.claims import Claim
from pmae_experiments.objects.study import ObjectStudy
from pmae_experiments.published import EPOCHS, TITLES, Published, counterpart
from pmae_experiments.study import Study
from pmae_experiments.summaries import over_seeds
from pmae_experiments.tables.components import NOT_RUN, Rows, scale
from pmae_experiments.verdicts import Comparison

Tests = Sequence[tuple[Claim, Sequence[Study]]]  # each claim, with the studies that test it


def _printed(claim: Claim, study: Study, published: Published) -> str:
    if not (theirs := claim.printed(published, study.name)):
        return "none"
    note = ", a tie" if theirs[0] == theirs[1] else ", the opposite" * (theirs[0] < theirs[1])
    benchmark = claim.benchmark or TITLES[counterpart(study.name)]
    return f"{theirs[0]:.1f} against {theirs[1]:.1f}\n{benchmark}{note}"


def mixed_precision(claim: Claim, study: Study) -> str:
    """Such as `bf16 against fp32`, or nothing where both sides trained alike."""
    higher, lower = (
        " and ".join(
            sorted({record["environment"]["precision"] for record in study.finals(side.arm)})
        )
        for side in (claim.higher, claim.lower)
    )
    return "" if higher == lower else f"{higher} against {lower}"


def both_sides(found: Comparison) -> str:
    return f"{over_seeds(found.higher)} against {over_seeds(found.lower)}"


def _claim_row(claim: Claim, study: Study, published: Published, seen: set[object]) -> list[str]:
    printed = _printed(claim, study, published)
    if not claim.tested(study):
        return [study.name, printed, NOT_RUN, "none"]
    ours = claim.compare(study)
    if math.isnan(ours.lead):
        return [study.name, printed, "n/a", ours.verdict]
    beside = "; {} {:.1f}".format(*found) if (found := claim.higher.baseline(study)) else ""
    about = [scale(study), plural(ours.seeds, "seed"), "on validation" * claim.higher.on_val]
    cautions = [mixed_precision(claim, study)]
    if not ours.same and study.name not in claim.counted([study], published):
        cautions.append("not claimed here")
    if claim.higher.measure and claim.runs(study) in seen:
        cautions.append("the same test as above")
    seen.add(claim.runs(study))
    return [
        f"{study.name}\n{', '.join(filter(None, about))}",
        printed,
        f"{both_sides(ours)}\nlead {ours}{beside}",
        f"{ours.verdict}\n{'; '.join(filter(None, cautions))}".strip(),
    ]


def verdicts_table(tests: Tests, published: Published, ours_too: bool = True) -> Rows:
    """The paper's claims, and with `ours_too` our own questions."""
    of_objects = any(isinstance(study, ObjectStudy) for _, studies in tests for study in studies)
    theirs = "Published" if of_objects else f"Published\n{EPOCHS} epochs"
    rows, seen = [["Data and scale", theirs, "Ours", "Verdict"]], set[object]()
    for claim, studies in tests:
        if claim.where or ours_too:
            where = f"the paper's {claim.where}" if claim.where else "our own question"
            rows.append([f"{claim.text} ({where})\nVerdict: {claim.verdict(studies, published)}"])
            rows += [_claim_row(claim, study, published, seen) for study in studies]
    return rows
