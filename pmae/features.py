"""Features of whole, un-augmented images from a frozen encoder."""

import torch
from torch import Tensor

from pmae.config import POOLINGS
from pmae.console import progress
from pmae.model import Encoder, pool, use_fused_attention
from pmae.preprocessing import Sample

TOKENS_IN_A_BATCH = {"cpu": 2**11, "cuda": 2**16}


@torch.no_grad()
def extract_features(
    encoder: Encoder, sample: Sample, batch_size: int | None = None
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
    with progress("Embedding", len(sample), "img") as bar:
        for index, images in enumerate(sample.chunks(batch_size)):
            encoded = encoder.encode(images)
            for pooling, vectors in features.items():
                vectors[index * batch_size : (index + 1) * batch_size] = pool(encoded, pooling)
            bar.update(len(images))
    return features
