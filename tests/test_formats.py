"""Stored files keep opening. `stored/` has a tiny run of each format version: never rewrite one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pmae
from pmae.pictures import read_pictures
from pmae.records import read_record
from pmae.summary import summary

TOP = Path(__file__).parent.parent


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


@pytest.mark.parametrize("path", sorted(TOP.glob("data/results/*/*.json")), ids=lambda p: p.stem)
def test_a_committed_record_is_filed_under_its_keys(path):
    record = read_record(path)
    assert path.stem == "-".join(record["keys"].values())
    assert path.parent.name == record["data"]["name"] == record["config"]["dataset"]
    if record["data"]["classes"]:
        assert f"{record['scores']['linear']['val']:.1f}" in summary(record)
    else:
        assert "no labels" in summary(record)
