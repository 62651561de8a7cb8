"""The measures on a COCO folder, against scikit-learn and on painters whose marks are known."""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import coco_folder
from scipy.stats import sem
from sklearn.metrics import average_precision_score, jaccard_score

import pmae
from pmae.commands.planning import plan
from pmae.data.preprocessing import Preprocessing
from pmae.scoring.metrics import mean_average_precision
from pmae.scoring.public import Public
from pmae_experiments.comparing import compare
from pmae_experiments.diagnostics import Diagnostics, photographs
from pmae_experiments.diagnostics.model import TrainedModel

NOTEBOOK = Path(__file__).parents[2] / "notebooks/object_masking.py"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With a recogniser that goes by a crop's mean colour."""
    by_colour = Public(torch.nn.Identity(), Preprocessing(8, 3, [0.5] * 3, [1.0] * 3), "colour")
    monkeypatch.setattr(photographs, "load_public", lambda *_: by_colour)
    coco_folder(tmp_path / "data/squares")
    return tmp_path / "data/squares"


def test_a_resample_scores_as_its_images_would():
    rng = np.random.default_rng(0)
    weights, scores = rng.integers(3, size=40), rng.random((40, 4))
    rows, flags = np.repeat(np.arange(40), weights), rng.random((40, 4)) < [0.5, 0.3, 0.2, 0]
    expected = 100 * average_precision_score(flags[rows, :3], scores[rows, :3])
    assert mean_average_precision(scores, flags, weights) == pytest.approx(expected)
    said, true = torch.tensor(rng.integers(4, size=(2, 40, 9)))
    expected = 100 * jaccard_score(true[rows].ravel(), said[rows].ravel(), average="macro")
    assert photographs.mean_iou(said, true, 6)(weights) == pytest.approx(expected)


def test_the_interval_over_images_is_paired():
    rng = np.random.default_rng(0)
    shared, gaps = 30 * rng.normal(size=400), 1 + rng.normal(size=400)
    values = {"a": shared + gaps, "b": shared}
    rows = [{"method": name} | photographs.resampled_mean("x", v) for name, v in values.items()]
    found = compare(
        pd.DataFrame(rows).assign(dataset="", seed=0, precision=""), "a", "b", "x"
    ).iloc[0]
    assert found.high - found.difference == pytest.approx(1.96 * sem(gaps), rel=0.15)


def test_a_perfect_painter_is_marked_as_one(folder, saved, tmp_path, monkeypatch):
    run = pmae.pretrain(
        folder,
        out=tmp_path / "run",
        preset="smoke",
        masking="patch",
        init_from=saved[1],
        probes="linear",
    )
    monkeypatch.setattr(TrainedModel, "paint", lambda self, images, hidden: images.astype(float))
    exam = Diagnostics(("recognition", "hidden_object"))
    found = exam.run(run, run.config, plan(run.config).data)[0]
    model, blur = (found["hidden_object"][name] for name in ("model", "blur"))
    assert (model["box_error"], model["box_recognised"], model["gain_error"]) == (0, 100, 0)
    assert 115 < blur["box_error"] < 150 and blur["box_recognised"] < 80
    assert found["recognition"]["miou"] > 90 > 30 > found["recognition"]["background"]


def test_the_notebook_runs_on_a_folder_and_then_from_its_records_alone(
    folder, saved, tmp_path, monkeypatch, capsys
):
    checkpoint = shutil.copytree(saved[1], tmp_path / "mae")
    shape = {"image_size": 16, "patch_size": 4, "width": 32, "depth": 2, "heads": 2}
    shape |= {"decoder_width": 16, "decoder_depth": 1, "decoder_heads": 1, "probe_epochs": 1}
    given = shape | {"dataset": "squares", "checkpoint": checkpoint, "epochs": 1, "seeds": 0}
    given |= {"learning_rates": 1e-3, "object_weights": 1}
    monkeypatch.setattr(sys, "argv", ["", *(f"{name}={value}" for name, value in given.items())])
    for name in ("DATA", "RUNS", "RESULTS"):
        monkeypatch.setenv(f"PMAE_{name}", str(tmp_path / name.lower()))
    monkeypatch.setenv("PMAE_PUBLISH", "1")
    runpy.run_path(NOTEBOOK)
    shown = capsys.readouterr().out
    assert (
        "Inpainting error" not in shown
        and "Objects by box" in shown
        and len([*(tmp_path / "results").rglob("*.npz")]) == 3
    )
    for gone in (folder, checkpoint, tmp_path / "runs"):
        shutil.rmtree(gone)
    runpy.run_path(NOTEBOOK)
    assert capsys.readouterr().out == shown


@pytest.mark.parametrize(
    ("data", "words"),
    [("dataset=scenes", "categories of a COCO"), ("datasets=scenes,grids", "one dataset")],
)
def test_a_checkpoint_with_other_data_is_refused_before_any_training(
    data, words, saved, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "argv", ["", data, f"checkpoint={saved[1]}"])
    monkeypatch.setenv("PMAE_RUNS", str(tmp_path / "runs"))
    with pytest.raises(pmae.PmaeError, match=words):
        runpy.run_path(NOTEBOOK)
    assert not (tmp_path / "runs").exists()
