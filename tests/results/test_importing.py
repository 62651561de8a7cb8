"""A small MAE that `transformers` saved, as the start of a second stage."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import refused, stripes
from PIL import Image

import pmae
from pmae.model import Autoencoder
from pmae.results.importing import open_start


def test_the_output_is_that_of_transformers(saved):
    theirs, start = saved[0], open_start(str(saved[1]))
    ours, images, noise = Autoencoder(start.config, 3), torch.randn(3, 3, 16, 16), torch.rand(3, 16)
    start.checkpoint.load_weights(ours, "model.")
    expected = theirs(images, noise=noise).logits
    found = ours(images, noise.argsort(dim=1)[:, :4])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_second_stage_takes_its_shape_scale_and_target(saved, npz, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: str(saved[1]))
    settings = {"preset": "smoke", "masking": "object", "probes": "linear", "lr": 1e-12}
    run = pmae.pretrain(npz, out="run", init_from="someone/mae", **settings)
    assert (run.config.width, run.config.patch, run.config.normalise_target) == (32, 4, False)
    assert run.preprocessing.mean == [0.1, 0.2, 0.3]
    torch.testing.assert_close(run.encoder().cls_token, saved[0].vit.embeddings.cls_token)


def test_what_is_no_mae_is_refused(saved, npz, tmp_path, capsys, monkeypatch):
    def start(name):
        return refused(capsys, "pretrain", "--dataset", npz, "--init-from", name, "--out", "run")

    monkeypatch.chdir(tmp_path)
    assert "nobody/mae is not a folder" in start("nobody/mae")
    folder = shutil.copytree(saved[1], tmp_path / "runs/mae")
    assert "is not a run" in start("runs/typo")
    (folder / "model.safetensors").write_bytes(b"cut")
    assert "model.safetensors" in start("runs/mae")
    (folder / "config.json").write_text(json.dumps({"model_type": "vit"}))
    assert "holds no MAE" in start("runs/mae") and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("file", "changes", "outcome"),
    [
        ("preprocessor_config", {"do_normalize": False}, ([0] * 3, [1] * 3)),
        (
            "preprocessor_config",
            {"image_mean": 51, "image_std": 102, "do_rescale": False},
            ([0.2] * 3, [0.4] * 3),
        ),
        ("preprocessor_config", {"image_mean": [0.1, 0.2]}, "2 values for 3 channels"),
        ("config", {"decoder_intermediate_size": 2048}, "decoder_intermediate_size"),
    ],
)
def test_its_own_processor_and_shapes_are_followed_or_named(
    file, changes, outcome, saved, tmp_path
):
    path = shutil.copytree(saved[1], tmp_path / "mae") / f"{file}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    if isinstance(outcome, str):
        with pytest.raises(pmae.PmaeError, match=outcome):
            open_start(str(path.parent)).preprocessing.as_dict()
    else:
        found = open_start(str(path.parent)).preprocessing
        assert (found.mean, found.std) == outcome


def test_inpainting_is_that_of_transformers_and_blind_to_the_object(saved, run):
    theirs, folder = saved
    pixels, mask = stripes([1])[0], np.zeros((16, 16), bool)
    mask[1, 1] = mask[5, 6] = True  # patches 0 and 5
    found = np.asarray(pmae.inpaint(folder, Image.fromarray(pixels), mask))
    mean, std = torch.tensor([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])
    given = ((torch.tensor(pixels) / 255 - mean) / std).permute(2, 0, 1)[None]
    with mock.patch.object(theirs.config, "mask_ratio", 2 / 16), torch.no_grad():
        output = theirs(given, noise=torch.eye(16)[[0]] + torch.eye(16)[[5]])
    painted = (theirs.unpatchify(output.logits)[0].permute(1, 2, 0) * std + mean).clamp(0, 1)
    where = np.kron(output.mask.view(4, 4).numpy(), np.ones((4, 4))).astype(bool)
    np.testing.assert_allclose(found, np.where(where[..., None], 255 * painted, pixels), atol=0.6)

    changed = pixels.copy()
    changed[:8, :8] = 0
    boxed = [pmae.inpaint(folder, Image.fromarray(p), mask, box=True) for p in (pixels, changed)]
    assert boxed[0] == boxed[1]
    larger = pmae.inpaint(folder, Image.new("L", (50, 30)), np.eye(30, 50))
    assert larger.size == (50, 30)
    for model, bad, words in (
        (folder, mask[1:], "as the image"),
        (folder, 0 * mask, "no patch"),
        (run, mask, "has not learnt"),
    ):
        with pytest.raises(pmae.PmaeError, match=words):
            pmae.inpaint(model, Image.fromarray(pixels), bad)
