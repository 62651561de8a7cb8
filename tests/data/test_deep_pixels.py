"""Files of instruments: the values that were written come out, on one scale."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import TINY, class_folders, load, put, said
from PIL import Image, ImageOps

import pmae
from pmae import PmaeError
from pmae.data.imageset import pixel_digest
from pmae.training import loop
from pmae.training.step import Trainer

GREY = {"photometric": "minisblack"}
KINDS = {
    "12-bit colour": ("u2", 3, {"photometric": "rgb"}),
    "planar": ("u2", 3, {"photometric": "rgb", "planarconfig": "separate"}),
    "big-endian": ("i2", 1, {"byteorder": ">", "compression": "zlib"}),
    "int8": ("i1", 1, {}),
    "uint32": ("u4", 1, {"compression": "lzw"}),
    "float64": ("f8", 1, {"compression": "zstd"}),
    "float16 bands": ("f2", 5, GREY | {"planarconfig": "contig", "tile": (16, 16)}),
    "16 bands": ("u2", 16, GREY | {"planarconfig": "separate"}),
    "near infrared": ("u1", 4, {"photometric": "rgb", "extrasamples": ["unspecified"]}),
    "four deep": ("u2", 4, {"photometric": "rgb"}),
    "two bands": ("u1", 2, GREY | {"planarconfig": "contig", "extrasamples": ["unspecified"]}),
    "ImageJ": ("u2", 2, {"imagej": True, "metadata": {"axes": "CYX"}}),
    "bare array": ("f4", 6, {}),
    "webp": ("u1", 3, {"compression": "webp"}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_tiff_gives_its_values(kind, tmp_path):
    dtype, channels, options = KINDS[kind]
    low, high = {"u1": (0, 255), "i1": (-99, 99), "u2": (0, 4095), "u4": (0, 4e9)}.get(
        dtype, (-900, 900)
    )
    values = np.random.default_rng(0).uniform(low, high, (32, 32, channels)).astype(dtype)
    planes = options.get("planarconfig") == "separate" or kind == "ImageJ"
    stored = values.transpose(2, 0, 1) if planes else values.squeeze()
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    data = load(tmp_path)
    black, white = data.levels or (0, 255)
    np.testing.assert_allclose(
        data.images[0], (values.astype(float) - black) * 255 / (white - black), atol=1e-3
    )
    assert data.images.max() > 250


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_that_pillow_reads_rightly_keeps_its_digest(orientation, tmp_path):
    values = np.random.default_rng(0).integers(256, size=(16, 24, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = orientation
    put(tmp_path / "a.tif", values, exif=exif)
    put(tmp_path / "b.tif", values[..., 0].astype(np.uint16) * 9)
    upright = ImageOps.exif_transpose(Image.open(put(tmp_path / "c.png", values, exif=exif)))
    expected = np.asarray(upright), values[..., 0].astype(np.float32) * 9, np.asarray(upright)
    assert load(tmp_path).digests.tolist() == list(map(pixel_digest, expected))


def test_a_stack_gives_the_channels_of_its_first_image(tmp_path):
    values = np.random.default_rng(0).integers(256, size=(3, 2, 16, 16), dtype=np.uint8)
    tifffile.imwrite(tmp_path / "a.ome.tif", values, metadata={"axes": "ZCYX"}, **GREY)
    data = load(tmp_path)
    assert np.array_equal(data.images[0], values[0].transpose(1, 2, 0)) and "pages" in said(data)


@pytest.mark.parametrize("channels", [2, 3])
def test_a_deep_png_keeps_its_levels(channels, tmp_path):
    ramp = np.arange(0, 4096, 4, dtype=np.uint16).reshape(32, 32)
    (tmp_path / "a.png").write_bytes(
        imagecodecs.png_encode(np.dstack([ramp, ramp.T, ramp][:channels]))
    )
    assert len(np.unique(load(tmp_path).images[..., 0])) == 1024


def test_many_bad_files_make_a_short_message(tmp_path):
    for index in range(300):
        tifffile.imwrite(
            tmp_path / f"{index}.tif", np.zeros((17, 20, 20), "u2"), planarconfig="separate"
        )
    with pytest.raises(PmaeError, match=r"290 more \(has 17 channels") as raised:
        load(tmp_path)
    assert len(str(raised.value)) < 500


def test_files_must_agree_in_their_bands(tmp_path):
    for count in (3, 5):
        tifffile.imwrite(
            tmp_path / f"{count}.tif",
            np.ones((count, 16, 16), "u2"),
            planarconfig="separate",
            **GREY,
        )
    with pytest.raises(PmaeError, match=r"3 channels in 3\.tif; 5 channels in 5\.tif"):
        load(tmp_path)


@pytest.mark.parametrize("missing", [np.nan, np.finfo("f4").min, -9999, 777])
def test_no_data_does_not_flatten_the_set(missing, tmp_path):
    for index, values in enumerate(np.random.default_rng(0).random((5, 16, 16), "f4")):
        values[0, 0] = missing if index == 3 else 0
        tifffile.imwrite(tmp_path / f"{index}.tif", values)
    assert "(1): 3.tif" in said(load(tmp_path))
    data = load(tmp_path, **{"no_data": 777} if missing == 777 else {})
    assert data.levels == pytest.approx((0, 1), abs=0.01)


def test_a_picture_in_the_alpha_channel_is_laid_on_white(tmp_path):
    ink = np.zeros((16, 16, 4), np.uint8)
    ink[4:9, :, 3] = 255
    put(tmp_path / "a.png", ink)
    assert np.array_equal(load(tmp_path).images[0, ..., 0], 255 - ink[..., 3])


def deep_files(folder, top, count=1):
    for index, values in enumerate(np.random.default_rng(top).integers(top, size=(count, 16, 16))):
        put(folder / f"{top}-{index}.tif", values.astype(np.uint16))


def test_a_vector_depends_on_its_image_alone(run, tmp_path):
    deep_files(tmp_path, 1000, 20)
    alone = pmae.embed(run, tmp_path, white=65535)["embeddings"]
    deep = pmae.pretrain(tmp_path, out=tmp_path / "run", **TINY)
    deep_files(tmp_path, 60_000)
    np.testing.assert_allclose(pmae.embed(run, tmp_path)["embeddings"][:20], alone, atol=1e-5)
    assert "outside the run's scale (1): 60000-0.tif" in said(deep.read(deep.configure(None)))


@pytest.mark.parametrize("deep", [True, False])
def test_a_resumed_run_keeps_its_scale_and_channels(deep, tmp_path, monkeypatch):
    for top in (2000, 3000) if deep else ():
        deep_files(tmp_path / f"set/train/{top}", top, 10)
    if not deep:
        class_folders(tmp_path / "set/train", channels=1)
    settings, step = TINY | {"epochs": 4, "probes": "linear"}, Trainer.train_step
    whole = pmae.pretrain(tmp_path / "set", out=tmp_path / "whole", **settings)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop, "CHECKPOINT_EVERY", 0)
        patch.setattr(Trainer, "train_step", lambda self: (1 / (self.step - 2), step(self)))
        pmae.pretrain(tmp_path / "set", out=tmp_path / "run", **settings)
    deep_files(tmp_path / "set/test", 65_000)
    class_folders(tmp_path / "set/test", flat=True, each=1)
    resumed = pmae.pretrain(tmp_path / "set", out=tmp_path / "run", **settings)
    assert resumed.result["loss_curve"] == whole.result["loss_curve"]
