"""The arithmetic of training, counted from a config."""

from pmae.config import Config
from pmae.transforms.patches import count_kept


def _block(tokens: int, width: int) -> int:
    """Multiply-adds: four projections, an MLP of four times the width, and attention."""
    return 12 * tokens * width**2 + 2 * tokens**2 * width


def model_flops(config: Config, channels: int, masked: bool = True) -> int:
    """Floating-point operations of the encoder and decoder on one image, forward and backward.

    As is usual, only matrix products count. The basis, the edge map, the heads of the other losses
    and the optimiser do not.
    """
    patches, values = config.patches, channels * config.patch**2
    ratio = config.ratio if config.hides_patches else config.drop_patches
    ratio = ratio if isinstance(ratio, float) else 0.5  # the mean of a random one
    kept = count_kept(patches, ratio) if ratio and masked else patches
    embedding = kept * values * config.width
    rest = (
        config.depth * _block(kept + 1, config.width)
        + (kept + 1) * config.width * config.decoder_width
        + config.decoder_depth * _block(patches + 1, config.decoder_width)
        + patches * config.decoder_width * values
    )
    # Going backward, a product has a gradient for each of its factors. The pixels need none.
    return config.views * 2 * (2 * embedding + 3 * rest)
