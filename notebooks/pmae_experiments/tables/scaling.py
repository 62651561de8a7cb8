"""The tables and sentences on PMAE's lead as the model and the training grow."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import pandas as pd

from pmae.errors import plural
from pmae_experiments import scaling
from pmae_experiments.claims import BASELINE_NAMES
from pmae_experiments.findings import listed
from pmae_experiments.published import EPOCHS, Curve
from pmae_experiments.scaling import CLAIMS, MAIN, PROBES, comparisons, deciding
from pmae_experiments.summaries import over_seeds
from pmae_experiments.tables.claims import both_sides
from pmae_experiments.tables.components import NOT_RUN, Rows
from pmae_experiments.verdicts import FEWEST_SEEDS

Step = tuple[tuple[str, str], tuple[str, str]]  # a comparison and a probe, before and after


def _baselines(runs: pd.DataFrame) -> str:
    return ", ".join(f"{t.lower()} {runs[name].mean():.1f}" for name, t in BASELINE_NAMES.items())


def lead_table(
    final: pd.DataFrame, titles: Sequence[str], probes: Mapping[str, str] = PROBES
) -> Rows:
    """Each lead, above PMAE's score and MAE's, under a heading that has the baselines."""
    by_probe, both = [comparisons(final, probe) for probe in probes], scaling.pairs(final)
    rows = [["PMAE's lead", *(name.replace(", ", "\n") for name in probes.values())]]
    for title in (title for title in titles if title in by_probe[0]):
        found = [of_probe[title] for of_probe in by_probe]
        rows.append([f"{title}\n{_baselines(both[both.comparison == title])}"])
        rows.append([plural(found[0].seeds, "seed"), *(f"{c}\n{both_sides(c)}" for c in found)])
    return rows


def still_to_run(final: pd.DataFrame, seeds: Mapping[str, int]) -> str:
    """The comparisons that lack some of their planned `seeds`."""
    done = scaling.pairs(final).comparison.value_counts()
    none = [title for title in seeds if title not in done]
    some = [f"{t} ({done[t]} of {n})" for t, n in seeds.items() if 0 < done.get(t, 0) < n]
    sentences = {"Not yet run for both methods": none, "Short of seeds": some}
    return " ".join(f"{what}: {'; '.join(titles)}." for what, titles in sentences.items() if titles)


def unpaired(scales: pd.DataFrame) -> str:
    """The runs that the figures show without the other method's."""
    alone = scales.drop_duplicates(["comparison", "seed"], keep=False)
    named = [
        f"{run.method} at {run.comparison}, seed {run.seed} ({run[MAIN]:.1f})"
        for _, run in alone.iterrows()
    ]
    if not named:
        return ""
    return (
        "A run gives no lead until the other method has the same run. These count in the figures' "
        "accuracies but in no lead, and are given here with the logistic probe's score on [CLS]: "
        f"{'; '.join(named)}."
    )


def beside_the_published(scales: pd.DataFrame, published: Sequence[Curve]) -> str:
    """Both methods in our largest comparison and at the end of the paper's, by the same probe."""
    found, curves = comparisons(scales, "sgd_cls"), scaling.by_method(published)
    if not (found and curves):
        return ""
    title, ours = [*found.items()][-1]
    pmae, mae = (curves[method].accuracies[-1] for method in ("PMAE", "MAE"))
    return (
        f"By the paper's SGD probe on [CLS], PMAE has {both_sides(ours)} for MAE at {title} "
        f"({plural(ours.seeds, 'seed')}). The published figures are {pmae:.1f} against {mae:.1f}, "
        f"after {EPOCHS} epochs, with another optimiser and decoder, and a probe fitted on crops."
    )


def changes_table(final: pd.DataFrame, steps: Mapping[str, Step]) -> Rows:
    """How far each of the `steps` moves the lead."""
    rows = [["What changes", "Lead before", "Lead after", "Change"]]
    for title, step in steps.items():
        if found := scaling.change(final, *step):
            leads = (over_seeds(lead, signed=True) for lead in (found.lower, found.higher))
            rows.append([title, *leads, f"{found}\n{plural(found.seeds, 'seed')}"])
        else:
            rows.append([title, "", "", NOT_RUN])
    return rows


def verdicts_table(scales: pd.DataFrame) -> Rows:
    """Each claim at the largest scale that has the seeds, or else at the largest of all."""
    rows = [["Claim", "Scale", "PMAE's lead", "Verdict"]]
    for claim in CLAIMS:
        text = claim.text + "\nour own question" * (not claim.papers)
        text += "\non validation" * claim.on_val
        if every := [*comparisons(scales, claim.of_pmae, claim.of_mae).items()]:
            title, found = deciding(scales, claim) or every[-1]
            scale = f"{title}\n{plural(found.seeds, 'seed')}"
            rows.append([text, scale, f"{found}\n{both_sides(found)}", found.verdict])
        else:
            rows.append([text, NOT_RUN, "", "none"])
    return rows


def crossing(leads: Mapping[str, float]) -> str:
    """Where PMAE's lead changes sign. One that is printed as 0.0 has no sign."""
    ahead = {title: lead > 0 for title, lead in leads.items() if round(lead, 1)}
    level = [title for title in leads if title not in ahead]
    if between := [f"between {a} and {b}" for a, b in pairwise(ahead) if ahead[a] != ahead[b]]:
        return f"the curves cross {', and '.join(between)}"
    if not ahead:
        return "the two are level throughout"
    leader = "PMAE" if all(ahead.values()) else "MAE"
    if level:
        return f"{leader} is ahead except at {listed(level)}, where the curves meet"
    return f"{leader} is ahead throughout, and the curves do not cross"


def _crossings(scales: pd.DataFrame) -> list[str]:
    probes: dict[str, list[str]] = {}
    for probe, name in PROBES.items():
        outcome = crossing({t: found.lead for t, found in comparisons(scales, probe).items()})
        spoken = name.replace(", ", " on ").replace("mean", "the mean")
        probes.setdefault(outcome, []).append(spoken.replace("Logistic", "logistic regression"))
    if len(probes) == 1:
        return [f"By both probes and both poolings, {next(iter(probes))}."]
    return [f"By {listed(names)}, {outcome}." for outcome, names in probes.items()]


def _verdict(scales: pd.DataFrame) -> str:
    if not (decided := deciding(scales, CLAIMS[0])):
        return f"No scale has {FEWEST_SEEDS} seeds yet, so there is no verdict."
    return (
        f"The largest scale with {FEWEST_SEEDS} seeds is {decided[0]}. The verdict there on the "
        f"claim that PMAE's component target beats MAE is “{decided[1].verdict}”."
    )


def _moves(final: pd.DataFrame, steps: Mapping[str, Step]) -> str:
    moved = {t: c for t, step in steps.items() if (c := scaling.change(final, *step))}
    named = [f"“{t}” by {moved[t]}" for t in sorted(moved, key=lambda t: -abs(moved[t].lead))]
    opening = "We estimate that these move the lead by [CLS], the largest first"
    return f"{opening}: {'; '.join(named)}." if named else ""


def _others(others: pd.DataFrame) -> str:
    means = comparisons(others, "logistic_mean")
    named = [
        f"{found} and {means[title]} in “{title}” ({plural(found.seeds, 'seed')})"
        for title, found in comparisons(others, MAIN).items()
    ]
    opening = "In the plan's other comparisons, the leads by [CLS] and by the mean of the tokens"
    return f"{opening} are {'; '.join(named)}." if named else ""


def answer(scales: pd.DataFrame, final: pd.DataFrame, steps: Mapping[str, Step]) -> list[str]:
    """Paragraphs on the verdict, on where the lead stands, and on what moves it."""
    found = comparisons(scales, MAIN)
    if not found:
        return ["No comparison of the plan has both of its runs yet, so the question is open."]
    verdict = _verdict(scales)
    if any(comparison.seeds < FEWEST_SEEDS for comparison in comparisons(final, MAIN).values()):
        verdict += " Where a figure below has no interval, a few points either way may be chance."
    leads = "; ".join(f"{comparison} at {title}" for title, comparison in found.items())
    stands = f"By the logistic probe on [CLS], PMAE's lead in points is {leads}."
    others = _others(final[~final.comparison.isin(list(found))])
    paragraphs = [verdict, " ".join([stands, *_crossings(scales)]), _moves(final, steps), others]
    return list(filter(None, paragraphs))
