"""`segment` around a stand-in for SAM that finds the bright pixels, and around a tiny real one."""

import importlib
import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from helpers import TINY, blocks, cli, load, put, refused, save
from pycocotools.coco import COCO

import pmae

MASKS = blocks(40)
MASKS = MASKS[MASKS.any(axis=(1, 2))][:5] > 0


@pytest.fixture
def seen(monkeypatch):
    """The size of each image that the stand-in was shown. It is stopped at a `None`."""
    sizes = []

    def pipeline(image, **options):
        if sizes[-3:-2] == [None]:
            sizes.remove(None)
            raise KeyboardInterrupt
        sizes.append(image.size)
        bright = torch.tensor(np.asarray(image)[..., 0] > 127)
        return {"masks": [bright, torch.zeros_like(bright)], "scores": torch.tensor([0.9, 0.9])}

    pipeline.image_processor = SimpleNamespace(size={"longest_edge": 1024})
    importlib.import_module("transformers.pipelines")  # this replaces the module that is patched
    monkeypatch.setattr("transformers.pipeline", lambda *args, **options: pipeline)
    return sizes


@pytest.fixture
def folder(tmp_path):
    for index, mask in enumerate(MASKS):
        put(tmp_path / f"set/é {index % 2}/{index // 2}.png", (255 * mask).astype(np.uint8))
    return tmp_path / "set"


def test_pycocotools_and_training_read_what_was_found(folder, seen, tmp_path):
    out = pmae.segment(folder, model="a/sam", out=tmp_path / "masks.json")
    coco, data = COCO(out), load(folder, masks=out)
    np.testing.assert_array_equal(data.masks, data.images[..., 0] > 127)
    for annotation in coco.anns.values():
        row = data.paths.index(coco.imgs[annotation["image_id"]]["file_name"])
        np.testing.assert_array_equal(coco.annToMask(annotation), data.masks[row])
        assert annotation["area"] == data.masks[row].sum()
    assert len(coco.anns) == len(MASKS) and "Model-labelled" in coco.dataset["info"]["description"]
    assert pmae.pretrain(folder, out=tmp_path / "run", masks=out, masking="object", **TINY).finished


def test_an_arrays_masks_go_by_its_pixels_and_not_its_order(seen, tmp_path):
    images = (255 * MASKS[[0, 1, 2, 0]]).astype(np.uint8)
    out = tmp_path / "masks.json"
    pmae.segment(save(tmp_path / "a.npz", {"train_images": images}), model="a/sam", out=out)
    data = load(save(tmp_path / "b.npz", {"train_images": images[::-1]}), masks=out)
    np.testing.assert_array_equal(data.masks, images[::-1] > 0)
    assert len(seen) == 3


def test_it_resumes_and_then_segments_only_what_changed(folder, seen, tmp_path):
    command = "segment", folder, "--model", "a/sam", "--out", tmp_path / "masks.json"
    whole = pmae.segment(folder, model="a/sam", out=tmp_path / "whole.json").read_bytes()
    seen[:] = [None]
    assert cli(*command) == 130 and len(seen) == 2 and not (tmp_path / "masks.json").exists()
    with (tmp_path / "masks.json.unfinished").open("a") as journal:
        journal.write('{"file_name": "cut sh')
    assert cli(*command) == cli(*command) == 0 and len(seen) == len(MASKS)
    assert (tmp_path / "masks.json").read_bytes() == whole and not list(tmp_path.glob("*.unfini*"))
    put(
        folder / "é 0/0.png",
        np.full((1500, 3000), 60_000, np.uint16) * np.tri(1500, 3000, dtype="u2"),
    )
    assert cli(*command) == 0 and seen[len(MASKS) :] == [(1024, 512)]
    annotation = json.loads((tmp_path / "masks.json").read_text())["annotations"][0]
    assert annotation["segmentation"]["size"] == [1500, 3000]
    assert annotation["area"] == pytest.approx(1500**2 / 2, rel=0.01)


def test_another_file_is_not_replaced_unasked(folder, seen, tmp_path, capsys):
    out = pmae.segment(folder, model="a/sam", out=tmp_path / "masks.json")
    for content in (out.read_bytes(), b'{"images": []}', b"notes"):
        out.write_bytes(content)
        assert "--overwrite" in refused(capsys, "segment", folder, "--model", "b/sam", "--out", out)
        assert out.read_bytes() == content
    assert cli("segment", folder, "--model", "b/sam", "--out", out, "--overwrite") == 0
    assert json.loads(out.read_text())["info"]["model"] == "b/sam"


def test_a_model_that_is_not_there_is_named(folder, tmp_path, capsys):
    command = "segment", folder, "--model", tmp_path / "absent", "--out", tmp_path / "masks.json"
    assert "absent" in refused(capsys, *command) and not list(tmp_path.glob("masks*"))


def test_the_real_pipeline_with_a_tiny_untrained_sam(folder, tmp_path):
    torch.manual_seed(0)
    shape = {"image_size": 64, "patch_size": 16}
    vision = {"hidden_size": 16, "output_channels": 32, "num_pos_feats": 16, "mlp_dim": 16}
    vision |= {"num_hidden_layers": 1, "num_attention_heads": 1, "global_attn_indexes": [0]}
    config = transformers.SamConfig(
        vision_config=shape | vision | {"initializer_range": 0.02},
        prompt_encoder_config=shape | {"hidden_size": 32},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 16, "num_attention_heads": 1},
    )
    model = transformers.SamModel(config)
    torch.nn.init.ones_(model.mask_decoder.iou_prediction_head.proj_out.bias)
    model.save_pretrained(tmp_path / "sam")
    sizes = {"size": {"longest_edge": 64}, "pad_size": {"height": 64, "width": 64}}
    transformers.SamImageProcessor(**sizes).save_pretrained(tmp_path / "sam")
    settings = {"points": 2, "quality": 0, "stability": 0}
    coco = COCO(pmae.segment(folder, model=tmp_path / "sam", out=tmp_path / "m.json", **settings))
    assert {coco.annToMask(annotation).shape for annotation in coco.anns.values()} == {(16, 16)}
