"""`runs` and `compare`, and the chapters that are made of them."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, arrays, save
from scipy import stats

from pmae import Config, PmaeError
from pmae.training.step import Trainer
from pmae_experiments import site
from pmae_experiments.comparing import compare
from pmae_experiments.notebook import RETRAINING
from pmae_experiments.runs import runs

TOP = Path(__file__).parents[2]
BASE = Config(**TINY, image_size=16, dataset="mine")
METHODS = {"MAE": {"masking": "patch"}, "PMAE": {"masking": "pca"}}


def scored(**scores):
    about = {"dataset": "d", "metric": "accuracy", "precision": "fp32"}
    about["record"] = {"reported": {"split": "test", "images": 4000}}
    rows = [
        about | {"method": method, "seed": seed, "linear": value, "rmse": value}
        for method, values in scores.items()
        for seed, value in enumerate(values)
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=0)


@pytest.mark.parametrize("seed", range(5))
def test_the_interval_over_seeds_is_scipys_on_those_that_both_have(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(51, 1, 3 + seed), rng.normal(50, 0.3, 4 + seed)
    found = compare(scored(a=a, b=b), "a", "b").loc["d", "a"]
    expected = stats.ttest_rel(a, b[:-1]).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected))
    assert (found.score, found.b) == pytest.approx((a.mean(), b[:-1].mean()))


def test_one_seeds_interval_is_over_the_images_and_for_accuracy_alone():
    frame = scored(a=[70.0], b=[60.0])
    found, draws = compare(frame, "a", "b").iloc[0], np.random.default_rng(0).binomial
    gaps = (draws(4000, 0.7, 100_000) - draws(4000, 0.6, 100_000)) / 40
    assert (found.low, found.high) == pytest.approx(np.quantile(gaps, [0.025, 0.975]), abs=0.05)
    assert "4,000 test images" in found.over and np.isnan(
        compare(frame, "a", "b", "rmse").low.iloc[0]
    )


def test_a_comparison_names_mixed_precisions_and_refuses_a_sweep():
    frame = scored(a=[1, 2, 3], b=[1, 1, 1])
    frame.loc[frame.method == "a", "precision"] = "bf16"
    assert "bf16 and fp32" in compare(frame, "a", "b").over.iloc[0]
    with pytest.raises(PmaeError, match="one row"):
        compare(pd.concat([frame, frame]), "a", "b")


@pytest.fixture
def trained(tmp_path, monkeypatch):
    """The config of each pre-training that is taken to its end, in an empty store."""
    for name, folder in {"DATA": "", "RESULTS": "results", "RUNS": "runs"}.items():
        monkeypatch.setenv(f"PMAE_{name}", str(tmp_path / folder))
    monkeypatch.setenv("PMAE_PUBLISH", "1")
    monkeypatch.setattr("pmae.solvers.SGD_EPOCHS", 2)
    save(tmp_path / "mine.npz", arrays())
    configs, train_step = [], Trainer.train_step

    def counted(trainer):
        train_step(trainer)
        configs.extend([trainer.config] * (trainer.step == trainer.steps))

    monkeypatch.setattr(Trainer, "train_step", counted)
    return configs


def test_tuning_leaves_test_unscored_and_each_run_is_trained_once(trained, tmp_path):
    def experiment():
        sweep = runs(BASE, METHODS, ratio="[0.25, 0.5]", tuning=True)
        best = sweep.loc[sweep.groupby("method").linear_val.idxmin()]  # the page's own choice
        return sweep, best, runs(best, seed=[0, 1])

    assert runs(BASE, METHODS, train=False).empty and not trained
    sweep, best, final = experiment()
    assert len(trained) == len(set(trained)) == 4 + 2
    assert all(record["scores"]["linear"]["test"] is None for record in sweep.record)
    assert final.ratio.tolist() == best.ratio.repeat(2).tolist()
    assert final.linear.tolist() == [r["scores"]["linear"]["test"] for r in final.record]
    assert final.edges.tolist() == [r["baselines"]["edges"]["test"] for r in final.record]

    again = runs(final, tuning=True)  # a fully scored run serves, but its test score is not shown
    assert again.linear.tolist() == final.linear_val.tolist() and "linear_test" not in again
    shutil.rmtree(tmp_path / "runs")
    (tmp_path / "mine.npz").rename(tmp_path / "away.npz")
    assert experiment()[2].linear.tolist() == final.linear.tolist() and len(trained) == 6
    (tmp_path / "away.npz").rename(tmp_path / "mine.npz")
    final.path[1].unlink()
    assert experiment()[2].linear.tolist() == final.linear.tolist() and len(trained) == 7


def test_a_second_stage_starts_from_a_first_of_its_own_seed(trained):
    first = runs(BASE, {"Then": {"ratio": 0.5, "after": {"ratio": 0.25}}}, probes="linear")
    runs(first, seed=1)
    assert [(c.seed, c.ratio) for c in trained] == [(0, 0.25), (0, 0.5), (1, 0.25), (1, 0.5)]


def test_retraining_does_a_shared_run_once(trained, tmp_path, monkeypatch):
    runs(BASE, tuning=True)
    monkeypatch.setenv("PMAE_RETRAIN", "1")
    (tmp_path / "runs" / RETRAINING).touch()
    assert [len(runs(BASE, tuning=True)) for _ in range(2)] == [1, 1] and len(trained) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["dataset=mine", "ratio=0.5"], "sets ratio itself"),
        (["dataset=mine", "datasets=a,b"], "either dataset"),
        (["dataset=mine", "ratios=[]"], "list"),
        (["dataset=mine", "ratios=0.1,20"], "below 1"),
        (["dataset=bare"], "no labels"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_training(
    words, message, trained, tmp_path, monkeypatch
):
    save(tmp_path / "bare.npz", {"train_images": arrays()["train_images"]})
    monkeypatch.setattr(sys, "argv", ["", "preset=smoke", *words])
    with pytest.raises(PmaeError, match=message):
        runpy.run_path(TOP / "notebooks/main_results.py")
    assert not trained


def test_every_chapter_runs_on_a_readers_data_and_makes_their_book(npz, tmp_path, chapter):
    given = TINY | {"image_size": 16, "dataset": str(npz), "seeds": "[0]"}
    names = ["masking_ratio", "main_results", "training_curves", "pixel_vs_pc_target"]
    for name in [*names, "kernel_pca", "other_bases", "protocol"]:
        shown = chapter(name, given | {"ratios": "[0.2, 0.6, 0.75]"})
        assert "stripes" in shown["text/html"] and "cifar10" not in shown["text/html"]
        assert not shown["text/markdown"] and (name == "protocol" or shown["image/png"])
    assert not chapter("scaling", TINY | {"dataset": str(npz)})["text/markdown"]
    given.pop("dataset")
    assert "stripes" in chapter("defaults", given | {"datasets": str(npz)})["text/html"]

    book, executed = tmp_path / "book", [str(tmp_path / f"{name}.ipynb") for name in names[:2]]
    site.main([*executed, "--out", str(book), "--title", "<b>Mine</b>"])
    front, page = ((book / f"{name}.html").read_text("utf-8") for name in ("index", "chapter-1"))
    assert "Masking ratio" in front and "&lt;b&gt;Mine" in front and "stripes" in page
    assert 'alt="Linear-probe accuracy' in page and ".md" not in re.sub(r"_sources/\S+", "", page)
    for words, message in (
        ([*executed, "--out", str(tmp_path)], "holds other files"),
        ([str(TOP / "notebooks/masking_ratio.ipynb"), "--out", str(book)], "has not run"),
    ):
        with pytest.raises(SystemExit, match=message):
            site.main(words)


def test_the_manuals_chapter_runs(tmp_path):
    page = (TOP / "book/manual/notebooks.md").read_text("utf-8")
    (tmp_path / "crops.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    variables = os.environ | {"PMAE_RUNS": str(tmp_path)}
    said = subprocess.check_output(
        [sys.executable, tmp_path / "crops.py"], env=variables, text=True
    )
    assert "[A figure: Validation" in said and re.search(r"test accuracy by -?\d", said)
