"""Whether a device computes what the CPU does, before hours are spent on it. All is synthetic."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from pmae.bases import PCA
from pmae.config import Config
from pmae.data import Shape, scenes
from pmae.data.arrays import from_arrays
from pmae.data.batches import Batch
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.device import compute_dtype, pick_device, precision_name
from pmae.training.step import Trainer
from pmae_experiments.cost.timing import interleave

CPU = torch.device("cpu")
SMALL = Config(preset="smoke", image_size=32, depth=1, batch_size=32, optimizer="adamw")
TOLERANCES = {"fp32": 2e-3, "fp16": 2e-2, "bf16": 5e-2}


class Check(NamedTuple):
    name: str
    error: float  # relative
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance

    def __str__(self) -> str:
        outcome = "ok" if self.passed else "FAILED"
        return f"{self.name}: {outcome}, off by {self.error:.1e} of at most {self.tolerance:g}."


def _images(count: int, side: int, device: torch.device) -> Subset:
    made = scenes.generate(count, side, seed=0)["images"]
    data = from_arrays("scenes", {"train_images": made}, Shape(side))
    return Subset(data, data.splits["train"], Preprocessing.fit(data), device)


def _off(found: Tensor, expected: Tensor) -> float:
    return float((found.cpu().double() - expected.cpu()).norm() / expected.norm())


def _loss_and_gradient(trainer: Trainer, inputs_of: Trainer) -> tuple[Tensor, Tensor]:
    stored, boxes, mask = inputs_of.inputs(0)
    device, scale = trainer.device, trainer.update.scaler.get_scale()
    mask = {name: rows.to(device) for name, rows in mask.items()}
    loss, _ = trainer.forward(Batch(stored.images.to(device)), boxes.to(device), mask)
    trainer.update.backward(loss)
    gradients = [w.grad.flatten() for w in trainer.objective.parameters() if w.grad is not None]
    return loss.detach(), torch.cat(gradients) / scale


def against_cpu(config: Config) -> Iterator[Check]:
    """PCA against a solver in fp64, and each method's loss and gradient against fp32 on the CPU."""
    device = pick_device(config.device)
    precision = precision_name(compute_dtype(device, config.precision))
    reference = _images(256, 32, CPU)
    train = dataclasses.replace(reference, device=device)
    rows = torch.cat(list(reference.chunks())).flatten(1).double()
    expected = torch.linalg.svdvals(rows - rows.mean(dim=0)).square() / (len(rows) - 1)
    variances = PCA.fit(train).variances
    yield Check("PCA", _off(variances, expected[: len(variances)]), 1e-3)
    if (device, precision) == (CPU, "fp32"):
        return  # it is the reference
    for name, masking in (("MAE", "patch"), ("PMAE", "pca")):
        small = SMALL.replace(masking=masking).resolve(32, 256)
        ours = Trainer(small.replace(precision=precision), train)
        cpu = Trainer(small.replace(precision="fp32"), reference)
        pairs = zip(_loss_and_gradient(ours, cpu), _loss_and_gradient(cpu, cpu), strict=True)
        for what, pair in zip(("loss", "gradient"), pairs, strict=True):
            yield Check(f"{name}'s {what} in {precision}", _off(*pair), TOLERANCES[precision])


def images_per_second(config: Config) -> float:
    """Of `config`'s model alone on the device."""
    side, device = config.image_size or 32, pick_device(config.device)
    count = config.batch_size if device.type == "cuda" else min(config.batch_size, 64)
    timed = config.replace(compile=False, epochs=10_000).resolve(side, count)
    trainer = Trainer(timed, _images(count, side, device))
    return count / min(interleave({"step": trainer.train_step}, 2, 0.5, device)["step"])
