"""Stored files keep opening. `stored/` has a tiny run of each format version: never rewrite one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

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
