"""The diagnostics, on painters whose marks are known, and the chapters that show them."""

import runpy
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TINY, arrays, everything, save, with_masks

import pmae
from pmae import Config, PmaeError, solvers
from pmae.data import grids, scenes
from pmae.scoring.linear import fit_linear
from pmae_experiments.diagnostics import Diagnostics
from pmae_experiments.diagnostics.leak import read_shapes
from pmae_experiments.diagnostics.model import TrainedModel
from pmae_experiments.diagnostics.painting import detail
from pmae_experiments.diagnostics.templates import marks, match_templates
from pmae_experiments.store import Store

TOP = Path(__file__).parents[2]


def test_the_answer_follows_the_example_and_train_never_shows_a_held_out_pair():
    for seed in range(3):
        cells = grids.compose(600, 16, seed)[1]
        before, after, query, answer = (np.array(cell[:2]) for cell in cells.values())
        changed = before != after
        assert (changed.sum(axis=0) == 1).all() and 250 < changed[0].sum() < 350
        np.testing.assert_array_equal(answer, np.where(changed, after, query))
        shares = [grids.held_out(cell).mean() for cell in cells.values()]
        assert shares == [0, 0, 0, 0.5 if seed else 0]


def test_the_templates_read_faint_objects_and_guess_without_any():
    backgrounds, placed = scenes.compose(600, 64, 1)
    empty, partner = backgrounds.copy(), placed[scenes.PARTNER]
    images = scenes.paint(backgrounds, placed)["images"]
    assert marks(match_templates(images, partner), partner)["both"] > 97
    assert marks(match_templates(120 + 0.1 * images, partner), partner)["both"] > 97
    guessed = marks(match_templates(empty, partner), partner)
    assert [guessed["colour"], guessed["shape"]] == pytest.approx([100 / 6] * 2, abs=5)


def test_seams_between_patches_are_no_detail():
    flat = np.kron(np.arange(16.0).reshape(4, 4), np.ones((4, 4)))[None, ..., None]
    everywhere = np.ones((1, 16, 16), bool)
    assert detail(flat, everywhere, 4) == 0
    assert detail(flat + 6 * np.arange(16)[:, None], everywhere, 4) == 3


def test_an_outline_tells_the_shape_and_a_box_tells_little():
    made = scenes.generate(900, 64, 0)
    masks, labels = torch.tensor(made["masks"] == scenes.LEADER), torch.tensor(made["labels"][:, 0])
    train, scored = (masks[:600], labels[:600]), (masks[600:], labels[600:])
    config = Config(masking="object", image_size=64, patch_size=4)
    shape, box = (
        read_shapes(train, scored, config.replace(mask_style=style), topped_up=False)
        for style in ("shape", "box")
    )
    assert shape > 55 and box < 35


def test_a_painter_that_copies_the_example_is_marked_as_one(tmp_path, monkeypatch):
    def copy(self, images, hidden):
        painted = images.copy()
        painted[:, 16:, 16:] = images[:, :16, 16:]
        assert (self.pixels(hidden) == (painted != images).any(axis=(0, 3))).all()
        return painted

    run = pmae.pretrain("grids", out=tmp_path, masking="patch", image_size=32, **TINY)
    monkeypatch.setattr(TrainedModel, "paint", copy)
    found = Diagnostics(("prompting",)).run(run, run.config, run.read(run.config))[0]["prompting"]
    for group, (colour, shape) in {"recolour": (100, 0), "reshape": (0, 100)}.items():
        expected = {"colour": colour, "shape": shape, "both": 0}
        assert found[f"held_out_{group}"]["copy_example"] == expected
        assert found[f"held_out_{group}"]["painted"] == pytest.approx(expected, abs=5)


def test_few_labels_are_few_and_are_scored_on_other_images(run, monkeypatch):
    sizes, logistic = set(), solvers.logistic

    def counted(train, val, classes):
        sizes.add((tuple(train.labels.bincount().tolist()), len(val.labels)))
        return logistic(train, val, classes)

    monkeypatch.setattr(solvers, "logistic", counted)
    data = run.read(run.config)
    data.labels[data.splits["test"]] = (data.labels[data.splits["test"]] + 1) % 3
    exam = Diagnostics(("few_labels",))
    val, test = (exam.run(run, run.config.replace(score_test=s), data)[0] for s in (False, True))
    assert sizes == {((5, 5, 5), 30)} and (val["split"], test["split"]) == ("val", "test")
    assert test["few_labels"]["accuracy"] < 20 and val["few_labels"]["accuracy"] > 80


def test_each_layer_is_probed_as_timm_gives_it(npz, tmp_path):
    run = pmae.pretrain(npz, out=tmp_path, **TINY | {"depth": 3})
    data, probed = run.read(run.config), []

    def spy(splits, classes):
        probed.append(splits["test"].features)
        return fit_linear(splits, classes)

    with mock.patch("pmae_experiments.diagnostics.probing.fit_linear", spy):
        found = Diagnostics(("layers",)).run(run, run.config, data)[0]["layers"]
    images = everything(TrainedModel(run, run.config, data).samples["test"][0])
    outputs = run.encoder().get_intermediate_layers(images, 3, return_prefix_tokens=True, norm=True)
    expected = [x for patches, first in outputs for x in (first[:, 0], patches.mean(dim=1))]
    torch.testing.assert_close(probed, expected, atol=1e-4, rtol=1e-4)
    for pooling, scores in found.items():
        recorded = run.result["scores_by_pooling"][pooling]["linear"]["test"]
        assert scores["scored"][-1] == pytest.approx(recorded, abs=1e-3)


def test_classes_in_the_leading_components_are_lost_with_them(run):
    found = Diagnostics(("spectrum", "labels", "renormalised")).run(
        run, run.config, run.read(run.config)
    )[0]
    rows = pd.DataFrame(found["spectrum"]["rows"]).set_index(["features", "kept", "components"])
    assert rows.unchanged["mean", "leading", 4] > 90 > 60 > rows.unchanged["mean", "rest", 4]
    assert rows.refitted["edges", "leading", 4] > 90 > 60 > rows.refitted["edges", "rest", 16]
    assert found["labels"]["labels_a_class"] == [2, 5, 10, 20]
    recorded = run.result["scores_by_pooling"]["cls"]["linear_sgd"]["test"]
    assert found["renormalised"]["own"]["cls"]["sgd"] == pytest.approx(recorded, abs=1e-3)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("PMAE_DATA", str(tmp_path))
    return Store(tmp_path / "results", tmp_path / "runs", publish=True)


def test_a_second_stage_is_found_without_its_data_and_retrained_as_it_was(store, tmp_path):
    path = save(tmp_path / "mine.npz", with_masks(arrays()))
    first = Config(dataset="mine", masking="patch", probes="linear", batch_size=40, **TINY)
    job = {"config": first.replace(masking="object"), "after": first}
    exam = Diagnostics(("inpainting",), pictures=True)
    record, examined = (store.obtain(**job, exam=e).record for e in (None, exam))
    source = store.source(first)
    assert store.find(source, **job) == record != store.obtain(job["config"]).record
    assert str(tmp_path) not in str(record) and not list(store.results.rglob("*.npz"))
    shutil.rmtree(store.runs)
    path.rename(tmp_path / "away.npz")
    assert store.obtain(**job, exam=exam).record == examined
    (tmp_path / "away.npz").rename(path)
    shutil.rmtree(store.results)
    assert store.obtain(**job, exam=exam).record["exam"] == examined["exam"]


def test_masks_without_labels_are_compared_by_their_inpainting(tmp_path, chapter):
    path = save(tmp_path / "mine.npz", with_masks({"train_images": arrays()["train_images"]}))
    shown = chapter("object_masking", TINY | {"dataset": str(path), "image_size": 16, "seeds": [0]})
    assert "Inpainting error" in shown["text/html"] and "Linear probe" not in shown["text/html"]
    assert shown["image/png"] and len([*tmp_path.glob("mine-*/result.json")]) == 3


def test_the_chapter_on_encoders_runs_on_a_users_images(npz, chapter):
    given = {"dataset": str(npz), "image_size": 16, "finetune_epochs": 1}
    shown = chapter("encoders", TINY | given)
    assert "From random weights" in shown["text/html"] and "Accuracy there" in shown["text/html"]
    assert shown["image/png"] and not shown["text/markdown"]


@pytest.mark.parametrize(
    ("notebook", "settings", "words"),
    [
        ("object_masking", [], "pmae segment"),
        ("object_masking", ["masking=pca"], "sets masking itself"),
        ("visual_prompting", [], "rules of scenes"),
    ],
)
def test_what_cannot_be_examined_is_refused(notebook, settings, words, tmp_path, monkeypatch):
    path = save(tmp_path / "mine.npz", arrays())
    monkeypatch.setattr(sys, "argv", ["", f"dataset={path}", "preset=smoke", *settings])
    with pytest.raises(PmaeError, match=words):
        runpy.run_path(TOP / f"notebooks/{notebook}.py")


def test_both_notebooks_run_on_scenes(chapter):
    given = TINY | {"dataset": "scenes", "seeds": "[0]", "limit": 64, "epochs": 1, "heads": 2}
    for name, words in (("object_masking", "With a GAN loss"), ("visual_prompting", "Copying")):
        shown = chapter(name, given)
        assert words in shown["text/html"] and shown["image/png"] and not shown["text/markdown"]
