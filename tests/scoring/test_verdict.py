"""The verdict, against independent references and on data whose truth is known."""

import numpy as np
import pytest
import torch
from helpers import TINY, arrays, class_folders, load, said, save, stripes
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score
from sklearn.preprocessing import scale

import pmae
from pmae import PmaeError, solvers
from pmae.results.summary import verdict
from pmae.scoring.classifier import Familiar, calibration_error, fit_temperature
from pmae.scoring.verdict import paired_verdict, scorer


def answering(hits):
    """For images that are all of class 0."""
    return torch.eye(2)[1 - torch.as_tensor(hits).long()][None]


def test_weighted_scores_are_scikit_learns():
    rng = np.random.default_rng(0)
    predicted, weights = rng.random((80, 3)).round(1), rng.integers(3, size=80)
    labels, flags = rng.choice(3, 80, p=[0.7, 0.2, 0.1]), rng.integers(2, size=(80, 3))
    for metric, reference, truth, given in (
        ("accuracy", accuracy_score, labels, predicted.argmax(1)),
        ("balanced_accuracy", balanced_accuracy_score, labels, predicted.argmax(1)),
        ("auc", roc_auc_score, flags, predicted),
    ):
        ours = scorer(metric, torch.tensor(predicted)[None], truth)(weights)
        assert ours == pytest.approx(100 * reference(truth, given, sample_weight=weights))


def test_the_interval_is_paired_and_draws_whole_groups():
    theirs = np.arange(1000) % 2 == 0
    ours, labels = theirs | (np.arange(1000) < 40), np.zeros(1000, int)
    pair = answering(ours), answering(theirs)
    found = paired_verdict("accuracy", *pair, labels, np.arange(1000))
    error = 100 * np.std(ours ^ theirs) / 1000**0.5
    assert found["outcome"] == "better" and found["lead"] == pytest.approx(2)
    assert found["interval"] == pytest.approx([2 - 1.96 * error, 2 + 1.96 * error], abs=0.15)
    assert paired_verdict("accuracy", *pair[::-1], labels, np.arange(1000))["outcome"] == "worse"
    assert (
        paired_verdict("accuracy", *pair, labels, np.arange(1000) // 40)["outcome"] == "undecided"
    )
    few = answering([1] * 8), answering([0] * 8), labels[:8], np.arange(8)
    assert paired_verdict("accuracy", *few)["outcome"] == "undecided"


def test_a_probe_on_more_features_than_images_is_scikit_learns():
    x, y = torch.randn(40, 300, generator=torch.Generator().manual_seed(0)), torch.arange(40) % 3
    ours = solvers.logistic(solvers.Labelled(x, y), solvers.Labelled(x, y), 3, (0.01,)).predict(x)
    theirs = LogisticRegression(C=0.01, tol=1e-8).fit(scale(x), y).predict_proba(scale(x))
    np.testing.assert_allclose(ours, theirs, atol=2e-3)


def test_a_temperature_undoes_overconfidence():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(5000, 4, generator=generator)
    labels = logits.softmax(1).multinomial(1, generator=generator)[:, 0]
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.06)
    assert (
        calibration_error(logits.softmax(1), labels)
        < 2.5
        < 10
        < calibration_error((3 * logits).softmax(1), labels)
    )


def test_one_familiar_image_in_twenty_is_flagged():
    x = torch.randn(5000, 8, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 9) ** 2
    familiar = Familiar.fit(x[:2000], x[2000:3000])
    assert familiar.flags(x[3000:]).float().mean() == pytest.approx(0.05, abs=0.02)
    assert familiar.flags(x[3000:] + 50 * torch.eye(8)[0]).all()


def test_an_unbalanced_set_is_judged_by_balanced_accuracy(tmp_path):
    content = arrays((200, 100, 100), classes=2)
    for split in ("train", "val", "test"):  # a rare class that looks like the other
        content[f"{split}_labels"][::10] = 2
    result = pmae.pretrain(save(tmp_path / "a.npz", content), out=tmp_path / "run", **TINY).result
    found, baselines = result["verdict"], result["baselines"]
    balanced = {name: entry["balanced_accuracy"] for name, entry in baselines.items()}
    assert balanced[found["against"]]["val"] == max(entry["val"] for entry in balanced.values())
    lead = (
        result["scores"]["linear"]["balanced_accuracy"]["test"] - balanced[found["against"]]["test"]
    )
    assert found["lead"] == pytest.approx(lead, abs=1e-3) and baselines["edges"]["test"] > 70
    counts = np.array(result["confusion"])
    assert found["sensitivity"] == pytest.approx(100 * counts.diagonal() / counts.sum(1), abs=1e-3)
    assert "finds under half of these classes' images: 2 (" in str(pmae.Run(tmp_path / "run"))


def test_few_labels_are_cross_validated_unless_the_splits_are_the_users(tmp_path):
    content = {"train_images": stripes([0] * 60), "train_labels": np.arange(60) % 2}
    cut = pmae.pretrain(
        save(tmp_path / "a.npz", content), out=tmp_path / "a", label_curve=True, **TINY
    ).result
    assert "cross-validation" in verdict(cut) and cut["verdict"]["images"] == 60
    assert cut["verdict"]["outcome"] != "better" and cut["verdict"]["ours"] < 70
    assert cut["label_curve"]["labels_a_class"] == [2, 5, 10, 20]
    own = pmae.pretrain(save(tmp_path / "b.npz", arrays((60, 9, 8))), out=tmp_path / "b", **TINY)
    assert "Only 8 images" in verdict(own.result)


@pytest.fixture
def lesions(tmp_path):
    names = class_folders(tmp_path / "set", flat=True, each=60)
    rows = "".join(
        f"{name},{label},L{i // 3},{i % 2}\n" for i, (name, label) in enumerate(names.items())
    )
    (tmp_path / "t.csv").write_text(f"file,dx,spot,sex\n{rows}")
    return {"dataset": tmp_path / "set", "labels": tmp_path / "t.csv"}


def test_a_group_stays_on_one_side(lesions, tmp_path):
    assert "--group-column spot" in said(load(**lesions)) and "column sex" not in said(
        load(**lesions)
    )
    run = pmae.pretrain(**lesions, out=tmp_path / "run", ignore_columns="spot", **TINY)
    data = load(**lesions, group_column="spot")
    spots = [set(rows // 3) for rows in data.splits.values()]
    assert list(map(len, spots)) == [32, 4, 4] and len(set.union(*spots)) == 40
    record = pmae.evaluate(run, group_column="spot")
    assert record["verdict"]["units"] == 40 and record["keys"] != run.result["keys"]
    with pytest.raises(PmaeError, match="too few groups"):
        load(**lesions, group_column="sex")


def test_a_group_in_two_given_splits_leaves_train(lesions):
    header, *rows = lesions["labels"].read_text().splitlines()
    rows = [f"{row},{'test' if i in (0, 60) else 'train'}" for i, row in enumerate(rows)]
    lesions["labels"].write_text("\n".join([f"{header},split", *rows]))
    data = load(**lesions, group_column="spot")
    assert not {1, 2, 61, 62} & {*data.splits["train"], *data.splits["val"]}
    assert "Left out of train: 4 images" in said(data)
