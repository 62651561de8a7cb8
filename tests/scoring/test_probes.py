import copy
import shutil

import numpy as np
import pytest
import torch
from helpers import TINY, arrays, save
from sklearn import datasets, metrics
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pmae
from pmae import solvers
from pmae.scoring.metrics import all_metrics
from pmae.solvers import Labelled, headline


def halves(x, y):
    x, y, middle = torch.tensor(x).float(), torch.tensor(y), len(y) // 2
    return Labelled(x[:middle], y[:middle]), Labelled(x[middle:], y[middle:])


def blobs():
    x, y = datasets.make_classification(
        1200, 20, n_informative=8, n_redundant=6, n_classes=4, random_state=0
    )
    return halves(x * np.geomspace(0.1, 10, 20) + 5, y)


def their_logistic(strength):
    return make_pipeline(StandardScaler(), LogisticRegression(C=strength, tol=1e-9, max_iter=9999))


@pytest.mark.parametrize("strength", [0.01, 1.0, 10.0])
def test_logistic_agrees_with_scikit_learn(strength):
    train, val = blobs()
    expected = their_logistic(strength).fit(train.features.double(), train.labels)
    ours = solvers.logistic(train, val, 4, (strength,)).predict(val.features)
    np.testing.assert_allclose(ours, expected.predict_proba(val.features), atol=5e-3)


def test_several_labels_get_a_logistic_regression_each():
    train, val = halves(*datasets.make_multilabel_classification(600, n_classes=3, random_state=0))
    ours = solvers.logistic(train, val, 3, (1.0,)).predict(val.features)
    for label in range(3):
        expected = their_logistic(1.0).fit(train.features.double(), train.labels[:, label])
        np.testing.assert_allclose(
            ours[:, label], expected.predict_proba(val.features)[:, 1], atol=5e-3
        )
    assert headline(ours, val.labels) == pytest.approx(
        100 * metrics.roc_auc_score(val.labels, ours)
    )


def test_knn_agrees_with_scikit_learn():
    train, val = blobs()
    fitted = {k: KNeighborsClassifier(k).fit(*train) for k in range(2, 21)}
    k = max(fitted, key=lambda k: fitted[k].score(*val))
    probe = solvers.knn(train, val, 4)
    assert probe.chosen == {"k": k}
    np.testing.assert_allclose(
        probe.predict(val.features), fitted[k].predict_proba(val.features), 1e-6
    )


def test_the_mlp_solves_what_the_linear_probes_cannot():
    def accuracy(probe, val):
        return headline(probe.predict(val.features), val.labels)

    train, val = halves(*datasets.make_circles(2000, noise=0.05, factor=0.5, random_state=0))
    assert accuracy(solvers.mlp(train, val, 2, 0, 30), val) > 97
    assert accuracy(solvers.linear_sgd(train, val, 2, 0), val) < 72
    train, val = halves(*datasets.make_blobs(2000, centers=3, n_features=5, random_state=0))
    assert accuracy(solvers.linear_sgd(train, val, 3, 0), val) > 97


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 300, p=[0.7, 0.2, 0.1])
    scores = torch.tensor(rng.normal(size=(300, 3)) + np.eye(3)[labels]).softmax(dim=1)
    answers = scores.argmax(dim=1)
    assert all_metrics(scores, torch.tensor(labels)) == pytest.approx(
        {
            "headline": 100 * metrics.accuracy_score(labels, answers),
            "balanced_accuracy": 100 * metrics.balanced_accuracy_score(labels, answers),
            "auc": 100 * metrics.roc_auc_score(labels, scores, multi_class="ovr"),
        }
    )


def test_shuffled_labels_give_chance(tmp_path):
    content, rng = arrays((400, 100, 1500), classes=4), np.random.default_rng(0)
    settings = TINY | {"limit": None, "probe_epochs": 20}
    true = pmae.pretrain(save(tmp_path / "a.npz", content), out=tmp_path / "a", **settings).result
    for split in ("train", "val", "test"):
        rng.shuffle(content[f"{split}_labels"])
    mixed = pmae.pretrain(save(tmp_path / "b.npz", content), out=tmp_path / "b", **settings).result
    assert all(entry["test"] > 80 for entry in true["scores"].values())
    for entry in [*mixed["scores"].values(), *mixed["baselines"].values()]:
        assert entry["test"] == pytest.approx(25, abs=4.5)  # four standard errors


def test_the_test_split_changes_no_choice(tmp_path, run):
    content = arrays()
    content["test_labels"] = (content["test_labels"] + 1) % 3
    other = pmae.pretrain(save(tmp_path / "a.npz", content), out=tmp_path / "a", **TINY).result
    assert other["pooling"] == run.result["pooling"]
    for group in ("scores", "baselines"):
        for name, entry in other[group].items():
            for key in entry.keys() & {"val", "C", "k", "epoch", "pooling"}:
                assert entry[key] == run.result[group][name][key]
    assert other["scores"]["linear"]["test"] < 20 < 80 < run.result["scores"]["linear"]["test"]


@pytest.mark.parametrize("count", [21, 64, 3001])
def test_the_nearest_are_those_of_a_full_sort(count):
    generator = torch.Generator().manual_seed(count)
    pool, queries = (torch.randn(n, 6, generator=generator) for n in (count, 50))
    expected = torch.cdist(queries.double(), pool.double()).argsort(dim=1)[:, :20]
    assert torch.equal(solvers.nearest(queries, pool, 20), expected)


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_sgd_probe_takes_pytorchs_steps(multilabel, monkeypatch):
    def descend(net, step, train, *_):
        theirs = copy.deepcopy(net).requires_grad_()
        optimiser = torch.optim.SGD(theirs.parameters(), lr=0.2 * 0.5, momentum=0.9)
        for _ in range(5):
            step(*train, 0.5)
            optimiser.zero_grad()
            solvers.label_loss(theirs(train.features), train.labels).backward()
            optimiser.step()
        compared.append((net.state_dict(), theirs.state_dict()))

    generator, compared = torch.Generator().manual_seed(0), []
    labels = torch.randint(2, (40, 3), generator=generator) if multilabel else torch.arange(40) % 3
    train = solvers.Labelled(torch.randn(40, 5, generator=generator), labels)
    monkeypatch.setattr(solvers, "_descend", descend)
    solvers.linear_sgd(train, train, 3, 0)
    torch.testing.assert_close(*compared[0])


def test_the_arms_of_an_experiment_share_their_baselines(npz, tmp_path, monkeypatch):
    monkeypatch.setenv("PMAE_CACHE", str(tmp_path / "cache"))
    first = pmae.pretrain(npz, out=tmp_path / "a", **TINY).result["baselines"]
    other = pmae.pretrain(npz, out=tmp_path / "b", seed=1, **TINY).result["baselines"]
    assert other["pixels"] == first["pixels"] and len(list(tmp_path.glob("cache/baselines/*"))) == 4
    for name in ("fit_linear", "fit_poolings"):
        monkeypatch.setattr(f"pmae.scoring.baselines.{name}", None)
    assert pmae.pretrain(npz, out=tmp_path / "c", ratio=0.4, **TINY).result["baselines"] == first


def test_the_sgd_probe_sees_new_crops_in_each_epoch_if_asked(run, tmp_path, monkeypatch):
    seen, sgd = [], solvers.linear_sgd

    def spy(train, val, classes, seed, fresh):
        probe = sgd(train, val, classes, seed, lambda e: seen.append(fresh(e)) or seen[-1])
        seen.append(train.features)
        return probe

    monkeypatch.setattr(solvers, "linear_sgd", spy)
    monkeypatch.setattr(solvers, "SGD_EPOCHS", 5)
    record = pmae.evaluate(shutil.copytree(run, tmp_path / "run"), probe_crops=True)
    assert len(torch.stack(seen).unique(dim=0)) == len(seen) == 5 + 1
    assert record["scores"]["linear"] == run.result["scores"]["linear"]
    assert record["keys"]["evaluation"] != run.result["keys"]["evaluation"]
