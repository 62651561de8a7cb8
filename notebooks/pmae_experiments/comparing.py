"""`compare`: the difference between methods, and its 95% interval."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import norm, t

from pmae.errors import PmaeError, plural

FEWEST_SEEDS = 3
ACCURACY = re.compile(r"(linear(_sgd)?|mlp|knn|finetune)(_cls|_mean)?")


def _interval(ours: pd.DataFrame, theirs: pd.DataFrame, measure: str) -> tuple[float, str]:
    """Its half-width, and what it covers."""
    seeds = plural(len(ours), "seed").replace(" ", "\u00a0")
    several = len(ours) >= FEWEST_SEEDS
    by_seed = (
        t.ppf(0.975, len(ours) - 1) * (ours[measure] - theirs[measure]).sem() if several else 0
    )
    if (resampled := f"{measure}_resampled") in ours:
        gaps = np.subtract([*ours[resampled]], [*theirs[resampled]]).mean(axis=0)
        over = f"images and {seeds}" if several else f"images, {seeds}"
        return math.hypot(norm.ppf(0.975) * gaps.std(ddof=1), by_seed), over
    if several:
        return by_seed, seeds
    if not (ACCURACY.fullmatch(measure) and ours.metric.iloc[0] == "accuracy"):
        return math.nan, seeds
    # Records keep no answer for each image, so this is not paired, and is on the wide side.
    reported = ours.record.iloc[0]["reported"]
    variance = sum(p * (100 - p) for p in (ours[measure].mean(), theirs[measure].mean()))
    half = norm.ppf(0.975) * math.sqrt(variance / reported["images"])
    return half, f"{reported['images']:,} {reported['split']} images, {seeds}"


def compare(
    frame: pd.DataFrame,
    methods: str | Sequence[str],
    reference: str,
    measure: str = "linear",
    by: str = "dataset",
) -> pd.DataFrame:
    """Each of `methods` less `reference`, within each value of `by`, on the seeds that both have.

    With three seeds or more, the interval is Student's, paired by seed. With fewer, an accuracy's
    is over the scored images, and leaves out the variation between seeds. A measure that was
    resampled has an interval that is paired by image, widened by that of three seeds or more.
    """
    if frame.duplicated([by, "method", "seed"]).any():
        raise PmaeError(f"compare needs one row for each {by}, method and seed. Choose them first.")
    rows = []
    for group, part in frame.dropna(subset=measure).set_index("seed").groupby(by, sort=False):
        for method in [methods] if isinstance(methods, str) else methods:
            sides = (part[part.method == name] for name in (method, reference))
            ours, theirs = pd.DataFrame.align(*sides, join="inner", axis=0)
            if len(ours):
                score, other = ours[measure].mean(), theirs[measure].mean()
                half, over = _interval(ours, theirs, measure)
                if len(precisions := sorted({*ours.precision, *theirs.precision})) > 1:
                    over += f"; mixes {' and '.join(precisions)}"
                gap = score - other
                rows.append([group, method, score, other, gap, gap - half, gap + half, over])
    columns = [by, "method", "score", reference, "difference", "low", "high", "over"]
    found = pd.DataFrame(rows, columns=columns).set_index([by, "method"])
    found.attrs["measure"] = measure
    return found
