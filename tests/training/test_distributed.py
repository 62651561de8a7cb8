"""Two gloo processes under the real torchrun, against one process."""

import shutil
import subprocess
import sys

import pytest
from helpers import TINY

import pmae
from pmae.training.step import Trainer

# An odd batch gives the processes unequal parts.
COMMON = TINY | {"batch_size": 31, "epochs": 2, "device": "cpu", "precision": "fp32"}
COMMON |= {"probes": "linear", "clip_grad": None}
CASES = {
    "patch": {"masking": "patch", "ratio": "random", "optimizer": "adamw"},
    "pca": {"mask_per": "batch", "ratio": "random", "target": "pixels"},
    "edges": {"edge_weight": 0.5, "drop_patches": 0.5, "target": "image"},
    "objects": {"masking": "object", "patch_size": 4, "gan_weight": 0.1, "micro_batch": 6},
    "resumed": {},
}
SCRIPT = """
import os, pmae, pmae.results.report
from pmae.distributed import World
pmae.results.report.write_report = lambda *args: None
World.leave = lambda self: None  # one connection serves all the runs
connect = torch.distributed.init_process_group
torch.distributed.init_process_group = lambda b: torch.distributed.is_initialized() or connect(b)
for name, settings in [*{cases}.items(), ("resumed", {cases}["resumed"])]:
    # As on another machine, the second process cannot see the run's folder.
    out = name if os.environ["RANK"] == "0" else "elsewhere"
    pmae.pretrain({npz!r}, out=out, **{common} | settings)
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


def test_the_command_under_torchrun_speaks_once(npz, tmp_path):
    flags = [word for k, v in COMMON.items() for word in ("--" + k.replace("_", "-"), v)]
    shutil.copy(npz, tmp_path / "mine.npz")
    done = torchrun(tmp_path, "-m", "pmae", "pretrain", "--dataset=mine.npz", "--out=run", *flags)
    assert (
        done.stdout.count("The linear probe has") == 1 and done.stderr.count("in 2 processes") == 1
    )
    assert pmae.Run(tmp_path / "run").report_path.exists()
