"""A GPU against the CPU, which the other tests hold to independent references."""

import dataclasses

import numpy as np
import pytest
import torch
from helpers import TINY, sample_of, stripes
from torch.utils._pytree import tree_map_only

import pmae
from pmae.config import MASKINGS, Config
from pmae.training.graph import CAPTURES
from pmae.training.step import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
CUDA = torch.device("cuda")
CASES = {name: {"masking": name} for name in MASKINGS} | {
    "codes": {"masking": "object", "target": "codes"},
    "gan": {"masking": "object", "gan_weight": 0.1, "normalise_target": False},
    "paper": {"target": "pixels", "mask_per": "batch", "optimizer": "adamw"},
    "views": {"view_weight": 1, "colour_jitter": 0.3},
    "best": {"target": "image", "drop_patches": 0.5, "edge_weight": 0.3},
}


def trainer_on(device, **settings):
    train = dataclasses.replace(sample_of(stripes(np.arange(64) % 3, size=32)), device=device)
    return Trainer(Config(**TINY, batch_size=16, **settings).resolve(32, 64), train)


def gradient(trainer):
    weights = (w for w in trainer.objective.parameters() if w.requires_grad)
    return torch.cat([weight.grad.flatten().cpu() for weight in weights])


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-3), ("bf16", 5e-2)])
@pytest.mark.parametrize("name", CASES)
def test_the_loss_and_its_gradient_are_the_cpus(name, precision, tolerance):
    gpu = trainer_on(CUDA, precision=precision, **CASES[name])  # first, so that it fits the basis
    cpu = trainer_on(torch.device("cpu"), precision="fp32", **CASES[name])
    inputs = cpu.inputs(0)
    expected, _ = cpu.forward(*inputs)
    found, _ = gpu.forward(*tree_map_only(torch.Tensor, lambda tensor: tensor.to(CUDA), inputs))
    expected.backward()
    found.backward()
    assert found.item() == pytest.approx(expected.item(), rel=tolerance)
    assert (gradient(gpu) - gradient(cpu)).norm() < tolerance * gradient(cpu).norm()


@pytest.mark.parametrize("name", CASES)
def test_a_step_does_not_wait_for_the_device(name):
    trainer = trainer_on(CUDA, **CASES[name])
    trainer.train_step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.train_step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (trainer.traces["loss"][:2] > 0).all()


@pytest.mark.parametrize("extra", [{}, {"precision": "fp16"}, {"compile": True}], ids=str)
@pytest.mark.parametrize("name", ["patch", "paper", "best", "gan"])
def test_a_replayed_graph_takes_the_steps_of_plain_code(name, extra, monkeypatch):
    settings = CASES[name] | {"precision": "fp32", "epochs": 3, "lr": 3e-3} | extra
    replayed, plain = (trainer_on(CUDA, **settings) for _ in range(2))
    replayed.prepare()
    monkeypatch.delitem(CAPTURES, "cuda")
    for trainer in (plain, replayed):
        while trainer.step < trainer.steps:
            trainer.train_step()
    assert replayed.graph and not plain.graph
    torch.testing.assert_close(replayed.traces["loss"], plain.traces["loss"], rtol=1e-2, atol=1e-5)


def test_a_run_from_a_gpu_scores_and_embeds_alike_on_the_cpu(npz, tmp_path, monkeypatch):
    monkeypatch.setattr("pmae.scoring.probes.MOST_WORK_ON_A_CPU", 0)  # as for a large set
    run = pmae.pretrain(npz, out=tmp_path, **TINY, device="cuda")
    assert run.result["environment"]["hardware"] == torch.cuda.get_device_name()
    here, there = (pmae.embed(run, npz, device=d)["embeddings"] for d in ("cpu", "cuda"))
    np.testing.assert_allclose(here, there, atol=1e-4)
    again = pmae.evaluate(run, device="cpu")
    for probe, entry in run.result["scores"].items():
        assert again["scores"][probe]["auc"] == pytest.approx(entry["auc"], abs=1), probe
