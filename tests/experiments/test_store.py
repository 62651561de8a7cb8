import dataclasses
import hashlib
import json
import shutil
import time

import pytest
from helpers import TINY, arrays, save
from safetensors.torch import save_file

from pmae import Config, PmaeError, Run, solvers
from pmae.bases import DCT, PCA
from pmae.config import FinetuneConfig
from pmae.objectives import ComponentMasking, ObjectMasking, PatchMasking
from pmae.objectives.adversary import Discriminator
from pmae.objectives.edges import EdgeLoss
from pmae.objectives.vqgan import Tokenizer
from pmae.training.step import Trainer
from pmae_experiments.store import Source, Store


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("PMAE_DATA", str(tmp_path))
    save(tmp_path / "mine.npz", arrays())
    return Store(tmp_path / "results", tmp_path / "runs", publish=True)


@pytest.fixture
def steps(monkeypatch):
    taken, train_step = [], Trainer.train_step
    monkeypatch.setattr(
        Trainer, "train_step", lambda trainer: taken.append(1) or train_step(trainer)
    )
    return taken


CONFIG = Config(dataset="mine", **TINY)


def test_a_record_is_reused_even_without_its_data(store, steps, tmp_path):
    record = store.obtain(CONFIG).record
    shutil.rmtree(store.runs)
    assert store.obtain(CONFIG).record == record
    (tmp_path / "mine.npz").unlink()
    assert store.obtain(CONFIG).record == record and len(steps) == 2
    assert [path.suffix for path in (store.results / "mine").iterdir()] == [".json"]
    with pytest.raises(PmaeError, match=r"mine\.npz"):
        store.obtain(CONFIG.replace(seed=1))


def test_anything_else_is_trained(store, steps, tmp_path, monkeypatch):
    store.obtain(CONFIG)
    assert store.obtain(CONFIG.replace(score_test=False)).record["reported"]["split"] == "val"
    assert len(steps) == 2  # another evaluation of the same weights
    store.obtain(CONFIG.replace(seed=1))
    dataclasses.replace(store, retrain_before=time.time()).obtain(CONFIG)
    save(tmp_path / "mine.npz", arrays((91, 30, 30)))
    store.obtain(CONFIG)
    monkeypatch.setattr("pmae.results.records.TRAINING_VERSION", 0)
    store.obtain(CONFIG)
    assert len(steps) == 10


def test_unpublished_runs_stay_out_of_the_results(store):
    assert dataclasses.replace(store, publish=False).obtain(CONFIG).record["scores"]
    assert not store.results.exists()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (PCA, {}),
        (PCA, {"masking": "kernel"}),
        (DCT, {"masking": "dct"}),
        (ComponentMasking, {}),
        (PatchMasking, {"masking": "patch"}),
        (PatchMasking, {"masking": "object"}),
        (ObjectMasking, {"masking": "object"}),
        (EdgeLoss, {"edge_weight": 1}),
        (Tokenizer, {"masking": "patch", "target": "codes"}),
        (Discriminator, {"masking": "patch", "target": "codes"}),
        (Discriminator, {"masking": "patch", "gan_weight": 1}),
    ],
)
def test_a_version_reaches_the_runs_that_use_it_and_no_others(kind, settings, monkeypatch):
    source = Source("mine", "fingerprint", 90, 16, "masks")
    other = {"masking": "patch"} if kind is ComponentMasking else {"masking": "wavelet"}
    configs = [CONFIG.replace(**settings), CONFIG.replace(**other)]
    before = [source.keys(config)["training"] for config in configs]
    monkeypatch.setattr(kind, "version", 2)
    after = [source.keys(config)["training"] for config in configs]
    assert before[0] != after[0] and before[1] == after[1]


def test_a_probes_or_fine_tunings_version_trains_nothing_again(store, steps, monkeypatch):
    cheap, recipe = CONFIG.replace(probes="linear"), FinetuneConfig(epochs=1)
    jobs = [(CONFIG, False), (cheap, False), (cheap, False, recipe)]
    assert all(store.obtain(*job).trained for job in jobs)
    monkeypatch.setitem(solvers.VERSIONS, "knn", 2)
    assert [store.obtain(*job).trained for job in jobs] == [True, False, False]
    monkeypatch.setattr(FinetuneConfig, "version", 2)
    assert [store.obtain(*job).trained for job in jobs] == [False, False, True]
    assert len(steps) == 2


@pytest.mark.parametrize(
    ("kind", "settings", "folder"),
    [(PCA, {}, "bases"), (Tokenizer, {"masking": "patch", "target": "codes"}, "tokenizers")],
)
def test_a_version_reaches_the_cache(kind, settings, folder, store, tmp_path, monkeypatch):
    monkeypatch.setenv("PMAE_CACHE", str(tmp_path / "cache"))
    for version in (1, 2):
        monkeypatch.setattr(kind, "version", version)
        store.obtain(CONFIG.replace(**settings, probes="linear"))
        assert len(list((tmp_path / "cache" / folder).iterdir())) == version


def test_a_record_has_the_precision_that_was_asked_for(store, steps, tmp_path):
    bf16, fp32 = (CONFIG.replace(precision=name, probes="linear") for name in ("bf16", "fp32"))
    first, source = store.obtain(bf16).record, store.source(bf16)
    assert store.find(source, fp32) is None
    second = store.obtain(fp32).record
    assert [r["environment"]["precision"] for r in (first, second)] == ["bf16", "fp32"]
    for config in (bf16, fp32):
        tuned = store.obtain(config, recipe=FinetuneConfig(epochs=1)).record
        assert tuned["scores"]["finetune"]["precision"] == config.precision
        assert tuned["environment"]["precision"] == config.precision
    (tmp_path / "mine.npz").unlink()
    asked = [bf16, fp32, fp32.replace(precision="auto")]
    assert [store.obtain(config).record for config in asked] == [first, second, first]
    assert len(steps) == 4 and store.place_of(first) != store.place_of(second)


def test_the_records_of_data_that_has_changed_are_not_found(tmp_path, monkeypatch):
    monkeypatch.setenv("PMAE_DATA", str(tmp_path))
    store, config = Store(tmp_path / "results", tmp_path, True), Config(dataset="mine", **TINY)
    save(tmp_path / "mine.npz", arrays())
    assert store.find_all([config]) != [store.obtain(config).record] == store.find_all([config])
    save(tmp_path / "mine.npz", arrays((60, 30, 30)))
    assert store.find_all([config]) == [None]


def test_a_kept_encoder_is_scored_and_fine_tuned_without_pre_training(store, steps, tmp_path):
    record = store.obtain(CONFIG).record
    (folder := tmp_path / "encoders" / "ours").mkdir(parents=True)
    weights = Run(next(store.runs.glob("mine-*"))).encoder().state_dict()
    save_file({name: w.half() for name, w in weights.items()}, folder / "model.safetensors")
    entry = {"folder": "ours", "steps": 2, "environment": {"hardware": "far", "precision": "fp16"}}
    listed = {"format_version": 1, "encoders": {record["keys"]["training"]: entry}}
    (folder.parent / "trained.json").write_text(json.dumps(listed))
    other = Store(tmp_path / "results2", tmp_path / "runs2", encoders=folder.parent)
    again = other.obtain(CONFIG).record
    tuned = other.obtain(CONFIG, recipe=FinetuneConfig(epochs=1)).record
    assert len(steps) == 2 and again["environment"] == tuned["environment"] == entry["environment"]
    digest = hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
    assert again["weights"]["sha256"] == tuned["weights"]["sha256"] == digest
    assert again["checks"] == pytest.approx(record["checks"], rel=0.01)
    assert again["images_seen"] == record["images_seen"]
    for needs_more in (CONFIG.replace(precision="fp32"), CONFIG.replace(curve=True)):
        assert "weights" not in other.obtain(needs_more).record
