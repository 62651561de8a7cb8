"""pmae replaces only what it wrote, and survives what users do to its files."""

import io
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY, TINY_FLAGS, class_folders, cli, load, refused, snapshot

import pmae
from pmae import PmaeError
from pmae.data import decoding
from pmae.outputs import LEDGER

LINEAR = TINY | {"probes": "linear"}


@pytest.fixture
def copy(run, tmp_path):
    return pmae.Run(shutil.copytree(run.folder, tmp_path / "copy"))


@pytest.mark.parametrize("ledger", [True, False])
def test_overwrite_removes_all_that_pmae_wrote_and_nothing_else(ledger, npz, tmp_path):
    run = pmae.pretrain(npz, out=tmp_path, snapshots=True, tensorboard=True, **LINEAR)
    pmae.evaluate(run)
    pmae.finetune(run, epochs=1)
    for path in [] if ledger else list(tmp_path.rglob(LEDGER)):
        path.unlink()
    class_folders(tmp_path / "snapshots")
    theirs = [
        "evaluations/a.json",
        "finetune/x/README.md",
        "tensorboard/events.out.tfevents.1",
        ".a.partial",
    ]
    for path in (tmp_path / name for name in theirs):
        path.parent.mkdir(exist_ok=True)
        path.write_text("{}")
    pmae.pretrain(tmp_path / "snapshots", out=tmp_path, overwrite=True, **LINEAR)
    below = {path.relative_to(tmp_path).as_posix() for path in snapshot(tmp_path)}
    assert {name for name in below if "/" in name and ".png" not in name} == set(theirs[:3])
    assert theirs[3] in below and len(load(tmp_path / "snapshots").images) == 20


@pytest.mark.parametrize(
    "name",
    ["result.json", "report.html", "pictures.npz", "metrics.jsonl", "checkpoint.safetensors"],
)
def test_a_users_file_in_a_runs_place_is_refused(name, npz, tmp_path, capsys):
    (tmp_path / name).write_text("mine")
    words = "pretrain", "--dataset", npz, "--out", tmp_path, "--overwrite", *TINY_FLAGS
    assert name in refused(capsys, *words) and snapshot(tmp_path) == {tmp_path / name: b"mine"}


def test_export_keeps_a_classifier_and_an_edited_card(copy, tmp_path):
    pmae.finetune(copy, epochs=1)
    model = shutil.copytree(next(copy.finetune_folder.iterdir()), tmp_path / "model")
    with pytest.raises(PmaeError, match="another model"):
        pmae.export(copy, model, overwrite="false")
    card = pmae.export(copy, model, overwrite=True) / "README.md"
    card.write_text(edited := card.read_text().replace("## Scores", "## Our scores"))
    with pytest.raises(PmaeError, match="was changed"):
        pmae.export(copy, model)
    pmae.export(copy, model, overwrite=True)
    assert (model / "README.md.edited").read_text() == edited != card.read_text()
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(PmaeError, match="does not hold a model"):
        pmae.export(copy, tmp_path, overwrite=True)


@pytest.mark.parametrize("method", ["write_bytes", "replace"])
def test_a_failed_export_leaves_the_old_model_whole(method, run, npz, tmp_path, monkeypatch):
    other = pmae.pretrain(npz, out=tmp_path / "other", seed=1, **LINEAR)
    before, real = snapshot(pmae.export(run, tmp_path / "model")), getattr(Path, method)

    def failing(path, *args):
        if "README" in path.name:
            raise OSError(28, "No space left on device")
        return real(path, *args)

    monkeypatch.setattr(Path, method, failing)
    with pytest.raises(PmaeError, match="unchanged"):
        pmae.export(other, tmp_path / "model", overwrite=True)
    after, ledger = snapshot(tmp_path / "model"), {tmp_path / "model" / LEDGER: None}
    assert after | ledger == before | ledger


def test_embed_replaces_only_its_own_unedited_files(run, npz, tmp_path):
    np.savez(tmp_path / "clip.npz", embeddings=np.ones((4, 2)), splits=np.ones(4))
    for name in ("e.csv", "e.npz"):
        pmae.embed(run, npz, tmp_path / name)
        (tmp_path / LEDGER).unlink()  # as an earlier release left them
        pmae.embed(run, npz, tmp_path / name, split="val")
    pmae.embed(run, npz, tmp_path / "e.csv")
    (tmp_path / "e.csv").write_bytes(
        (tmp_path / "e.csv").read_bytes().replace(b"val,", b"test,", 1)
    )
    before = snapshot(tmp_path)
    for path in (tmp_path / "clip.npz", tmp_path / "e.csv", run.pictures_path):
        with pytest.raises(PmaeError, match=path.name):
            pmae.embed(run, npz, path)
    assert snapshot(tmp_path) == before


def test_a_sweep_keeps_a_users_table(npz, tmp_path):
    (tmp_path / "sweep.csv").write_text("mine")
    with pytest.raises(PmaeError, match=r"sweep\.csv"):
        pmae.sweep(npz, out=tmp_path, grid={"seed": [0]}, **TINY)


def test_a_moved_project_keeps_its_table_or_asks_for_it(tmp_path):
    names = class_folders(tmp_path / "p/cells", ("batch 1", "batch 2"))
    rows = "".join(f"{name},{'xy'[i % 2]}\n" for i, name in enumerate(names))
    (tmp_path / "p/t.csv").write_text(f"file,label\n{rows}")
    pmae.pretrain(
        tmp_path / "p/cells", out=tmp_path / "p/run", labels=tmp_path / "p/t.csv", **LINEAR
    )
    (tmp_path / "link").symlink_to(tmp_path / "p")
    assert pmae.embed(tmp_path / "p/run", tmp_path / "link/cells")["classes"].tolist() == ["x", "y"]
    moved = (tmp_path / "p").rename(tmp_path / "q")
    for dataset in (None, moved / "cells"):
        assert pmae.evaluate(moved / "run", dataset)["data"]["classes"] == ["x", "y"]
    (moved / "t.csv").unlink()
    with pytest.raises(PmaeError, match="--labels"):
        pmae.evaluate(moved / "run", (moved / "cells").rename(moved / "scans"))


def test_renamed_classes_are_scored_under_their_new_names(tmp_path):
    class_folders(tmp_path / "set", "ab")
    run = pmae.pretrain(tmp_path / "set", out=tmp_path / "run", **LINEAR)
    pmae.finetune(run, epochs=1)
    (tmp_path / "set/b").rename(tmp_path / "set/c")
    assert pmae.finetune(run, epochs=1)["data"]["classes"] == ["a", "c"]
    assert pmae.pretrain(tmp_path / "set", out=run, **LINEAR).result["data"]["classes"] == [
        "a",
        "c",
    ]


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:-90] + bytes(90)])
def test_a_damaged_cache_is_made_again(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("PMAE_CACHE", str(tmp_path / "cache"))
    class_folders(tmp_path / "set")
    first = pmae.pretrain(tmp_path / "set", out=tmp_path / "a", **TINY).result
    for kind in ("*.bin", "*.json", "*.safetensors"):
        for path in (found := list((tmp_path / "cache").rglob(kind))):
            path.write_bytes(damage(path.read_bytes()))
        again = pmae.pretrain(tmp_path / "set", out=tmp_path / "b", overwrite=True, **TINY).result
        assert found and all(again[k] == first[k] for k in ("loss_curve", "scores", "baselines"))


def test_a_file_that_could_not_be_read_is_tried_again(tmp_path, monkeypatch):
    class_folders(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(PmaeError, match="Cannot read 20"):
        patch.setattr(decoding, "read_image", lambda *args: os.stat(tmp_path / "absent"))
        load(tmp_path)
    assert len(load(tmp_path).images) == 20


def test_damaged_files_of_a_run_are_named(copy, npz, capsys):
    pmae.finetune(copy, epochs=1)
    message = refused(capsys, "evaluate", next(copy.finetune_folder.iterdir()))
    assert "classifier" in message and message.endswith(f"{copy.folder}.\n")
    copy.result_path.write_text('{"format_version": 1}')
    assert "result.json is damaged" in refused(capsys, "evaluate", copy.folder)
    copy.checkpoint_path.write_bytes(copy.checkpoint_path.read_bytes()[:-2000] + b"\1" * 2000)
    assert "checksum" in refused(capsys, "evaluate", copy.folder)


def test_a_callers_modes_and_threads_change_nothing(copy, npz, tmp_path):
    with pytest.raises(PmaeError, match="another config"):
        pmae.pretrain(npz, out=copy, overwrite="false", seed=3, **TINY)
    vectors = pmae.embed(copy, npz)["embeddings"]
    with torch.inference_mode(), torch.autocast("cpu"):
        np.testing.assert_array_equal(pmae.embed(copy, npz)["embeddings"], vectors)
        assert pmae.evaluate(copy)["scores"] == copy.result["scores"]
    words = [("pretrain", "--dataset", npz, "--out", tmp_path / n, *TINY_FLAGS) for n in "ab"]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda line: cli(*line), words)) == [0, 0]
    for name in "ab":
        assert pmae.Run(tmp_path / name).result["loss_curve"] == copy.result["loss_curve"]


def test_help_has_groups_and_defaults_in_any_encoding(monkeypatch):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit, match="0"):
        cli("pretrain", "--help")
    pipe.seek(0)
    text = " ".join(pipe.read().split())
    assert "the model: --patch-size" in text and "the encoder's width [default: 128]" in text
