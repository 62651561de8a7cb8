"""Two gloo processes under the real torchrun, against one process."""

import shutil
import subprocess
import sys

import pytest
import torch
from helpers import TINY

import pmae
from pmae.distributed import World
from pmae.training.step import Trainer

# An odd batch gives the processes unequal parts.
COMMON = TINY | {"batch_size": 31, "epochs": 2, "device": "cpu", "precision": "fp32"}
COMMON |= {"probes": "linear", "clip_grad": None}
CASES = {
    "patch": {"masking": "patch", "ratio": "random", "optimizer": "adamw"},
    "pca": {"mask_per": "batch", "ratio": "random", "target": "pixels"},
    "edges": {"edge_weight": 0.5, "drop_patches": 0.5, "target": "image"},
    "views": {"view_weight": 1, "colour_jitter": 0.3, "masking": "patch"},
    "objects": {"masking": "object", "patch_size": 4, "gan_weight": 0.1, "micro_batch": 6},
    "resumed": {},
}
SCRIPT = """
import os, pmae, pmae.results.report
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from pmae.distributed import World
pmae.results.report.write_report = lambda *args: None
replicated, reductions = World.replicated, []
def hook(state, bucket):
    reductions.append(1)
    return allreduce_hook(None, bucket)
def counting(world, module):
    module = replicated(world, module)
    module.register_comm_hook(None, hook)
    return module
World.replicated = counting
for name, settings in [*{cases}.items(), ("resumed", {cases}["resumed"])]:
    # As on another machine, the second process cannot see the run's folder.
    out = name if os.environ["RANK"] == "0" else "elsewhere"
    reductions.clear()
    pmae.pretrain({npz!r}, out=out, **{common} | settings)
    assert name != "objects" or len(reductions) == 4, "one for each step, and not for each pass"
try:
    pmae.pretrain({npz!r}, out="pca", **{common} | dict(seed=1))
except pmae.PmaeError as error:
    open(f"refused-{{os.environ['RANK']}}", "w").write(str(error))
"""


def torchrun(folder, *words):
    address = ["--nnodes=1", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = [sys.executable, "-m", "torch.distributed.run", *address, "--local-addr=127.0.0.1"]
    command += ["--nproc-per-node=2", *map(str, words)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def spread(npz, tmp_path_factory):
    folder, train_step = tmp_path_factory.mktemp("spread"), Trainer.train_step

    def stopping(trainer):
        if trainer.step == 2:
            raise KeyboardInterrupt
        train_step(trainer)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "train_step", stopping)
        for name in ("CHECKPOINT_EVERY", "WORK_PER_CHECKPOINT"):
            patch.setattr(f"pmae.training.loop.{name}", 0)
        pmae.pretrain(npz, out=folder / "resumed", **COMMON | CASES["resumed"])
    assert pmae.Run(folder / "resumed").checkpoint.header["step"] == 2
    script = "import torch" + SCRIPT.format(cases=CASES, common=COMMON, npz=str(npz))
    (folder / "script.py").write_text(script)
    torchrun(folder, "script.py")
    return folder


@pytest.mark.parametrize("name", CASES)
def test_two_processes_take_the_steps_of_one(name, spread, npz, tmp_path):
    two = pmae.Run(spread / name)
    one = pmae.pretrain(npz, out=tmp_path, **COMMON | CASES[name])
    assert (one.result["environment"]["processes"], two.result["environment"]["processes"]) == (
        1,
        2,
    )
    assert one.result["keys"] == two.result["keys"] and not (spread / "elsewhere").exists()
    # The moments hold the gradients themselves, so a wrong scale shows, which Adam would hide.
    for key, expected in one.checkpoint.tensors.items():
        found = two.checkpoint.tensors[key]
        if key.startswith("weights") and key.endswith("qkv.bias"):
            continue  # the keys' bias has no gradient, and Adam magnifies its rounding
        assert (found - expected).float().norm() <= 1e-3 * expected.float().norm(), key


def test_every_process_hears_why_rank_zero_refuses(spread):
    assert all("another config" in (spread / f"refused-{rank}").read_text() for rank in (0, 1))


def test_after_an_error_nccl_is_not_waited_for(monkeypatch):
    left, options = [], {}
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr("pmae.distributed._store", torch.distributed.HashStore)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda _, **o: options.update(o))
    monkeypatch.setattr(World, "leave", lambda world: left.append(1))
    with pytest.raises(ZeroDivisionError), World(0, 2).joined(torch.device("cuda")):
        raise ZeroDivisionError
    assert not left and options["timeout"].total_seconds() > 3600


def test_the_command_under_torchrun_speaks_once(npz, tmp_path):
    flags = [word for k, v in COMMON.items() for word in ("--" + k.replace("_", "-"), v)]
    shutil.copy(npz, tmp_path / "mine.npz")
    done = torchrun(tmp_path, "-m", "pmae", "pretrain", "--dataset=mine.npz", "--out=run", *flags)
    assert (
        done.stdout.count("The linear probe has") == 1 and done.stderr.count("in 2 processes") == 1
    )
    assert pmae.Run(tmp_path / "run").report_path.exists()
