"""The leads, changes and verdicts of the chapter on scale, on runs whose scores are made up."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import TINY
from scipy import stats

from pmae_experiments import front, scaling
from pmae_experiments.chapters import Notebook
from pmae_experiments.forest import forest
from pmae_experiments.notebook import project_data
from pmae_experiments.plots.scaling import lead_along_runs
from pmae_experiments.published import Published
from pmae_experiments.scaling import CLAIMS, MAIN
from pmae_experiments.tables import scaling as tables
from pmae_experiments.verdicts import FAILS, HOLDS, UNDECIDED

# Each comparison's arithmetic, and the scores of PMAE and of MAE by seed.
SCORES = {
    "large": (3e15, [60.0], [55.0, 99.0]),
    "small": (1e13, [40.0, 41.5, 42.0], [47.0, 48.0, 48.5]),
    "medium": (1e14, [54.0, 55.5, 56.0], [52.0, 53.0, 54.2]),
    "half run": (1e16, [], [70.0]),
}


@pytest.fixture
def final():
    rows = [
        dict.fromkeys(scaling.COLUMNS, value)
        | {
            "comparison": title,
            "method": method,
            "seed": seed,
            "flops": flops,
            "quarter_val": value - 10,
        }
        | {"curve": {"progress": [0.5, 1.0], "val": [value / 2, value]}}
        for title, (flops, *scores) in SCORES.items()
        for method, values in zip(("PMAE", "MAE"), scores, strict=True)
        for seed, value in enumerate(values)
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=0)


def test_a_lead_uses_only_the_seeds_that_both_methods_have(final):
    found = scaling.comparisons(final, MAIN)
    assert [*found] == ["small", "medium", "large"] and found["large"].lead == 5
    expected = stats.ttest_rel(*SCORES["medium"][1:]).confidence_interval()
    assert found["medium"].interval == pytest.approx(tuple(expected))
    said = tables.still_to_run(final, {"small": 3, "large": 3, "half run": 1})
    assert said == "Not yet run for both methods: half run. Short of seeds: large (1 of 3)."


def test_a_run_without_the_other_methods_is_named(final):
    said = tables.unpaired(final.sort_values("flops"))
    assert said.endswith(": MAE at large, seed 1 (99.0); MAE at half run, seed 0 (70.0).")
    assert tables.unpaired(final[final.comparison == "small"]) == ""
    assert tables.unpaired(final[:0]) == ""


def test_the_table_of_leads_takes_other_probes(final):
    final.loc[final.method == "PMAE", "knn"] = 53.0
    head, heading, row = tables.lead_table(final, ["large", "half run"], scaling.NONLINEAR)
    assert head[1:] == ["MLP\n[CLS]", "k-NN\n[CLS]"]
    assert heading == ["large\nuntrained encoder 60.0, pixels 60.0, edge map 60.0"]
    assert row == ["1 seed", "+5.0\n60.0 against 55.0", "-2.0\n53.0 against 55.0"]


def test_the_largest_comparison_stands_beside_the_published_one(final):
    final.loc[final.method == "MAE", "sgd_cls"] = 58.0
    curves = Published(project_data("")).cifar_curves()
    said = tables.beside_the_published(final, curves)
    assert "PMAE has 60.0 against 58.0 for MAE at large (1 seed)" in said
    assert "are 59.0 against 50.7, after 800 epochs" in said
    assert tables.beside_the_published(final, []) == ""
    assert tables.beside_the_published(final[:0], curves) == ""


def test_a_change_is_paired_by_seed(final):
    leads = {title: np.subtract(*SCORES[title][1:]) for title in ("medium", "small")}
    found = scaling.change(final, ("small", MAIN), ("medium", MAIN))
    assert found.interval == pytest.approx(
        tuple(stats.ttest_rel(*leads.values()).confidence_interval())
    )
    assert scaling.change(final, ("medium", MAIN), ("large", MAIN)).lead == 5 - 2
    assert scaling.change(final, ("medium", MAIN), ("half run", MAIN)) is None


def test_a_verdict_comes_from_the_largest_scale_with_three_seeds(final):
    rows = tables.verdicts_table(final)
    assert {row[1] for row in rows[1:]} == {"medium\n3 seeds"}
    assert [row[3] for row in rows[1:]] == [HOLDS, HOLDS, HOLDS, FAILS, HOLDS]
    drawn = forest("Components", scales=final)
    assert drawn.data.count("scaling.html#verdicts") == 4
    assert f"{CLAIMS[0].text} (medium): {HOLDS}" in drawn.plain

    one_seed = final[final.seed == 0]
    assert tables.verdicts_table(one_seed)[1][1::2] == ["large\n1 seed", UNDECIDED]
    assert "scaling.html" not in forest("Components", scales=one_seed).data


def test_the_answer_says_where_the_curves_cross(final):
    steps = {"Size": (("small", MAIN), ("medium", MAIN))}
    said = " ".join(tables.answer(final, final, steps))
    assert "both poolings, the curves cross between small and medium." in said
    assert "“Size” by +8.8 (" in said and "may be chance" in said
    with_seeds = final[final.comparison != "large"]
    assert "may be chance" not in " ".join(tables.answer(with_seeds, with_seeds, steps))
    final.loc[final.method == "PMAE", "sgd_cls"] = 0
    said = " ".join(tables.answer(final, final, steps))
    assert "By SGD on [CLS], MAE is ahead throughout, and the curves do not cross." in said


def test_the_answer_opens_with_the_verdict_and_names_every_change_by_its_size(final):
    medium = ("medium", MAIN)
    steps = {
        "Pooling": (medium, ("medium", "logistic_mean")),
        "Length": (medium, ("large", MAIN)),
        "Decoder": (medium, ("half run", MAIN)),
        "Optimiser": (("large", MAIN), ("small", MAIN)),
        "Size": (("small", MAIN), medium),
    }
    verdict, _, moves = tables.answer(final, final, steps)
    assert "3 seeds is medium" in verdict and f"“{HOLDS}”" in verdict
    assert re.findall(r"“(\w+)” by ([-+][\d.]*\d)", moves) == [
        ("Optimiser", "-12.0"),
        ("Size", "+8.8"),
        ("Length", "+3.0"),
        ("Pooling", "+0.0"),
    ]


def test_the_front_page_gives_the_two_largest_leads_by_both_poolings(final):
    final.loc[final.method == "PMAE", "logistic_mean"] = 53.5
    medium, large = front.at_the_largest(final)
    assert medium.startswith("At medium of cifar10 (3 seeds), its lead is +2.1 by [CLS]")
    assert "(1 seed), its lead is +5.0 by [CLS] and −1.5 by the mean" in large
    assert front.at_the_largest(final[final.comparison == "half run"]) == []


def test_the_front_page_gives_the_lead_behind_its_verdict_though_two_are_larger(final):
    largest = final[final.comparison == "large"].assign(comparison="largest", flops=1e17)
    said = front.at_the_largest(pd.concat([final, largest]))
    assert [sentence.split()[1] for sentence in said] == ["medium", "large", "largest"]


def test_the_answer_gives_the_leads_that_are_of_no_scale_by_both_poolings(final):
    turned = final.assign(logistic_mean=100 - final[scaling.MAIN])
    said = " ".join(tables.answer(turned[turned.comparison != "large"], turned, {}))
    assert "by [CLS] and by the mean of the tokens are +5.0 and -5.0 in “large” (1 seed)." in said
    assert "other comparisons" not in " ".join(tables.answer(final, final, {}))


def test_the_headline_leads_with_the_largest_scale_that_has_a_verdict(final):
    larger, small = front.headline({FAILS, UNDECIDED}, final).split(". ")
    assert "3 seeds (medium)" in larger and larger.endswith("patches held")
    assert small.endswith("it did not hold.")
    alone = front.headline({HOLDS, FAILS}, final[final.comparison == "large"])
    assert alone.startswith("With a small encoder") and alone.endswith("held on some data.")


def test_the_lead_along_a_run(final):
    lines = {line.get_label(): line for line in lead_along_runs(final).axes[0].lines}
    np.testing.assert_allclose(lines["large"].get_xydata(), [[50, 2.5], [100, 5]])


def test_the_chapter_runs_with_no_record(tmp_path, kernel):
    given = TINY | {"dataset": "scenes"}
    page = kernel.execute(Notebook("scaling").path, tmp_path / "page.ipynb", given)
    assert "the question is open" in str(page.cells[-1].outputs)


@pytest.mark.parametrize(
    ("leads", "said"),
    [
        ((-2, -1, 0.04), "MAE is ahead except at c, where the curves meet"),
        ((2, -0.04, 1), "PMAE is ahead except at b, where the curves meet"),
        ((-2, 0.04, 1), "the curves cross between a and c"),
        ((-2, -1, 0.06), "the curves cross between b and c"),
        ((0, 0.04, -0.04), "the two are level throughout"),
    ],
)
def test_a_lead_printed_as_zero_is_no_crossing(leads, said):
    assert tables.crossing(dict(zip("abc", leads, strict=True))) == said
