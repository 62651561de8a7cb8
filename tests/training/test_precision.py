"""The commands learn in every precision, whichever the machine would choose."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import TINY, cli, refused, snapshot

import pmae
from pmae.checkpoint import Checkpoint, write_tensors
from pmae.commands.finetune import FineTuner
from pmae.data.preprocessing import Subset
from pmae.training.step import Trainer

STORED = Path(__file__).parents[1] / "stored"
SETTINGS = TINY | {"probes": "linear", "device": "cpu", "batch_size": 16, "epochs": 8}
TUNING = {"epochs": 4, "batch_size": 16, "base_lr": 0.1, "crop_area": 0.9, "device": "cpu"}
each_precision = pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])


def interrupt(patch, trainer, after):
    train_step, calls = trainer.train_step, iter(range(after))

    def step(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        train_step(*arguments)

    patch.setattr(trainer, "train_step", step)


@each_precision
@pytest.mark.parametrize("masking", ["pca", "patch"])
def test_a_checkpoint_gives_the_last_logged_loss(masking, precision, npz, tmp_path):
    with torch.autocast("cpu"):  # a caller's must not matter either
        run = pmae.pretrain(npz, out=tmp_path, masking=masking, precision=precision, **SETTINGS)
    lines = [json.loads(line) for line in run.metrics_path.read_text().splitlines()]
    data = run.load(run.config).limited(run.config.limit)
    train = Subset(data, data.splits["train"], run.preprocessing, torch.device("cpu"))
    trainer = Trainer(run.config.replace(precision="fp32"), train)
    run.checkpoint.load_weights(trainer.objective)
    steps = range(lines[-2]["step"], lines[-1]["step"])
    loss = sum(trainer.forward(*trainer.inputs(step))[0].item() for step in steps) / len(steps)
    assert loss == pytest.approx(lines[-1]["loss"], rel=0.02)
    assert loss < 0.8 * lines[0]["loss"] and run.precision == precision and not run.stale


@each_precision
def test_a_resumed_run_is_an_unbroken_one(precision, npz, tmp_path):
    settings = SETTINGS | {"precision": precision}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        for name in ("CHECKPOINT_EVERY", "WORK_PER_CHECKPOINT"):
            patch.setattr(f"pmae.training.loop.{name}", 0)
        interrupt(patch, Trainer, 22)
        pmae.pretrain(npz, out=tmp_path / "a", **settings)
    assert pmae.Run(tmp_path / "a").checkpoint.header["step"] == 20
    broken, whole = (pmae.pretrain(npz, out=tmp_path / out, **settings) for out in "ab")
    torch.testing.assert_close(broken.checkpoint.tensors, whole.checkpoint.tensors, rtol=0, atol=0)


@each_precision
def test_fine_tuning_takes_the_steps_of_fp32_and_resumes(precision, run, tmp_path):
    def tuned(name, precision):
        shutil.copytree(run.folder, tmp_path / name, dirs_exist_ok=True)
        pmae.finetune(tmp_path / name, precision=precision, probes="linear", **TUNING)
        return Checkpoint.read(next(tmp_path.glob(f"{name}/finetune/*/checkpoint.*"))).tensors

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, FineTuner, 12)
        tuned("broken", precision)
    whole = tuned("whole", precision)
    torch.testing.assert_close(tuned("broken", precision), whole, rtol=0, atol=0)
    found, expected = (float(t["traces/loss"][-10:].mean()) for t in (whole, tuned("full", "fp32")))
    assert found == pytest.approx(expected, rel=0.1)


@pytest.fixture
def release(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "release-7959873", tmp_path / "project"))
    monkeypatch.setenv("PMAE_QUIET", "1")


@pytest.mark.parametrize(
    "command",
    [
        "embed RUN images --out new.npz",
        "predict RUN images --out new.csv",
        "evaluate RUN --probes linear",
        "export RUN --out new",
        "finetune RUN --epochs 2 --probes linear",
        "pretrain --init-from RUN --preset smoke --probes linear --limit 64 --out new",
    ],
)
def test_each_use_of_a_stale_run_says_to_train_again(command, release, capsys):
    for name, times in (("run", 0), ("run-bf16", 1)):
        assert cli(*command.replace("RUN", name).replace("new", f"new-{name}").split()) == 0
        assert capsys.readouterr().err.count("Train it again") == times


def test_what_is_made_from_a_stale_run_keeps_the_warning(release):
    assert "Train it again" in str(pmae.Run("run-bf16"))
    assert "Train it again" in (pmae.export("run-bf16", "new") / "README.md").read_text()
    assert pmae.evaluate("run-bf16")["checks"]["stale_weights"]
    assert not pmae.Run(STORED / "run-v1").stale


def test_a_stale_run_is_not_resumed_but_trained_again(release):
    run = pmae.Run("run-bf16")
    config, checkpoint = run.config, run.checkpoint
    run.result_path.unlink()
    write_tensors(run.checkpoint_path, checkpoint.tensors, checkpoint.header | {"step": 4})
    before = run.checkpoint_path.read_bytes()
    with pytest.raises(pmae.PmaeError, match="cannot be resumed"):
        pmae.pretrain(config, out=run)
    assert run.checkpoint_path.read_bytes() == before
    again = pmae.pretrain(config, out=run, overwrite=True)
    assert not again.stale and "Train it again" not in str(again)
    assert again.result["history"][0]["seconds"] != checkpoint.header["clock"]["epoch_ends"][0]


def test_a_stale_fine_tuning_is_named_and_not_resumed(release, capsys):
    (folder,) = Path("run-bf16/finetune").iterdir()
    assert cli("predict", "run-bf16", "images", "--out", "a.csv", "--classifier", "finetuned") == 0
    assert f"{folder} was fine-tuned" in capsys.readouterr().err
    next(folder.glob("result-*.json")).unlink()
    before = snapshot(folder)
    assert "delete that folder" in refused(capsys, "finetune", "run-bf16", "--epochs", 1)
    assert snapshot(folder) == before | {folder / ".lock": b""}
