"""Programs written against release 8facb5f. `stored/` lists its names, with their arguments."""

import importlib
import inspect
import os
import pickle
import subprocess
import sys
from functools import reduce
from pathlib import Path
from unittest import mock

import pytest
from helpers import TINY

import pmae

TOP = Path(__file__).parents[1]
RELEASE = "8facb5f"


def arguments(function):
    """Those that it takes by name: its own, and any that a wrapper takes under an old name."""
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.name not in ("self", "results")]
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return None
    old, new = pmae.released.ARGUMENTS.get(function.__name__, (None, None))
    return [old if name == new and hasattr(function, "__wrapped__") else name for name in names]


@pytest.mark.report
def test_every_public_name_is_there_and_takes_its_arguments():
    lost = []
    for line in (TOP / f"tests/stored/names-{RELEASE}.txt").read_text().splitlines():
        path, *entries = line.split()
        module = importlib.import_module(path)
        for entry in entries:
            name, called, listed = entry.removesuffix(")").partition("(")
            try:
                found = reduce(getattr, name.split("."), module)
            except AttributeError:
                lost.append(f"{path}.{entry}")
                continue
            now = arguments(found) if called and listed else None
            if now is not None and not ",".join(now).startswith(listed):
                lost.append(f"{path}.{entry} takes {now}")
    assert not lost


def test_old_names_are_the_new_objects():
    from pmae.data.preprocessing import Subset
    from pmae.preprocessing import Sample

    assert Sample is Subset and pmae.run.Run is pmae.Run
    assert pickle.loads(b"cpmae.recipe\nRecipe\n.") is pmae.config.FinetuneConfig
    exec("from pmae.world import *; assert ALONE.leads", {})
    with pytest.raises(ImportError):
        from pmae.trainer import Nothing  # noqa: F401


def test_patching_an_old_name_reaches_the_new_code(npz, tmp_path):
    from pmae import loop, trainer

    advance, every = trainer.Trainer.advance, pmae.training.loop.CHECKPOINT_EVERY
    with (
        mock.patch.object(trainer.Trainer, "advance", autospec=True, side_effect=advance) as steps,
        mock.patch.object(loop, "CHECKPOINT_EVERY", 0),
    ):
        assert pmae.training.loop.CHECKPOINT_EVERY == 0
        pmae.pretrain(npz, out=tmp_path, probes="linear", **TINY)
    assert steps.call_count == 2 and every == pmae.training.loop.CHECKPOINT_EVERY
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pmae.loop.CHECKPOINT_EVERY", 0)
    assert every == loop.CHECKPOINT_EVERY
    one = steps.call_args.args[0]
    stored, boxes, noise = one.inputs(0)
    loss = one.objective(stored.augmented(boxes, one.normalise), noise=noise).loss
    assert loss.item() == pytest.approx(one.forward(stored, boxes, noise=noise)[0].item(), rel=0.05)


def test_its_notebooks_run_from_the_committed_records(tmp_path):
    def git(*words):
        return subprocess.run(["git", *words], cwd=TOP, capture_output=True, text=True)

    if git("cat-file", "-e", RELEASE).returncode:
        pytest.skip("this copy does not have the release in its history")
    names = ["protocol", "main_results", "training_curves", "object_masking", "visual_prompting"]
    for name in names:
        (tmp_path / f"{name}.py").write_text(git("show", f"{RELEASE}:notebooks/{name}.py").stdout)
    code = f"import runpy\nfor name in {names}: runpy.run_path(name + '.py')"
    environment = os.environ | {"PMAE_RUNS": str(tmp_path / "runs")}
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    for words in ("PMAE beats the standard MAE", "47.0 ± 1.5", "Right partner", "99.1 ± 0.8"):
        assert words in shown.decode()
    assert not (tmp_path / "runs").exists()
