"""Equally good classifiers are called better or worse in at most 5% of seeded trials."""

import numpy as np
import pytest
import scipy.stats
import torch
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score

from pmae.data.groups import folds
from pmae.scoring import verdict


@pytest.fixture(autouse=True)
def _fewer_resamples(monkeypatch):
    monkeypatch.setattr(verdict, "RESAMPLES", dict.fromkeys(verdict.RESAMPLES, 400))


def decided(metric, answers, labels, groups, trials, others=None):
    pairs = ((answers(), (others or answers)()) for _ in range(trials))
    found = [verdict.paired_verdict(metric, *pair, labels, groups)["outcome"] for pair in pairs]
    return sum(outcome != "undecided" for outcome in found)


def assert_holds_its_level(count, trials):
    assert scipy.stats.binomtest(count, trials, 0.05, "greater").pvalue > 0.05, count / trials


@pytest.mark.parametrize(
    ("metric", "sizes", "recalls", "group"),
    [
        ("accuracy", [15, 15], [0.7, 0.7], 1),
        ("accuracy", [500, 500], [0.9, 0.9], 1),
        ("accuracy", [150, 150], [0.7, 0.7], 10),
        ("balanced_accuracy", [100, 5], [0.95, 0.5], 1),
        ("balanced_accuracy", [200, 12, 3, 2], [0.9, 0.6, 0.5, 0.3], 1),
    ],
    ids=["few", "many", "groups", "rare class", "rare classes"],
)
def test_on_held_out_images(metric, sizes, recalls, group):
    rng, labels = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    groups = np.arange(len(labels)) // group

    def answers(gain=0):
        right = rng.random(len(labels))[groups] < np.array(recalls)[labels] + gain
        return torch.eye(len(sizes))[np.where(right, labels, labels - 1)][None]

    assert_holds_its_level(decided(metric, answers, labels, groups, 600), 600)
    assert decided(metric, answers, labels, groups, 20, lambda: answers(-0.7)) >= 15


def test_by_auc_with_a_rare_label():
    rng, labels = np.random.default_rng(0), np.arange(80)[:, None] < np.array([4, 30])

    def answers():
        return torch.tensor(labels + rng.normal(size=labels.shape))[None]

    assert_holds_its_level(decided("auc", answers, labels, np.arange(80), 400), 400)
    first, second = answers()[0].numpy(), answers()[0].numpy()
    terms = verdict._terms("auc", first, labels) - verdict._terms("auc", second, labels)
    lead = roc_auc_score(labels, first) - roc_auc_score(labels, second)
    assert terms.sum() == pytest.approx(2 * 100 * lead)  # once by each side of a pair


def test_on_folds():
    rng, rows = np.random.default_rng(0), np.arange(120)
    labels = rows % 2
    parts = [[*folds(labels, rows, verdict.FOLDS, repeat)] for repeat in range(3)]

    def answers():
        x = rng.normal(size=(120, 32)) + 0.4 * (labels[:, None] - 0.5) * (np.arange(32) < 4)
        found = np.zeros((3, 120), int)
        for repeat, (train, held) in ((r, fold) for r in range(3) for fold in parts[r]):
            found[repeat, held] = RidgeClassifier(300).fit(x[train], labels[train]).predict(x[held])
        return torch.eye(2)[found]

    assert_holds_its_level(decided("accuracy", answers, labels, rows, 150), 150)
