"""Stored files keep opening. `stored/` has a tiny run of each format version: never rewrite one."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from helpers import load

import pmae
from pmae.results.pictures import read_pictures

TOP = Path(__file__).parents[2]


@pytest.mark.parametrize("stored", sorted(TOP.glob("tests/stored/run-v*")), ids=lambda p: p.name)
def test_a_stored_run_embeds_exports_and_resumes(stored, tmp_path):
    run = pmae.Run(shutil.copytree(stored, tmp_path / "run"))
    ramps = np.arange(4 * 16 * 16 * 3).reshape(4, 16, 16, 3) % 251
    np.savez(tmp_path / "ramps.npz", train_images=ramps.astype(np.uint8))
    vectors = pmae.embed(run, tmp_path / "ramps.npz")["embeddings"]
    np.testing.assert_allclose(vectors, np.load(stored / "ramps.npz")["embeddings"], atol=1e-4)
    assert read_pictures(run.pictures_path)["hidden"].shape == (8, 16, 16, 4)
    assert (pmae.export(run, tmp_path / "model") / "config.json").exists()
    result = run.result
    run.result_path.unlink()
    assert pmae.pretrain(run.config, out=run).result["keys"] == result["keys"]


def test_tensors_are_read_in_one_order(run):
    """Processes exchange a basis's buffers by their places."""
    assert list(run.checkpoint.tensors) == sorted(run.checkpoint.tensors)


@pytest.fixture
def release(tmp_path, monkeypatch):
    """All that release 7959873 stores, as it wrote it. Some of the images are not square."""
    monkeypatch.chdir(shutil.copytree(TOP / "tests/stored/release-7959873", tmp_path / "project"))


def test_the_releases_run_gives_the_vectors_and_answers_that_it_gave(release):
    vectors = pmae.embed("run", "images")["embeddings"]
    np.testing.assert_allclose(vectors, np.load("vectors.npz")["embeddings"], atol=1e-4)
    for kind in ("linear", "finetuned"):
        table = pmae.predict("run", "images", classifier=kind)
        pd.testing.assert_frame_equal(table, pd.read_csv(f"{kind}.csv"), atol=1e-4)
    pmae.embed("run", "images", out="vectors.npz")  # it is known as pmae's own


def test_the_releases_snapshots_masks_and_export_open(release):
    run = pmae.Run("run")
    assert len(pmae.evaluate(run, curve=True, probes="linear")["curve"]["val"]) == 5
    assert load("images", masks="masks.json", image_size=16).masks.any()
    assert len(pmae.read_records("run")) == 3
    exported = timm.create_model("local-dir:model", pretrained=True)
    torch.testing.assert_close(exported.state_dict(), run.encoder().state_dict())
    assert (pmae.export(run, "model") / "classifier.pt2").exists()
    keys = run.result["keys"]
    run.result_path.unlink()
    assert pmae.pretrain(run.config, out=run).result["keys"] == keys
