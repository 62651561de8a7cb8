"""A step of ViT-B/16's MAE at 224 px, beside that of `transformers`.

Writes data/benchmarks/vit-b.json. Takes a COCO folder. Each model has random weights, hides 60% of
the patches, and adds up 32 images from two passes. Ours also crops and chooses objects.
"""

import statistics

import numpy as np
import torch
from transformers import ViTMAEConfig, ViTMAEForPreTraining

from pmae.commands.planning import plan
from pmae.config import Config
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.device import autocast, compute_dtype, precision_name
from pmae.errors import PmaeError
from pmae.training.step import Trainer
from pmae_experiments.benchmarks.measuring import in_fresh_process, megabytes, write_rows
from pmae_experiments.cost.timing import Work, interleave

CPU = torch.device("cpu")
BATCH, PASS, ROUNDS = 32, 16, 3
DEFAULT = "transformers, as it comes"


def ours(folder: str, compile: bool) -> Work:
    config = Config(preset="objects-paper", dataset=folder, batch_size=BATCH, micro_batch=PASS)
    planned = plan(config.replace(device="cpu", compile=compile))
    data = planned.data
    if len(data.splits["train"]) < BATCH:  # a smaller batch would pass for a faster step
        raise PmaeError(f"{folder} has fewer than {BATCH} training images. Give a larger folder.")
    train = Subset(data, data.splits["train"], Preprocessing.fit(data, "imagenet"), CPU)
    return Trainer(planned.config, train).train_step


def theirs(attention: str) -> Work:
    config = ViTMAEConfig.from_dict({"mask_ratio": 0.6}, attn_implementation=attention)
    model, images = ViTMAEForPreTraining(config), torch.randn(BATCH, 3, 224, 224)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def step() -> None:
        for part in images.split(PASS):
            with autocast(CPU, compute_dtype(CPU)):
                loss = model(part).loss
            loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


def peak_memory(folder: str) -> float:
    step = ours(folder, compile=False)
    for _ in range(2):
        step()
    return megabytes("VmHWM") / 1000


def main(folder: str) -> None:
    memory = {"pmae": f"{in_fresh_process(peak_memory, folder):.1f}"}
    works = {DEFAULT: theirs("sdpa"), "transformers, eager attention": theirs("eager")}
    works |= {"pmae": ours(folder, False), "pmae --compile": ours(folder, True)}
    seconds = interleave(works, ROUNDS, 0.1, CPU)
    rate = f"Images a second, {precision_name(compute_dtype(CPU))}"
    rows = [
        {
            "Code": name,
            rate: f"{BATCH / statistics.median(taken):.1f}",
            "Times as fast": f"{np.median(np.divide(seconds[DEFAULT], taken)):.2f}",
            "Peak memory, GB": memory.get(name, ""),
        }
        for name, taken in seconds.items()
    ]
    write_rows("vit-b", rows, dtype=compute_dtype(CPU))
