"""The probes, on tensors. Each is fitted on train and makes its choices on validation.

`pmae.probes` offers them as estimators, and a run scores with them directly.
"""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pmae.console import counted
from pmae.products import linear, matmul
from pmae.randomness import Stream, seeded
from pmae.schedule import schedule, set_rates

# Raise one when a change to the code changes that probe's scores. The baselines use `linear`.
VERSIONS = {"linear": 1, "linear_sgd": 1, "mlp": 1, "knn": 1}
STRENGTHS = (0.01, 0.1, 1.0, 10.0, 100.0)  # scikit-learn's C
NEIGHBOURS = range(2, 21)
BATCH_SIZE = 512
MLP_WIDTH = 192
SGD_EPOCHS = 100
LOGITS_AT_ONCE = {"cpu": 2**18, "cuda": 2**27}  # on a CPU, they stay in its cache
DISTANCES_AT_ONCE, BLOCK = 2**22, 64
WIDE = 256  # features


class Labelled(NamedTuple):
    features: Tensor  # [N, W]
    labels: Tensor  # [N] class indices, or [N, classes] flags


@dataclass(frozen=True)
class Probe:
    predict: Callable[[Tensor], Tensor]  # features to probabilities [N, classes]
    chosen: dict[str, Any]
    affine: tuple[Tensor, Tensor, Tensor] | None = None  # logits: (x - first) @ second + third


def aucs_by_column(predictions: np.ndarray, flags: np.ndarray) -> list[float | None]:
    """Each column's AUC, or None where it has only positives or only negatives."""
    # Mann and Whitney's statistic, since scikit-learn takes a millisecond for each column.
    aucs: list[float | None] = []
    for scores, positive in zip(predictions.T, flags.T.astype(bool), strict=True):
        negatives, positives = np.sort(scores[~positive]), scores[positive]
        below, tied = negatives.searchsorted(positives), negatives.searchsorted(positives, "right")
        wins = (below.sum() + tied.sum()) / 2
        pairs = len(positives) * len(negatives)
        aucs.append(100 * float(wins / pairs) if pairs else None)
    return aucs


def known_mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def headline(predictions: Tensor, labels: Tensor) -> float:
    """The score by which choices are made: accuracy, or mean AUC for several labels an image."""
    if labels.ndim == 2:
        return known_mean(aucs_by_column(predictions.cpu().numpy(), labels.cpu().numpy())) or 0.0
    return 100 * float((predictions.argmax(dim=1) == labels).double().mean())


def label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy for each image, or the sum of one binary loss for each label."""
    if labels.ndim == 1:
        return F.cross_entropy(logits, labels)
    return F.binary_cross_entropy_with_logits(logits, labels.float()) * labels.shape[1]


def probabilities(logits: Tensor, multilabel: bool) -> Tensor:
    return logits.sigmoid() if multilabel else logits.softmax(dim=1)


def _moments(features: Tensor) -> tuple[Tensor, Tensor]:
    std, mean = torch.std_mean(features, dim=0, correction=0)
    return std.where(std > 1e-6, 1.0), mean


# A probe's `predict` is one of these two or `_by_votes`, so that an estimator can be pickled.
def _by_affine(affine: tuple[Tensor, Tensor, Tensor], multilabel: bool, x: Tensor) -> Tensor:
    return probabilities(matmul(x - affine[0], affine[1]) + affine[2], multilabel)


def _by_net(net: nn.Module, std: Any, mean: Any, multilabel: bool, x: Tensor) -> Tensor:
    return probabilities(net((x - mean) / std), multilabel)


def best_of(candidates: Iterable[Probe], val: Labelled) -> Probe:
    """The first of the best on validation, looking no further once one is clearly past the peak.

    The weakest penalties come last, and take the longest to solve.
    """
    scored: list[tuple[float, Probe]] = []
    for probe in candidates:
        scored.append((headline(probe.predict(val.features), val.labels), probe))
        best, chosen = max(scored, key=lambda pair: pair[0])
        standard_error = math.sqrt((best + 1) * (101 - best) / len(val.labels))
        if scored[-1][0] < best - 2 * standard_error:
            break
    return chosen


def _solve_logistic(
    x: Tensor,
    labels: Tensor,
    classes: int,
    variances: Tensor,
    strengths: tuple[float, ...],
    tolerance: float,
) -> Iterator[Tensor]:
    """For each C, weights [W + 1, classes], bias last, that minimise C · loss + ‖w‖² / 2.

    The columns of `x` are uncorrelated, so scaling each by its curvature makes the problem
    round, and L-BFGS needs tens of iterations where it would need thousands on raw features.
    """
    multilabel, x = labels.ndim == 2, F.pad(x, (0, 1), value=1.0)
    curvature = 0.05 if multilabel else min(0.05, 1 / classes)  # about p(1 - p) of a class
    wide = x.shape[1] > WIDE and x.device.type == "cpu"  # a chunk is read twice, so from the cache
    count = max(1, LOGITS_AT_ONCE[x.device.type] // max(classes, 256 if wide else 1))
    chunks = x.split(count)
    # The labels enter the loss by the sum of each class's features alone.
    sums = x.new_zeros(classes, x.shape[1], dtype=torch.float64)
    for chunk, own in zip(chunks, labels.split(count), strict=True):
        if multilabel:
            sums.addmm_(own.double().T, chunk.double())
        else:
            sums.index_add_(0, own, chunk.double())

    def loss() -> Tensor:
        # Classes run down the first axis, where a softmax over few of them vectorises.
        weights = scaled.detach() * scale
        fit, gradient = -(sums * weights).sum(), -sums
        for chunk in chunks:
            logits = linear(weights, chunk)
            if multilabel:
                fit += F.softplus(logits).sum(dtype=torch.float64)
                predicted = logits.sigmoid_()
            else:
                largest = logits.amax(dim=0)
                odds = logits.sub_(largest).clamp_(min=-50).exp_()  # tinier ones are slow
                totals = odds.sum(dim=0)
                fit += (largest + totals.log()).sum(dtype=torch.float64)
                predicted = odds.div_(totals)
            gradient += matmul(predicted, chunk)
        scaled.grad = ((gradient / len(x)).float() + penalties * weights) * scale
        return fit / len(x) + (penalties * weights**2).sum() / 2

    solved = x.new_zeros(classes, x.shape[1])
    for strength in counted("Logistic regression", strengths, "fit"):
        penalties = F.pad(torch.full_like(variances, 1 / (strength * len(x))), (0, 1))
        scale = (curvature * F.pad(variances, (0, 1), value=1.0) + penalties).rsqrt()
        scaled = (solved / scale).requires_grad_()
        torch.optim.LBFGS(
            [scaled],
            max_iter=1000,
            tolerance_grad=tolerance,
            history_size=10,
            line_search_fn="strong_wolfe",
        ).step(loss)
        solved = scaled.detach() * scale
        yield solved.T


def logistic(
    train: Labelled,
    val: Labelled,
    classes: int,
    strengths: tuple[float, ...] = STRENGTHS,
    tolerance: float = 1e-4,
) -> Probe:
    """Logistic regression on standardised features, solved to convergence."""
    (std, mean), multilabel = _moments(train.features), train.labels.ndim == 2
    x = (train.features - mean).div_(std)
    if x.shape[1] > max(len(x), WIDE):  # the weights lie in the span of the images
        lengths, mixtures = torch.linalg.eigh(linear(x, x).double())
        kept = lengths > 1e-6 * lengths[-1]
        variances, axes = (
            lengths[kept] / len(x),
            x.T.double() @ (mixtures / lengths.sqrt())[:, kept],
        )
    else:
        variances, axes = torch.linalg.eigh((matmul(x.T, x) / len(x)).double())
    variances, axes = variances.clamp(min=0).float(), axes.float()
    x = matmul(x, axes)  # a rotation, which the penalty does not notice

    def probe(weights: Tensor, strength: float) -> Probe:
        affine = mean, axes @ weights[:-1] / std[:, None], weights[-1]
        chosen = {"protocol": "logistic", "C": strength}
        return Probe(partial(_by_affine, affine, multilabel), chosen, affine)

    solved = _solve_logistic(x, train.labels, classes, variances, strengths, tolerance)
    candidates = map(probe, solved, strengths)
    return best_of(candidates, val) if len(strengths) > 1 else next(candidates)


def _descend(
    net: nn.Module,
    step: Callable[[Tensor, Tensor, float], None],
    train: Labelled,
    val: Labelled,
    epochs: int,
    fresh: Callable[[int], Tensor] | None = None,
) -> int:
    """Train with a tenth of warm-up and then a cosine, and keep the best epoch on validation."""
    best = -1.0, 0, net.state_dict()
    for epoch in counted("Fitting a probe", range(epochs), "epoch"):
        features = fresh(epoch) if fresh else train.features
        batches = torch.randperm(len(train.labels)).to(train.labels.device).split(BATCH_SIZE)
        for index, rows in enumerate(batches):
            factor = schedule((epoch + (index + 0.5) / len(batches)) / epochs, 0.1)
            step(features.index_select(0, rows), train.labels.index_select(0, rows), factor)
        with torch.no_grad():
            score = headline(net(val.features), val.labels)
        if score >= best[0]:
            best = score, epoch + 1, copy.deepcopy(net.state_dict())
    net.load_state_dict(best[2])
    net.requires_grad_(False)
    return best[1]


def linear_sgd(
    train: Labelled,
    val: Labelled,
    classes: int,
    seed: int,
    fresh: Callable[[int], Tensor] | None = None,
) -> Probe:
    """The paper's linear probe: SGD with momentum, on the features as they are.

    `fresh` gives each epoch other features of the training images, such as those of new crops.
    """
    multilabel, rate = train.labels.ndim == 2, 0.1 * BATCH_SIZE / 256

    def step(x: Tensor, labels: Tensor, factor: float) -> None:
        """By hand: autograd and an optimiser would take several times as long as the arithmetic."""
        logits = linear(net.weight, x).add_(net.bias[:, None])
        if multilabel:
            errors = logits.sigmoid_().sub_(labels.T.float())
        else:
            errors = logits.softmax(dim=0).scatter_(0, labels[None], -1, reduce="add")
        momenta[0].mul_(0.9).add_(matmul(errors, x), alpha=1 / len(x))
        momenta[1].mul_(0.9).add_(errors.mean(dim=1))
        torch._foreach_add_([net.weight, net.bias], momenta, alpha=-rate * factor)

    with seeded(seed, Stream.PROBE):
        net = nn.Linear(train.features.shape[1], classes).to(train.features.device)
        momenta = [torch.zeros_like(weight) for weight in net.requires_grad_(False).parameters()]
        epoch = _descend(net, step, train, val, SGD_EPOCHS, fresh)
    return Probe(partial(_by_net, net, 1, 0, multilabel), {"protocol": "sgd", "epoch": epoch})


def mlp(train: Labelled, val: Labelled, classes: int, seed: int, epochs: int) -> Probe:
    """Two hidden layers with ReLU on standardised features, trained by AdamW."""
    std, mean = _moments(train.features)
    train, val = (Labelled((x - mean) / std, labels) for x, labels in (train, val))

    def step(x: Tensor, labels: Tensor, factor: float) -> None:
        set_rates([optimiser], factor)
        optimiser.zero_grad()
        label_loss(net(x), labels).backward()
        optimiser.step()

    with seeded(seed, Stream.PROBE):
        net = nn.Sequential(
            nn.Linear(train.features.shape[1], MLP_WIDTH),
            nn.ReLU(),
            nn.Linear(MLP_WIDTH, MLP_WIDTH),
            nn.ReLU(),
            nn.Linear(MLP_WIDTH, classes),
        ).to(train.features.device)
        optimiser = torch.optim.AdamW(net.parameters(), lr=3e-3, weight_decay=0.05, fused=True)
        epoch = _descend(net, step, train, val, epochs)
    return Probe(partial(_by_net, net, std, mean, train.labels.ndim == 2), {"epoch": epoch})


def nearest(queries: Tensor, pool: Tensor, count: int) -> Tensor:
    """The rows [N, count] of `pool` that are closest to each query, the closest first."""
    centre = pool.mean(dim=0)  # distances come from products, which lose less near the origin
    pool = pool - centre
    # With these columns, one product gives ‖p‖² - 2 q·p. The padding is never near.
    pool = torch.cat([-2 * pool, pool.square().sum(dim=1, keepdim=True)], dim=1)
    padding = pool.new_zeros(-len(pool) % BLOCK, pool.shape[1])
    padding[:, -1] = torch.finfo(pool.dtype).max
    pool = torch.cat([pool, padding])
    chunks = F.pad(queries - centre, (0, 1), value=1.0).split(
        max(1, DISTANCES_AT_ONCE // len(pool))
    )
    found = []
    for chunk in counted("Finding neighbours", chunks, "batch"):
        blocks = linear(chunk, pool).view(len(chunk), -1, BLOCK)
        # The nearest are in the blocks with the smallest minima, which are far cheaper to find.
        best = blocks.amin(dim=2).topk(min(count, blocks.shape[1]), largest=False).indices
        among = blocks.gather(1, best[..., None].expand(-1, -1, BLOCK)).flatten(1)
        places = among.topk(count, largest=False).indices
        found.append(best.gather(1, places // BLOCK) * BLOCK + places % BLOCK)
    return torch.cat(found)


def _votes(labels: Tensor, classes: int) -> Tensor:
    """From the labels of each query's neighbours."""
    if labels.ndim == 3:
        return labels.float().mean(dim=1)
    totals = torch.zeros(len(labels), classes, device=labels.device)
    return totals.scatter_(1, labels, 1, reduce="add").div_(labels.shape[1])


def _by_votes(train: Labelled, classes: int, k: int, x: Tensor) -> Tensor:
    return _votes(train.labels[nearest(x, train.features, k)], classes)


def knn(train: Labelled, val: Labelled, classes: int, counts: Sequence[int] = NEIGHBOURS) -> Probe:
    """An unweighted vote of the k nearest by Euclidean distance. A tie goes to the first class."""
    k, *others = counts = [k for k in counts if k <= len(train.labels)] or [1]
    if others:
        labels = train.labels[nearest(val.features, train.features, max(counts))]
        k = max(counts, key=lambda k: headline(_votes(labels[:, :k], classes), val.labels))
    return Probe(partial(_by_votes, train, classes, k), {"k": k})
