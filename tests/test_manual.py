"""The manual says what the code does."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
import timm
from helpers import TINY_FLAGS, class_folders, cli

from pmae.cli import build_parser

TOP = Path(__file__).parents[1]
MANUAL = sorted(TOP.glob("book/manual/*.md"))


def commands(path):
    blocks = "".join(re.findall(r"```bash\n(.*?)```", path.read_text("utf-8"), re.S))
    lines = re.findall(r"(?:^|-m )pmae (.*)", blocks.replace("\\\n", " "), re.M)
    return [shlex.split(line, comments=True) for line in lines]


def test_the_tables_of_settings_are_todays():
    filled = runpy.run_path(TOP / "book/_ext/settings_tables.py")["filled"]
    pages = [path.read_text("utf-8") for path in MANUAL]
    assert pages == list(map(filled, pages)), "run 'make notebooks'"
    assert any("| `batch_size` | `64`: `smoke`, `quick`" in page for page in pages)


def test_every_command_has_flags_that_exist():
    every = [words for path in [TOP / "README.md", *MANUAL] for words in commands(path)]
    assert len(every) > 15 and all(build_parser()[0].parse_args(words) for words in every)


@pytest.mark.report
def test_the_way_from_a_folder_to_a_classifier(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = class_folders(tmp_path / "cells", flat=True, each=30)
    rows = "".join(f"{name},{label},P{i // 2}\n" for i, (name, label) in enumerate(names.items()))
    Path("labels.csv").write_text(f"file,type,patient\n{rows}")
    for seed, folder in enumerate(("new-cells", "other-lab", "more-cells"), 1):
        class_folders(tmp_path / folder, seed=seed)
    timm.models._hub.save_for_hf(
        timm.create_model("test_resnet"), "public", safe_serialization=True
    )
    for words in commands(TOP / "book/manual/own-images.md"):
        words = ["local-dir:public" if "dinov2" in word else word for word in words]
        small = {"pretrain": TINY_FLAGS, "finetune": ["--epochs", 1]}.get(words[0], [])
        assert cli(*words, *small) == 0, words
    assert len(Path("answers.csv").read_text().splitlines()) == 21
    assert "Public encoder + ours" in next(Path("runs/cells").glob("*/*.html")).read_text("utf-8")


def test_the_librarys_page_runs_and_its_probes_beat_chance():
    page = (TOP / "book/manual/library.md").read_text("utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), found := {})
    assert found["loss"].isfinite() and found["tokens"].shape == (8, 5, 192)
    chance = 1 / len(found["probe"].classes_)
    assert found["probe"].score(found["features"][:400], found["labels"][:400]) > chance
