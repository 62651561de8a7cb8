"""A run answers for new images as the classifier that it scored did."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from helpers import TINY, arrays, class_folders, cli, noise_files, refused, save
from PIL import Image

import pmae
from pmae.commands.planning import plan
from pmae.config import WIDE_POOLINGS
from pmae.training.step import Trainer

CLASSES = ("=1+1", "path", "é")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    class_folders(root / "set", CLASSES, each=50)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pmae.results.report.write_report", lambda *args: None)
        pmae.pretrain(root / "set", out=root / "run", pooling="search", **TINY)
    return root


@pytest.fixture
def copy(project, tmp_path):
    return pmae.Run(shutil.copytree(project / "run", tmp_path / "run"))


def accuracy_on_test(run, table):
    held = pd.read_csv(run.predictions_path).query("split == 'test'").path.str.lstrip("'")
    rows = table.set_index("path").loc[held]
    return 100 * np.mean(rows.prediction == rows.index.str.split("/").str[0])


def test_predictions_are_those_that_were_scored(project, copy, tmp_path):
    noise_files(tmp_path / "new/train", [f"{i}.png" for i in range(9)])
    class_folders(tmp_path / "new/car", CLASSES, each=10, seed=9)
    assert cli("predict", copy.folder, tmp_path / "new", "--out", tmp_path / "p.csv") == 0
    table = pd.read_csv(tmp_path / "p.csv")
    assert [*table] == [
        "path",
        "prediction",
        "confidence",
        "unfamiliar",
        "'=1+1",
        "class path",
        "é",
    ]
    np.testing.assert_allclose(table.iloc[:, 4:].sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(table.iloc[:, 4:].max(axis=1), table.confidence)
    assert table.unfamiliar[30:].mean() > 0.6 and table.unfamiliar[:30].mean() < 0.2
    own, held = pmae.predict(copy, project / "set"), pd.read_csv(copy.predictions_path)
    assert accuracy_on_test(copy, own) == pytest.approx(
        copy.result["scores"]["linear"]["test"], abs=1e-3
    )
    confidence = own.set_index("path").confidence[held.path.str.lstrip("'")]
    np.testing.assert_allclose(confidence, held.confidence, atol=1e-4)


def test_a_finetuned_classifier_can_be_chosen(project, copy, tmp_path, capsys):
    words = "predict", copy.folder, project / "set", "--out", tmp_path / "p.csv"
    assert "pmae finetune" in refused(capsys, *words, "--classifier", "finetuned")
    record = pmae.finetune(copy, epochs=1, base_lr=0.3, batch_size=16)
    (folder,) = copy.finetune_folder.iterdir()
    pmae.finetune(copy, epochs=1)
    assert "--source" in refused(capsys, *words, "--classifier", "finetuned")
    table = pmae.predict(copy, project / "set", classifier="finetuned", source=folder)
    assert accuracy_on_test(copy, table) == pytest.approx(
        record["scores"]["finetune"]["test"], abs=1e-3
    )


def test_a_run_with_no_stored_classifier_fits_it_again(project, copy):
    expected = pmae.predict(copy, project / "set")
    copy.classifier_path.unlink()
    pd.testing.assert_frame_equal(pmae.predict(copy, project / "set"), expected, atol=1e-4)


def test_several_labels_each_have_their_probability(tmp_path):
    content = {
        k: np.tri(3, dtype=int)[v[:, 0]] if "labels" in k else v for k, v in arrays().items()
    }
    run = pmae.pretrain(path := save(tmp_path / "a.npz", content), out=tmp_path / "run", **TINY)
    assert np.mean(pmae.predict(run, path).prediction == ["0", "0|1", "0|1|2"] * 50) > 0.8


def test_a_public_encoder_is_a_baseline_and_a_classifier(project, copy, tmp_path, capsys):
    torch.manual_seed(0)
    timm.models._hub.save_for_hf(
        timm.create_model("test_resnet"), tmp_path, safe_serialization=True
    )
    assert "list_pretrained" in refused(
        capsys, "evaluate", copy.folder, "--compare", "no_such_model"
    )
    record = pmae.evaluate(copy, compare=f"local-dir:{tmp_path}", compare_size=32)
    assert record["compare"]["verdict"]["against"] in ("public", "edges_joined")
    assert set(record["label_curve"]["balanced_accuracy"]) == {
        "linear",
        "public",
        "joined",
        "edges_joined",
    }
    for name, entry in (
        ("public", record["baselines"]["public"]),
        ("joined", record["compare"]["joined"]),
    ):
        table = pmae.predict(copy, project / "set", classifier=name)
        assert accuracy_on_test(copy, table) == pytest.approx(entry["test"], abs=1e-3)


@pytest.mark.parametrize("pooling", WIDE_POOLINGS)
def test_the_card_says_how_to_get_what_timms_output_lacks(pooling, project, tmp_path):
    run = pmae.pretrain(
        project / "set",
        out=tmp_path / "run",
        pooling=pooling,
        probes="linear",
        **TINY | {"patch_size": 4},
    )
    card = (pmae.export(run, tmp_path / "model") / "README.md").read_text()
    model = timm.create_model(f"local-dir:{tmp_path / 'model'}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    embedded = pmae.embed(run, project / "set")
    t = model.forward_features(transform(Image.open(project / "set" / embedded["paths"][0]))[None])
    code = re.search("lacks .* their vector is `(.*?)`", card)[1]
    vector = eval(code, {"torch": torch, "model": model, "t": t[:, 1:].detach()})[0]
    np.testing.assert_allclose(vector, embedded["embeddings"][0, : len(vector)], atol=1e-4)
    assert (len(vector) < embedded["embeddings"].shape[1]) == (
        "edge map" in card.split("## Use")[0]
    )


@pytest.mark.parametrize("preset", ["quick", "released"])
def test_a_run_of_an_earlier_preset_resumes_by_its_own_command(preset, npz, tmp_path, monkeypatch):
    small, step = {"epochs": 1, "probes": "linear", "patch_size": 8}, Trainer.train_step
    small |= {"preset": preset, "depth": 1, "decoder_depth": 1, "batch_size": 32}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setitem(pmae.presets.PRESETS, preset, pmae.presets.PRESETS[f"{preset}-1"])
        patch.setattr(Trainer, "train_step", lambda self: (step(self), 1 / 0))
        pmae.pretrain(npz, out=tmp_path, **small)
    earlier = plan(pmae.Config(dataset=npz, **small | {"preset": f"{preset}-1"})).keys
    for _ in range(2):
        assert pmae.pretrain(npz, out=tmp_path, **small).result["keys"] == earlier
    assert pmae.pretrain(npz, out=tmp_path, overwrite=True, **small).result["keys"] != earlier
