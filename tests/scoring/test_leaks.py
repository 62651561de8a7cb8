"""Labels that mean nothing score near chance, whatever the images have in common."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import TINY, TINY_FLAGS, cli, load, put, refused, save
from PIL import Image

import pmae
from pmae.data.arrays import from_arrays
from pmae.data.resize import Shape


def picture(rng, side=32):
    return np.asarray(
        Image.fromarray(rng.integers(256, size=(6, 6), dtype="u1")).resize((side, side))
    )


def patients(root, numbers, each=7, place="{name}"):
    rng, rows = np.random.default_rng(numbers[0]), []
    for number in numbers:
        base, label = picture(rng, 16), "ab"[number % 2]
        for index in range(each):
            name = place.format(name=f"p{number}_{index}.png", label=label)
            put(root / name, (base + rng.normal(0, 25, base.shape)).clip(0, 255).astype("u1"))
            rows.append([name, label, f"P{number}"])
    return rows


def test_a_users_own_val_gives_the_verdict(tmp_path):
    patients(tmp_path / "set", range(20), place="train/{label}/{name}")
    patients(tmp_path / "set", range(20, 36), place="val/{label}/{name}")
    run = pmae.pretrain(tmp_path / "set", out=tmp_path / "run", **TINY)
    found = run.result["verdict"]
    assert (found["on"], found["images"]) == ("val", 112) and found["ours"] < 75
    assert "cut from your train split" in str(run)


@pytest.mark.parametrize("title", ["patient_id", "fold"])
def test_a_column_in_doubt_is_refused_until_it_is_settled(title, tmp_path, capsys):
    table = pd.DataFrame(patients(tmp_path / "set", range(12)), columns=["file", "label", title])
    if title == "fold":
        table[title] = np.resize(["train", "holdout"], len(table))
    table.to_csv(tmp_path / "t.csv", index=False)
    words = "pretrain", "--dataset", tmp_path / "set", "--labels", tmp_path / "t.csv", *TINY_FLAGS
    flag = "--split-column" if title == "fold" else "--group-column"
    assert f"{flag} {title}" in refused(capsys, *words, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert cli(*words, "--out", tmp_path / "run", "--ignore-columns", title) == 0
    assert cli("evaluate", tmp_path / "run") == 0


def test_a_merged_cell_holds_for_all_of_its_rows(tmp_path):
    book, rows = openpyxl.Workbook(), patients(tmp_path / "set", range(20))
    for row in [["file", "label", "patient"], *rows]:
        book.active.append(row)
    for first in range(2, len(rows), 7):
        for column in "BC":
            book.active.merge_cells(f"{column}{first}:{column}{first + 6}")
    book.active["XFD20000"] = "a stray cell, which must not fill the memory"
    book.save(tmp_path / "t.xlsx")
    data = load(tmp_path / "set", labels=tmp_path / "t.xlsx", group_column="patient")
    assert len(set(data.groups)) == 20 and (data.labels >= 0).all()
    as_csv = [[name, label, group * name.endswith("_0.png")] for name, label, group in rows]
    pd.DataFrame(as_csv, columns=["file", "label", "patient"]).to_csv(tmp_path / "t.csv")
    with pytest.raises(pmae.PmaeError, match="merged cells"):
        load(tmp_path / "set", labels=tmp_path / "t.csv", group_column="patient")


def test_copies_that_were_saved_anew_stay_on_one_side(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(60):
        image, folder = picture(rng), tmp_path / "set" / "ab"[index % 2]
        put(folder / f"{index}.png", image)
        put(folder / f"{index}.jpg", image, quality=60)
        put(folder / f"{index}.webp", Image.fromarray(image).resize((50, 50)))
    found = pmae.inspect(tmp_path / "set")
    listed = pd.read_csv(found.copies).assign(stem=lambda t: t.path.str.split(".").str[0])
    assert "180 images are copies" in str(found) and listed.picture.nunique() == 60
    assert (listed.groupby("picture")[["stem", "split"]].nunique() == 1).all(axis=None)


def test_copies_across_the_users_splits_are_not_scored(tmp_path):
    rng = np.random.default_rng(0)
    images, labels = np.stack([picture(rng, 16) for _ in range(140)]), np.arange(140) % 2
    again = (images[:50] + rng.normal(0, 2, (50, 16, 16))).clip(0, 255).astype("u1")
    content = {"train_images": images[:80], "train_labels": labels[:80]}
    content |= {"test_images": np.concatenate([images[80:], again]), "test_labels": labels[:110]}
    content |= {"val_images": images[:10] // 2 + 9, "val_labels": labels[:10]}
    run = pmae.pretrain(save(tmp_path / "a.npz", content), out=tmp_path / "run", **TINY)
    assert run.result["checks"]["test_in_train"] == 50 and run.result["verdict"]["images"] == 60
    assert len(pd.read_csv(run.folder / "copies.csv")) == 100


def copies_in(images):
    data = from_arrays("images", {"train_images": images}, Shape(images.shape[1], 1))
    return len(images) - len(set(data.copies))


def test_alike_images_and_small_defects_are_not_copies():
    rng = np.random.default_rng(0)
    assert not copies_in((picture(rng) + rng.normal(0, 3, (40, 32, 32))).clip(0, 255).astype("u1"))
    parts = np.stack([picture(rng) // 2 for _ in range(20)])
    flawed = parts.copy()
    flawed[:, 10:12, 10:12] += 100
    assert not copies_in(np.concatenate([parts, flawed]))


@pytest.mark.parametrize("name", ["cifar10", "pbc_blood"])
def test_on_real_images_copies_are_found_and_others_are_not_merged(name, real):
    def resaved(image):
        Image.fromarray(image).save(buffer := io.BytesIO(), "jpeg", quality=85)
        return np.asarray(Image.open(buffer))

    images = np.load(real / f"{name}.npz")["test_images"][:3000]
    assert (found := copies_in(images)) <= 3
    assert copies_in(np.concatenate([images, [*map(resaved, images[:300])]])) - found >= 297
