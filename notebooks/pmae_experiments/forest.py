"""The claims as a forest plot. It is HTML, so its rows are links and its text never shrinks."""

import math
from html import escape

import pandas as pd

from pmae_experiments import scaling
from pmae_experiments.display import NO_MATHS, Text
from pmae_experiments.results import Results
from pmae_experiments.tables.claims import mixed_precision
from pmae_experiments.verdicts import FAILS, HOLDS, Comparison

TICKS, LOWEST, HIGHEST = (-10, -2, 0, 2, 10, 50), -30, 120
STYLES = {HOLDS: "holds", FAILS: "fails"}


def _place(lead: float) -> float:
    """In percent of the axis, which is linear near 0 and logarithmic far from it."""
    low, high, own = (math.asinh(x / 2) for x in (LOWEST, HIGHEST, min(max(lead, LOWEST), HIGHEST)))
    return round(100 * (own - low) / (high - low), 1)


def _line(name: str, found: Comparison) -> str:
    low, high = map(_place, found.interval or (found.lead, found.lead))
    said = escape(f"{name}: {found.lead:+.1f} points, {found.verdict}")
    return (
        f'<div class="line {STYLES.get(found.verdict, "open")}" role="img" aria-label="{said}" '
        f'title="{said}"><span>{escape(name)}</span><div style="--zero:{_place(0)}%">'
        f'<i style="left:{low}%;right:{100 - high:.1f}%"></i>'
        f'<b style="left:{_place(found.lead)}%"></b></div></div>'
    )


def _row(text: str, notebook: str, lines: list[str]) -> str:
    link = f'<a href="notebooks/{notebook}.html#verdicts">{escape(text)}</a>'
    return f"<div>{link}<div>{''.join(lines)}</div></div>"


def forest(title: str, *every: Results, scales: pd.DataFrame | None = None) -> Text:
    """A row for each claim of the paper, for the front page. A shared test is drawn once.

    The claims that have a verdict at one of the larger `scales` come first.
    """
    ticks = "".join(f'<u style="left:{_place(x)}%">{x:+g}</u>'.replace("+0", "0") for x in TICKS)
    axis = f'<div class="line axis"><span></span><div>{ticks}</div></div>'
    rows, plain, seen = [f"<div><strong>{escape(title)}</strong>{axis}</div>"], [title], set()
    for larger in (claim for claim in scaling.CLAIMS if claim.papers):
        if scales is not None and (decided := scaling.deciding(scales, larger)):
            text, name = f"{larger.text} ({decided[0]})", "cifar10" + "†" * larger.on_val
            rows.append(_row(text, "scaling", [_line(name, decided[1])]))
            plain.append(f"{text}: {decided[1].verdict}")
    for results in every:
        studies = {study.name: study for study in results.studies if study.judged}
        for claim in (claim for claim in results.claims if claim.where):
            lines = []
            for name, found in claim.counted(studies.values(), results.published).items():
                runs, mixed = claim.runs(studies[name]), mixed_precision(claim, studies[name])
                if not (math.isnan(found.lead) or (claim.higher.measure and runs in seen)):
                    lines.append(_line(name + "†" * claim.higher.on_val + "*" * bool(mixed), found))
                seen.add(runs)
            rows += [_row(claim.text, results.name, lines)] if lines else []
            plain.append(f"{claim.text}: {claim.verdict(studies.values(), results.published)}")
    return Text(f'<div class="pmae-forest {NO_MATHS}">{"".join(rows)}</div>', "\n".join(plain))
