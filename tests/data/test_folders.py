import unicodedata

import numpy as np
import pytest
from helpers import TINY, TINY_FLAGS, class_folders, cli, load, named_labels, put, refused, stripes
from PIL import Image
from torchvision.transforms.functional import InterpolationMode, center_crop, resize

import pmae
from pmae import PmaeError
from pmae.data import decoding
from pmae.data.resize import Frame, fit


def gradient(size=32):
    ramp = np.linspace(0, 255, size).astype(np.uint8)
    return np.stack(np.broadcast_arrays(ramp[:, None], ramp[None, :], np.uint8(90)), axis=-1)


def by_path(data):
    return dict(zip(data.paths, data.images, strict=True))


def counts(data):
    return [len(rows) for rows in data.splits.values()]


def test_class_folders_with_odd_names_and_clutter(tmp_path):
    expected = class_folders(tmp_path, ("b cell", "éosinophile", "白"))
    extra = stripes([0, 0, 0], seed=5)
    for name, pixels in zip(("X.JPG", "deep/er/y.TIFF", "z z.WebP"), extra, strict=True):
        put(tmp_path / "b cell" / name, pixels)
        expected[f"b cell/{name}"] = "b cell"
    for name in (
        ".ipynb_checkpoints/a.png",
        "__MACOSX/b cell/a.png",
        "白/.ipynb_checkpoints/a.png",
    ):
        put(tmp_path / name, extra[0])
    for name in ("白/._a.png", ".DS_Store", "白/Thumbs.db", "README.md", "docs/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"\0\5\x16\7")
    (tmp_path / "白" / "loop").symlink_to(tmp_path)
    data = load(tmp_path)
    assert named_labels(data) == expected and data.classes == ("b cell", "éosinophile", "白")
    assert (
        counts(data) == [27, 3, 3] and "Skipped 9 " in data.notes[0] and ".png" not in data.notes[0]
    )


@pytest.mark.parametrize("val", ["val", "valid", "Validation"])
def test_split_folders_where_a_class_is_absent(val, tmp_path):
    class_folders(tmp_path / "zip" / "train", ("a", "b", "é"))
    class_folders(tmp_path / "zip" / val, (unicodedata.normalize("NFD", "é"),), each=4, seed=1)
    data = load(tmp_path)
    assert data.classes == ("a", "b", "é") and data.cut == ("test",) and counts(data) == [27, 4, 3]
    assert data.labels[data.splits["val"]].tolist() == [2] * 4


def test_valid_and_invalid_are_classes(tmp_path):
    class_folders(tmp_path, ("invalid", "valid"))
    assert load(tmp_path).classes == ("invalid", "valid")


def test_masks_beside_images_are_never_a_class(tmp_path):
    class_folders(tmp_path / "train", ("images", "masks"))
    assert all(path.startswith("train/images/") for path in load(tmp_path).paths)


def test_unlabelled_test_images_are_embedded_but_not_scored(tmp_path):
    class_folders(tmp_path / "train")
    class_folders(tmp_path / "test", flat=True, each=2, seed=1)
    data = load(tmp_path)
    assert (
        counts(data) == [16, 2, 2]
        and len(data.images) == 24
        and "4 images are in no split" in data.notes[-1]
    )


def test_a_flat_folder_trains_and_embeds_without_probes(tmp_path, capsys):
    names = class_folders(tmp_path / "flat", flat=True)
    assert (
        cli("pretrain", "--dataset", tmp_path / "flat", "--out", tmp_path / "run", *TINY_FLAGS) == 0
    )
    assert "no labels" in capsys.readouterr().out
    run = pmae.Run(tmp_path / "run")
    assert run.result["scores"] == {} and [
        run.result["data"][s] for s in ("train", "val", "test")
    ] == [20, 0, 0]
    embedded = pmae.embed(run, tmp_path / "flat")
    assert embedded["paths"].tolist() == list(names) and "labels" not in embedded
    assert "no labels" in refused(capsys, "evaluate", run.folder)


def test_one_picture_in_every_format(tmp_path):
    palette = Image.fromarray(gradient()).quantize(64)
    rgb = palette.convert("RGB")
    exact = {
        "rgb.png": rgb,
        "p.png": palette,
        "a.png": rgb.convert("RGBA"),
        "b.bmp": rgb,
        "t.tif": rgb,
    }
    exact |= {"cmyk.tif": rgb.convert("CMYK"), "g.gif": palette, "w.webp": rgb}
    for name, image in exact.items():
        put(tmp_path / name, image, lossless=True)
    put(tmp_path / "cmyk.jpg", rgb.convert("CMYK"), quality=98)
    for name, pixels in by_path(load(tmp_path)).items():
        assert np.abs(pixels - np.asarray(rgb, float)).mean() <= (0 if name in exact else 3), name


@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_grey_keeps_its_levels_on_one_scale_that_stays_with_the_run(white, tmp_path):
    ramp = np.linspace(0, white, 1024).astype(np.uint16).reshape(32, 32)
    put(tmp_path / "set" / "bright.png", ramp)
    put(tmp_path / "set" / "big-endian.tif", ramp.T.astype(">u2"))
    put(tmp_path / "set" / "eight.png", np.full((32, 32), 51, np.uint8))
    for folder in ("set", "dim"):
        put(tmp_path / folder / "dim.tif", ramp // 4)
    data = load(tmp_path / "set")
    images = {name: pixels[..., 0] / 255 for name, pixels in by_path(data).items()}
    assert data.channels == 1 and (np.diff(images["bright.png"].ravel()) > 0).all()
    np.testing.assert_allclose(images["big-endian.tif"].T, ramp / white, atol=1e-6)
    np.testing.assert_allclose(images["dim.tif"], ramp // 4 / white, atol=1e-6)
    np.testing.assert_allclose(images["eight.png"], 0.2, atol=1e-6)
    run = pmae.pretrain(tmp_path / "set", out=tmp_path / "run", **TINY)
    together, alone = (pmae.embed(run, tmp_path / name)["embeddings"] for name in ("set", "dim"))
    np.testing.assert_allclose(alone[0], together[data.paths.index("dim.tif")], atol=1e-5)


def test_the_channels_of_a_run_are_applied_to_other_folders(tmp_path):
    class_folders(tmp_path / "grey", flat=True, channels=1)
    class_folders(tmp_path / "mixed", flat=True, channels=1)
    put(tmp_path / "grey" / "z.png", Image.fromarray(gradient(16)).convert("L").convert("RGB"))
    put(tmp_path / "mixed" / "z.png", gradient(16))
    for name, channels, same in (("grey", 1, 21), ("mixed", 3, 20)):
        run = pmae.pretrain(tmp_path / name, out=tmp_path / f"{name}-run", **TINY)
        assert run.preprocessing.channels == channels
        grey, mixed = (pmae.embed(run, tmp_path / n)["embeddings"] for n in ("grey", "mixed"))
        assert (np.abs(grey - mixed).max(axis=1) < 0.01).sum() == same


def sideways(path, upright):
    exif = Image.Exif()
    exif[0x0112] = 6
    return put(
        path,
        np.rot90(upright).copy(),
        exif=exif,
        **({"quality": 98} if path.suffix == ".jpg" else {}),
    )


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_exif_orientation_is_applied_and_masks_must_match_it(suffix, tmp_path):
    upright = gradient(48)[:, :32]
    put(tmp_path / "images" / "plain.png", upright)
    sideways(tmp_path / "images" / f"turned{suffix}", upright)
    mask = np.zeros((48, 32), np.uint8)
    mask[:24] = 255
    put(tmp_path / "masks" / "turned_mask.png", mask)
    data = load(tmp_path)
    assert np.abs(data.images[0] - data.images[1].astype(float)).mean() < 2 and data.labels is None
    assert data.masks[1, :16].all() and data.masks.sum() == 16 * 32
    put(tmp_path / "masks" / "turned_mask.png", np.rot90(mask).copy())
    with pytest.raises(PmaeError, match=r"turned_mask.png \(48×32, and its upright image is 32×48"):
        load(tmp_path)


def test_any_size_is_resized_and_may_be_cut_to_the_centre(tmp_path):
    wide = np.zeros((3000, 4000, 3), np.uint8)
    wide[:, 300:3700] = (10, 200, 30)
    put(tmp_path / "photo.jpg", wide)
    put(tmp_path / "small.png", gradient(28))
    put(tmp_path / "tall.png", gradient(100)[:, :28])
    data = load(tmp_path, centre_crop=True)
    assert data.images.shape == (3, 32, 32, 3) and isinstance(data.images, np.memmap)
    assert np.abs(data.images[0] - np.array([10, 200, 30])).max() < 5
    assert load(tmp_path, image_size=44).size == 48


def test_all_bad_files_are_named_at_once_and_can_be_skipped(tmp_path, capsys):
    folder, bad = tmp_path / "set", ["cat/cut.jpg", "cat/cut.png", "dog/cut.tif", "dog/empty.png"]
    expected = class_folders(folder)
    for name in bad:
        whole = put(folder / name, stripes([0], size=64)[0]).read_bytes()
        (folder / name).write_bytes(b"" if "empty" in name else whole[: len(whole) // 2])
    (folder / "dog" / "gone.png").symlink_to(tmp_path / "nothing")
    words = ["pretrain", "--dataset", folder, "--out", tmp_path / "run", *TINY_FLAGS]
    message = refused(capsys, *words)
    assert all(name in message for name in [*bad, "gone.png", "--skip-bad"])
    assert not (tmp_path / "run").exists()
    assert cli(*words, "--skip-bad") == 0 and "Left out 5" in capsys.readouterr().err
    assert named_labels(load(folder, skip_bad=True)) == expected
    assert pmae.embed(tmp_path / "run", folder)["paths"].tolist() == list(expected)


@pytest.mark.parametrize("side", [9000, 14000])
def test_a_file_past_the_pixel_limit_is_refused_before_any_is_decoded(side, tmp_path, monkeypatch):
    class_folders(tmp_path)
    put(tmp_path / "dog" / "slide.png", Image.new("1", (side, side)))
    monkeypatch.setattr(decoding, "write_rows", None)
    with pytest.raises(PmaeError, match=r"dog/slide.png \(over 80 megapixels"):
        load(tmp_path)


def test_ten_images_and_a_class_of_one_train_with_batch_512(tmp_path):
    class_folders(tmp_path / "set", ("a", "b", "c"), each=3)
    put(tmp_path / "set" / "d" / "only.png", gradient(16))
    result = pmae.pretrain(tmp_path / "set", out=tmp_path / "run", **TINY, batch_size=512).result
    assert [result["data"][split] for split in ("train", "val", "test")] == [4, 3, 3]
    assert result["scores"]["knn"]["k"] <= 4


def test_files_are_decoded_once_until_one_changes(tmp_path, monkeypatch):
    folder, decoded, read = tmp_path / "set", [], decoding.read_image
    monkeypatch.setattr(decoding, "read_image", lambda *args: decoded.append(1) or read(*args))
    class_folders(folder, channels=1)
    run = pmae.pretrain(folder, out=tmp_path / "run", **TINY)
    pmae.embed(run, folder)
    pmae.evaluate(run)
    assert len(decoded) == 20
    put(folder / "cat" / "img000.png", np.full((16, 16), 7, np.uint8))
    assert (load(folder).images[0] == 7).all()


def test_a_mapped_folder_trains_as_the_same_images_in_memory_do(tmp_path):
    class_folders(tmp_path / "set", each=20)
    data = load(tmp_path / "set")
    np.savez(tmp_path / "set.npz", train_images=data.images, train_labels=data.labels)
    mapped, resident = (
        pmae.pretrain(tmp_path / name, out=tmp_path / f"{name}-run", **TINY).result
        for name in ("set", "set.npz")
    )
    assert mapped["keys"] == resident["keys"] and mapped["loss_curve"] == resident["loss_curve"]


def test_a_folder_of_other_files_says_what_it_holds(tmp_path):
    for index in range(3):
        (tmp_path / f"{index}.dcm").touch()
    with pytest.raises(PmaeError, match=r"holds no image.*\.dcm ×3"):
        load(tmp_path)


def test_processes_decode_as_threads_do(tmp_path, monkeypatch):
    class_folders(tmp_path / "set", each=70)
    put(tmp_path / "set/cat/grey.png", gradient(16)[..., 0])
    (tmp_path / "set/dog/empty.png").touch()
    threads = load(tmp_path / "set", skip_bad=True)
    monkeypatch.setenv("PMAE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("pmae.data.parallel.FILES_FOR_PROCESSES", 1)
    processes = load(tmp_path / "set", skip_bad=True)
    assert processes.fingerprint == threads.fingerprint and processes.paths == threads.paths
    np.testing.assert_array_equal(processes.images, threads.images)


@pytest.mark.parametrize("mode", [InterpolationMode.BICUBIC, InterpolationMode.NEAREST])
def test_resizing_is_torchvisions(mode):
    rng = np.random.default_rng(0)
    for height, width, side in rng.integers(8, 90, (60, 3)).tolist():
        image = Image.fromarray(rng.integers(256, size=(height, width, 3), dtype=np.uint8))
        assert fit(image, Frame(side), mode) == resize(image, [side, side], mode)
        assert fit(image, Frame(side, crop=True), mode) == center_crop(
            resize(image, side, mode), side
        )
