"""Uses of a run: embedding, exporting, other data sets, fine-tuning and further training."""

import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from helpers import TINY, TINY_FLAGS, arrays, class_folders, cli, put, refused, save, stripes
from PIL import Image

import pmae
import pmae.commands.finetune
from pmae import PmaeError
from pmae.commands.finetune import FineTuner, layerwise_optimiser
from pmae.config import FinetuneConfig
from pmae.results.summary import summary


@pytest.fixture
def copy(run, tmp_path):
    return pmae.Run(shutil.copytree(run.folder, tmp_path / "copy"))


def test_embedding_depends_on_nothing_but_the_image(run, npz):
    first = pmae.embed(run, npz)
    torch.manual_seed(123)
    assert first["embeddings"].shape == (150, 24) and first["embeddings"].dtype == np.float32
    np.testing.assert_array_equal(first["embeddings"], pmae.embed(run, npz)["embeddings"])
    val = pmae.embed(run, npz, split="val", batch_size=7)
    np.testing.assert_allclose(val["embeddings"], first["embeddings"][90:120], atol=1e-5)
    np.testing.assert_array_equal(val["labels"], arrays()["val_labels"][:, 0])


def test_csv_and_npz_agree_and_names_stay_text(run, tmp_path):
    expected = class_folders(tmp_path / "set", ("=1+1", 'a, "b"', "白"), each=2)
    for name in ("e.csv", "e.npz", "e.csv"):
        assert cli("embed", run.folder, tmp_path / "set", "--out", tmp_path / name) == 0
    with (tmp_path / "e.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    stored = np.load(tmp_path / "e.npz")
    assert dict(zip(stored["paths"], stored["classes"][stored["labels"]], strict=True)) == expected
    assert header[:4] == ["path", "split", "label", "e0"]
    assert (rows[0][0], rows[0][2], rows[2][2]) == ("'=1+1/img000.png", "'=1+1", 'a, "b"')
    np.testing.assert_array_equal(
        np.array([row[3:] for row in rows], np.float32), stored["embeddings"]
    )


def test_embed_never_replaces_a_data_set_or_a_table(run, npz, tmp_path, capsys):
    data = shutil.copy(npz, tmp_path / "data.npz")
    (tmp_path / "labels.csv").write_text("path,split,label\n")
    for out in (data, tmp_path / "labels.csv"):
        before = out.read_bytes()
        assert "does not hold embeddings" in refused(
            capsys, "embed", run.folder, data, "--out", out
        )
        assert out.read_bytes() == before


PLAIN_TIMM = """
import sys
sys.modules["pmae"] = None
import numpy, timm, torch
from PIL import Image
folder, out, *paths = sys.argv[1:]
model = timm.create_model("local-dir:" + folder, pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
with torch.no_grad():
    numpy.save(out, model(torch.stack([transform(Image.open(path)) for path in paths])).numpy())
"""


def by_timm(folder, paths):
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        return model(torch.stack([transform(Image.open(path)) for path in paths])).numpy()


def test_timm_alone_gives_our_embeddings(run, tmp_path):
    paths = [put(tmp_path / "set" / f"{size}.jpg", stripes([1], size)[0]) for size in (11, 16, 97)]
    paths.append(put(tmp_path / "set" / "wide.png", stripes([2], 60)[0, :33]))
    assert cli("export", run.folder, "--out", tmp_path / "model") == 0
    subprocess.run(
        [sys.executable, "-c", PLAIN_TIMM, tmp_path / "model", tmp_path / "t.npy", *paths],
        check=True,
    )
    np.testing.assert_allclose(
        np.load(tmp_path / "t.npy"), pmae.embed(run, tmp_path / "set")["embeddings"], atol=1e-4
    )
    card = (tmp_path / "model" / "README.md").read_text()
    assert (
        f"{run.result['scores']['linear']['test']:.1f}" in card and str(tmp_path.parent) not in card
    )


@pytest.mark.parametrize(("pooling", "channels"), [("cls", 1), ("mean", 3)])
def test_export_and_embed_use_the_pooling_of_the_scores(pooling, channels, tmp_path):
    names = class_folders(tmp_path / "set", size=28, channels=channels)
    run = pmae.pretrain(tmp_path / "set", out=tmp_path / "run", **TINY, pooling=pooling)
    assert run.result["scores"]["linear"] == run.result["scores_by_pooling"][pooling]["linear"]
    folder = pmae.export(run, tmp_path / "model")
    described = json.loads((folder / "config.json").read_text())
    assert described["model_args"]["global_pool"] == {"cls": "token", "mean": "avg"}[pooling]
    theirs = by_timm(folder, [tmp_path / "set" / name for name in names])
    np.testing.assert_allclose(theirs, pmae.embed(run, tmp_path / "set")["embeddings"], atol=1e-4)


def test_export_refuses_what_timm_cannot_express_and_what_is_not_its_own(
    run, npz, tmp_path, capsys
):
    released = pmae.pretrain(npz, out=tmp_path / "run", **TINY, normalise="pixel")
    assert "each pixel" in refused(capsys, "export", released.folder, "--out", tmp_path / "model")
    assert not (tmp_path / "model").exists()
    (tmp_path / "README.md").write_text("mine")
    assert "README.md" in refused(capsys, "export", run.folder, "--out", tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"
    assert pmae.export(run, tmp_path / "model") == pmae.export(run, tmp_path / "model")


def test_evaluate_repeats_the_scores_and_probes_other_sets(copy, tmp_path, monkeypatch):
    before = copy.result_path.read_bytes()
    monkeypatch.chdir(tmp_path)
    assert pmae.evaluate(copy)["scores"] == copy.result["scores"]
    other = save(tmp_path / "grey.npz", arrays((80, 20, 20), classes=4, size=40, channels=1))
    assert cli("evaluate", copy.folder, "--dataset", other.name) == 0
    (path,) = copy.evaluations_folder.glob("grey-*.json")
    record = json.loads(path.read_text())
    assert record["baselines"]["majority"]["test"] == 25 and record["scores"]["linear"]["test"] > 60
    assert record["pretrained_on"]["name"] == "stripes" and copy.result_path.read_bytes() == before


def test_pretraining_can_start_from_an_earlier_run(run, tmp_path, capsys):
    other = save(tmp_path / "other.npz", arrays((70, 20, 20), size=40, channels=1))
    still = {"lr": 1e-30, "muon_lr": 1e-30, "masking": "patch", "seed": 5}
    second = pmae.pretrain(other, out=tmp_path / "b", preset="smoke", init_from=run, **still)
    torch.testing.assert_close(second.encoder().state_dict(), run.encoder().state_dict())
    assert second.preprocessing == run.preprocessing
    words = ["pretrain", "--dataset", other, "--out", tmp_path / "c", "--init-from", run.folder]
    assert "need 1" in refused(capsys, *words, "--depth", 3)
    assert cli(*words, *TINY_FLAGS) == 0


FAST = {"epochs": 8, "batch_size": 16, "base_lr": 0.1, "crop_area": 0.9, "device": "cpu"}


def test_finetuning_trains_the_encoder_and_writes_a_timm_classifier(copy, tmp_path):
    names = class_folders(tmp_path / "set", ("a", "b", "c"), each=40)
    flags = [word for k, v in FAST.items() for word in ("--" + k.replace("_", "-"), v)]
    assert cli("finetune", copy.folder, "--dataset", tmp_path / "set", *flags) == 0
    (folder,) = copy.finetune_folder.iterdir()
    entry = pmae.finetune(copy, tmp_path / "set", **FAST)["scores"]["finetune"]
    assert entry["test"] > 80 and entry["val"] == max(entry["val_by_epoch"])
    test = pmae.embed(copy, tmp_path / "set", split="test")
    answers = by_timm(folder, [tmp_path / "set" / path for path in test["paths"]]).argmax(axis=1)
    assert 100 * np.mean(answers == test["labels"]) == pytest.approx(entry["test"], abs=1e-3)
    tuned = timm.create_model(f"local-dir:{folder}", pretrained=True)
    assert tuned.pretrained_cfg["label_names"] == sorted(set(names.values()))
    assert not torch.equal(
        tuned.blocks[0].attn.qkv.weight, copy.encoder().blocks[0].attn.qkv.weight
    )


def test_finetuning_resumes_to_the_same_weights(copy, run, tmp_path, monkeypatch):
    train_step, steps = FineTuner.train_step, []

    def interrupted(tuner, step):
        steps.append(step)
        if len(steps) == 13:
            raise KeyboardInterrupt
        train_step(tuner, step)

    whole = pmae.Run(shutil.copytree(run.folder, tmp_path / "whole"))
    pmae.finetune(whole, **FAST)
    monkeypatch.setattr(FineTuner, "train_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pmae.finetune(copy, **FAST)
    pmae.finetune(copy, **FAST)
    assert steps[12:14] == [12, 10]
    first, second = (
        next(r.folder.glob("finetune/*/checkpoint.safetensors")) for r in (copy, whole)
    )
    assert first.read_bytes() == second.read_bytes()


def test_finetuning_starts_from_a_linear_probe(copy):
    record = pmae.finetune(copy, epochs=1, base_lr=1e-30)
    assert record["scores"]["finetune"]["test"] > 90
    record["scores"]["finetune"]["val"] = 50.0
    assert "below the linear probe" in summary(record)


def test_finetuning_with_several_labels_an_image(copy, tmp_path):
    content = {
        k: np.tri(3, dtype=int)[v[:, 0], 1:] if "labels" in k else v for k, v in arrays().items()
    }
    record = pmae.finetune(copy, save(tmp_path / "multi.npz", content), **FAST)
    assert record["metric"] == "auc" and record["scores"]["finetune"]["test"] > 80


def test_each_layer_down_is_tuned_more_slowly(run):
    model = run.encoder()
    model.reset_classifier(3)
    groups = layerwise_optimiser(model, FinetuneConfig()).param_groups
    rates = {weight: group["lr"] for group in groups for weight in group["params"]}
    layers = [model.head, model.blocks[0].mlp.fc1, model.patch_embed.proj]
    assert [rates[layer.weight] for layer in layers] == pytest.approx([4e-3, 3e-3, 2.25e-3])
    with pytest.raises(PmaeError, match="fixed by training"):
        pmae.finetune(run, width=48)
