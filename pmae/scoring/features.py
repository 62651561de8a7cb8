"""Features of whole, un-augmented images from a frozen encoder."""

import torch
from torch import Tensor

from pmae.config import POOLINGS
from pmae.data import ImageSet
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.model import Encoder, pool, use_fused_attention
from pmae.scoring import probes
from pmae.scoring.probes import Labelled

TOKENS_IN_A_BATCH = {"cpu": 2**11, "cuda": 2**16}
Samples = dict[str, tuple[Subset, Tensor]]  # each split's images and labels
Splits = dict[str, Labelled]


@torch.no_grad()
def extract_features(
    encoder: Encoder, sample: Subset, batch_size: int | None = None
) -> dict[str, Tensor]:
    """Vectors [N, W] under each pooling, computed in fp32."""
    encoder.to(sample.device).eval()
    use_fused_attention(encoder, True)
    tokens = encoder.patch_embed.num_patches + 1
    batch_size = batch_size or max(1, TOKENS_IN_A_BATCH[sample.device.type] // tokens)
    features = {
        pooling: torch.empty(len(sample), encoder.embed_dim, device=sample.device)
        for pooling in POOLINGS
    }
    for index, images in enumerate(sample.chunks(batch_size, "Embedding")):
        encoded = encoder.encode(images)
        for pooling, vectors in features.items():
            vectors[index * batch_size : (index + 1) * batch_size] = pool(encoded, pooling)
    return features


def labelled_samples(
    data: ImageSet, preprocessing: Preprocessing, device: torch.device, score_test: bool
) -> Samples:
    """The labelled images of each split that is to be used, and their labels."""
    assert data.labels is not None
    splits = {split: data.labelled(split) for split in ("train", "val")}
    if score_test:
        splits["test"] = data.labelled("test")
    return {
        split: (
            Subset(data, rows, preprocessing, device),
            torch.tensor(data.labels[rows]).to(device),
        )
        for split, rows in splits.items()
        if len(rows)
    }


def with_labels(features: dict[str, Tensor], samples: Samples) -> Splits:
    splits = {split: Labelled(features[split], labels) for split, (_, labels) in samples.items()}
    return probes.placed(splits, len(samples["train"][0].data.classes))


def encode_splits(encoder: Encoder, samples: Samples) -> dict[str, Splits]:
    """The features and labels of each split, under each pooling."""
    features = {split: extract_features(encoder, sample) for split, (sample, _) in samples.items()}
    return {
        pooling: with_labels({split: found[pooling] for split, found in features.items()}, samples)
        for pooling in POOLINGS
    }
