import csv
import functools
import os
import signal
import stat

import pytest
from helpers import TINY, TINY_FLAGS, cli, refused, snapshot

import pmae
from pmae.commands.executors import Job, run_jobs

FLAGS = [*TINY_FLAGS, "--probes", "linear"]


def test_a_sweep_outlives_a_failure_and_repeats_only_that(npz, tmp_path, capsys):
    words = ["sweep", "--dataset", npz, "--out", tmp_path, *FLAGS, "--grid", "lr=1e30,0.003"]
    assert cli(*words, "ratio=0.1,0.3") == 1
    said = capsys.readouterr()
    assert "2 of 4 runs failed" in said.err and said.out.count("NaN") == 2
    with (tmp_path / "sweep.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [bool(row["error"]) for row in rows] == [False, False, True, True]
    assert float(rows[0]["linear val"]) >= float(rows[1]["linear val"])
    for row in rows[:2]:
        result = pmae.Run(tmp_path / row["folder"]).result
        assert result["config"]["ratio"] == float(row["ratio"])
        assert result["scores"]["linear"]["test"] is None and not row["linear test"]

    before = snapshot(tmp_path / "lr=0.003,ratio=0.1")
    with pytest.MonkeyPatch.context() as patch:
        asked = []
        patch.setattr("pmae.commands.sweep.run_jobs", lambda jobs, *_: asked.extend(jobs) or {})
        grid = {"ratio": [0.3, "0.10"], "lr": "3e-3"}  # the same runs, written in another way
        again = pmae.sweep(npz, out=tmp_path, grid=grid, probes="linear", **TINY)
        pmae.sweep(npz, out=tmp_path, grid=grid, probes="linear", device="cuda:7", **TINY)
        assert not asked and len(again.trials) == 2 and not again.failed
        patch.setattr(
            "pmae.commands.sweep.run_jobs", lambda jobs, *_: {j.folder: "!" for j in jobs}
        )
        assert pmae.sweep(npz, out=tmp_path, grid=grid, probes="linear", seed=1, **TINY).failed
    assert snapshot(tmp_path / "lr=0.003,ratio=0.1") == before


class Dies(Job):
    def __call__(self):
        os.kill(os.getpid(), signal.SIGKILL)


class Measured(Job):
    def __call__(self):
        return "alive"


def test_a_killed_run_does_not_stop_the_next(tmp_path):
    jobs = [Dies(None, tmp_path / "a"), Measured(None, tmp_path / "b")]
    first, second = run_jobs(jobs, "here", tmp_path, {}).values()
    assert "killed" in first and second == "alive"


def test_submitits_local_executor(npz, tmp_path):
    grid = {"dataset": [tmp_path / "absent.npz", npz]}
    result = pmae.sweep(out=tmp_path, grid=grid, executor="local", probes="linear", **TINY)
    absent, present = result.trials
    assert "absent.npz" in absent.error and present.score("val") > 0
    assert "Pre-training" in "".join(p.read_text() for p in tmp_path.glob("logs/*.err"))


@pytest.mark.parametrize("shown", ["GPU-8f2e,MIG-41b3", None])
def test_a_local_job_sees_the_gpus_that_the_sweep_does(shown, tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if shown:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", shown)
    job = functools.partial(os.getenv, "CUDA_VISIBLE_DEVICES")
    job.folder = tmp_path
    assert run_jobs([job], "local", tmp_path, {}) == {tmp_path: shown}


def test_what_slurm_is_asked_for(npz, tmp_path, monkeypatch, capsys):
    """A stand-in for sbatch keeps the script, and refuses it as a full queue would."""
    for name in ("srun", "sbatch"):
        (tmp_path / name).write_text(
            f'#!/bin/sh\ncp "$1" {tmp_path}/asked\necho full >&2\nexit 1\n'
        )
        (tmp_path / name).chmod(stat.S_IRWXU)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    words = ["sweep", "--dataset", npz, "--out", tmp_path / "out", "--grid", "seed=0,1,2"]
    slurm = ["--executor", "slurm", "--slurm", "partition=a100", "time=90", "gpus-per-node=none"]
    slurm += ["account=00123", "exclusive=false", "mem_gb=1.5", "setup=module load cuda"]
    slurm += ["srun_args=--cpu-bind=none --label"]
    assert cli(*words, *slurm) == 1
    assert "Cannot submit to Slurm: full" in capsys.readouterr().err
    asked = (tmp_path / "asked").read_text()
    assert all(f"#SBATCH --{x}" in asked for x in ("array=0-2", "partition=a100", "time=90"))
    assert "--account=00123" in asked and "--mem=1536M" in asked and "\nmodule load cuda\n" in asked
    assert " --cpu-bind=none --label " in asked and "gpus" not in asked and "exclusive" not in asked


def test_a_job_that_slurm_stops_is_queued_again(tmp_path):
    job = Job(pmae.Config(), tmp_path)
    assert job.checkpoint().function == job


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--grid", "ration=0.1"], "Did you mean 'ratio'"),
        (["--grid", "ratio=0.1,20"], "below 1"),
        (["--grid", "ratio=0.1,", "0.2"], "no spaces"),
        (["--grid", "ratio="], "no values"),
        (["--grid", "seed=1", "--grid", "seed=2"], "twice"),
        (["--grid", "seed=1,2", "--seed", 1], "both"),
        (["--grid", *(f"{n}={list(range(1, 12))}" for n in ("seed", "epochs", "depth"))], "1,331"),
        (["--grid", "seed=1", "--executor", "slrum"], "Did you mean 'slurm'"),
        (["--grid", "seed=1", "--slurm", "time=5"], "--executor slurm"),
        (["--grid", "seed=1", "--executor", "slurm", "--slurm", "time=2:00:00"], "minutes"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(words, message, tmp_path, capsys):
    assert message in refused(capsys, "sweep", "--out", tmp_path / "out", *words)
    assert not (tmp_path / "out").exists()
