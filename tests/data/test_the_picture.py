"""The model gets the picture that a person sees."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import TINY, class_folders, load, put, save

import pmae
from pmae import PmaeError
from pmae.checkpoint import write_tensors
from pmae.data.pixels import read_image
from pmae.scoring.public import _original

GREY = np.tile(np.arange(0, 256, 8, dtype=np.uint8), (32, 1))


@pytest.mark.parametrize("as_arrays", [False, True])
def test_all_of_a_wide_image_and_its_mask_is_seen_unless_a_crop_is_asked(as_arrays, tmp_path):
    images, masks = np.zeros((2, 3, 18, 32), np.uint8)
    images[:, :, :4], masks[:, :, :4] = np.array([200, 220, 240])[:, None, None], 1
    for index in range(3):
        put(tmp_path / f"set/images/{index}.png", images[index])
        put(tmp_path / f"set/masks/{index}.png", masks[index])
    arrays = {"train_images": images, "train_masks": masks}
    source = save(tmp_path / "a.npz", arrays) if as_arrays else tmp_path / "set"
    whole, cut = (load(source, image_size=16, centre_crop=crop) for crop in (False, True))
    np.testing.assert_array_equal(whole.masks > 0, whole.images[..., 0] > 100)
    assert whole.masks.any() and not cut.masks.any() and not cut.images.any()
    assert whole.fingerprint != cut.fingerprint


def test_a_run_of_the_last_release_resumes_with_its_central_square(tmp_path):
    for index, path in enumerate(class_folders(tmp_path / "set")):
        put(
            tmp_path / "set" / path,
            np.random.default_rng(index).integers(256, size=(16, 28), dtype="u1"),
        )
    run = pmae.pretrain(tmp_path / "set", out=tmp_path / "run", centre_crop=True, **TINY)
    header, keys = run.checkpoint.header, run.result["keys"]
    del header["preprocessing"]["crop"], header["preprocessing"]["as_released"]
    write_tensors(run.checkpoint_path, run.checkpoint.tensors, header)
    run.result_path.unlink()
    assert pmae.pretrain(tmp_path / "set", out=run, **TINY).result["keys"] == keys
    assert pmae.pretrain(tmp_path / "set", out=run, overwrite=True, **TINY).result["keys"] != keys


@pytest.mark.parametrize("trained_on", ["8", "16"])
def test_a_picture_is_the_same_in_8_and_16_bits(trained_on, tmp_path):
    images = (
        np.random.default_rng(0).integers(12, size=(6, 16, 16))
        + np.arange(3, 240, 40)[:, None, None]
    )
    for index, image in enumerate(images):
        put(tmp_path / f"8/{index}.png", image.astype(np.uint8))
        put(tmp_path / f"16/{index}.png", image.astype(np.uint16) * 257)
        put(tmp_path / f"12/{index}.png", image.astype(np.uint16) * 15)
    run = pmae.pretrain(tmp_path / trained_on, out=tmp_path / "run", **TINY)
    shallow, deep = (pmae.embed(run, tmp_path / bits)["embeddings"] for bits in ("8", "16"))
    np.testing.assert_allclose(deep, shallow, atol=1e-4)
    np.testing.assert_allclose(
        pmae.embed(run, tmp_path / "16/0.png")["embeddings"], deep[:1], atol=1e-4
    )
    np.testing.assert_allclose(_original(load(tmp_path / "16"), 0)[..., 0], images[0], atol=1e-3)
    if trained_on == "8":
        with pytest.raises(PmaeError, match="--white"):
            pmae.embed(run, tmp_path / "12")
        found = pmae.embed(run, tmp_path / "12", white=15 * 255)["embeddings"]
        np.testing.assert_allclose(found, shallow, atol=1e-4)


def test_a_tiffs_own_tags_are_followed(tmp_path):
    def read(name):
        return read_image(tmp_path / name, 32).pixels

    tifffile.imwrite(tmp_path / "white.tif", GREY.astype("u2") * 257, photometric="miniswhite")
    np.testing.assert_array_equal(read("white.tif")[..., 0] / 257, 255 - GREY)
    for options in ({}, {"photometric": "miniswhite"}):
        with tifffile.TiffWriter(tmp_path / "thumb.tif") as file:
            file.write(GREY[::4, ::4], subfiletype=1, metadata=None, **options)
            file.write(GREY, metadata=None, **options)
        np.testing.assert_array_equal(read("thumb.tif")[..., 0], 255 - GREY if options else GREY)
    planes, table = np.stack([GREY, GREY.T, 255 - GREY, GREY.T // 2]), np.zeros((3, 256), "u2")
    tifffile.imwrite(
        tmp_path / "ij.tif", planes, imagej=True, metadata={"axes": "CYX"}, colormap=table
    )
    tifffile.imwrite(tmp_path / "four.tif", np.moveaxis(planes, 0, 2))
    for name in ("ij.tif", "four.tif"):
        np.testing.assert_array_equal(read(name), np.moveaxis(planes, 0, 2))
    tifffile.imwrite(tmp_path / "bare.tif", GREY.astype("u2"), metadata=None)
    with (
        tifffile.TiffFile(tmp_path / "bare.tif") as file,
        Path(file.filehandle.path).open("r+b") as raw,
    ):
        raw.seek(file.pages[0].tags["PhotometricInterpretation"].offset)
        raw.write((263).to_bytes(2, "little"))
    np.testing.assert_array_equal(read("bare.tif")[..., 0], GREY)


def test_a_folder_that_only_has_a_mask_folders_name(tmp_path):
    class_folders(tmp_path, ("photo", "poster"))
    for index in range(5):
        put(tmp_path / f"manual/page{index}.png", np.uint8(255) * np.tri(16, k=index, dtype="u1"))
    with pytest.raises(PmaeError, match="--layout classes"):
        load(tmp_path)
    assert "manual" in load(tmp_path, layout="classes").classes
    assert len(load(tmp_path, layout="flat").images) == 25


@pytest.mark.parametrize(("name", "words"), [("a.zip", "Unpack it"), ("a.npy", "a .npy file")])
def test_a_sound_file_of_another_kind_is_not_called_damaged(name, words, tmp_path):
    np.save(tmp_path / "a.npy", GREY)
    shutil.make_archive(tmp_path / "a", "zip", tmp_path, "a.npy")
    with pytest.raises(PmaeError, match=words):
        load(tmp_path / name)
