"""Signs that a result should not be trusted, which need no labels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pmae.data import ImageSet

LEAST_SPREAD = 0.005
LEAST_RANK = 3


def check_features(features: Tensor) -> dict[str, Any]:
    """Whether vectors [N, W] have collapsed to a point, or to a line or plane.

    The spread is their deviation as a share of their length. The effective rank is the
    exponential of the entropy of their singular values (Roy and Vetterli, 2007).
    """
    centred = features.double() - features.double().mean(dim=0)
    spread = float(centred.norm() / features.norm().clamp(min=1e-12))
    singular = torch.linalg.svdvals(centred)
    rank = float(torch.special.entr(singular / singular.sum().clamp(min=1e-30)).sum().exp())
    enough = len(features) >= 10 * LEAST_RANK  # a handful of images has a low rank anyway
    return {
        "spread": spread,
        "effective_rank": rank,
        "collapsed": spread < LEAST_SPREAD or (enough and rank < LEAST_RANK),
    }


def check_overlap(data: ImageSet) -> dict[str, int]:
    """How many images of val and of test have exactly the pixels of one in train."""
    train = data.digests[data.splits["train"]]
    return {
        f"{split}_in_train": int(np.isin(data.digests[data.splits[split]], train).sum())
        for split in ("val", "test")
    }
