"""The committed records, against today's keys."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import load

from pmae import Config
from pmae.config import FinetuneConfig
from pmae.results.records import read_record
from pmae.results.summary import summary
from pmae_experiments.check import right_answers
from pmae_experiments.diagnostics import Diagnostics
from pmae_experiments.published import long_runs, published
from pmae_experiments.store import Source, Store

RESULTS = Path(__file__).parents[2] / "data/results"


def test_no_committed_record_is_orphaned(tmp_path):
    store, neutral = Store(RESULTS, tmp_path), Config(preset="paper").as_dict()
    records = {path: read_record(path) for path in sorted(RESULTS.glob("*/*.json"))}
    configs = {path: Config(**neutral | record["config"]) for path, record in records.items()}
    manifest = store.manifest().items()
    sources = {e["fingerprint"]: Source(name.partition("@")[0], **e) for name, e in manifest}
    firsts = {f"{p.parent.name}-{r['keys']['training']}": configs[p] for p, r in records.items()}
    orphans = []
    for path, record in records.items():
        config, tuned = configs[path], record["scores"].get("finetune")
        source = sources[record["data"]["fingerprint"]]
        recipe = FinetuneConfig(**tuned["recipe"]) if tuned else None
        after = None if source.start or not config.init_from else firsts[config.init_from]
        parts = tuple(name for name in record.get("exam", ()) if name != "split")
        exams = [Diagnostics(parts, pictures) for pictures in (False, True)] if parts else [None]
        keys = [source.keys(config, recipe, after, exam) for exam in exams]
        if record["keys"] not in keys or RESULTS / store.place_of(record) != path:
            orphans.append(path.name)
        assert path.parent.name == config.dataset
        scores = record["scores"]
        assert (f"{scores['linear']['val']:.1f}" if scores else "no labels") in summary(record)
    assert records and not orphans


def test_the_preset_best_is_the_one_whose_record_is_committed(tmp_path):
    config = (
        Store(RESULTS, tmp_path).obtain(Config(dataset="cifar10", preset="best")).record["config"]
    )
    assert (config["masking"], config["patch_size"]) == ("pca", 8)
    assert config["width"] <= 192 and config["depth"] <= 12


def test_the_readme_has_the_records_figures():
    ours, theirs = long_runs().groupby("method")[["linear", "edges"]].mean(), published()
    theirs = theirs.query("dataset == 'cifar10' and probe == 'linear'").set_index("method").accuracy
    rows = re.findall(
        r"\| ([\d.]+) \|(?: ([\d.]+))? \|", (RESULTS.parents[1] / "README.md").read_text("utf-8")
    )
    names = "MAE", "PMAE, component target", "PMAE, pixel target"
    expected = [(f"{ours.linear[name]:.1f}", str(theirs[name])) for name in names]
    assert rows == [*expected, (f"{ours.edges.mean():.1f}", "")]


@pytest.mark.parametrize(("name", "method"), [("mae", "MAE"), ("pmae", "PMAE, component target")])
def test_a_committed_encoder_is_its_records_and_has_learnt(name, method, real):
    folder, record = (
        RESULTS.parent / "encoders" / name,
        long_runs().query("method == @method").record.iloc[0],
    )
    assert (
        json.loads((folder / "config.json").read_text())["pmae"].items() >= record["keys"].items()
    )
    data = load(real / "cifar10.npz")
    rows = np.random.default_rng(0).permutation(len(data.labels))[:2500]
    right = right_answers(folder, data.images[rows], data.labels[rows], np.arange(2500) >= 2000)
    # With 2,000 labels in place of 45,000, a probe loses some ten points.
    assert 0 < record["scores"]["linear"]["test"] - 100 * right.mean() < 20
