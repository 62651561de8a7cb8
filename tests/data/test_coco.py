import json

import numpy as np
import pytest
from helpers import TINY, arrays, blocks, coco_folder, load, put, refused, save, stripes
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO

import pmae
from pmae import PmaeError
from pmae.data import Shape, load_dataset
from pmae.data.coco import Entry, draw
from pmae.data.resize import Frame, fit

SQUARE = np.zeros((16, 16), np.uint8)
SQUARE[4:10, 2:8] = 1
POLYGON = [[2, 4, 8, 4, 8, 10, 2, 10]]
RUNS = [36, *[6, 10] * 5, 6, 134]  # down the columns


def compressed(mask):
    encoded = rle.encode(np.asfortranarray(mask))
    return encoded | {"counts": encoded["counts"].decode()}


def annotate(path, objects, encoding="utf-8", **image):
    """`objects` has each file's annotations."""
    content = {
        "images": [
            {"id": 7 * i, "file_name": name, "width": 16, "height": 16} | image
            for i, name in enumerate(objects)
        ],
        "annotations": [
            {"image_id": 7 * i} | one for i, found in enumerate(objects.values()) for one in found
        ],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding)
    return path


def write_images(folder, names, seed=0):
    for name, pixels in zip(names, stripes(np.arange(len(names)), seed=seed), strict=True):
        put(folder / name, pixels)


def masks_of(data):
    return dict(zip(data.paths, data.masks, strict=True))


def test_every_kind_of_outline_gives_the_same_mask(tmp_path, capsys):
    same = {
        "polygon.png": [{"segmentation": POLYGON}],
        "compressed.png": [{"segmentation": compressed(SQUARE)}],
        "crowd.png": [{"segmentation": {"size": [16, 16], "counts": RUNS}, "iscrowd": 1}],
        "line too.png": [{"segmentation": [[1, 1, 14, 14], *POLYGON]}],
        "not nested.png": [{"segmentation": POLYGON[0]}],
        "box.png": [{"segmentation": [], "bbox": [2, 4, 6, 6]}],
    }
    empty = {"line.png": [{"segmentation": [[1, 1, 14, 14]], "bbox": [1, 1, 13, 13]}], "no.png": []}
    write_images(tmp_path / "coco/val2017", [*same, *empty, "unlisted.png"])
    annotate(tmp_path / "coco/annotations/instances_val2017.json", same | empty, "utf-8-sig")
    data = load(tmp_path / "coco")
    for path, mask in masks_of(data).items():
        np.testing.assert_array_equal(mask, SQUARE * (path.removeprefix("val2017/") in same))
    assert data.labels is None and len(data.splits["train"]) == 9
    run = pmae.pretrain(tmp_path / "coco", out=tmp_path / "run", masking="object", **TINY)
    assert run.finished and "hidden in 3 images with no object" in capsys.readouterr().err


def test_a_small_object_stays_on_top_and_a_changed_file_is_read_again(tmp_path):
    write_images(tmp_path / "images", ["a.png", "b.png"])
    small, large = {"segmentation": POLYGON}, {"bbox": [0, 0, 16, 16]}
    for objects, expected in (([small, large], 1 + SQUARE), ([small], SQUARE)):
        path = annotate(tmp_path / "mine.json", {"C:\\export\\a.png": objects})
        np.testing.assert_array_equal(load(tmp_path / "images", masks=path).masks[0], expected)


def test_years_are_splits_and_each_file_goes_with_its_own(tmp_path):
    for seed, (split, objects) in enumerate(
        {"train": [{"segmentation": POLYGON}], "val": []}.items()
    ):
        write_images(tmp_path / f"{split}2017", ["1.png", "2.png"], seed)
        annotate(tmp_path / f"annotations/instances_{split}2017.json", {"1.png": objects})
    put(tmp_path / "annotations/panoptic/1.png", SQUARE)
    data = load(tmp_path)
    assert [len(rows) for rows in data.splits.values()] == [2, 2, 0] and data.labels is None
    assert [path for path, mask in masks_of(data).items() if mask.any()] == ["train2017/1.png"]


@pytest.mark.parametrize(
    ("objects", "image", "words"),
    [
        ({"x/a.png": []}, {"width": 20}, "annotated at 20×16"),
        ({"other.png": []}, {}, "No file_name"),
        ({"a.png": []}, {}, "could be x/a.png, y/a.png"),
        ({"x/a.png": [{"segmentation": compressed(SQUARE[:8])}]}, {}, "RLE of size"),
        ({"x/a.png": [{"segmentation": {"size": [16, 16], "counts": [9, 999]}}]}, {}, "x/a.png"),
        ({"x/a.png": [{"segmentation": {"size": [16, 16], "counts": [9, 9]}}]}, {}, "add up"),
        ({"x/a.png": [{"segmentation": {"size": [16, 16], "counts": "99"}}]}, {}, "add up"),
        ({"x/a.png": [{"segmentation": [[0, 0, 1e9, 0, 5, 5]]}]}, {}, "far outside"),
        ({"x/a.png": []}, {"height": None}, "as COCO annotations"),
    ],
)
def test_annotations_that_do_not_fit_are_refused(objects, image, words, tmp_path, capsys):
    write_images(tmp_path / "set", ["x/a.png", "y/a.png"])
    path = annotate(tmp_path / "mine.json", objects, **image)
    command = "pretrain", "--dataset", tmp_path / "set", "--masks", path, "--out", tmp_path / "run"
    assert words in refused(capsys, *command) and not (tmp_path / "run").exists()


def test_any_compressed_rle_of_pycocotools_is_taken():
    rng = np.random.default_rng(0)
    for share in (0, 1e-4, 0.01, 0.5, 0.999, 1):
        mask = (rng.random((300, 300)) < share).astype(np.uint8)
        entry = Entry(300, 300, [{"segmentation": compressed(mask)}])
        np.testing.assert_array_equal(draw(entry, Frame(300)), mask)


def test_each_split_may_have_a_file_of_its_own(tmp_path):
    for seed, split in enumerate(["train", "valid"]):
        write_images(tmp_path / split, ["0.png", "1.png"], seed)
        annotate(
            tmp_path / split / "_annotations.coco.json", {f"{seed}.png": [{"bbox": [0, 0, 4, 4]}]}
        )
    found = [path for path, mask in masks_of(load(tmp_path)).items() if mask.any()]
    assert found == ["train/0.png", "valid/1.png"]


def test_splits_may_be_in_the_names_of_the_files_alone(tmp_path):
    write_images(tmp_path / "images", ["a.png", "b.png", "c.png"])
    annotate(tmp_path / "annotations/instances_train2017.json", {"a.png": [], "c.png": []})
    annotate(tmp_path / "annotations/instances_val2017.json", {"b.png": []})
    assert load(tmp_path).splits["val"].tolist() == [1]


def test_a_cut_or_absent_file_is_named(tmp_path):
    write_images(tmp_path / "set", ["a.png", "b.png"])
    (tmp_path / "cut.json").write_text('{"images": [')
    for name in ("cut.json", "absent.json"):
        with pytest.raises(PmaeError, match=name):
            load(tmp_path / "set", masks=tmp_path / name)


def test_a_mask_saved_as_jpeg_is_one_object(tmp_path):
    write_images(tmp_path / "images", ["a.png", "b.png"])
    put(tmp_path / "masks/a.jpg", 255 * SQUARE, quality=70)
    assert len(np.unique(Image.open(tmp_path / "masks/a.jpg"))) > 2
    np.testing.assert_array_equal(load(tmp_path).masks[0], SQUARE)


@pytest.mark.parametrize("numbers", [[0, 85, 170, 255], [0, 26_001, 26_002, 2**24]])
def test_an_arrays_objects_are_numbered_from_one(numbers, tmp_path):
    masks = blocks(90)
    found = load(
        save(tmp_path / "a.npz", arrays((90,)) | {"train_masks": np.array(numbers)[masks]})
    )
    for given, mask in zip(masks, found.masks, strict=True):
        np.testing.assert_array_equal(mask, np.unique([0, *given.ravel()]).searchsorted(given))


def test_real_annotations_cover_what_pycocotools_draws(real):
    data = load(real / "coco-sample")
    coco = COCO(real / "coco-sample/annotations/instances_val2017.json")
    for image in coco.imgs.values():
        union = np.zeros((image["height"], image["width"]), np.uint8)
        for annotation in coco.imgToAnns[image["id"]]:
            union |= coco.annToMask(annotation)
        expected = np.asarray(fit(Image.fromarray(union), Frame(64), Image.Resampling.NEAREST))
        np.testing.assert_array_equal(masks_of(data)[f"val2017/{image['file_name']}"] > 0, expected)
        names = {coco.cats[a["category_id"]]["name"] for a in coco.imgToAnns[image["id"]]}
        flags = data.labels[data.paths.index(f"val2017/{image['file_name']}")]
        assert {*np.compress(flags, data.classes)} == names
    assert sum(map(len, data.splits.values())) == len(coco.imgs) and data.most_objects > 10


def test_categories_are_labels_and_val_is_held_out(tmp_path):
    truth = coco_folder(tmp_path)
    put(tmp_path / "train/unlisted.png", stripes([5])[0])
    data = load(tmp_path)
    assert data.classes == ("bright", "dark")  # the category that no object has is left out
    found = {
        p: {*np.compress(f == 1, data.classes)}
        for p, f in zip(data.paths, data.labels, strict=True)
    }
    assert found == truth | {"train/unlisted.png": set()}
    assert (data.labels[data.paths.index("train/unlisted.png")] == -1).all()
    folders = {s: {data.paths[r].split("/")[0] for r in rows} for s, rows in data.splits.items()}
    assert folders == {"train": {"train"}, "val": {"train"}, "test": {"val"}}
    assert load(tmp_path, layout="flat").labels is None
    as_released = load_dataset(pmae.Config(dataset=tmp_path), Shape(as_released=True))
    assert as_released.labels is None and len(as_released.splits["val"]) == 30

    run = pmae.pretrain(tmp_path, out=tmp_path.with_name("coco-run"), **TINY)
    assert (
        "test mAP" in str(run) and run.result["scores"]["linear"]["average_precision"]["test"] > 90
    )
    (tmp_path / "annotations/instances_val.json").write_text("{")
    assert len(pmae.embed(run, tmp_path)["embeddings"]) == len(data.paths)


def test_a_split_whose_annotations_are_withheld_has_no_labels(tmp_path):
    coco_folder(tmp_path)
    path = tmp_path / "annotations/instances_val.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"annotations": []}))
    data = load(tmp_path)
    assert data.cut == ("val", "test")
    assert all(data.paths[row].startswith("train") for row in data.splits["val"])
