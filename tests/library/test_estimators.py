"""The probes as scikit-learn estimators. `scoring/test_probes.py` checks their solvers."""

import numpy as np
import pytest
import torch
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import pmae
from pmae.probes import KNNProbe, LinearProbe, MLPProbe

X, Y = datasets.make_blobs(400, 6, centers=3, cluster_std=3, random_state=0)
NAMES = np.array(["cat", "bee", "ant"])[Y]
PROBES = [LinearProbe(), LinearProbe(solver="sgd"), MLPProbe(epochs=20), KNNProbe()]
each_probe = pytest.mark.parametrize("probe", PROBES, ids=str)


@pytest.mark.filterwarnings("ignore")
@each_probe
def test_scikit_learn_accepts_it(probe):
    in_fp32 = "Its products are in fp32, so they depend on the batch in the last digits"
    check_estimator(probe, expected_failed_checks={"check_methods_subset_invariance": in_fp32})


@each_probe
def test_tensors_and_arrays_and_names_give_the_same(probe):
    expected = probe.fit(X[:300], Y[:300]).predict_proba(X[300:])
    x, y = torch.tensor(X, requires_grad=True), torch.tensor(Y)
    with torch.no_grad(), torch.autocast("cpu"):
        np.testing.assert_array_equal(probe.fit(x[:300], y[:300]).predict_proba(x[300:]), expected)
        assert probe.score(x[300:], y[300:]) > 0.85
    assert probe.fit(X[:300], NAMES[:300]).score(X[300:], NAMES[300:]) > 0.85


def test_the_chosen_model_is_scikit_learns_on_all_of_the_images():
    probe = LinearProbe().fit(X, NAMES)
    theirs = make_pipeline(StandardScaler(), LogisticRegression(C=probe.chosen_["C"], tol=1e-8))
    np.testing.assert_allclose(
        probe.predict_proba(X), theirs.fit(X, NAMES).predict_proba(X), atol=0.01
    )


def test_they_give_a_runs_scores(run, npz):
    embedded, splits = pmae.embed(run, npz), run.load(run.config).splits
    train, val, test = (
        [embedded[k][rows] for k in ("embeddings", "labels")] for rows in splits.values()
    )
    probes = {"linear": LinearProbe(), "linear_sgd": LinearProbe(solver="sgd"), "knn": KNNProbe()}
    for name, probe in (probes | {"mlp": MLPProbe(run.config.probe_epochs)}).items():
        entry = run.result["scores"][name]
        probe.fit(*train, X_val=val[0], y_val=val[1])
        assert 100 * probe.score(*test) == pytest.approx(entry["test"], abs=1e-3)
        assert probe.chosen_.items() <= entry.items()
