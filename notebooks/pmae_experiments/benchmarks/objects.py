"""What object masking costs: against patch masking, and with its masks made during training.

Writes data/benchmarks/object-step.json and live-masks.json. Takes a COCO folder, and needs
`transformers`.
"""

import statistics
from typing import Any

import numpy as np
import torch

from pmae.commands.planning import plan
from pmae.commands.segment import Segmenter
from pmae.config import Config, SegmentConfig
from pmae.data import coco
from pmae.data.batches import Batch
from pmae.data.pixels import read_for_display
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.data.resize import Frame
from pmae.files import absolute
from pmae.randomness import Draws
from pmae.training.step import Trainer
from pmae_experiments.benchmarks.measuring import write_rows
from pmae_experiments.cost.timing import interleave

CPU = torch.device("cpu")
SAM = SegmentConfig("facebook/sam2.1-hiera-tiny", points=8)
VIT_B: dict[str, Any] = {"preset": "objects-paper", "batch_size": 2, "tokenizer_steps": 1}


def prepared(**settings: Any) -> tuple[Config, Subset]:
    planned = plan(Config(**settings, epochs=10_000, device="cpu", precision="fp32"))
    data = planned.data
    return planned.config, Subset(data, data.splits["train"], Preprocessing.fit(data), CPU)


class Live(Trainer):
    """Segments each batch when it is drawn, in place of reading its masks."""

    def __init__(self, config: Config, train: Subset, segmenter: Segmenter) -> None:
        super().__init__(config, train)
        self.data, self.segmenter = train.data, segmenter

    def _sources(self, step: int) -> tuple[Batch, Draws]:
        (stored, draws), masks = super()._sources(step), []
        assert self.data.paths
        for row in self.batches.rows(step).tolist():
            image = read_for_display(absolute(self.config.dataset) / self.data.paths[row])
            masks.append(
                coco.draw(coco.Entry(*image.size, self.segmenter(image)), Frame(self.data.size))
            )
        live = torch.from_numpy(np.stack(masks)).clamp(max=self.data.most_objects)
        return Batch(stored.images, live), draws


def against_patches(title: str, rounds: int, **settings: Any) -> dict[str, object]:
    config, train = prepared(**settings, masking="object")
    patches = Trainer(config.replace(masking="patch", ratio=config.ratio), train)
    works = {"patch": patches.train_step, "object": Trainer(config, train).train_step}
    seconds = interleave(works, rounds, 0.5, CPU)
    ratios = np.divide(seconds["object"], seconds["patch"])
    return {
        "Preset and data": title,
        "Most objects": train.data.most_objects,
        "Over a step with patches": round(statistics.median(ratios), 2),
        "Range of the rounds": f"{ratios.min():.2f} to {ratios.max():.2f}",
    }


def against_live(title: str, folder: str, target: str, segmenter: Segmenter) -> dict[str, object]:
    config, train = prepared(dataset=folder, target=target, **VIT_B)
    works = {
        "stored": Trainer(config, train).train_step,
        "live": Live(config, train, segmenter).train_step,
    }
    stored, live = (statistics.median(s) for s in interleave(works, 1, 0.1, CPU).values())
    return {
        "Model": title,
        "Seconds an image, stored": round(stored / config.batch_size, 1),
        "Made in training": round(live / config.batch_size, 1),
        "Ratio": round(live / stored, 1),
    }


def main(folder: str) -> None:
    rows = [
        against_patches("objects-reduced, scenes", 15, preset="objects-reduced"),
        against_patches("quick, COCO", 15, dataset=folder),
        against_patches("objects-paper, COCO", 7, dataset=folder, **VIT_B),
    ]
    write_rows("object-step", rows)
    segmenter, targets = Segmenter(SAM, "cpu"), {"MIM": "pixels", "MIM-VQGAN": "codes"}
    write_rows("live-masks", [against_live(t, folder, k, segmenter) for t, k in targets.items()])
