import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import TINY, sample_of, stripes
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils.flop_counter import FlopCounterMode

from pmae.config import Config
from pmae.model import Autoencoder, use_fused_attention
from pmae.training.step import Trainer
from pmae_experiments.cost.flops import model_flops
from pmae_experiments.cost.peer import Peer

TOP = Path(__file__).parents[2]
BEST_IN_SMALL = {"target": "image", "drop_patches": 0.5, "edge_weight": 0.3}


def small(**settings):
    train = sample_of(stripes(torch.arange(48) % 3, size=32))
    return Config(**TINY | {"batch_size": 16} | settings).resolve(32, len(train)), train


@pytest.mark.parametrize(
    ("settings", "kept"), [({}, None), ({"masking": "patch"}, 4), ({"drop_patches": 0.5}, 8)]
)
def test_the_flops_are_those_that_pytorch_counts(settings, kept):
    config, _ = small(depth=2, decoder_width=16, **settings)
    model = Autoencoder(config, 3)
    use_fused_attention(model, False)
    with FlopCounterMode(display=False) as counter:
        model(torch.randn(1, 3, 32, 32), kept and torch.arange(kept)[None]).sum().backward()
    assert model_flops(config, 3) == counter.get_total_flops()


def test_the_peer_trains_a_model_of_our_size():
    config, train = small(target="pixels", mask_per="batch")
    peer = Peer(config, train, "eager")
    before = [weight.clone() for weight in peer.model.parameters()]
    peer.train_step()
    moved = sum(
        a.numel() for a, b in zip(before, peer.model.parameters(), strict=True) if (a != b).any()
    )
    ours = sum(w.numel() for w in Trainer(config, train).objective.parameters() if w.requires_grad)
    assert moved == pytest.approx(ours, rel=0.01)


@pytest.mark.parametrize(
    "settings",
    [
        {"ratio": "random", "mask_per": "batch", "target": "pixels"},
        {"masking": "patch"},
        {"masking": "wavelet"},
        BEST_IN_SMALL,
        # In bf16, the order in which three losses' gradients are added would show.
        BEST_IN_SMALL | {"view_weight": 1, "colour_jitter": 0.3, "precision": "fp32"},
    ],
    ids=["paper", "patch", "wavelet", "best", "views"],
)
def test_a_step_compiles_to_one_graph_once(settings, monkeypatch):
    """Across an epoch's end, and with the losses of the plain step. No C++ is generated here."""
    counter, compile_ = CompileCounterWithBackend("aot_eager"), torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda call, **options: compile_(call, backend=counter, **options)
    )
    torch.compiler.reset()
    plain, compiled = (Trainer(*small(**settings, compile=flag)) for flag in (False, True))
    for trainer in (plain, compiled):
        while trainer.step < trainer.steps:
            trainer.train_step()
    assert counter.frame_count == 1
    torch.testing.assert_close(compiled.traces["loss"], plain.traces["loss"], rtol=1e-4, atol=1e-5)


def test_ratios_are_taken_within_a_round_and_judged(monkeypatch, capsys):
    def timed(flops, seconds):  # the last round is on a machine that is ten times as slow
        return {"images": 10, "flops": flops, "seconds": [seconds, 2 * seconds, 10 * seconds]}

    steps = {"peer": 1.3, "peer tuned": 1.1, "released": 1, "paper": 1, "best": 0.1, "light": 1}
    steps |= {"light inputs": 0.2, "transformers": 9, "transformers compiled": 3, "patch 0.5": 1}
    contenders = {name: timed(60, seconds) for name, seconds in steps.items()}
    contenders |= {"product 1": timed(50, 1), "product 2": timed(100, 1)}
    record = {"contenders": contenders, "profiles": {"peer": {"aten::mm": 0.7, "aten::add": 0.3}}}
    machines = [{"hardware": d, "device": d, "precision": "fp32"} for d in ("cpu", "cuda")]
    records = [record | {"environment": machine} for machine in machines]
    monkeypatch.setattr("pmae_experiments.cost.benchmark.obtain", lambda *_: records)
    monkeypatch.setattr(sys, "argv", ["cost.py"])
    runpy.run_path(TOP / "notebooks/cost.py")
    said = " ".join(capsys.readouterr().out.split())
    for row in (
        "released over the peer in fp32 1.300 1.200 met",
        "released over the peer at its best 1.100 1.200 missed",
        "released: share of the ceiling 0.600 0.650 missed",
        "after cropping and masking 0.800 0.850 missed",
        "paper over the peer at its best 3.000 2.500 met",
        "steps in 3.5 ms 0.002 1.000 missed",
    ):
        assert row in said


def test_the_script_measures_without_jupyter(npz, tmp_path):
    absent = ["IPython", "ipykernel", "myst_nb", "papermill", "medmnist", "pydantic"]
    code = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({absent}));"
        f"runpy.run_path({str(TOP / 'notebooks/cost.py')!r})"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, f"dataset={npz}", "preset=smoke", "rounds=2"],
        env=os.environ | {"PMAE_RUNS": str(tmp_path), "PMAE_PUBLISH": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "best over the peer in fp32" in done.stdout
    (path,) = tmp_path.glob("cost-*.json")  # a smoke run is never published
    assert all(len(c["seconds"]) == 2 for c in json.loads(path.read_text())["contenders"].values())
