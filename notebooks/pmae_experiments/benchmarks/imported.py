"""facebook/vit-mae-base in our code against `transformers`.

Writes data/benchmarks/imported.json. Takes a COCO folder.
"""

import torch
from transformers import ViTMAEForPreTraining

import pmae
from pmae.commands.planning import Plan, plan
from pmae.data.preprocessing import Subset
from pmae.model import Autoencoder
from pmae_experiments.benchmarks.measuring import write_rows

MODEL = "facebook/vit-mae-base"
COMPARED = 4  # images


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


def main(folder: str) -> None:
    config = pmae.Config(dataset=folder, preset="objects-paper", init_from=MODEL)
    write_rows("imported", compare(plan(config)))
