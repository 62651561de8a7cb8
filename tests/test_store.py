import dataclasses
import shutil
import time

import pytest
from helpers import TINY, arrays, save

from pmae import Config, PmaeError
from pmae.store import Store
from pmae.trainer import Trainer


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("PMAE_DATA", str(tmp_path))
    save(tmp_path / "mine.npz", arrays())
    return Store(tmp_path / "results", tmp_path / "runs", publish=True)


@pytest.fixture
def steps(monkeypatch):
    taken, advance = [], Trainer.advance
    monkeypatch.setattr(Trainer, "advance", lambda trainer: taken.append(1) or advance(trainer))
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
    monkeypatch.setattr("pmae.records.TRAINING_VERSION", 0)
    store.obtain(CONFIG)
    assert len(steps) == 10


def test_unpublished_runs_stay_out_of_the_results(store):
    assert dataclasses.replace(store, publish=False).obtain(CONFIG).record["scores"]
    assert not store.results.exists()
