"""GPUs as PyTorch would describe them. No test here touches one."""

import shutil

import pytest
import torch
from helpers import TINY, TINY_FLAGS, cli, refused

import pmae
from pmae import Config, PmaeError
from pmae.commands.finetune import FineTuner, images_in_a_pass
from pmae.device import compute_dtype, pick_device
from pmae.model import Encoder
from pmae.training.step import Trainer

V100, T4, L4, H100 = (7, 0), (7, 5), (8, 9), (9, 0)


@pytest.fixture
def gpus(monkeypatch):
    def install(*capabilities, available=True, built="sm_75 sm_80 sm_86 sm_90 sm_100"):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
        monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
        monkeypatch.setattr(
            torch.cuda, "get_device_capability", lambda d: capabilities[d.index or 0]
        )

    return install


def test_a_driver_that_is_too_old_leaves_the_cpu_usable(gpus, npz, tmp_path, monkeypatch):
    gpus(H100, available=False)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda *_: pytest.fail("touched the GPU"))
    run = pmae.pretrain(npz, out=tmp_path, probes="linear", **TINY)
    assert run.result["environment"]["device"] == "cpu"
    with pytest.raises(PmaeError, match="driver"):
        pick_device("cuda")


def test_auto_passes_over_a_gpu_that_has_no_kernels(gpus, capsys):
    gpus(V100)
    assert pick_device().type == "cpu" and "7.0" in capsys.readouterr().err
    with pytest.raises(PmaeError, match="no kernels"):
        pick_device("cuda")
    for capability, built in ((L4, "sm_80"), (H100, "sm_75 compute_75"), (H100, "sm_90a")):
        gpus(capability, built=built)
        assert pick_device().type == "cuda"


def test_each_gpu_gets_the_precision_that_it_has(gpus):
    gpus(T4, H100, (6, 0))
    found = [compute_dtype(torch.device("cuda", index)) for index in range(3)]
    assert found == [torch.float16, torch.bfloat16, torch.float32]


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA out of memory. Tried…"), None])
def test_running_out_of_memory_is_one_line(error, npz, tmp_path, capsys, monkeypatch):
    def step(trainer):
        if error:
            raise error
        torch.empty(2**60, dtype=torch.uint8)

    monkeypatch.setattr(Trainer, "train_step", step)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PMAE_QUIET", "1")
        message = refused(capsys, "pretrain", "--dataset", npz, "--out", tmp_path, *TINY_FLAGS)
    assert "--micro-batch" in message


def test_fine_tuning_takes_passes_that_fit(run, tmp_path, monkeypatch):
    vit_b = Config(preset="objects-paper")
    assert images_in_a_pass(vit_b, torch.device("cuda")) < 100
    sizes, encode, train_step = set(), Encoder.encode, FineTuner.train_step

    def watched(tuner, step):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Encoder, "encode", lambda e, x: sizes.add(len(x)) or encode(e, x))
            train_step(tuner, step)

    monkeypatch.setattr(FineTuner, "train_step", watched)
    copy = shutil.copytree(run.folder, tmp_path / "run")
    assert cli("finetune", copy, "--epochs", 1, "--micro-batch", 7, "--precision", "fp16") == 0
    assert max(sizes) == 7
