import dataclasses
import re
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest
from helpers import TINY, arrays, save
from scipy.stats import ttest_ind, ttest_rel

from pmae import Config, PmaeError
from pmae.training.step import Trainer
from pmae_experiments import pages
from pmae_experiments.chapters import Notebook, protocol_chapters
from pmae_experiments.claims import Claim
from pmae_experiments.design import PRESET, Arm, Experiment
from pmae_experiments.published import TITLES, Published
from pmae_experiments.results import Results
from pmae_experiments.running import workload
from pmae_experiments.store import Store
from pmae_experiments.study import score
from pmae_experiments.tables import components as tables
from pmae_experiments.verdicts import FAILS, HOLDS, UNDECIDED, Comparison

TOP = Path(__file__).parents[2]
PUBLISHED = Published(TOP / "data")
design = SimpleNamespace(**Notebook("other_bases").declare() | Notebook("main_results").declare())
SETTINGS = TINY | {"image_size": 16, "dataset": "mine"}


@pytest.mark.parametrize("seed", range(5))
def test_the_intervals_are_scipys(seed):
    rng = np.random.default_rng(seed)
    higher, lower = rng.normal(51, 1, 3).tolist(), rng.normal(50, 0.3, 3 + seed).tolist()
    expected = ttest_ind(higher, lower, equal_var=False).confidence_interval()
    assert Comparison(higher, lower).interval == pytest.approx(tuple(expected))
    paired = ttest_rel(higher, lower[:3]).confidence_interval()
    assert Comparison(higher, lower[:3], paired=True).interval == pytest.approx(tuple(paired))


def test_the_committed_claims_are_counted_fairly(tmp_path):
    store = Store(TOP / "data/results", tmp_path)
    (main,) = Notebook("main_results").results({}, store)
    tuned = next(claim for claim in main.claims if "fine-tuning" in claim.text)
    assert set(tuned.counted(main.studies, PUBLISHED)) == {"cifar10", "ham10000"}
    assert "BloodMNIST, a tie" in (text := pages.verdicts(main).plain)
    ratio = Claim("", "figure 5", design.MAE, design.MAE_STANDARD)
    same = [study.choice(design.MAE) == {"ratio": 0.75} for study in main.studies]
    assert any(same) and [ratio.compare(study).same for study in main.studies] == same
    assert text.count("the same test as above") == sum(same)


@pytest.mark.parametrize(
    ("higher", "lower", "verdict"),
    [
        ([52, 52.1, 52.2], [50, 50.1, 50.2], HOLDS),
        ([50, 50.1, 50.2], [52, 52.1, 52.2], FAILS),
        ([50, 50.1, 50.2], [50.2, 50.1, 50], FAILS),
        ([48, 50, 52], [48, 50, 52], UNDECIDED),
        ([48, 50, 52], [52, 50, 48], UNDECIDED),
        ([50, 50, 50], [51, 51, 51], FAILS),
        ([49, 51, 53], [48, 50, 52], UNDECIDED),
        ([90, 90], [10, 10], UNDECIDED),
        ([float("nan")] * 3, [10, 10, 10], UNDECIDED),
    ],
)
def test_the_rule(higher, lower, verdict):
    assert Comparison(higher, lower).verdict == verdict


def test_published_figures_are_found_for_a_sets_counterpart_alone():
    assert PUBLISHED.accuracy("pbc_blood", design.COMPONENTS.published, "linear") == 95.5
    assert PUBLISHED.accuracy("cifar10", design.MAE.published, "finetune") == 80.5
    assert PUBLISHED.accuracy("scenes", design.MAE.published, "linear") is None
    assert PUBLISHED.accuracy("cifar10", design.DCT.published, "linear") is None


def test_a_set_with_the_same_source_images_does_not_count_as_the_papers():
    studies = [SimpleNamespace(name=name) for name in ("cifar10", "pbc_blood")]
    tested, absent = tables.coverage(studies).split("Not run")
    assert "pbc_blood" in tested and "BloodMNIST" in absent and "CIFAR" not in absent
    assert "Not run" not in tables.coverage([SimpleNamespace(name=name) for name in TITLES])


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("PMAE_DATA", str(tmp_path))
    monkeypatch.setattr("pmae.solvers.SGD_EPOCHS", 2)
    save(tmp_path / "mine.npz", arrays())
    return Store(tmp_path / "results", tmp_path / "runs", publish=True)


@pytest.fixture
def trained(monkeypatch):
    """The config of each pre-training that is taken to its end."""
    configs, train_step = [], Trainer.train_step

    def counted(trainer):
        train_step(trainer)
        configs.extend([trainer.config] * (trainer.step == trainer.steps))

    monkeypatch.setattr(Trainer, "train_step", counted)
    return configs


def seeds(*values, **settings):
    return [Config(**SETTINGS | settings, seed=seed) for seed in values]


def chapter(name, store, run=True, **given):
    (results,) = Notebook(name).results(SETTINGS | {"seeds": [0, 1]} | given, store, run)
    return results


def test_the_ratio_is_chosen_on_validation_and_each_run_is_trained_once(store, trained, tmp_path):
    announced = workload(chapter("pixel_vs_pc_target", store, run=False).studies).pretrainings
    assert not trained
    (study,) = chapter("pixel_vs_pc_target", store).studies
    assert announced == len(trained) == len(set(trained)) == 2 * (5 + 1) + 4 * 2
    sweep = {ratio: runs[0] for ratio, runs in study.sweep(design.PMAE).items()}
    assert all(record["scores"]["linear"]["test"] is None for record in sweep.values())
    best = max(score(record) for record in sweep.values())
    for arm in (design.PMAE, design.PMAE_EACH):
        for record in study.finals(arm):
            assert score(sweep[record["config"]["ratio"]]) == best
            assert record["reported"]["split"] == "test"
    assert len({record["images_seen"] for record in study.records()}) == 1

    rows = tables.results_table(study, PUBLISHED)
    shutil.rmtree(store.runs)
    (tmp_path / "mine.npz").rename(tmp_path / "away.npz")
    (again,) = chapter("pixel_vs_pc_target", store).studies
    assert tables.results_table(again, PUBLISHED) == rows and len(trained) == announced

    (tmp_path / "away.npz").rename(tmp_path / "mine.npz")
    keys = "-".join(study.finals(design.PMAE)[1]["keys"].values())
    (store.results / "mine" / f"{keys}.json").unlink()
    (again,) = chapter("pixel_vs_pc_target", store).studies
    assert tables.results_table(again, PUBLISHED) == rows and len(trained) == announced + 1


def test_the_final_runs_take_the_notebooks_own_grid_and_choice(store, trained):
    tuned = Arm("Tuned", {}, "ratio", "[0.15, 0.35]")
    follower = Arm("Follower", {"mask_per": "image"}, ratio_of=tuned)
    results = Results("mine", Experiment([tuned, follower]), seeds(0, 1), store=store)
    sweep = results.sweep()
    assert sweep.value.tolist() == [config.ratio for config in trained] == [0.15, 0.35]
    with pytest.raises(PmaeError, match="one row"):
        results.final(sweep)
    other = sweep.drop(sweep.linear_val.idxmax())
    final, (study,) = results.final(other), results.studies
    assert final.ratio.tolist() == 4 * other.value.tolist() and set(final.split) == {"test"}
    assert final.linear.tolist() == study.scores(tuned) + study.scores(follower)
    assert final.pixels.tolist() == 2 * study.baseline("pixels")


@pytest.mark.parametrize(("grid", "words"), [("[]", "list"), ("[0.1, 20]", "below 1")])
def test_a_bad_grid_is_refused(grid, words, store):
    with pytest.raises(PmaeError, match=words):
        chapter("masking_ratio", store, run=False, ratios=grid)


def test_an_extra_arm_is_shown_once_it_has_been_trained_by_name(store, trained, monkeypatch):
    arms = (design.MAE_STANDARD, design.MAE_RANDOM, design.PMAE_RANDOM)
    experiment = Experiment(arms, ("mine",), extra=arms[2:])
    monkeypatch.setattr("pmae_experiments.running.CENTRAL_ONLY", ("mine",))
    configs = [Config(preset=PRESET, image_size=16, epochs=1)]

    def shown():
        results = Results("mine", experiment, configs, store=store)
        results.claims = [Claim("It is better", "table 1", arms[2], arms[1])]
        results.final()
        row = tables.results_table(results.studies[0], PUBLISHED)[3]
        return row[2], pages.verdicts(results).plain

    cell, claim = shown()
    assert cell == "not run" in claim and len(trained) == 2
    Results("mine", experiment, configs, "mine", store).final()
    assert len(trained) == 3
    cell, claim = shown()
    assert f"{float(cell):.1f} against" in claim


def test_retraining_does_a_shared_run_once(store, trained):
    experiment = Experiment([design.MAE_STANDARD])
    Results("one", experiment, seeds(0), store=store).final()
    anew = dataclasses.replace(store, retrain_before=time.time())
    for _ in range(2):
        Results("one", experiment, seeds(0), store=anew).final()
    assert len(trained) == 2


@pytest.mark.parametrize(
    ("settings", "datasets", "words"),
    [
        ({"ratio": 0.5}, None, "sets ratio itself"),
        ({}, "[a, b]", "either dataset"),
        ({"dataset": "bare"}, None, "no labels"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_training(
    settings, datasets, words, store, trained, tmp_path
):
    save(tmp_path / "bare.npz", {"train_images": arrays()["train_images"]})
    with pytest.raises(PmaeError, match=words):
        chapter("main_results", store, datasets=datasets, **settings)
    assert not trained


def test_every_notebook_runs_on_a_set_with_no_published_figures(npz, tmp_path, kernel):
    """`protocol` trains every run. The others then have to find theirs."""
    given = SETTINGS | {"dataset": str(npz), "seeds": "[0]", "ratios": "[0.2, 0.6, 0.75]"}
    texts, counts = {}, set()
    for name in ["protocol", *(notebook.name for notebook in protocol_chapters())]:
        path = tmp_path / f"{name}.ipynb"
        kernel.execute(TOP / f"notebooks/{name}.ipynb", path, given)
        outputs = [o for cell in nbformat.read(path, 4).cells for o in cell.get("outputs", ())]
        texts[name] = "".join(o.get("data", {}).get("text/html", "") for o in outputs)
        counts.add(len(list(tmp_path.glob("records/*/*.json"))))
    assert len(counts) == 1
    claims = [(n.name, c) for n in protocol_chapters() for c in n.declare()["results"].claims]
    assert claims and all(claim.text.split("'")[0] in texts[name] for name, claim in claims)
    for name in (notebook.name for notebook in protocol_chapters()):
        first, *_, last = re.findall("<p .*?</p>", texts[name])
        assert first == last and "stripes" in first and "cifar10" not in first
    assert "ratio 0.6" in texts["masking_ratio"] and "ratio 0.9" not in texts["masking_ratio"]
    assert not any(re.search(r"<small>published|<td>holds", text) for text in texts.values())
    linked = re.findall(r'href="\.\./data/results/(.*?)"', "".join(texts.values()))
    assert linked and all((tmp_path / "records" / path).exists() for path in linked)
