"""Masks are found wherever they usually lie, and give the objects that a person would see."""

import numpy as np
import pytest
from helpers import TINY, load, noise_files, put, said
from PIL import Image

import pmae
from pmae import PmaeError


def square(number, value=255):
    mask = np.zeros((16, 16), np.uint8)
    mask[2:7, 1 + 3 * number : 4 + 3 * number] = value
    return mask


LAYOUTS = {
    "beside": ("{c}/{i}.png", "{c}/{i}_mask.png"),
    "Cellpose": ("{c}{i}_img.tif", "{c}{i}_masks.tif"),
    "each split": ("{s}/images/{i}.png", "{s}/masks/{i}.png"),
    "splits below": ("images/{s}/{i}.jpg", "labels/{s}/{i}.png"),
    "named splits": ("{s}_images/{i}.png", "{s}_masks/{i}.png"),
    "each class": ("{c}/images/{i}.png", "{c}/masks/{i}.png"),
    "subfolder": ("{c}/{i}.png", "{c}/masks/{i}.png"),
    "mirrored": ("images/{c}/{i}.png", "masks/{c}/{i}.png"),
    "CamVid": ("{s}/{i}.png", "{s}_labels/{i}_L.png"),
    "SegNet": ("{s}/{i}.png", "{s}annot/{i}.png"),
    "ISIC": ("Input/{c}{i}.jpg", "Task1_GroundTruth/{c}{i}_segmentation.png"),
    "each sample": ("{c}{i}/images/{c}{i}.png", "{c}{i}/masks/nucleus.png"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_image_gets_its_own_mask(layout, tmp_path):
    truth = {}
    for number in range(4):
        names = {"c": "ab"[number // 2], "s": ("train", "val")[number // 2], "i": number % 2}
        image, mask = (pattern.format(**names) for pattern in LAYOUTS[layout])
        noise_files(tmp_path, [image], seed=number)
        put(tmp_path / mask, square(number))
        truth[image] = square(number, 1).tolist()
    data = load(tmp_path)
    assert dict(zip(data.paths, data.masks.tolist(), strict=True)) == truth
    assert data.classes == (("a", "b") if "{c}/" in LAYOUTS[layout][0] else ())
    if layout in ("beside", "Cellpose"):
        assert np.array_equal(load(tmp_path, masks=tmp_path).masks, data.masks)


def test_a_folder_that_may_be_masks_or_a_class_needs_a_flag(tmp_path):
    noise_files(tmp_path, [f"scans/{i}.png" for i in range(4)])
    for number in range(4):
        put(tmp_path / f"outlines/{number}.png", square(number))
    with pytest.raises(PmaeError, match=r"--masks .*outlines or with --layout classes"):
        load(tmp_path)
    assert len(load(tmp_path, masks=tmp_path / "outlines").images) == 4
    assert len(load(tmp_path, layout="classes").images) == 8


def test_masks_with_other_names_than_their_images_are_left_out(tmp_path):
    noise_files(tmp_path, [f"leftImg8bit/{i}_leftImg8bit.png" for i in range(4)])
    for number in range(4):
        put(tmp_path / f"gtFine/{number}_gtFine_labelIds.png", square(number))
    data = load(tmp_path)
    assert len(data.images) == 4 and not data.classes and "no one image (4)" in said(data)


def with_mask(root, mask, size=16, name="masks/a.png", **options):
    noise_files(root, ["images/a.png", "images/b.png"], size)
    put(root / name, mask, **options)
    return root


def test_several_files_and_pages_are_merged(tmp_path):
    pages = [Image.fromarray(square(number)) for number in range(2)]
    with_mask(tmp_path, pages[0], name="masks/a_mask.tif", save_all=True, append_images=pages[1:])
    put(tmp_path / "masks/a_mask_1.png", np.dstack([0 * square(2)] * 3 + [square(2)]))
    put(tmp_path / "masks/stray.png", square(3))
    data = load(tmp_path)
    assert np.array_equal(data.masks[0], sum(square(n, n + 1) for n in range(3)))
    assert "no one image (1): masks/stray.png" in said(data)


def test_a_whole_multiple_of_the_size_is_resized(tmp_path):
    data = load(with_mask(tmp_path, square(1).repeat(3, 0).repeat(3, 1)))
    assert np.array_equal(data.masks[0], square(1, 1))
    with pytest.raises(PmaeError, match="48×32") as raised:
        load(with_mask(tmp_path, square(1).repeat(2, 0).repeat(3, 1)))
    assert "EXIF" not in str(raised.value) and not load(tmp_path, skip_bad=True).masks.any()


def test_a_soft_edge_is_one_object(tmp_path):
    soft = Image.fromarray(square(1)).resize((64, 64), Image.Resampling.BILINEAR)
    data = load(with_mask(tmp_path, soft, 64))
    assert np.array_equal(data.masks[0], np.asarray(soft) > 127) and "soft edge" in said(data)


def test_a_trimap_needs_its_background(tmp_path):
    with_mask(tmp_path, 2 - square(1, 1) + square(2, 1))
    assert "--mask-background" in said(load(tmp_path))
    with pytest.raises(PmaeError, match="--mask-background 2,3"):
        pmae.pretrain(tmp_path, out=tmp_path / "run", masking="object", **TINY)
    assert np.array_equal(load(tmp_path, mask_background="2,3").masks[0], square(1, 1))


def test_an_outline_and_a_white_ground_can_be_named(tmp_path):
    assert "0,255" in said(load(with_mask(tmp_path, square(1, 7) + square(2))))
    assert np.array_equal(load(tmp_path, mask_background="0,255").masks[0], square(1, 1))
    with_mask(tmp_path, np.dstack([255 - square(1)] * 3))
    assert np.array_equal(load(tmp_path, mask_background="#ffffff").masks[0], square(1, 1))


def test_of_many_cells_the_largest_are_kept(tmp_path):
    widths = np.repeat([2, 4], [8, 12])
    cells = np.arange(1, 401, dtype=np.uint16).reshape(20, 20).repeat(widths, 0).repeat(widths, 1)
    data = load(with_mask(tmp_path, cells, 64))
    assert data.most_objects == 255 and data.masks[0, 16:, 16:].all() and "over 255" in said(data)
