"""Each file gets its true label and split, or the set is refused with the flag that settles it."""

import csv
import random
import re

import numpy as np
import pandas as pd
import pytest
from helpers import arrays, cli, load, named_labels, noise_files, put, refused, said, save
from PIL import Image

import pmae
from pmae import PmaeError


def tree(root, *folders, each=3):
    noise_files(root, [f"{folder}/{i}.png" for folder in folders for i in range(each)])
    return root


def own_splits(data):
    """Each path's split as the user gave it."""
    found = dict.fromkeys(data.paths)
    for split, rows in data.splits.items():
        found |= {data.paths[row]: "train" if split in data.cut else split for row in rows}
    return found


SPLIT_FOLDERS = [
    ("train", "val", "test"),
    ("Training", "Validation", "Testing"),
    ("seg_train", "seg_val", "seg_test"),
    ("seg_train/seg_train", "seg_val/seg_val", "seg_test/seg_test"),
    ("training_set", "validation_set", "test_set"),
    ("TrainData", "ValData", "TestData"),
    ("train/images", "valid/images", "test1/images"),
    ("entrainement", "dev", "essai"),
    ("Training", "PublicTest", "PrivateTest"),
]
CLASSES = [
    ("cat", "dog"),
    ("0", "1", "2"),
    ("car", "plane", "train"),
    ("valid", "invalid"),
    ("bullet_train", "test_tube", "é 白"),
    ("mask", "no mask"),
]
MASK = np.pad(np.full((6, 6), 255, np.uint8), 5)


def write_table(rng, root, truth):
    """With a row number, an id and an age that may all be files' names too."""
    suffix, rows = rng.choice([".png", ".jpg", ""]), rng.sample(sorted(truth), len(truth) - 2)
    columns = {
        rng.choice(["file", "image_id", "Datei"]): [p.split("/")[-1][:-4] + suffix for p in rows],
        rng.choice(["label", "dx", "Diagnosis"]): [truth[path][0] for path in rows],
        rng.choice(["split", "set", "Partition"]): [truth[path][1].upper() for path in rows],
    }
    for title in rng.sample(["", "Unnamed: 0", "id", "age"], rng.randrange(3)):
        columns[title] = (
            list(range(len(rows))) if title != "age" else rng.sample(range(60), len(rows))
        )
    table = pd.DataFrame(dict(rng.sample(list(columns.items()), len(columns))))
    path = root / rng.choice(["t.csv", "t.csv", "t.xlsx"])
    if path.suffix == ".xlsx":
        table.to_excel(path, index=False)
    else:
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16"])
        table.to_csv(path, index=False, sep=rng.choice(",;\t"), encoding=encoding)
    return path, {p: truth[p] if p in rows else (None, "train") for p in truth}


def generate(rng, root):
    classes, folders, by_table = rng.choice(CLASSES), rng.choice(SPLIT_FOLDERS), rng.random() < 0.4
    splits = dict(zip(("train", "val", "test"), folders, strict=True))
    splits = {s: splits[s] for s in rng.choice([["train"], ["train", "test"], list(splits)])}
    wrapper, stem, truth = rng.choice(["", "data/", "images/"]), rng.choice(["", "img_"]), {}
    order, batch, masks = rng.random() < 0.15, rng.random() < 0.3, rng.random() < 0.3
    for split, folder in splits.items():
        for label in classes:
            for index in range(4):
                place = [label, split] if order else [folder, label] if len(splits) > 1 else [label]
                place = [] if by_table else place
                place += [f"batch {index % 2}"] if batch else []
                truth[wrapper + "/".join([*place, f"{stem}{len(truth)}.png"])] = label, split
    noise_files(root / "set", truth, 16, rng.randrange(99))
    for path in truth if masks else ():
        put(root / "set" / path.replace(".png", "_mask.png"), MASK)
    return write_table(rng, root, truth) if by_table else (None, truth)


def test_generated_sets_are_read_rightly_or_refused(tmp_path):
    read = 0
    for seed in range(150):
        table, truth = generate(random.Random(seed), root := tmp_path / str(seed))
        try:
            data = load(root / "set", labels=table)
        except PmaeError as error:
            assert re.search("--layout|--file-column|give the column a title", str(error)), seed
            continue
        labels, splits = named_labels(data), own_splits(data)
        assert {path: (labels[path], splits[path]) for path in data.paths} == truth, seed
        read += 1
    assert read > 105


@pytest.mark.parametrize(
    ("folders", "layout", "classes"),
    [
        ("car plane train", "classes", ("car", "plane", "train")),
        ("north/cat north/dog south/cat south/dog", "nested", ("cat", "dog")),
        ("cat/day cat/night dog/day dog/night", "classes", ("cat", "dog")),
        ("train/cat train/dog holdout/cat holdout/dog", "splits", ("cat", "dog")),
        ("cat dog test/cat test/dog", "classes", ("cat", "dog", "test")),
        ("Cat cat dog", "classes", ("Cat", "cat", "dog")),
    ],
)
def test_two_readings_need_the_flag(folders, layout, classes, tmp_path):
    with pytest.raises(PmaeError, match=f"--layout {layout}"):
        load(tree(tmp_path, *folders.split()))
    assert load(tmp_path, layout=layout).classes == classes
    assert load(tmp_path, layout="flat").labels is None


def test_classes_of_other_splits_in_another_case_are_the_same(tmp_path):
    data = load(tree(tmp_path, "train/Cat", "train/Dog", "test/cat", "test/dog"))
    assert data.classes == ("Cat", "Dog") and len(data.splits["test"]) == 6
    assert "'cat' as 'Cat'" in said(data)


@pytest.mark.parametrize("test", [["test/unknown"], ["test/cats", "test/dogs"]])
def test_a_split_with_no_class_of_train_is_not_scored(test, tmp_path):
    data = load(tree(tmp_path, "train/cat", "train/dog", *test, each=10))
    assert data.cut == ("val", "test") and "unknown" not in data.classes
    assert "train lacks" in said(data) and None in own_splits(data).values()


def test_in_arrays_minus_one_is_no_label_and_valid_is_val(tmp_path):
    content = {key.replace("val", "valid"): value for key, value in arrays().items()}
    content["train_labels"] = content["train_labels"] - 1
    content["test_labels"] = np.full(30, -1)
    content |= {"classes": np.array(["é".encode(), b"dog", b"fox"]), "extra_images": np.zeros(1)}
    data = load(save(tmp_path / "a.npz", content))
    assert data.labels[:3].tolist() == [-1, 0, 1] and data.classes == ("é", "dog", "fox")
    assert data.cut == ("test",) and len(data.splits["val"]) == 30 and "extra_images" in said(data)


def test_a_wide_array_is_said_to_be_squeezed(tmp_path):
    data = load(save(tmp_path / "a.npz", {"train_images": arrays(size=32)["val_images"][:, :16]}))
    assert "squeezing all" in said(data)


def test_inspect_says_and_shows_what_was_understood(tmp_path, capsys):
    noise_files(tmp_path / "set", names := [f"{i}.png" for i in range(20)])
    put(tmp_path / "set/0_mask.png", MASK)
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("scan", "dx"), *zip(names, "a" * 12 + "b" * 8, strict=True)])
    words = "inspect", tmp_path / "set", "--labels", tmp_path / "t.csv"
    assert cli(*words, "--out", tmp_path / "s.png") == 0
    out = capsys.readouterr().out
    for part in ("a (10/1/1), b (6/1/1)", "'scan'", "'dx'", "3 channels", "0_mask.png for 0.png"):
        assert part in out
    assert Image.open(tmp_path / "s.png").width > 500
    assert "outside the data set" in refused(capsys, *words, "--out", tmp_path / "set/s.png")
    assert pmae.inspect(tmp_path / "set").sheet.exists()
