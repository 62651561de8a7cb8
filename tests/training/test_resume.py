"""Nothing is lost: kills, a full disk, a NaN, a second process and damaged checkpoints."""

import errno
import json
import multiprocessing
import os
import pickle
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
import torch
from helpers import TINY, TINY_FLAGS, cli, refused, snapshot

import pmae
import pmae.training.loop
from pmae import PmaeError
from pmae.checkpoint import Checkpoint, write_tensors
from pmae.training.step import Trainer

# Real processes, forked from one that has loaded PyTorch already.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["pmae.commands.pretrain", "pmae.results.report", "torch._dynamo", "helpers"]
)
LONG = [*TINY_FLAGS, "--device", "cpu", "--batch-size", 8, "--ratio", "random"]


def command(words, environment):
    os.environ.update(environment, PMAE_QUIET="1")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    # Save after every step, so that many kills land in the middle of a write.
    pmae.training.loop.CHECKPOINT_EVERY = pmae.training.loop.WORK_PER_CHECKPOINT = (
        pmae.training.loop.LOOK_EVERY
    ) = 0
    pmae.results.report.write_report = lambda *args: None
    sys.exit(cli(*words))


def start(*words):
    process = PROCESSES.Process(target=command, args=(words, dict(os.environ)), daemon=True)
    process.start()
    return process


def step_of(folder):
    path = folder / "checkpoint.safetensors"
    return Checkpoint.read(path).header["step"] if path.exists() else -1


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_same_run(first, second):
    first, second = pmae.Run(first), pmae.Run(second)
    torch.testing.assert_close(first.checkpoint.tensors, second.checkpoint.tensors, rtol=0, atol=0)
    assert first.metrics_path.read_text() == second.metrics_path.read_text()
    for entry in ("scores", "baselines", "loss_curve", "hidden_share"):
        assert first.result[entry] == second.result[entry]
    assert len(first.result["history"]) == len(second.result["history"])


def test_a_run_killed_24_times_ends_with_the_weights_of_an_unbroken_one(npz, tmp_path):
    words, rng = ["pretrain", "--dataset", npz, *LONG, "--epochs", 40], random.Random(0)
    broken, steps = tmp_path / "broken", []
    for turn in range(24):
        process = start(*words, "--out", broken)
        if turn % 6:  # else the signal lands while the process starts or loads its checkpoint
            reached = max([0, *steps])
            wait_until(lambda reached=reached: step_of(broken) > reached)
        time.sleep(rng.uniform(0, 0.15))
        os.kill(
            process.pid, signal.SIGKILL if turn < 20 else (signal.SIGTERM, signal.SIGINT)[turn % 2]
        )
        process.join(60)
        assert process.exitcode == (-signal.SIGKILL if turn < 20 else 130)
        steps.append(step_of(broken))  # raises unless the checkpoint is whole
    assert steps == sorted(steps) and len(set(steps)) >= 20
    for folder in (broken, tmp_path / "unbroken"):
        process = start(*words, "--out", folder)
        process.join(300)
        assert process.exitcode == 0
    assert_same_run(broken, tmp_path / "unbroken")
    assert not list(broken.glob(".*.partial"))


def test_a_second_process_is_refused(npz, tmp_path, capsys):
    words = ["pretrain", "--dataset", npz, *LONG, "--epochs", 10_000, "--out", tmp_path]
    process = start(*words)
    try:
        wait_until(lambda: step_of(tmp_path) > 0)
        assert "Another process" in refused(capsys, *words, "--overwrite")
        assert process.is_alive()
    finally:
        process.kill()


@pytest.fixture
def every_step(monkeypatch):
    for name in ("CHECKPOINT_EVERY", "WORK_PER_CHECKPOINT", "LOOK_EVERY"):
        monkeypatch.setattr(pmae.training.loop, name, 0)


@pytest.mark.parametrize("settings", [{}, {"masking": "patch", "optimizer": "adamw"}], ids=str)
@pytest.mark.parametrize(("name", "after"), [("checkpoint", 4), ("result.json", 0)])
def test_a_full_disk_keeps_the_last_checkpoint(name, after, settings, npz, tmp_path, every_step):
    settings, write, writes = (
        TINY | settings | {"batch_size": 16, "device": "cpu"},
        Path.write_bytes,
        [],
    )

    def half_written(path, content):
        writes.extend([path] * (name in path.name))
        if name in path.name and len(writes) > after:
            write(path, content[: len(content) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(PmaeError, match="No space left"):
        patch.setattr(Path, "write_bytes", half_written)
        pmae.pretrain(npz, out=tmp_path / "a", **settings)
    assert step_of(tmp_path / "a") == (3 if after else 10) and not pmae.Run(tmp_path / "a").finished
    assert_same_run(*(pmae.pretrain(npz, out=tmp_path / out, **settings) for out in "ab"))


@pytest.mark.parametrize("what", ["loss", "weights"])
def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint(
    what, npz, tmp_path, monkeypatch, every_step
):
    train_step = Trainer.train_step

    def poisoned(trainer):
        weight = trainer.objective.model.decoder.predict.bias.data
        if trainer.step == 4 and what == "loss":
            weight[0] = torch.nan
        train_step(trainer)
        if trainer.step == 5:
            weight[0] = torch.inf

    monkeypatch.setattr(Trainer, "train_step", poisoned)
    with pytest.raises(PmaeError, match=f"{what} turned NaN or infinite at step 5"):
        pmae.pretrain(npz, out=tmp_path, **TINY, batch_size=16)
    run = pmae.Run(tmp_path)
    assert step_of(tmp_path) == 4 and not run.finished
    assert all(tensor.isfinite().all() for tensor in run.checkpoint.tensors.values())
    with pytest.raises(PmaeError, match="stopped at step 4"):
        pmae.export(run, tmp_path / "model")


def test_overwrite_replaces_the_run_and_nothing_else(run, npz, tmp_path, capsys):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    before, words = snapshot(folder), ["pretrain", "--out", folder, "--overwrite", *TINY_FLAGS]
    refused(capsys, *words, "--dataset", tmp_path / "absent.npz")
    assert snapshot(folder) == before
    assert cli(*words, "--dataset", npz, "--seed", 3) == 0
    assert pmae.Run(folder).result["config"]["seed"] == 3 and (folder / "notes.txt").exists()


def test_an_interrupted_overwrite_resumes(run, npz, tmp_path, monkeypatch):
    copy = pmae.Run(shutil.copytree(run.folder, tmp_path / "run"))
    copy.result_path.unlink()  # as if stopped while probing
    monkeypatch.setattr(Trainer, "train_step", None)
    assert_same_run(pmae.pretrain(npz, out=copy, overwrite=True, **TINY), run)


def test_a_folder_with_another_programs_result_is_refused(npz, tmp_path, capsys):
    (tmp_path / "result.json").write_text("{}")
    assert "result.json" in refused(
        capsys, "pretrain", "--dataset", npz, "--out", tmp_path, *TINY_FLAGS
    )
    assert (tmp_path / "result.json").read_text() == "{}"


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    "words",
    ["is missing", "is [3], not [24]", "has no place", "Upgrade", "not a whole", "safetensors"],
)
def test_a_damaged_checkpoint_is_an_error(words, run, npz, tmp_path, capsys):
    copy = pmae.Run(shutil.copytree(run.folder, tmp_path / "run"))
    tensors, header = dict(run.checkpoint.tensors), dict(run.checkpoint.header)
    name = "weights/model.encoder.norm.bias"
    match words:
        case "is missing":
            del tensors[name]
        case "is [3], not [24]":
            tensors[name] = torch.zeros(3)
        case "has no place":
            tensors[f"{name}2"] = torch.zeros(3)
        case "Upgrade":
            header["format_version"] = 99
    write_tensors(copy.checkpoint_path, tensors, header)
    if words == "not a whole":
        copy.checkpoint_path.write_bytes(copy.checkpoint_path.read_bytes()[:-100])
    if words == "safetensors":
        copy.checkpoint_path.write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    assert words in refused(capsys, "embed", copy.folder, npz, "--out", tmp_path / "e.npz")
    assert not (tmp_path / "sprung").exists() and not (tmp_path / "e.npz").exists()


def test_metrics_stream_as_the_run_goes(npz, tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train_step, lines_at = Trainer.train_step, {}

    def watching(trainer):
        lines_at[trainer.step] = (tmp_path / "metrics.jsonl").read_text().count("\n")
        train_step(trainer)

    monkeypatch.setattr(Trainer, "train_step", watching)
    run = pmae.pretrain(npz, out=tmp_path, **TINY, batch_size=6, tensorboard=True)
    lines = [json.loads(line) for line in run.metrics_path.read_text().splitlines()]
    assert [line["step"] for line in lines] == [10, 15, 20, 30] and (lines_at[9], lines_at[20]) == (
        0,
        3,
    )
    plotted = EventAccumulator(str(run.tensorboard_folder)).Reload().Scalars("loss")
    assert [event.value for event in plotted] == pytest.approx([line["loss"] for line in lines])
