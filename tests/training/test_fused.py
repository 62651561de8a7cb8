"""The Triton kernels against timm: on a GPU, or else under Triton's interpreter.

Triton reads TRITON_INTERPRET when it is imported, so the last test runs the others anew.
"""

import copy
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import sample_of, stripes
from timm.layers import LayerNorm
from timm.models.vision_transformer import Block

import pmae
from pmae.bases import PCA
from pmae.device import compute_dtype, interprets_kernels, pick_device
from pmae.results.records import read_record
from pmae.training import fusing
from pmae.training.step import Trainer

pytest.importorskip("triton")
DEVICE = pick_device()
DTYPE = compute_dtype(DEVICE)
with_kernels = pytest.mark.skipif(
    not fusing.runs_kernels(DEVICE, DTYPE), reason="runs under the interpreter, in the last test"
)
TOLERANCE = 3e-2 if DEVICE.type == "cuda" else 1e-4
SMALL = {"preset": "paper", "width": 64, "heads": 2, "decoder_width": 64, "decoder_heads": 1}
SMALL |= {"depth": 1, "decoder_depth": 1, "batch_size": 2, "epochs": 1, "probes": "linear"}


@with_kernels
@pytest.mark.parametrize(
    ("images", "tokens", "width", "heads"),
    [(5, 17, 192, 3), (3, 4, 192, 12), (1, 65, 128, 4), (1, 128, 64, 1)],
)
def test_the_output_and_every_gradient_are_timms(images, tokens, width, heads):
    from pmae.training.fused_blocks import FusedBlocks

    torch.manual_seed(0)
    layers = (Block(width, heads, qkv_bias=True, norm_layer=LayerNorm) for _ in range(2))
    plain = torch.nn.Sequential(*layers).to(DEVICE)
    ours = copy.deepcopy(plain)
    ours.forward = FusedBlocks(ours, DTYPE)
    for mine, theirs in zip(ours.parameters(), plain.parameters(), strict=True):
        mine.data.copy_(theirs.data.add_(0.05 * torch.randn_like(theirs)))  # as a step would
    (x, d_out), found = torch.randn(2, images, tokens, width, device=DEVICE), []
    for blocks in (plain, ours):
        out = blocks(given := x.clone().requires_grad_())
        out.backward(d_out)
        found.append([out.detach(), given.grad, *(weight.grad for weight in blocks.parameters())])
    assert max((a - b).norm() / a.norm() for a, b in zip(*found, strict=True)) < TOLERANCE
    # Autograd has kept the batched product's result, and has not copied it layer by layer.
    assert len({block.mlp.fc1.weight.grad.untyped_storage().data_ptr() for block in ours}) == 1


def train(npz, out, **settings):
    return pmae.pretrain(npz, out=out, limit=6, lr=1e-3, **SMALL | settings)


@with_kernels
@pytest.mark.parametrize(
    "settings",
    [{"masking": "patch"}, {"target": "components", "micro_batch": 1, "optimizer": "muon"}],
    ids=str,
)
def test_a_run_takes_the_plain_steps_and_has_the_same_keys(settings, npz, tmp_path, monkeypatch):
    fused = train(npz, tmp_path / "fused", **settings).result
    monkeypatch.setattr("pmae.training.step.runs_kernels", lambda *_: False)
    plain = train(npz, tmp_path / "plain", **settings).result
    assert "fused" in fused["environment"]["step"] and "fused" not in plain["environment"]["step"]
    assert fused["loss_curve"]["loss"] == pytest.approx(plain["loss_curve"]["loss"], rel=TOLERANCE)
    assert fused["keys"] == plain["keys"]


@with_kernels
@pytest.mark.parametrize("fault", ["off the plain", "ZeroDivisionError", "triton"])
def test_at_any_fault_a_run_says_so_and_takes_the_plain_step(
    fault, npz, tmp_path, monkeypatch, capsys
):
    from pmae.training.fused_blocks import FusedBlocks

    backward = FusedBlocks.backward

    def faulty(*arguments):
        *gradients, last = backward(*arguments)
        return [*gradients, 1.5 * last if fault == "off the plain" else 1 / 0]

    monkeypatch.setattr(FusedBlocks, "backward", faulty)
    if fault == "triton":
        monkeypatch.delitem(sys.modules, "pmae.training.fused_blocks")
        monkeypatch.setitem(sys.modules, "triton", None)
    run, said = train(npz, tmp_path), capsys.readouterr().err
    assert "without the fused kernels" in said and fault in said
    assert "fused" not in run.result["environment"]["step"]


@with_kernels
@pytest.mark.parametrize(
    ("settings", "stacks"),
    [({"decoder_width": 32}, 1), ({"heads": 8}, 1), ({"patch_size": 1}, 0)],
    ids=str,
)
def test_only_the_stacks_that_fit_are_fused(settings, stacks):
    config = pmae.Config(**SMALL | settings, masking="patch").resolve(16, 4)
    trainer = Trainer(config, sample_of(stripes(np.arange(4) % 2)))
    assert len(fusing.substitutes(trainer.objective, DTYPE, 2)) == stacks


@with_kernels
def test_the_runner_trains_cifar_through_the_fused_step(real, tmp_path):
    given = SMALL | {"datasets": "cifar10", "seeds": 0, "limit": 4, "components": "none"}
    code = "import sys; from pmae_experiments import runner as r; due = r.Runner.due\n"
    code += "r.Runner.due = lambda s: {c: t for c, t in due(s).items() if ' MAE, seed' in t}\n"
    command = [sys.executable, "-c", code + "sys.exit(r.main())", "paper_scale", "--no-check"]
    folders = {"PMAE_RESULTS": tmp_path / "results", "PMAE_RUNS": tmp_path, "PMAE_DATA": real}
    subprocess.run(
        [*command, *(f"{k}={v}" for k, v in given.items())], env=os.environ | folders, check=True
    )
    (record,) = map(read_record, tmp_path.glob("results/cifar10/*.json"))
    assert "fused kernels" in record["environment"]["step"] and len(record["curve"]["val"]) == 2


def test_three_products_in_bf16_keep_16_bits(monkeypatch):
    if DEVICE.type == "cpu":  # which has no such product
        monkeypatch.setattr(torch, "mm", lambda a, b, out_dtype: a.float() @ b.float())
    basis = PCA.fit(sample_of(stripes(np.arange(30) % 3))).to(DEVICE)
    products, images = fusing.SplitProducts(basis), torch.randn(5, 3, 16, 16, device=DEVICE)
    for name, x in (("transform", images), ("inverse", basis.transform(images))):
        found, expected = (getattr(one, name)(x) for one in (products, basis))
        assert (found - expected).norm() < 2**-15 * expected.norm()


@pytest.mark.skipif(DEVICE.type == "cuda" or interprets_kernels(), reason="they have run here")
def test_the_kernels_under_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", Path(__file__)]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "in the last test" not in done.stdout, done.stdout
