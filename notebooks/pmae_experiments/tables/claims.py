"""Claims and their verdicts, as a table and as a sentence."""

import math
from collections import Counter
from collections.abc import Sequence

from pmae.errors import plural
from pmae_experiments.claims import Claim
from pmae_experiments.objects.study import ObjectStudy
from pmae_experiments.published import EPOCHS, TITLES, Published, counterpart
from pmae_experiments.study import Study
from pmae_experiments.summaries import over_seeds
from pmae_experiments.tables.components import NOT_RUN, Rows, scale
from pmae_experiments.verdicts import FAILS, HOLDS, UNDECIDED

Tests = Sequence[tuple[Claim, Sequence[Study]]]  # each claim, with the studies that test it


def _claim_row(claim: Claim, study: Study, published: Published) -> list[str]:
    higher, lower = (side.published(published, study.name) for side in (claim.higher, claim.lower))
    printed = "none"
    if higher is not None and lower is not None:
        benchmark = claim.benchmark or TITLES[counterpart(study.name)]
        printed = f"{higher:.1f} against {lower:.1f}\n{benchmark}"
    if not claim.tested(study):
        return [study.name, printed, NOT_RUN, "none"]
    ours = claim.compare(study)
    if math.isnan(ours.lead):
        return [study.name, printed, "n/a", ours.verdict]
    interval = " ({:+.1f} to {:+.1f})".format(*ours.interval) if ours.interval else ""
    return [
        f"{study.name}\n{scale(study)}, {plural(ours.seeds, 'seed')}",
        printed,
        f"{over_seeds(ours.higher)} against {over_seeds(ours.lower)}\n"
        f"lead {ours.lead:+.1f}{interval}",
        ours.verdict,
    ]


def verdicts_table(tests: Tests, published: Published, ours_too: bool = True) -> Rows:
    """The paper's claims, and with `ours_too` our own questions."""
    of_objects = any(isinstance(study, ObjectStudy) for _, studies in tests for study in studies)
    theirs = "Published" if of_objects else f"Published\n{EPOCHS} epochs"
    rows = [["Data and scale", theirs, "Ours", "Verdict"]]
    for claim, studies in tests:
        if claim.where or ours_too:
            rows.append([f"{claim.text} ({claim.where or 'our own question'})"])
            rows += [_claim_row(claim, study, published) for study in studies]
    return rows


def count_verdicts(tests: Tests) -> str:
    """How the paper's claims fared, in a sentence."""
    tests = [(claim, studies) for claim, studies in tests if claim.where]
    counts = Counter(c.compare(s).verdict for c, studies in tests for s in studies if c.tested(s))
    return (
        f"We put {plural(len(tests), 'claim')} of the paper to {plural(counts.total(), 'test')}, "
        f"each on one data set. The claim holds in {counts[HOLDS]} of them, does not hold at this "
        f"scale in {counts[FAILS]}, and is undecided in {counts[UNDECIDED]}."
    )
