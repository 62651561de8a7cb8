import pytest
import torch
from helpers import TINY, refused

import pmae
from pmae.results.run import read_snapshots
from pmae.training.step import Trainer

SETTINGS = TINY | {"batch_size": 22, "epochs": 4, "probes": "linear"}  # 16 steps


def test_a_snapshot_is_the_encoder_after_its_step(npz, tmp_path, monkeypatch):
    seen, train_step = {}, Trainer.train_step

    def watched(trainer):
        train_step(trainer)
        seen[trainer.step / 16] = trainer.objective.model.encoder.cls_token.detach().clone()

    monkeypatch.setattr(Trainer, "train_step", watched)
    run = pmae.pretrain(npz, out=tmp_path, **SETTINGS, curve=True)
    for progress, encoder in read_snapshots(run, 16, run.encoder()):
        assert torch.equal(encoder.cls_token, seen[progress])
    assert run.result["curve"]["progress"] == [0.125, 0.25, 0.5, 0.75, 1]
    assert run.result["curve"]["val"][-1] == run.result["scores"]["linear"]["val"]
    assert pmae.evaluate(run)["curve"] == run.result["curve"]


def test_snapshots_change_neither_the_keys_nor_the_scores(npz, tmp_path):
    plain, kept = (
        pmae.pretrain(npz, out=tmp_path / str(flag), **SETTINGS, snapshots=flag)
        for flag in (False, True)
    )
    assert all(plain.result[name] == kept.result[name] for name in ("keys", "scores"))
    assert len(pmae.evaluate(kept, curve=True)["curve"]["val"]) == 5


def test_a_curve_needs_snapshots(run, capsys):
    assert "--snapshots" in refused(capsys, "evaluate", run.folder, "--curve")


@pytest.mark.parametrize(("masking", "lossless"), [("pca", True), ("kernel-preimage", False)])
def test_the_record_has_the_round_trip_error(masking, lossless, npz, tmp_path):
    record = pmae.pretrain(npz, out=tmp_path, **SETTINGS, masking=masking).result
    error = record["objective"]["round_trip_error"]
    assert error == 0 if lossless else 0.05 < error < 1
