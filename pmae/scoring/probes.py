"""Classifiers on frozen features. Each is fitted on train and makes its choices on validation.

None of them is given the test split.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pmae.optim import schedule, set_rates
from pmae.randomness import Stream, seeded
from pmae.scoring.metrics import headline

# Raise one when a change to the code changes that probe's scores. The baselines use `linear`.
VERSIONS = {"linear": 1, "linear_sgd": 1, "mlp": 1, "knn": 1}
STRENGTHS = (0.01, 0.1, 1.0, 10.0, 100.0)  # scikit-learn's C
NEIGHBOURS = range(2, 21)
BATCH_SIZE = 512
MLP_WIDTH = 192
SGD_EPOCHS = 100
MOST_WORK_ON_A_CPU = 2**27  # images × width × classes


class Labelled(NamedTuple):
    features: Tensor  # [N, W]
    labels: Tensor  # [N] class indices, or [N, classes] flags


@dataclass(frozen=True)
class Probe:
    predict: Callable[[Tensor], Tensor]  # features to probabilities [N, classes]
    chosen: dict[str, Any]
    logits: Callable[[Tensor], Tensor] | None = None  # where they are affine in the features


def placed(splits: dict[str, Labelled], classes: int) -> dict[str, Labelled]:
    """The splits, on the CPU unless they are large. A GPU would idle between such small steps."""
    if splits["train"].features.numel() * classes > MOST_WORK_ON_A_CPU:
        return splits
    return {name: Labelled(x.cpu(), y.cpu()) for name, (x, y) in splits.items()}


def label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy for each image, or the sum of one binary loss for each label."""
    if labels.ndim == 1:
        return F.cross_entropy(logits, labels)
    return F.binary_cross_entropy_with_logits(logits, labels.float()) * labels.shape[1]


def probabilities(logits: Tensor, multilabel: bool) -> Tensor:
    return logits.sigmoid() if multilabel else logits.softmax(dim=1)


def _standardiser(features: Tensor) -> Callable[[Tensor], Tensor]:
    std, mean = torch.std_mean(features, dim=0, correction=0)
    std = std.where(std > 1e-6, 1.0)
    return lambda x: (x - mean) / std


def best_of(candidates: list[Probe], val: Labelled) -> Probe:
    """The first of those that score highest on validation."""
    return max(candidates, key=lambda probe: headline(probe.predict(val.features), val.labels))


def majority(train: Labelled, classes: int) -> Probe:
    """Always answers with the classes' frequencies in train."""
    flags = train.labels if train.labels.ndim == 2 else F.one_hot(train.labels, classes)
    frequencies = flags.float().mean(dim=0)
    return Probe(lambda x: frequencies.expand(len(x), -1), {})


def _solve_logistic(
    x: Tensor, labels: Tensor, variances: Tensor, penalty: float, start: Tensor
) -> Tensor:
    """Weights [W + 1, classes], bias last, that minimise the mean loss + penalty · ‖w‖² / 2.

    The columns of `x` are uncorrelated, so scaling each by its curvature makes the problem
    round, and L-BFGS needs tens of iterations where it would need thousands on raw features.
    """
    penalties = F.pad(torch.full_like(variances, penalty), (0, 1))[:, None]
    scale = (0.05 * F.pad(variances, (0, 1), value=1.0)[:, None] + penalties).rsqrt()
    scaled = (start / scale).requires_grad_()
    multilabel = labels.ndim == 2
    truth = (labels if multilabel else F.one_hot(labels, start.shape[1])).T.float().contiguous()

    def loss() -> Tensor:
        # Classes run down the first axis, where a softmax over few of them vectorises.
        weights = scaled.detach() * scale
        logits = torch.addmm(weights[-1:].T, weights[:-1].T, x.T)
        normaliser = F.softplus(logits) if multilabel else logits.logsumexp(dim=0)
        errors = ((logits - normaliser).exp() - truth) / len(x)
        gradient = torch.cat([(errors @ x).T, errors.sum(dim=1)[None]]) + penalties * weights
        scaled.grad = gradient * scale
        fit = normaliser.sum(dtype=torch.float64) - (logits * truth).sum(dtype=torch.float64)
        return fit / len(x) + (penalties * weights**2).sum() / 2

    torch.optim.LBFGS(
        [scaled], max_iter=1000, tolerance_grad=1e-4, history_size=10, line_search_fn="strong_wolfe"
    ).step(loss)
    return scaled.detach() * scale


def logistic(
    train: Labelled, val: Labelled, classes: int, strengths: tuple[float, ...] = STRENGTHS
) -> Probe:
    """Logistic regression on standardised features, solved to convergence."""
    standardise, multilabel = _standardiser(train.features), train.labels.ndim == 2
    x = standardise(train.features)
    variances, axes = torch.linalg.eigh((x.T @ x / len(x)).double())
    variances, axes = variances.clamp(min=0).float(), axes.float()
    x = x @ axes  # a rotation, which the penalty does not notice

    def probe(weights: Tensor, strength: float) -> Probe:
        matrix, bias = axes @ weights[:-1], weights[-1]

        def logits(features: Tensor) -> Tensor:
            return standardise(features) @ matrix + bias

        chosen = {"protocol": "logistic", "C": strength}
        return Probe(lambda features: probabilities(logits(features), multilabel), chosen, logits)

    weights, candidates = x.new_zeros(x.shape[1] + 1, classes), []
    for strength in strengths:
        weights = _solve_logistic(x, train.labels, variances, 1 / (strength * len(x)), weights)
        candidates.append(probe(weights, strength))
    return best_of(candidates, val)


def _descend(
    net: nn.Module, optimiser: torch.optim.Optimizer, train: Labelled, val: Labelled, epochs: int
) -> int:
    """Train with a tenth of warm-up and then a cosine, and keep the best epoch on validation."""
    best = -1.0, 0, net.state_dict()
    for epoch in range(epochs):
        batches = torch.randperm(len(train.labels)).to(train.labels.device).split(BATCH_SIZE)
        for index, rows in enumerate(batches):
            set_rates([optimiser], schedule((epoch + (index + 0.5) / len(batches)) / epochs, 0.1))
            optimiser.zero_grad()
            label_loss(net(train.features.index_select(0, rows)), train.labels[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            score = headline(net(val.features), val.labels)
        if score >= best[0]:
            best = score, epoch + 1, copy.deepcopy(net.state_dict())
    net.load_state_dict(best[2])
    net.requires_grad_(False)
    return best[1]


def linear_sgd(train: Labelled, val: Labelled, classes: int, seed: int) -> Probe:
    """The paper's linear probe: SGD with momentum, on the features as they are."""
    with seeded(seed, Stream.PROBE):
        net = nn.Linear(train.features.shape[1], classes).to(train.features.device)
        rate = 0.1 * BATCH_SIZE / 256
        optimiser = torch.optim.SGD(net.parameters(), lr=rate, momentum=0.9, fused=True)
        epoch = _descend(net, optimiser, train, val, SGD_EPOCHS)
    multilabel = train.labels.ndim == 2
    return Probe(lambda x: probabilities(net(x), multilabel), {"protocol": "sgd", "epoch": epoch})


def mlp(train: Labelled, val: Labelled, classes: int, seed: int, epochs: int) -> Probe:
    """Two hidden layers with ReLU on standardised features, trained by AdamW."""
    standardise = _standardiser(train.features)
    train, val = (Labelled(standardise(part.features), part.labels) for part in (train, val))
    with seeded(seed, Stream.PROBE):
        net = nn.Sequential(
            nn.Linear(train.features.shape[1], MLP_WIDTH),
            nn.ReLU(),
            nn.Linear(MLP_WIDTH, MLP_WIDTH),
            nn.ReLU(),
            nn.Linear(MLP_WIDTH, classes),
        ).to(train.features.device)
        optimiser = torch.optim.AdamW(net.parameters(), lr=3e-3, weight_decay=0.05, fused=True)
        epoch = _descend(net, optimiser, train, val, epochs)
    multilabel = train.labels.ndim == 2
    return Probe(lambda x: probabilities(net(standardise(x)), multilabel), {"epoch": epoch})


def nearest(queries: Tensor, pool: Tensor, count: int) -> Tensor:
    """The rows [N, count] of `pool` that are closest to each query, the closest first."""
    centre = pool.mean(dim=0)  # distances come from products, which lose less near the origin
    pool = pool - centre
    lengths = pool.square().sum(dim=1)
    return torch.cat(
        [
            torch.addmm(lengths, chunk - centre, pool.T, alpha=-2)
            .topk(count, largest=False)
            .indices
            for chunk in queries.split(max(1, 2**24 // len(pool)))
        ]
    )


def knn(train: Labelled, val: Labelled, classes: int) -> Probe:
    """An unweighted vote of the k nearest by Euclidean distance. A tie goes to the first class."""
    counts = [k for k in NEIGHBOURS if k <= len(train.labels)] or [1]

    def votes(rows: Tensor) -> Tensor:
        labels = train.labels[rows]
        return (labels if labels.ndim == 3 else F.one_hot(labels, classes)).float().mean(dim=1)

    rows = nearest(val.features, train.features, counts[-1])
    k = max(counts, key=lambda k: headline(votes(rows[:, :k]), val.labels))
    return Probe(lambda x: votes(nearest(x, train.features, k)), {"k": k})
