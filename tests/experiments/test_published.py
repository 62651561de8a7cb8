"""The figures in `data/`, against the text of the papers' tables."""

import re
from pathlib import Path

import pandas as pd
import pytest

from pmae_experiments.published import published

DATA = Path(__file__).parents[2] / "data"
SETS = ["cifar10", "tinyimagenet", "dermamnist", "bloodmnist", "pathmnist"]


@pytest.fixture
def paper(real):
    def rows(name):
        """The numbers on each line of the paper's text."""
        if not (path := real / "papers" / f"{name}.txt").exists():
            pytest.skip(f"{path} does not exist")
        text = path.read_text("utf-8").replace("\t799\t", "\t79.9\t")  # table 7 lost a point
        return [[*map(float, re.findall(r"\d+\.\d+", line))] for line in text.splitlines()]

    return rows


def test_each_row_of_the_first_paper_is_a_line_of_its_text(paper):
    lines, figures = paper("eigenvector-masking"), published()
    rows = figures[figures.source != "table 8"].groupby(["source", "probe", "method"])
    for (source, _, _), row in rows:
        order = [SETS[i] for i in (0, 1, 3, 2, 4)] if source == "table 6" else SETS  # as printed
        assert row.set_index("dataset").accuracy[order].tolist() in lines
    cifar = figures[figures.dataset == "cifar10"].set_index(["probe", "method"]).accuracy
    for probe in ("linear", "mlp"):
        columns = ["MAE, 75% hidden", "MAE", "PMAE, component target", "KMAE"]
        assert cifar[probe][columns].tolist() in lines
    assert len(rows) == 19


def test_each_row_of_the_second_paper_is_a_line_of_its_text(paper):
    lines, figures = paper("object-masking-appendix"), pd.read_csv(DATA / "published-objects.csv")
    for (source, _), row in figures.groupby(["source", "model"]):
        values = row.set_index("measure").value
        if source in ("table 10", "table 11"):  # a line may give each figure's change after it
            pair = values[["fine-tuned", "linear"]].tolist()
            assert any(pair in (line, line[::2]) for line in lines)
        else:
            assert all(any(line[:1] == [value] for line in lines) for value in values)


def test_the_published_curves_end_at_the_papers_tables():
    ends = published("published-epochs").query("epochs == 800")
    both = ends.merge(published(), on=["dataset", "method", "probe"])
    assert len(both) == 3 and (both.accuracy_x == both.accuracy_y).all()
