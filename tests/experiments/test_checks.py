"""The two checks on our comparisons: scoring on cropped images, and training in bf16."""

import numpy as np
import pytest
import torch
from helpers import TINY, arrays, save

from pmae import Config
from pmae.commands.planning import plan
from pmae.data.preprocessing import Preprocessing, Subset
from pmae_experiments.diagnostics import Diagnostics
from pmae_experiments.diagnostics.crops import Cropped
from pmae_experiments.store import Store


def test_each_image_keeps_its_own_box_in_every_chunk(npz):
    data = plan(Config(**TINY, dataset=npz)).data
    given = data, data.splits["val"], Preprocessing.fit(data), torch.device("cpu")
    whole = torch.cat([*Subset(*given).chunks()])
    flipped = torch.arange(len(whole)) % 3 == 0
    boxes = torch.where(
        flipped[:, None], torch.tensor([0.0, 1, 1, -1]), torch.tensor([0.0, 0, 1, 1])
    )
    expected = torch.where(flipped[:, None, None, None], whole.flip(-1), whole)
    torch.testing.assert_close(torch.cat([*Cropped(*given, boxes).chunks(7)]), expected)


def test_whole_images_score_as_in_the_record_and_flips_hide_a_side(tmp_path):
    made = arrays((300, 60, 200), classes=2)
    for split in ("train", "val", "test"):  # the class is the side that is dark
        images = np.random.default_rng(0).integers(
            100, 200, made[f"{split}_images"].shape, np.uint8
        )
        images[:, :, :8] //= 4
        right = made[f"{split}_labels"].ravel() == 1
        images[right] = images[right, :, ::-1]
        made[f"{split}_images"] = images
    save(tmp_path / "sides.npz", made)
    config = Config(**TINY, dataset=tmp_path / "sides.npz", pooling="cls")
    store = Store(tmp_path / "results", tmp_path / "runs")
    record = store.obtain(config, exam=Diagnostics(("crops",))).record
    found, usual = (
        record["exam"]["crops"],
        record["baselines"] | {"encoder": record["scores"]["linear"]},
    )
    for name, scores in found.items():
        assert scores["whole"]["linear"] == pytest.approx(usual[name]["test"], abs=1e-3)
    assert found["encoder"]["whole"]["linear_sgd"] == record["scores"]["linear_sgd"]["test"]
    assert found["pixels"]["whole"]["linear"] == 100
    assert found["pixels"]["scored_on_crops"]["linear"] == pytest.approx(50, abs=12)


def test_both_chapters_run_on_other_images(npz, tmp_path, chapter):
    given = TINY | {"dataset": str(npz), "seeds": "[0]", "epochs": 4}
    assert "Scored on crops too" in chapter("cropped_scoring", given)["text/html"]
    assert "Fine-tuned" in chapter("precision", given)["text/html"]
    assert len([*tmp_path.glob("records/*/*-fp32.json")]) == 2  # probed, and fine-tuned
