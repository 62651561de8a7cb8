"""The autoencoder: a stock timm ViT, and a light decoder that is thrown away after training.

Shapes: B images, C channels, S pixels a side, L patches, K kept patches, W width, and
P = patch_size² · C values in a patch.
"""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from timm.layers import Attention, LayerNorm
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn

from pmae.errors import InputError
from pmae.randomness import Stream, seeded

GRID = 3  # cells a side, for the pooling `grid`
TIMM_POOLING = {"cls": "token", "mean": "avg"}
INITS: dict[str, Callable[[Tensor], Tensor]] = {
    "xavier": nn.init.xavier_uniform_,
    "normal": partial(nn.init.normal_, std=0.02),
}


class Sizes(Protocol):
    """What the model reads of a `Config`. An encoder alone needs none of the decoder's."""

    @property
    def image_size(self) -> Any: ...
    @property
    def width(self) -> int: ...
    @property
    def depth(self) -> int: ...
    @property
    def heads(self) -> int: ...
    @property
    def decoder_width(self) -> int: ...
    @property
    def decoder_depth(self) -> int: ...
    @property
    def decoder_heads(self) -> int: ...
    @property
    def init(self) -> str: ...
    @property
    def patch(self) -> int: ...


def patchify(images: Tensor, patch_size: int) -> Tensor:
    """[B, C, S, S] to [B, L, P], with a patch's values in (row, column, channel) order."""
    count, channels, size, _ = images.shape
    side = size // patch_size
    grid = images.reshape(count, channels, side, patch_size, side, patch_size)
    return grid.permute(0, 2, 4, 3, 5, 1).reshape(count, side * side, -1)


def unpatchify(patches: Tensor, patch_size: int) -> Tensor:
    """[B, L, P] to [B, C, S, S]."""
    count, side = patches.shape[0], round(patches.shape[1] ** 0.5)
    grid = patches.reshape(count, side, side, patch_size, patch_size, -1)
    return grid.permute(0, 5, 1, 3, 2, 4).reshape(count, -1, side * patch_size, side * patch_size)


def sincos_positions(side: int, width: int) -> Tensor:
    """Fixed position codes [1, 1 + side², width]. The first, for [CLS], is zero."""
    frequencies = 10_000 ** -(torch.arange(width // 4) / (width // 4))
    index = torch.arange(side * side)
    angles = [axis[:, None] * frequencies for axis in (index % side, index // side)]
    codes = torch.cat([wave(angle) for angle in angles for wave in (torch.sin, torch.cos)], dim=1)
    return F.pad(codes, (0, 0, 1, 0))[None]


def take_tokens(tokens: Tensor, kept: Tensor) -> Tensor:
    """Rows `kept` [B, K] of each image's tokens [B, L, W]."""
    return tokens.gather(1, kept[..., None].expand(-1, -1, tokens.shape[-1]))


def encoder_arguments(config: Sizes, channels: int) -> dict[str, Any]:
    """The arguments with which timm builds this encoder."""
    return {
        "img_size": config.image_size,
        "patch_size": config.patch,
        "in_chans": channels,
        "embed_dim": config.width,
        "depth": config.depth,
        "num_heads": config.heads,
        "num_classes": 0,
        "fc_norm": False,  # normalise the tokens and then pool, whichever the pooling
    }


def _initialise(model: nn.Module, init: str) -> None:
    """Random weights and zero biases, with the patch convolution taken as the matrix it is."""
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Conv2d):
            INITS[init](module.weight.view(len(module.weight), -1))
            if module.bias is not None:
                nn.init.zeros_(module.bias)


class Encoder(VisionTransformer):
    """timm's ViT with fixed positions, which can also run on some of the patches alone."""

    def __init__(self, config: Sizes, channels: int, drop_path: float = 0.0, **more: Any) -> None:
        """`more` are further arguments of timm's."""
        arguments: Any = encoder_arguments(config, channels) | {"drop_path_rate": drop_path}
        super().__init__(**arguments | more)
        self.image_shape = channels, config.image_size, config.image_size
        self.patch_size = config.patch
        _initialise(self, config.init)
        nn.init.normal_(self.get_parameter("cls_token"), std=0.02)
        positions = sincos_positions(self.patch_embed.grid_size[0], self.embed_dim)
        self.pos_embed = nn.Parameter(positions, requires_grad=False)

    def encode(self, images: Tensor, kept: Tensor | None = None) -> Tensor:
        """Tokens [B, 1 + K, W] for [CLS] and the patches `kept` [B, K], or all of them."""
        if images.shape[1:] != self.image_shape:
            raise InputError(
                f"The encoder takes {['B', *self.image_shape]}, not {[*images.shape]}."
            )
        patches = patchify(images, self.patch_size)
        positions = self.get_parameter("pos_embed")[:, 1:].expand(len(images), -1, -1)
        if kept is not None:
            patches, positions = take_tokens(patches, kept), take_tokens(positions, kept)
        # As a matrix product, the patch convolution spends nothing on hidden patches.
        projection = self.patch_embed.proj
        weight = projection.weight.permute(0, 2, 3, 1).flatten(1)
        tokens = F.linear(patches, weight, projection.bias) + positions
        cls = self.get_parameter("cls_token").expand(len(images), -1, -1)
        return self.norm(self.blocks(torch.cat([cls, tokens], dim=1)))


def vit_tiny_patch8(
    img_size: int = 32, in_chans: int = 3, num_classes: int = 0, **timm_arguments: Any
) -> Encoder:
    """The paper's untrained ViT-T/8. Calling it gives the [CLS] token, unless it has classes."""
    if not isinstance(img_size, int) or img_size < 8 or img_size % 8:
        raise InputError(f"img_size must be one multiple of 8, not {img_size!r}.")
    sizes: Any = SimpleNamespace(image_size=img_size, patch=8, width=192, depth=12, heads=3)
    sizes.init = "xavier"
    return Encoder(sizes, in_chans, num_classes=num_classes, **timm_arguments)


def pool(tokens: Tensor, pooling: str) -> Tensor:
    """One vector for each image: its [CLS] token, or its patch tokens' mean, or several such."""
    patches = tokens[:, 1:]
    if pooling == "mean-max":
        return torch.cat([patches.mean(dim=1), patches.amax(dim=1)], dim=1)
    if pooling == "grid":
        planes = patches.transpose(1, 2).unflatten(2, (math.isqrt(patches.shape[1]), -1))
        return F.adaptive_avg_pool2d(planes, GRID).flatten(1)
    return tokens[:, 0] if pooling == "cls" else patches.mean(dim=1)


class Decoder(nn.Module):
    """Predicts every patch from the encoder's tokens."""

    positions: Tensor

    def __init__(self, config: Sizes, channels: int) -> None:
        super().__init__()
        width, side = config.decoder_width, config.image_size // config.patch
        self.embed = nn.Linear(config.width, width)
        self.mask_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.register_buffer("positions", sincos_positions(side, width), persistent=False)
        self.blocks = nn.Sequential(
            *(
                Block(width, config.decoder_heads, qkv_bias=True, norm_layer=LayerNorm)
                for _ in range(config.decoder_depth)
            )
        )
        self.norm = LayerNorm(width)
        self.predict = nn.Linear(width, config.patch**2 * channels)
        _initialise(self, config.init)

    def decode(self, tokens: Tensor, kept: Tensor | None = None) -> Tensor:
        """A vector for each patch, from tokens [B, 1 + K, W]. Mask tokens fill those not `kept`."""
        tokens = self.embed(tokens)
        if kept is not None:
            blank = self.mask_token.to(tokens.dtype).expand(len(tokens), *self.positions.shape[1:])
            places = F.pad(kept + 1, (1, 0))[..., None].expand_as(tokens)
            tokens = blank.scatter(1, places, tokens)
        return self.norm(self.blocks(tokens + self.positions)[:, 1:])

    def forward(self, tokens: Tensor, kept: Tensor | None = None) -> Tensor:
        """Patches [B, L, P]."""
        return self.predict(self.decode(tokens, kept))


class Autoencoder(nn.Module):
    """Encoder and decoder."""

    def __init__(self, config: Sizes, channels: int) -> None:
        super().__init__()
        self.encoder = Encoder(config, channels)
        self.decoder = Decoder(config, channels)

    def forward(self, images: Tensor, kept: Tensor | None = None) -> Tensor:
        """Patches [B, L, P], predicted from the patches `kept` of images [B, C, S, S]."""
        return self.decoder(self.encoder.encode(images, kept), kept)


def use_fused_attention(model: nn.Module, fused: bool) -> None:
    """Switch every attention layer between PyTorch's fused kernel and plain matrix products."""
    for module in model.modules():
        if isinstance(module, Attention):
            module.fused_attn = fused  # type: ignore[misc]  # Final for TorchScript alone


def untrained_encoder(config: Any, channels: int) -> Encoder:
    """With the random weights of a `Config`'s seed."""
    with seeded(config.seed, Stream.WEIGHTS):
        return Encoder(config, channels)
