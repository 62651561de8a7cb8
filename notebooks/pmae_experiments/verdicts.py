"""The one rule by which a comparison gets its verdict."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.stats import t

FEWEST_SEEDS = 3
CONFIDENCE = 0.95
MARGIN = 1.0  # points: an interval that rules out this much of a lead speaks against the claim
HOLDS, FAILS, UNDECIDED = "holds", "does not hold at this scale", "undecided"
SAME_RUNS = "no test: the same runs"
RULE = (
    "A claim says that one figure is above another. Runs with the same seed share their first "
    "weights, their order of images and any first stage, so we pair them, and take Student's "
    f"{CONFIDENCE:.0%} interval for the mean difference. The verdict is “{HOLDS}” if the interval "
    f"lies above 0. Otherwise it is “{FAILS}” if the interval lies below {MARGIN:g} point, and "
    f"“{UNDECIDED}” if it does not, or if there are fewer than {FEWEST_SEEDS} seeds. A data set "
    "does not count for a claim where both sides are the same runs, or where the paper's own "
    "figures do not bear the claim out."
)


@dataclass(frozen=True)
class Comparison:
    """A figure for each seed, of what is claimed to be higher and of what lower."""

    higher: Sequence[float]
    lower: Sequence[float]
    paired: bool = False  # by their seeds; otherwise the interval is Welch's
    same: bool = False  # one measure of the same runs, as when a sweep chooses the standard ratio

    def __str__(self) -> str:
        """The lead, and its interval if it has one."""
        interval = " ({:+.1f} to {:+.1f})".format(*self.interval) if self.interval else ""
        return f"{self.lead:+.1f}{interval}"

    @property
    def lead(self) -> float:
        return statistics.fmean(self.higher) - statistics.fmean(self.lower)

    @property
    def seeds(self) -> int:
        return min(len(self.higher), len(self.lower))

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.same or self.seeds < FEWEST_SEEDS or math.isnan(self.lead):
            return None
        samples = [self.higher, self.lower]
        if self.paired and len(self.higher) == len(self.lower):
            samples = [[a - b for a, b in zip(self.higher, self.lower, strict=True)]]
        # scipy's own tests have no interval where nothing varies, as happens on a small set.
        parts = [(statistics.variance(x) / len(x), len(x) - 1) for x in samples]
        variance = sum(part for part, _ in parts)
        freedom = variance**2 / sum(part**2 / n for part, n in parts) if variance else 1
        half = float(t.ppf((1 + CONFIDENCE) / 2, freedom)) * math.sqrt(variance)
        return self.lead - half, self.lead + half

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return SAME_RUNS if self.same else UNDECIDED
        low, high = self.interval
        return HOLDS if low > 0 else FAILS if high < MARGIN else UNDECIDED
