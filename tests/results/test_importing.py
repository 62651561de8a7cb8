"""A small MAE that `transformers` saved, as the start of a second stage."""

import json
import shutil

import pytest
import torch
from helpers import refused
from transformers import ViTImageProcessor, ViTMAEConfig, ViTMAEForPreTraining

import pmae
from pmae.model import Autoencoder
from pmae.results.importing import open_start


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 128, "num_hidden_layers": 2}
    shape |= {"num_attention_heads": 2}
    shape |= {f"decoder_{name}": value // 2 for name, value in shape.items()}
    config = ViTMAEConfig(**shape, image_size=16, patch_size=4, layer_norm_eps=1e-6)
    theirs, folder = ViTMAEForPreTraining(config).eval(), tmp_path_factory.mktemp("mae")
    type(theirs.decoder).initialize_weights(theirs.decoder, 16)  # or its position codes are zeros
    with torch.no_grad():
        for weight in (weight for weight in theirs.parameters() if weight.requires_grad):
            weight.add_(0.2 * torch.randn_like(weight))
    theirs.save_pretrained(folder)
    ViTImageProcessor(image_mean=[0.1, 0.2, 0.3], image_std=[0.4, 0.5, 0.6]).save_pretrained(folder)
    return theirs, folder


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
