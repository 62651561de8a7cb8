import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import TINY, TINY_FLAGS, arrays, cli, refused, sample_of, save, snapshot, stripes
from torch.utils._python_dispatch import TorchDispatchMode

import pmae
from pmae.config import Config
from pmae.results.summary import verdict
from pmae.training.step import Trainer


def test_the_record_has_the_fixed_schema(run):
    result = json.loads((run.folder / "result.json").read_text())
    assert result["format_version"] == 1 and result["environment"]["device"] in ("cpu", "cuda")
    assert (result["config"]["preset"], result["config"]["masking"]) == ("smoke", "pca")
    described = {key: result["data"][key] for key in ("name", "classes", "train", "val", "test")}
    assert described == {
        "name": "stripes",
        "classes": ["0", "1", "2"],
        "train": 90,
        "val": 30,
        "test": 30,
    }
    assert set(result["scores"]) == {"linear", "linear_sgd", "mlp", "knn"}
    assert set(result["baselines"]) == {"majority", "pixels", "untrained", "edges"}
    for entry in [*result["scores"].values(), *result["baselines"].values()]:
        assert 0 <= entry["val"] <= 100 and 0 <= entry["test"] <= 100
    assert result["baselines"]["majority"]["test"] == pytest.approx(100 / 3, abs=1e-3)
    assert [entry["epoch"] for entry in result["history"]] == [1, 2]
    assert result["images_per_second"] > 0
    assert sum(result["hidden_share"]["counts"]) == result["images_seen"] == 128


def test_counts_are_those_of_the_whole_set_under_a_limit(npz, tmp_path):
    result = pmae.pretrain(npz, out=tmp_path, **TINY, limit=20).result
    assert result["data"]["train"] == 90 and result["images_seen"] == 40


@pytest.mark.parametrize(
    "settings",
    [
        {"masking": "patch"},
        {"masking": "patch", "ratio": "random", "optimizer": "adamw"},
        {"target": "pixels", "mask_per": "batch", "ratio": "random", "normalise": "pixel"},
        {"precision": "bf16"},
        {"masking": "kernel"},
        {"masking": "dct", "precision": "bf16"},
        {"masking": "wavelet"},
    ],
    ids=str,
)
def test_training_lowers_the_loss(settings, npz, tmp_path):
    result = pmae.pretrain(npz, out=tmp_path, **TINY, epochs=30, **settings).result
    losses = result["loss_curve"]["loss"]
    assert np.mean(losses[-10:]) < 0.9 * np.mean(losses[:3])


@pytest.mark.parametrize("preset", ["paper", "released"])
def test_the_papers_presets_train(preset, tmp_path):
    path = save(tmp_path / "a.npz", arrays((8, 4, 4), classes=2))
    result = pmae.pretrain(
        path, out=tmp_path / "run", preset=preset, epochs=1, probe_epochs=1
    ).result
    assert result["pooling"] == "cls" and np.isfinite(result["history"][0]["loss"])


def test_the_untrained_baseline_is_the_encoder_before_training(npz, tmp_path):
    result = pmae.pretrain(npz, out=tmp_path, **TINY, lr=1e-30, muon_lr=1e-30).result
    assert result["baselines"]["untrained"] == result["scores"]["linear"] | {
        "pooling": result["pooling"]
    }
    assert "did not beat" in verdict(result)


def test_a_tuning_run_never_reads_the_test_images(npz, tmp_path, monkeypatch):
    read, chunks = set(), pmae.data.preprocessing.unit_chunks

    def spy(data, rows, *args):
        read.update(rows.tolist())
        return chunks(data, rows, *args)

    monkeypatch.setattr(pmae.data.preprocessing, "unit_chunks", spy)
    assert cli("pretrain", "--dataset", npz, "--out", tmp_path, "--no-score-test", *TINY_FLAGS) == 0
    run = pmae.Run(tmp_path)
    assert read == set(range(120)) and "on val" in str(run)
    assert all(e["test"] is None for g in ("scores", "baselines") for e in run.result[g].values())
    assert pmae.evaluate(run)["scores"]["linear"]["test"] > 50


@pytest.mark.parametrize(
    ("ours", "words"),
    [(90, "beat its baselines: "), (81, "within the sampling error"), (70, "10.0 points below")],
)
def test_the_verdict_is_against_the_best_baseline(ours, words):
    baselines = {"majority": {"test": 10}, "pixels": {"test": 80}, "untrained": {"test": 60}}
    record = {"metric": "accuracy", "reported": {"split": "test", "images": 1000}}
    sentence = verdict(record | {"scores": {"linear": {"test": ours}}, "baselines": baselines})
    assert words in sentence and "(pixels, 80.0%)" in sentence
    assert ("did not" in sentence, "sampling" in sentence) == (ours == 70, ours == 81)


def test_a_finished_run_is_shown_and_left_alone(run, npz, capsys):
    before = snapshot(run.folder)
    assert cli("pretrain", "--dataset", npz, "--out", run.folder, *TINY_FLAGS) == 0
    assert "Baseline: pixels" in capsys.readouterr().out
    words = ["pretrain", "--dataset", npz, "--out", run.folder, *TINY_FLAGS]
    assert "seed 0, not 1" in refused(capsys, *words, "--seed", 1)
    assert "pmae evaluate" in refused(capsys, *words, "--no-score-test")
    assert snapshot(run.folder) == before


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.names.append(function.__name__.split(".")[0])
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("masking", ["patch", "pca"])
def test_a_step_is_batched_and_reads_nothing_back(masking):
    sample, seen = sample_of(stripes(np.arange(64) % 3)), []
    for batch_size in (4, 32):
        config = Config(**TINY, masking=masking, ratio="random", batch_size=batch_size)
        trainer = Trainer(config.resolve(16, 64), sample)
        trainer.train_step()
        with Operations() as operations:
            trainer.train_step()
        seen.append(operations.names)
    assert seen[0] == seen[1]
    assert not {"_local_scalar_dense", "nonzero", "masked_select", "unique"} & set(seen[0])
    assert (
        trainer.batches.resident
        and trainer.batches.fetch(torch.tensor([0])).images.dtype == torch.uint8
    )


def test_the_command_trains_an_npz_without_the_optional_packages(npz, tmp_path):
    code = """
import runpy, sys
for name in "IPython medmnist papermill pycocotools pydantic skimage tensorboard".split():
    sys.modules[name] = None
runpy.run_module("pmae", run_name="__main__")
"""
    words = ["pretrain", "--dataset", npz, "--out", tmp_path, *TINY_FLAGS]
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "its baselines" in done.stdout and "Pre-training: 100%" in done.stderr
    assert (tmp_path / "report.html").exists()
