"""The step in fp16, and compiled."""

import sys

import numpy as np
import pytest
import torch
from helpers import TINY, sample_of, stripes

import pmae
from pmae import Config
from pmae.training.step import Trainer


def trainer(**settings):
    config = Config(**TINY | {"batch_size": 16} | settings).resolve(16, 32)
    return Trainer(config, sample_of(stripes(np.arange(32) % 3)))


def test_fp16_takes_the_steps_of_fp32():
    half, full = (trainer(precision=name) for name in ("fp16", "fp32"))
    for _ in range(half.steps):
        half.train_step()
        full.train_step()
    assert half.update.scaler.get_scale() > 1000
    torch.testing.assert_close(half.traces["loss"], full.traces["loss"], rtol=1e-2, atol=0)
    moments = [t.optimisers[0].state_dict()["state"][0]["exp_avg"] for t in (half, full)]
    assert (moments[0] - moments[1]).norm() < 0.1 * moments[1].norm()


def test_an_overflow_in_one_optimiser_stops_both():
    half = trainer(precision="fp16")
    matrix = half.optimisers[1].param_groups[0]["params"][0]
    matrix.register_hook(lambda gradient: gradient * torch.nan)
    before, scale = [w.clone() for w in half.objective.parameters()], half.update.scaler.get_scale()
    half.train_step()
    assert all(map(torch.equal, before, half.objective.parameters()))
    assert half.update.scaler.get_scale() == scale / 2


def test_fp16_resumes_with_its_scale_even_before_any_update(npz, tmp_path, monkeypatch):
    scaler, train_step = torch.GradScaler, Trainer.train_step
    monkeypatch.setattr(torch, "GradScaler", lambda *a, **k: scaler(*a, init_scale=2.0**26, **k))
    settings = TINY | {"precision": "fp16", "probes": "linear", "batch_size": 10}
    whole = pmae.pretrain(npz, out=tmp_path / "whole", **settings).checkpoint
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        for name in ("CHECKPOINT_EVERY", "WORK_PER_CHECKPOINT"):
            patch.setattr(f"pmae.training.loop.{name}", 0)
        patch.setattr(Trainer, "train_step", lambda t: sys.exit() if t.step else train_step(t))
        pmae.pretrain(npz, out=tmp_path / "broken", **settings)
    early = pmae.Run(tmp_path / "broken").checkpoint.tensors
    assert not any(value.any() for key, value in early.items() if "optimiser" in key)
    resumed = pmae.pretrain(npz, out=tmp_path / "broken", **settings).checkpoint
    assert any("optimiser" in key for key in whole.tensors)
    assert resumed.header["scaler"] == whole.header["scaler"]
    torch.testing.assert_close(resumed.tensors, whole.tensors, rtol=0, atol=0)


@torch._dynamo.config.patch(recompile_limit=1)
def test_more_compiled_runs_than_the_limit_of_recompiles(monkeypatch):
    compile_ = torch.compile
    monkeypatch.setattr(torch, "compile", lambda f, **o: compile_(f, backend="eager", **o))
    for size in (8, 16):
        compiled = trainer(compile=True, batch_size=size, optimizer="adamw")
        compiled.train_step()
        assert compiled.traces["loss"][0] > 0
