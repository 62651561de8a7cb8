"""What a record says of the code and the arithmetic that made it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import TINY

import pmae
from pmae import PmaeError
from pmae.results import records
from pmae.training.step import Trainer

TOP = Path(__file__).parents[2]


def test_a_clone_and_its_archive_name_their_commit(run, tmp_path, monkeypatch):
    def git(*words):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        return subprocess.check_output(["git", *who, *words], cwd=clone, text=True).strip()

    assert run.result["environment"]["commit"] == records.commit()
    clone, commit = tmp_path / "clone", records.commit.__wrapped__
    shutil.copytree(TOP / "pmae", clone / "pmae", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(TOP / ".gitattributes", clone)
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(*words)
    head = git("rev-parse", "HEAD")
    monkeypatch.setattr(records, "SOURCE", clone)
    monkeypatch.setattr(records, "ARCHIVED_COMMIT", "$")
    assert commit() == head
    git("archive", "-o", "../code.zip", "HEAD")
    shutil.unpack_archive(tmp_path / "code.zip", tmp_path / "archive")
    if (TOP / ".git").exists():  # in an archive, it has been filled in already
        assert f'"{head}"' in (tmp_path / "archive/pmae/results/records.py").read_text()
    (clone / "pmae/model.py").write_text("")
    assert commit() == f"{head}-dirty"


def test_a_finished_run_does_not_stand_in_for_another_precision(npz, tmp_path):
    settings = TINY | {"out": tmp_path, "probes": "linear"}
    run = pmae.pretrain(npz, precision="bf16", **settings)
    with pytest.raises(PmaeError, match="trained in bf16, not fp32"):
        pmae.pretrain(npz, precision="fp32", **settings)
    assert pmae.pretrain(npz, **settings).precision == "bf16"
    for name in ("bf16", "fp32", "bf16"):
        record = pmae.finetune(run, epochs=1, precision=name)
        assert record["scores"]["finetune"]["precision"] == name
    assert len(list(run.finetune_folder.iterdir())) == 2


def test_a_run_resumed_in_another_precision_says_so(npz, tmp_path, monkeypatch):
    settings, train_step = TINY | {"out": tmp_path, "probes": "linear"}, Trainer.train_step
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        for name in ("CHECKPOINT_EVERY", "WORK_PER_CHECKPOINT"):
            patch.setattr(f"pmae.training.loop.{name}", 0)
        patch.setattr(Trainer, "train_step", lambda t: sys.exit() if t.step else train_step(t))
        pmae.pretrain(npz, precision="bf16", **settings)
    assert pmae.pretrain(npz, precision="fp32", **settings).precision == "bf16+fp32"


def test_a_record_names_the_machine_that_trained_it(npz, tmp_path, monkeypatch):
    monkeypatch.setattr("pmae.results.records._processor", lambda: "first")
    run = pmae.pretrain(npz, out=tmp_path, **TINY, probes="linear", device="cpu")
    run.result_path.unlink()  # as if it had been stopped while scoring
    monkeypatch.setattr("pmae.results.records._processor", lambda: "second")
    record = pmae.pretrain(run.config, out=tmp_path).result
    assert record["environment"]["hardware"] == "first"
    assert record["evaluation_environment"]["hardware"] == "second"
