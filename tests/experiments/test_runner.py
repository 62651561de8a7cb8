"""A small plan, through a time limit, a kill and a resume to its page."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import safetensors.torch
import torch
from filelock import FileLock
from helpers import TINY

import pmae
from pmae import Config, PmaeError
from pmae.bases import PCA
from pmae_experiments import runner, selfcheck
from pmae_experiments.executing import Kernel
from pmae_experiments.store import Store

TOP = Path(__file__).parents[2]
BARRED = ["IPython", "medmnist", "nbformat", "pandas", "papermill", "pycocotools", "pydantic"]


def test_the_plan_begins_with_the_papers_central_comparison():
    configs = [config for _, config in runner.plan_of("paper_scale", {})()]
    mae, pmae = ("paper", "patch", 0.8), ("paper", "pca", 0.1)
    assert [(c.preset, c.masking, c.ratio) for c in configs[:11]] == [
        *(mae, pmae, pmae, ("released", "patch", 0.8), ("paper", "patch", 0.75)),
        *(("paper", "kernel", 0.3), mae, pmae, mae, pmae, ("released", "pca", 0.1)),
    ]
    assert [c.seed for c in configs[5:11]] == [0, 1, 1, 2, 2, 0] and configs[17].image_size == 64
    assert {(c.dataset, c.epochs, c.depth) for c in configs[:17]} == {("cifar10", 800, 12)}
    assert [c.score_test for c in configs[:17]] == [True] * 11 + [False] * 6
    assert (configs[3].init, configs[3].decay_all) == ("normal", True)


def test_the_self_check_passes_and_notices_a_wrong_result(monkeypatch):
    config = Config(**TINY, precision="bf16", device="cpu")
    assert [check.passed for check in selfcheck.against_cpu(config)] == [True] * 5
    fit = PCA.fit.__func__

    def wrong(cls, *args):
        basis = fit(cls, *args)
        basis.variances *= 1.01
        return basis

    monkeypatch.setattr(PCA, "fit", classmethod(wrong))
    with pytest.raises(PmaeError, match="does not compute"):
        runner._self_check(config)


def test_a_limit_a_kill_and_a_resume_lead_to_the_page(npz, tmp_path, monkeypatch):
    shutil.copy(npz, tmp_path / "mine.npz")
    for name in BARRED:  # a machine that lends its GPU may have none of these
        (tmp_path / "barred").mkdir(exist_ok=True)
        (tmp_path / f"barred/{name}.py").write_text("raise ImportError")
    folders = {"PMAE_RESULTS": tmp_path / "results", "PMAE_RUNS": tmp_path / "trained"}
    environment = os.environ | folders | {"PMAE_DATA": tmp_path}
    given = TINY | {"datasets": "mine", "seeds": 0, "epochs": 10, "batch_size": 6, "pooling": "cls"}
    words = [f"{name}={value}" for name, value in given.items()]
    command = [sys.executable, "-m", "pmae_experiments.runner", "paper_scale", *words, "--no-check"]
    path = os.pathsep.join([str(tmp_path / "barred"), os.environ.get("PYTHONPATH", "")])
    options = {"env": environment | {"PYTHONPATH": path}, "text": True}

    said = subprocess.check_output([*command, "--minutes=0.01"], **options)
    assert "time limit, with 5 runs to go" in said
    with subprocess.Popen([*command, "--at-once=2"], **options) as process:
        while not any(p.stat().st_size for p in tmp_path.glob("trained/*/metrics.jsonl")):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    for lock in tmp_path.glob("trained/*/.lock"):  # its workers end with it
        FileLock(lock).acquire(timeout=30).lock.release()
    assert len(list(tmp_path.glob("results/*/*.json"))) < 2

    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    plan = runner.plan_of("paper_scale", given)
    store = Store(tmp_path / "results", tmp_path / "trained", publish=True)
    resumed = runner.Runner(lambda: list(plan())[:2], store, at_once=2)
    resumed.run()
    assert not resumed.failed and not resumed.due()
    for kept in tmp_path.glob("trained/encoders/*"):
        expected = pmae.Run(tmp_path / "trained" / kept.stem).encoder().half().state_dict()
        torch.testing.assert_close(safetensors.torch.load_file(kept), dict(expected))
    assert len(list(tmp_path.glob("trained/encoders/*"))) == 2
    config = plan()[0][1]
    unbroken = pmae.pretrain(config, out=tmp_path / "unbroken").result
    assert store.find_all([config])[0]["loss_curve"]["loss"] == pytest.approx(
        unbroken["loss_curve"]["loss"], rel=1e-3
    )

    # The records alone, as they come back from another machine.
    (tmp_path / "mine.npz").unlink()
    (store.results / "manifest.json").unlink()
    with Kernel() as kernel:
        page = kernel.execute(TOP / "notebooks/paper_scale.ipynb", tmp_path / "page.ipynb", given)
    shown = str([cell.get("outputs") for cell in page.cells])
    assert "2 of the plan" in shown and f"{unbroken['scores']['linear']['test']:.1f}" in shown


def test_a_run_that_fails_does_not_stop_the_next(npz, tmp_path, capsys):
    good = Config(**TINY, dataset=npz, probes="linear")
    plan = [("bad", good.replace(lr=1e30, muon_lr=1e30)), ("good", good)]
    both = runner.Runner(lambda: plan, Store(tmp_path / "results", tmp_path, publish=True))
    both.run()
    assert both.failed == ["bad"] and "Failed bad: The " in capsys.readouterr().err
    assert len(list(tmp_path.glob("results/*/*.json"))) == 1
