"""What a run needs around the library's solvers: a device, the plainest baseline, and an entry."""

from typing import Any

import torch.nn.functional as F

from pmae.scoring.metrics import score_entry
from pmae.solvers import Labelled, Probe

MOST_WORK_ON_A_CPU = 2**27  # images × width × classes


def placed(splits: dict[str, Labelled], classes: int) -> dict[str, Labelled]:
    """The splits, on the CPU unless they are large. A GPU would idle between such small steps."""
    if splits["train"].features.numel() * classes > MOST_WORK_ON_A_CPU:
        return splits
    return {name: Labelled(x.cpu(), y.cpu()) for name, (x, y) in splits.items()}


def majority(train: Labelled, classes: int) -> Probe:
    """Always answers with the classes' frequencies in train."""
    flags = train.labels if train.labels.ndim == 2 else F.one_hot(train.labels, classes)
    frequencies = flags.float().mean(dim=0)
    return Probe(lambda x: frequencies.expand(len(x), -1), {})


def score(probe: Probe, splits: dict[str, Labelled]) -> dict[str, Any]:
    """A record's entry for a fitted probe: its metrics on val and on test, and what it chose."""
    held_out = {name: part for name, part in splits.items() if name != "train"}
    pairs = {name: (probe.predict(part.features), part.labels) for name, part in held_out.items()}
    return score_entry(pairs) | probe.chosen
