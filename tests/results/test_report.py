import base64
import csv
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from helpers import TINY, arrays, class_folders, save

import pmae
from pmae.results.summary import verdict
from pmae.scoring.metrics import check_features

pytestmark = pytest.mark.report


class Page(HTMLParser):
    """A report's tags, its text, and the text within each figure."""

    def __init__(self, run):
        super().__init__()
        self.tags, self.text, self.figures = set(), "", {}
        self.thumbnails = []
        self.feed(run.report_path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        assert attributes.get("href", "copies.csv") in ("predictions.csv", "copies.csv")
        if attributes.get("src", "").startswith("data:image/png;base64,"):
            self.thumbnails.append(attributes["alt"])
        elif "src" in attributes:
            svg = base64.b64decode(
                attributes["src"].removeprefix("data:image/svg+xml;base64,"), validate=True
            )
            assert not re.search(rb'href="(?!#|data:)', svg)
            texts = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
            self.figures[attributes["alt"]] = {text.text for text in texts}

    def handle_data(self, text):
        self.text += text


def test_a_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    names, folder = (
        ("$x_1$", "<b>x<b>", "=1+1", "_under", "$\\oops$", "白"),
        tmp_path / "<i>set & co",
    )
    class_folders(folder, names)
    run = pmae.pretrain(folder, out=tmp_path / "run", **TINY)
    page = Page(run)
    assert (
        verdict(run.result) in page.text and folder.name in page.text and "Warning" not in page.text
    )
    assert not page.tags & {"b", "i", "script", "link"} and len(page.figures) == 4
    assert page.figures["Confusion matrix"] >= set(names)
    assert set(names) <= page.figures["Map of the embeddings"] and "--compare" in page.text
    lines = run.predictions_path.read_text("utf-8").replace("'", "").splitlines()
    wrong = [p for p, s, label, answer, _ in csv.reader(lines) if s == "test" and label != answer]
    assert wrong and set(page.thumbnails[: len(wrong)]) == set(wrong)
    run.report_path.unlink()
    assert Page(pmae.pretrain(folder, out=run, **TINY)).figures == page.figures


def test_a_report_needs_no_labels_and_only_two_images(tmp_path):
    class_folders(tmp_path / "set", flat=True, each=1, channels=1)
    page = Page(pmae.pretrain(tmp_path / "set", out=tmp_path / "run", **TINY, masking="patch"))
    assert "no labels" in page.text and "Confusion matrix" not in page.figures
    assert "img000.png" in page.thumbnails and "--labels TABLE.csv" in page.text


def test_a_report_warns_of_collapse_and_of_test_images_in_train(tmp_path):
    content = {
        k: np.tri(3, dtype=int)[v[:, 0]] if "labels" in k else v for k, v in arrays().items()
    }
    content["test_images"][:5] = content["train_images"][:5]
    flattening = {"weight_decay": 10, "lr": 0.1, "muon_lr": 0.1, "epochs": 20, "pooling": "cls"}
    run = pmae.pretrain(
        save(tmp_path / "a.npz", content), out=tmp_path / "run", **TINY | flattening
    )
    page = Page(run)
    assert "5 of the 30 test images are copies" in page.text and "Each label" in page.text
    assert "Copies across splits" in page.text and {"row 0", "row 120"} <= set(page.thumbnails)
    assert "features have collapsed" in page.text and "features have collapsed" in str(run)


def test_collapse_is_a_point_or_a_line():
    noise = torch.randn(200, 16, generator=torch.Generator().manual_seed(0))
    assert check_features(noise)["effective_rank"] == pytest.approx(16, abs=0.5)
    cases = [noise + 3, 1 + 1e-4 * noise, noise[:, :1] * noise[0], torch.zeros(5, 16)]
    assert [check_features(x)["collapsed"] for x in cases] == [False, True, True, True]
