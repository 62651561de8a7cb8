import json
import os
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
from pmae_experiments.tables import cost as tables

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
    ],
    ids=["paper", "patch", "wavelet", "best"],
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


def test_ratios_are_taken_within_a_round_and_judged():
    def timed(images, flops, *seconds):
        return {"images": images, "flops": flops, "seconds": seconds}

    record = {
        "environment": {"device": "cpu", "precision": "fp32"},
        "contenders": {
            "peer": timed(10, 60, 1.3, 2.6, 13),
            "peer tuned": timed(10, 60, 1.1, 2.2, 11),
            "released": timed(10, 60, 1, 2, 10),
            "light": timed(10, 70, 1, 2, 10),
            "light inputs": timed(10, 0, 0.2, 0.4, 2),
            "product 1": timed(0, 50, 1, 2, 10),
            "product 2": timed(0, 100, 1, 2, 10),
        },
    }
    assert [(row[1], row[-1]) for row in tables.target_table(record)[1:]] == [
        ("1.30×", "met"),
        ("1.10×", "missed"),
        ("60.0%", "missed"),
        ("70.0%", "met"),
        ("20%", "missed"),
    ]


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


def test_a_gpu_is_judged_by_the_papers_step_and_the_peer_at_its_best():
    times = {"paper": 4, "transformers": 40, "transformers compiled": 12, "light": 2}
    timed = {n: {"images": 512, "seconds": [ms / 1000]} for n, ms in times.items()}
    timed["light inputs"] = timed["light"]
    record = {"environment": {"device": "cuda", "precision": "bf16"}, "contenders": timed}
    rows = tables.target_table(record)[1:3]
    assert [(row[1], row[-1]) for row in rows] == [("4.00", "missed"), ("3.00×", "met")]
