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
RULE = (
    f"A claim says that one figure is above another. We take Welch's {CONFIDENCE:.0%} interval for "
    f"the difference of their means over the seeds. The verdict is “{HOLDS}” if the interval lies "
    f"above 0. Otherwise it is “{FAILS}” if the interval lies below {MARGIN:g} point, and "
    f"“{UNDECIDED}” if it does not, or if there are fewer than {FEWEST_SEEDS} seeds. Where "
    "both figures come from the same runs, the lead is exactly 0."
)


@dataclass(frozen=True)
class Comparison:
    """A figure for each seed, of what is claimed to be higher and of what lower."""

    higher: Sequence[float]
    lower: Sequence[float]

    @property
    def lead(self) -> float:
        return statistics.fmean(self.higher) - statistics.fmean(self.lower)

    @property
    def seeds(self) -> int:
        return min(len(self.higher), len(self.lower))

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.seeds < FEWEST_SEEDS or math.isnan(self.lead):
            return None
        if self.higher == self.lower:  # the same runs, as when a sweep chooses the standard ratio
            return 0.0, 0.0
        # scipy's own test has no interval where neither side varies, as happens on a small set.
        parts = [(statistics.variance(x) / len(x), len(x) - 1) for x in (self.higher, self.lower)]
        variance = sum(part for part, _ in parts)
        freedom = variance**2 / sum(part**2 / n for part, n in parts) if variance else 1
        half = float(t.ppf((1 + CONFIDENCE) / 2, freedom)) * math.sqrt(variance)
        return self.lead - half, self.lead + half

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return UNDECIDED
        low, high = self.interval
        return HOLDS if low > 0 else FAILS if high < MARGIN else UNDECIDED
