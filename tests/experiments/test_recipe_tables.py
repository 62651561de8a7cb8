from pathlib import Path

import pytest
from scipy.stats import binom

from pmae import Config
from pmae_experiments.published import Published
from pmae_experiments.store import Store
from pmae_experiments.tables import recipes as tuning

DATA = Path(__file__).parents[2] / "data"


def scored(cls, mean, images=10_000):
    by_pooling = {"cls": {"linear": {"val": cls}}, "mean": {"linear": {"val": mean}}}
    return {
        "scores": {"linear": {"val": max(cls, mean)}},
        "scores_by_pooling": by_pooling,
        "reported": {"split": "val", "images": images},
        "training_seconds": 1,
    }


RUNS = {"a": scored(40, 41), "b": scored(45, 44), "c": scored(42, 43)}


def test_a_ladder_compares_with_the_row_before_and_a_variation_with_the_first():
    assert [row[3] for row in tuning.ladder_table("", RUNS)[1:]] == ["", "+4.0", "-2.0"]
    assert [row[3] for row in tuning.variation_table("", RUNS)[1:]] == ["", "+4.0", "+2.0"]


def test_the_standard_error_is_the_binomial_one():
    assert tuning.standard_error(60, 5000) == pytest.approx(100 * binom.std(5000, 0.6) / 5000)


@pytest.mark.parametrize(("images", "words"), [(10_000, "so MAE wins"), (1000, "within that")])
def test_a_contest_is_won_only_beyond_the_sampling_error(images, words):
    assert words in tuning.contest({"PMAE": scored(60, 60, images), "MAE": scored(62, 62, images)})


def test_the_published_curves_end_at_the_papers_tables():
    ends = {curve.title: curve.accuracies[-1] for curve in Published(DATA).cifar_curves()}
    assert sorted(ends.values()) == [41.7, 50.7, 55.1, 59.0, 64.0]


def test_the_preset_best_is_the_one_whose_record_is_committed(tmp_path):
    store = Store(DATA / "results", tmp_path)
    record = store.obtain(Config(dataset="cifar10", preset="best")).record
    config = record["config"]
    assert (config["masking"], config["patch_size"]) == ("pca", 8)
    assert config["width"] <= 192 and config["depth"] <= 12
