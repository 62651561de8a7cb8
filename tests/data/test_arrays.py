import numpy as np
import pytest
from helpers import TINY, TINY_FLAGS, arrays, load, refused, save, stripes

import pmae
from pmae import PmaeError
from pmae.data.scenes import COLOURS, generate


def test_grey_images_with_flat_labels_that_are_not_indices(tmp_path):
    content = arrays(size=28, channels=1)
    for split in ("train", "val", "test"):
        content[f"{split}_images"] = content[f"{split}_images"][..., 0]
        content[f"{split}_labels"] = np.array([10, 3, -7])[content[f"{split}_labels"][:, 0]]
    data = load(save(tmp_path / "a.npz", content))
    assert data.images.shape == (150, 32, 32, 1) and data.images.dtype == np.uint8
    assert data.classes == ("-7", "3", "10") and data.labels[:3].tolist() == [2, 1, 0]


def test_row_order_changes_neither_fingerprint_nor_split_nor_weights(tmp_path):
    content = arrays((100,))
    order = np.random.default_rng(0).permutation(100)
    paths = save(tmp_path / "a.npz", content), tmp_path / "b.npz"
    save(paths[1], {key: value[order] for key, value in content.items()})
    first, second = map(load, paths)
    assert first.fingerprint == second.fingerprint and first.cut == ("val", "test")
    for split, rows in first.splits.items():
        np.testing.assert_array_equal(first.images[rows], second.images[second.splits[split]])
    assert np.bincount(first.labels[first.splits["val"]]).tolist() == [3, 3, 3]
    assert sorted(np.concatenate(list(first.splits.values()))) == list(range(100))
    runs = [pmae.pretrain(path, out=path.with_suffix(""), **TINY).result for path in paths]
    assert runs[0]["loss_curve"] == runs[1]["loss_curve"] and runs[0]["scores"] == runs[1]["scores"]


@pytest.mark.parametrize("key", ["train_images", "val_labels", "test_images"])
def test_one_changed_value_changes_the_fingerprint(key, tmp_path, npz):
    content = arrays()
    content[key].flat[0] ^= 1
    assert load(save(tmp_path / "a.npz", content)).fingerprint != load(npz).fingerprint


def test_copies_of_an_image_are_never_cut_apart(tmp_path):
    content = {key: np.concatenate([value] * 3) for key, value in arrays((60,)).items()}
    data = load(save(tmp_path / "a.npz", content))
    train, val, test = (set(data.digests[rows]) for rows in data.splits.values())
    assert val and test and not (train & val or train & test or val & test)


def test_masks_are_resized_with_their_images(tmp_path):
    content = arrays(size=32)
    content["train_masks"] = np.zeros((90, 32, 32), np.uint8)
    content["train_masks"][:, :16, 8:] = 200
    masks = load(save(tmp_path / "a.npz", content), image_size=16).masks
    assert (masks[:90, :8, 4:] == 1).all() and masks.sum() == 90 * 8 * 12


def test_several_labels_get_a_probe_each_and_a_mean_auc(tmp_path):
    content = arrays()
    for split in ("train", "val", "test"):
        content[f"{split}_labels"] = np.eye(14, dtype=np.uint8)[content[f"{split}_labels"][:, 0]]
        content[f"{split}_labels"][:, 5] = 1 - content[f"{split}_labels"][:, 0]
    path = save(tmp_path / "chest.npz", content)
    run = pmae.pretrain(path, out=tmp_path / "run", **TINY)
    linear = run.result["scores"]["linear"]
    known = [auc for auc in linear["auc_by_label"]["test"] if auc is not None]
    assert run.result["metric"] == "auc" and len(run.result["data"]["classes"]) == 14
    assert len(known) == 4 and linear["test"] == pytest.approx(np.mean(known), abs=1e-3)
    assert linear["test"] > 90 and run.result["baselines"]["majority"]["test"] == 50
    assert pmae.embed(run, path)["labels"].shape == (150, 14) and "mean AUC" in str(run)


def without(key):
    return {name: value for name, value in arrays().items() if name != key}


BAD = {
    "3-D": arrays() | {"train_images": np.zeros((90, 28, 28, 28), np.uint8)},
    "channels last": arrays() | {"train_images": np.zeros((90, 3, 16, 16), np.uint8)},
    "pickled": arrays() | {"train_labels": np.array([{}] * 90)},
    "'train_images'": {"x": stripes([0]), "y": np.zeros(1)},
    "'val_labels'": without("val_labels"),
    "two different training images": without("train_images"),
    "uint8": arrays() | {"val_images": np.zeros((30, 16, 16, 3))},
    "for 90 images": arrays() | {"train_labels": np.zeros(89)},
    "whole numbers": arrays() | {"train_labels": np.full(90, np.nan)},
    "2 names for 3": arrays() | {"classes": np.array(["a", "b"])},
    "train_masks": arrays() | {"train_masks": np.zeros((90, 8, 8), np.uint8)},
    "cut short": None,
}


@pytest.mark.parametrize("words", BAD)
def test_bad_arrays_are_refused_by_name(words, tmp_path, capsys):
    path = save(tmp_path / "bad.npz", BAD[words] or arrays())
    if BAD[words] is None:
        path.write_bytes(path.read_bytes()[:5000])
    message = refused(capsys, "pretrain", "--dataset", path, "--out", tmp_path / "r", *TINY_FLAGS)
    assert words in message and "bad.npz" in message and not (tmp_path / "r").exists()


@pytest.mark.parametrize("size", [32, 64])
def test_in_scenes_the_leader_predicts_its_partner(size):
    scenes = generate(120, size, seed=0)
    np.testing.assert_array_equal(scenes["images"], generate(120, size, seed=0)["images"])
    assert np.bincount(scenes["labels"][:, 0]).tolist() == [20] * 6
    for image, mask in zip(scenes["images"], scenes["masks"], strict=True):
        pair = [mask == 1, mask == 2]
        colours = [np.abs(COLOURS - image[part].mean(axis=0)).sum(1).argmin() for part in pair]
        np.testing.assert_array_equal(COLOURS[colours].sum(axis=0), 255)
        points = [np.argwhere(part) for part in pair]
        middles = [(p.min(axis=0) + p.max(axis=0) + 1) / 2 for p in points]
        assert np.abs(sum(middles) - size).max() <= 0.1 * size
        assert len(points[0]) == pytest.approx(len(points[1]), rel=0.3)
        assert (mask == 3).any()


def test_labels_are_read_as_meant_or_refused(tmp_path):
    images, classes = stripes(np.arange(9) % 3), np.array(["a", "b", "c"])

    def names(labels):
        content = {"train_images": images, "train_labels": labels, "classes": classes}
        data = load(save(tmp_path / "a.npz", content))
        return "".join(classes[data.labels])

    assert names(np.eye(3)[np.arange(9) % 3]) == names(np.arange(9) % 3 + 1) == "abc" * 3
    assert names(np.resize([1, 3], 9)) == "acacacaca"
    with pytest.raises(PmaeError, match="count from 0 or 1"):
        names(np.resize([1, 2], 9))
    with pytest.raises(PmaeError, match="channels first"):
        load(save(tmp_path / "b.npz", {"train_images": images.transpose(0, 3, 1, 2)}))
