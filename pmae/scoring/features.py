"""Features of whole, un-augmented images from a frozen encoder."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pmae.config import POOLINGS
from pmae.data import ImageSet
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.model import Encoder, pool, use_fused_attention
from pmae.objectives.edges import CELLS, EdgeMap
from pmae.products import FastLinearLayers
from pmae.scoring.probes import placed
from pmae.scoring.public import OUTPUT, Public
from pmae.solvers import Labelled

TOKENS_IN_A_BATCH = {"cpu": 2**11, "cuda": 2**16}
Samples = dict[str, tuple[Subset, Tensor]]  # each split's images and labels
Splits = dict[str, Labelled]


@torch.no_grad()
def extract_features(
    encoder: Encoder | Public,
    sample: Subset,
    batch_size: int | None = None,
    poolings: Sequence[str] = POOLINGS,
) -> dict[str, Tensor]:
    """Vectors [N, W] under each pooling, computed in fp32. A `Public` one has just its own."""
    if isinstance(encoder, Public):
        return {OUTPUT: encoder.embed(sample.data, sample.rows, sample.device)}
    encoder.to(sample.device).eval()
    use_fused_attention(encoder, True)
    tokens = encoder.patch_embed.num_patches + 1
    batch_size = batch_size or max(1, TOKENS_IN_A_BATCH[sample.device.type] // tokens)
    features: dict[str, Tensor] = {}
    for index, images in enumerate(sample.chunks(batch_size, "Embedding")):
        with FastLinearLayers():
            encoded = encoder.encode(images)
        for pooling in dict.fromkeys(name.removesuffix("-edges") for name in poolings):
            vectors = pool(encoded, pooling)
            if not index:
                features[pooling] = vectors.new_empty(len(sample), vectors.shape[1])
            features[pooling][index * batch_size : (index + 1) * batch_size] = vectors
    if "grid-edges" in poolings:
        width = features["grid"].shape[1]
        features["grid-edges"] = torch.cat([features["grid"], edge_features(sample)], dim=1)
        features["grid"] = features["grid-edges"][:, :width]
    return features


@torch.no_grad()
def edge_features(sample: Subset) -> Tensor:
    """The fixed edge map of each image, in which nothing is learned."""
    if "edges" not in sample.memo:  # the encoder, the untrained one and a baseline all want it
        edges = EdgeMap(sample.data.channels).to(sample.device)
        chunks = sample.chunks(TOKENS_IN_A_BATCH[sample.device.type] // 16, "Edge maps")
        sample.memo["edges"] = torch.cat([edges(images) for images in chunks])
    return sample.memo["edges"]


def appearance(means: Tensor, edges: Tensor) -> Tensor:
    """What tells an unfamiliar image: its tokens' `means`, and its `edges` wherever they lie.

    An encoder alone overlooks what its own images never varied in, such as their sharpness.
    """
    cells = edges.unflatten(1, (-1, CELLS**2)).cpu()
    return torch.cat([means.cpu(), cells.mean(dim=2), cells.std(dim=2)], dim=1)


def joined(*parts: Splits) -> Splits:
    """Each image's features from all `parts`, side by side."""
    return {
        split: Labelled(torch.cat([p[split].features.to(x.device) for p in parts], dim=1), labels)
        for split, (x, labels) in parts[0].items()
    }


def labelled_samples(
    data: ImageSet, preprocessing: Preprocessing, device: torch.device, score_test: bool
) -> Samples:
    """Each split that is to be used, and its labels. The last is the reported one."""
    assert data.labels is not None
    order = ("train", "test", "val") if data.test_depends_on_train else ("train", "val", "test")
    splits = {split: data.scored(split) for split in order if score_test or split != "test"}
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
    return placed(splits, len(samples["train"][0].data.classes))


def encode_splits(
    encoder: Encoder, samples: Samples, poolings: Sequence[str] = POOLINGS
) -> dict[str, Splits]:
    """The features and labels of each split, under each pooling."""
    features = {s: extract_features(encoder, x, None, poolings) for s, (x, _) in samples.items()}
    return {
        pooling: with_labels({split: found[pooling] for split, found in features.items()}, samples)
        for pooling in poolings
    }
