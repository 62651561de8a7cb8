"""What was made from one encoder or one set of labels never serves another."""

import shutil
import subprocess
import sys

import pytest
from helpers import TINY, class_folders, cli, refused, snapshot

import pmae
from pmae import PmaeError
from pmae.commands.finetune import FineTuner


@pytest.fixture
def copy(run, tmp_path):
    return pmae.Run(shutil.copytree(run.folder, tmp_path / "run"))


def test_overwriting_leaves_the_users_copies(copy, npz):
    pmae.evaluate(copy), pmae.finetune(copy, epochs=1)
    (record,), (tuned,) = copy.evaluations(), copy.finetunings()
    for path in list(copy.evaluations_folder.iterdir()):
        shutil.copy(path, path.with_name(f"old-{path.name}"))
    shutil.copy(copy.checkpoint_path, record.with_name("backup.safetensors"))
    shutil.copytree(tuned, tuned.with_name(f"old-{tuned.name}"))
    mine = {
        p: c for p, c in snapshot(copy.folder).items() if "/old-" in str(p) or "backup" in p.name
    }
    again = pmae.pretrain(npz, out=copy, overwrite=True, seed=1, **TINY)
    assert mine.items() <= snapshot(copy.folder).items() and not record.exists()
    with pytest.raises(PmaeError, match="no finetuned classifier"):
        pmae.predict(again, npz, classifier="finetuned")


@pytest.mark.parametrize("command", ["evaluate", "finetune"])
@pytest.mark.parametrize("during", ["labelled_data", "scored_record"])
def test_a_run_is_not_replaced_under_a_command(command, during, copy, npz, monkeypatch):
    module = sys.modules[getattr(pmae, command).__module__]
    step = getattr(module, during)

    def overwriting(*arguments, **named):
        found = step(*arguments, **named)
        pmae.pretrain(npz, out=copy, overwrite=True, seed=1, **TINY)
        return found

    monkeypatch.setattr(module, during, overwriting)
    with pytest.raises(PmaeError, match=r"Another process|replaced meanwhile"):
        getattr(pmae, command)(copy)
    assert not list(copy.folder.glob("*/**/*classifier*"))


@pytest.mark.report
def test_predict_and_the_report_follow_corrected_labels(tmp_path, capsys):
    names = class_folders(tmp_path / "set", ("a", "b"), each=30, flat=True)

    def label(**classes):
        rows = "".join(f"{name},{classes[old]}\n" for name, old in names.items())
        (tmp_path / "t.csv").write_text(f"file,label\n{rows}")

    run = pmae.pretrain(tmp_path / "set", out=tmp_path / "run", **TINY)
    assert 'class="map"' in run.report_path.read_text()
    for first, second in (("ill", "well"), ("well", "ill")):
        label(a=first, b=second)
        words = "predict", run.folder, tmp_path / "set/img000.png", "--out", tmp_path / "p.csv"
        assert "pmae evaluate" in refused(capsys, *words)
        assert cli("evaluate", run.folder, "--labels", tmp_path / "t.csv") == cli(*words) == 0
        assert f"img000.png,{first}," in (tmp_path / "p.csv").read_text()
        assert "its baselines" in run.report_path.read_text()


def test_predict_takes_the_classifier_that_validation_favours(npz, tmp_path, capsys):
    run = pmae.pretrain(npz, out=tmp_path, **TINY | {"limit": 12, "width": 4, "pooling": "cls"})
    better = pmae.evaluate(run, pooling="grid-edges")["scores"]["linear"]["val"]
    assert better > run.result["scores"]["linear"]["val"]
    for source, words in ((None, "evaluations"), ("result", str(run.classifier_path))):
        capsys.readouterr()
        pmae.predict(run, npz, source=source)
        assert words in capsys.readouterr().err


def test_fine_tuning_mirrors_only_if_asked(copy, monkeypatch):
    flips, fit = [], FineTuner.fit
    monkeypatch.setattr(FineTuner, "fit", lambda t, *a: flips.append(t.recipe.flip) or fit(t, *a))
    for flags in ([], ["--flip", "true"]):
        assert cli("finetune", copy.folder, "--epochs", 1, *flags) == 0
    assert flips == [False, True]


def test_without_flock_a_killed_process_leaves_no_lock(tmp_path):
    code = """
import errno, fcntl, os, pathlib, sys
def flock(*_): raise OSError(errno.ENOSYS, "not implemented")
fcntl.flock = flock
from pmae.results.run import locked
with locked(pathlib.Path(sys.argv[1])): os._exit(0)
"""
    for _ in range(2):
        subprocess.run([sys.executable, "-W", "ignore", "-c", code, tmp_path], check=True)
    assert (tmp_path / ".lock").stat().st_size
