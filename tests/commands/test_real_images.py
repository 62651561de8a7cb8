"""Tests on real images, in the folder that PMAE_TEST_DATA names."""

import shutil

import numpy as np
import pytest
from helpers import CPU, load
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pmae
from pmae.bases import PCA
from pmae.data.preprocessing import Preprocessing, Subset
from pmae_experiments.notebook import project_store


def test_a_short_run_on_blood_cells_learns_and_scikit_learn_agrees(real, tmp_path):
    path = real / "pbc_blood.npz"
    run = pmae.pretrain(path, out=tmp_path, limit=4000, epochs=5, probe_epochs=5, pooling="auto")
    linear = run.result["scores"]["linear"]["test"]
    assert linear > run.result["baselines"]["untrained"]["test"] + 1
    used = load(path).limited(4000)
    copies = np.isin(*(used.digests[used.splits[split]] for split in ("test", "train"))).sum()
    assert run.result["checks"]["test_in_train"] == copies < 4
    assert not run.result["checks"]["collapsed"]
    embedded, rows = pmae.embed(run, path), used.splits
    train, test = (
        [embedded[k][rows[s]] for k in ("embeddings", "labels")] for s in ("train", "test")
    )
    theirs = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)).fit(*train)
    assert 100 * theirs.score(*test) == pytest.approx(linear, abs=2)


def test_cifar10_has_its_known_spectrum_and_the_committed_fingerprint(real):
    data = load(real / "cifar10.npz")
    sample = Subset(data, data.splits["train"], Preprocessing.fit(data), CPU)
    np.testing.assert_allclose(100 * PCA.fit(sample, 8).shares[:3], [28.9, 11.3, 6.7], atol=0.2)
    assert project_store().manifest()["cifar10"]["fingerprint"] == data.fingerprint


@pytest.mark.parametrize(
    ("name", "channels", "train"), [("breastmnist", 1, 546), ("retinamnist", 3, 1080)]
)
def test_official_medmnist_files_placed_by_hand(name, channels, train, real, tmp_path, monkeypatch):
    monkeypatch.setenv("PMAE_DATA", str(tmp_path))
    shutil.copy(real / "medmnist" / f"{name}.npz", tmp_path)
    result = pmae.pretrain(name, out=tmp_path / "run", preset="smoke", image_size=28).result
    assert (result["data"]["channels"], result["data"]["train"]) == (channels, train)


def test_tiny_imagenets_own_layout(real):
    root = real / "tiny-imagenet-sample"
    data = load(root)
    lines = (root / "val" / "val_annotations.txt").read_text().splitlines()
    found = {
        data.paths[row].split("/")[-1]: data.classes[data.labels[row]] for row in data.splits["val"]
    }
    assert found == dict(line.split("\t")[:2] for line in lines)
    assert len(data.classes) == 5 and data.images.shape == (125, 64, 64, 3)
