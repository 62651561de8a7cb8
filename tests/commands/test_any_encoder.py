"""`probe`, the export of a whole classifier, and `read_records`."""

import re
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from helpers import TINY, class_folders, cli, put, refused, snapshot, stripes
from PIL import Image
from torch import nn

import pmae
from pmae.bases import PCA

FAST = {"probe_epochs": 2, "image_size": 32}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    class_folders(root / "set", ("a", "b", "c"), each=40)
    for index, (height, width) in enumerate([(16, 16), (37, 21), (20, 64), (9, 9), (130, 100)]):
        picture = Image.fromarray(stripes([index % 3], seed=index)[0]).resize((width, height))
        put(root / f"new/{index}.png", picture)
    torch.manual_seed(0)
    model = timm.create_model("test_resnet")
    for norm in (m for m in model.modules() if isinstance(m, nn.BatchNorm2d)):
        nn.init.uniform_(norm.weight, 0.5, 1.5), nn.init.normal_(norm.running_mean, std=0.2)
    timm.models._hub.save_for_hf(model, root / "public", safe_serialization=True)
    return root


def assert_the_export_answers_as_predict(run, images, folder, **chosen):
    """By the code of its own card."""
    card = (pmae.export(run, folder, **chosen) / "README.md").read_text()
    code, table = (
        re.findall(r"```python\n(.*?)```", card, re.S)[-1],
        pmae.predict(run, images, **chosen),
    )
    for _, row in table.iterrows():
        exec(
            code.replace("FOLDER", str(folder)).replace("IMAGE", str(images / row.path)),
            found := {},
        )
        np.testing.assert_allclose(found["probabilities"], row.iloc[4:].astype(float), atol=3e-3)
        assert found["answer"] == row.prediction
    return code


@pytest.mark.report
def test_a_timm_model_gets_the_usual_run(project, tmp_path, capsys):
    words = "probe", project / "set", "--encoder", project / "public", "--out", tmp_path / "run"
    assert cli(*words, "--image-size", 32) == 0 and "its baselines" in capsys.readouterr().out
    run = pmae.Run(tmp_path / "run")
    assert run.result["scores"]["linear"]["test"] > 80 and "frozen" in run.report_path.read_text()
    assert set(run.result["baselines"]) == {"majority", "pixels", "edges"}
    assert pmae.evaluate(run)["scores"]["linear"] == run.result["scores"]["linear"]
    before = snapshot(run.folder)
    assert cli(*words, "--image-size", 32) == 0 and "--overwrite" in refused(capsys, *words)
    assert (
        "pmae pretrain" in refused(capsys, "finetune", run.folder)
        and snapshot(run.folder) == before
    )
    assert_the_export_answers_as_predict(run, project / "new", tmp_path / "model")
    model = timm.create_model(f"local-dir:{tmp_path / 'model'}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    found = pmae.embed(run, project / "new")
    images = torch.stack([transform(Image.open(project / "new" / p)) for p in found["paths"]])
    np.testing.assert_allclose(found["embeddings"], model(images).detach(), atol=1e-4)


def test_an_export_scores_as_its_run_did(run, npz, tmp_path):
    again = pmae.probe(npz, pmae.export(run, tmp_path / "model"), out=tmp_path / "run").result
    for name in ("val", "test", "C"):
        assert again["scores"]["linear"][name] == run.result["scores"]["linear"][name]


def test_a_module_is_kept_without_its_code_and_left_as_it_was(project, tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 16, 5), nn.BatchNorm2d(16), nn.ReLU())
    run = pmae.probe(project / "set", module, out=tmp_path / "run", mean=0, std=1, probe_epochs=2)
    assert module.training and not module[1].num_batches_tracked
    found = pmae.embed(run.folder, project / "set")
    pixels = torch.tensor(np.asarray(Image.open(project / "set" / found["paths"][0]))) / 255
    expected = module.eval()(pixels.permute(2, 0, 1)[None]).mean(dim=(0, 2, 3))
    np.testing.assert_allclose(found["embeddings"][0], expected.detach(), atol=1e-5)
    assert_the_export_answers_as_predict(run, project / "new", tmp_path / "model")
    with pytest.raises(pmae.PmaeError, match="fails on images"):
        pmae.probe(project / "set", nn.Linear(5, 5), out=tmp_path / "other")


@pytest.mark.parametrize("kind", ["linear", "finetuned", "joined"])
def test_each_classifier_is_exported_whole(kind, project, tmp_path):
    compare = {"compare": project / "public", "compare_size": 32} if kind == "joined" else {}
    settings = TINY | compare | {"pooling": "grid-edges", "patch_size": 4}
    run = pmae.pretrain(project / "set", out=tmp_path / "run", **settings)
    if kind == "finetuned":
        pmae.finetune(run, epochs=1)
    code = assert_the_export_answers_as_predict(
        run, project / "new", tmp_path / "m", classifier=kind
    )
    if kind == "linear":
        code = code.replace("FOLDER", str(tmp_path / "m")).replace(
            "IMAGE", str(project / "new/1.png")
        )
        barred = "import sys; sys.modules.update(pmae=None, timm=None)\n"
        subprocess.run([sys.executable, "-c", barred + code], check=True)


def test_a_classifier_of_deep_grey_images_is_exported(tmp_path):
    for index, image in enumerate(stripes(np.arange(60) % 2, size=20, channels=1)):
        put(tmp_path / f"set/{index % 2}/{index}.png", image[..., 0].astype(np.uint16) * 15)
        put(tmp_path / f"new/{index % 3}.png", image[:17, :, 0].astype(np.uint16) * 15)
    run = pmae.pretrain(tmp_path / "set", out=tmp_path / "run", normalise="pixel", **TINY)
    assert_the_export_answers_as_predict(run, tmp_path / "new", tmp_path / "m", classifier="linear")


def test_a_run_opens_where_its_basis_is_not_registered(npz, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(pmae.maskings.BASES, "mine", PCA)
        expected = pmae.embed(pmae.pretrain(npz, out=tmp_path, masking="mine", **TINY), npz)
    np.testing.assert_array_equal(pmae.embed(tmp_path, npz)["embeddings"], expected["embeddings"])
    assert "by mine masking" in (pmae.export(tmp_path, tmp_path / "m") / "README.md").read_text()
    assert pmae.evaluate(tmp_path)["config"]["masking"] == "mine"


def test_records_and_runs_read_as_one_table(run, tmp_path, request):
    results = request.config.rootpath / "data/results"
    frame = pmae.read_records(results, run)
    assert len(frame) == len(list(results.glob("*/*.json"))) + 1 and frame.path.is_unique
    assert frame.iloc[-1].knn_val == run.result["scores"]["knn"]["val"]
    mae = frame.query(
        "dataset == 'cifar10' and epochs == 800 and kind == 'pretrain' and ratio == 0.8 and curve"
    )
    assert mae[["linear_test", "linear_mean_test", "edges_test"]].round(1).values.tolist() == [
        [71.0, 70.1, 63.4]
    ]
    assert pmae.read_records(tmp_path).linear_test.empty
