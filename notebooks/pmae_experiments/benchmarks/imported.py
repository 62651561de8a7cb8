"""facebook/vit-mae-base in our code against `transformers`, and a short second stage from it.

Writes data/benchmarks/imported.json and second-stage.json. Takes a COCO folder.
"""

import tempfile

import torch
from transformers import ViTMAEForPreTraining

import pmae
from pmae.commands.planning import Plan, plan
from pmae.data.preprocessing import Subset
from pmae.model import Autoencoder
from pmae_experiments.benchmarks.measuring import write_rows
from pmae_experiments.diagnostics import Diagnostics

MODEL = "facebook/vit-mae-base"
COMPARED = 4  # images
STAGE = {"preset": "objects-paper", "init_from": MODEL, "batch_size": 12, "epochs": 4, "lr": 2e-5}


@torch.no_grad()
def compare(planned: Plan) -> list[dict[str, object]]:
    assert planned.earlier
    config, data, earlier = planned.config, planned.data, planned.earlier
    ours = Autoencoder(config, data.channels)
    earlier.checkpoint.load_weights(ours, "model.")
    sample = Subset(data, data.splits["train"], earlier.preprocessing, torch.device("cpu"))
    images = next(sample.chunks(COMPARED))
    noise = torch.rand(len(images), config.patches, generator=torch.Generator().manual_seed(0))
    kept = noise.argsort(dim=1)[:, : config.patches // 4]
    tokens = ours.encoder.encode(images, kept)
    rows: list[dict[str, object]] = []
    for epsilon in (1e-6, 1e-12):
        theirs = ViTMAEForPreTraining.from_pretrained(MODEL, layer_norm_eps=epsilon)
        pairs = {
            "Encoder's tokens": (tokens, theirs.vit(images, noise=noise).last_hidden_state),
            "Predicted pixels": (ours.decoder(tokens, kept), theirs(images, noise=noise).logits),
        }
        rows += [
            {
                "Output": name,
                "ε in transformers": f"{epsilon:g}",
                "Largest difference": f"{(a - b).abs().max():.1e}",
                "Relative difference": f"{(a - b).norm() / b.norm():.1e}",
            }
            for name, (a, b) in pairs.items()
        ]
    return rows


def second_stage(planned: Plan) -> list[dict[str, object]]:
    """A rate of almost 0 gives the imported model as a run, so that one exam serves both."""
    rows: list[dict[str, object]] = []
    untouched = {"lr": 1e-30, "limit": 2, "epochs": 1}
    for title, changes in (("As imported", untouched), ("After the second stage", {})):
        with tempfile.TemporaryDirectory() as scratch:
            run = pmae.pretrain(planned.config.replace(**changes), out=scratch)
            marks = Diagnostics(("inpainting",)).run(run, planned.config, planned.data)[0][
                "inpainting"
            ]
            rows.append(
                {
                    "Model": title,
                    "Steps": 0 if changes else run.checkpoint.header["steps"],
                    "Training images": marks["images"],
                    "Their error, of 255": round(marks["rmse"], 1),
                }
            )
    return rows


def main(folder: str) -> None:
    planned = plan(pmae.Config(dataset=folder, **STAGE))
    write_rows("imported", compare(planned))
    write_rows("second-stage", second_stage(planned))
