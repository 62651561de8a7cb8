"""A second thing to restore from a masked image: the edge map of the whole one.

Squared error on pixels is mostly about the exact position of each edge, which says little about
what an image shows. The edge map keeps orientation and strength, and forgets the exact position.
It is a fixed function of the pixels, as the HOG target of Wei et al. (2022) is: nothing in it is
learned.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pmae.config import POOLINGS
from pmae.distributed import World
from pmae.model import pool

SIDE = 32  # images are brought to this size, so that the map is the same at any resolution
CELLS = 4  # a side
KERNEL = 6
FREQUENCY = 0.28  # cycles a pixel
FLOOR = 0.05  # below this strength, an edge is hardly told from none
TEMPERATURE = 0.1


def opponent_colours(channels: int) -> Tensor:
    """Helmert's orthonormal matrix. For RGB: grey, red against green, yellow against blue."""
    rows = torch.ones(channels, channels).tril(-1) - torch.arange(channels).diag()
    rows[0] = 1
    return F.normalize(rows)


def gabor_filters(orientations: int) -> Tensor:
    """Filters [2 · orientations, 1, k, k] of mean 0 and norm 1: the cosines, and then the sines."""
    axis = torch.arange(KERNEL) - (KERNEL - 1) / 2
    y, x = axis[:, None], axis[None]
    angles = (torch.arange(orientations) * math.pi / orientations)[:, None, None]
    phase = 2 * math.pi * FREQUENCY * (x * angles.cos() + y * angles.sin())
    envelope = torch.exp(-(x**2 + y**2) / (2 * (KERNEL / 4.5) ** 2))
    waves = (torch.cat([phase.cos(), phase.sin()]) * envelope).flatten(1)
    return F.normalize(waves - waves.mean(dim=1, keepdim=True)).view(-1, 1, KERNEL, KERNEL)


def edge_strength(planes: Tensor, filters: Tensor) -> Tensor:
    """The log of each orientation's mean amplitude in each cell of each plane [B, C, S, S]."""
    padded = F.pad(planes.flatten(0, 1)[:, None], [KERNEL // 2 - 1] * 4, mode="replicate")
    even, odd = F.conv2d(padded, filters, stride=2).square().chunk(2, dim=1)
    cells = F.avg_pool2d((even + odd).sqrt(), even.shape[-1] // CELLS)
    return (cells + FLOOR).log().reshape(planes.shape[0], -1)


class EdgeMap(nn.Module):
    """For each of 4×4 cells: grey edges at two scales, coloured edges at one, and mean colour."""

    colours: Tensor
    grey_filters: Tensor
    colour_filters: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("colours", opponent_colours(channels), persistent=False)
        self.register_buffer("grey_filters", gabor_filters(8), persistent=False)
        self.register_buffer("colour_filters", gabor_filters(4), persistent=False)
        self.size = CELLS**2 * (2 * 8 + (channels - 1) * 4 + channels)

    def forward(self, images: Tensor) -> Tensor:
        """Maps [B, size] of normalised images [B, C, S, S]."""
        if images.shape[-1] != SIDE:
            images = F.interpolate(images, SIDE, mode="bilinear", antialias=True)
        planes = (self.colours @ images.flatten(2)).view(images.shape)
        half = F.avg_pool2d(planes, 2)
        parts = [edge_strength(scale[:, :1], self.grey_filters) for scale in (planes, half)]
        if len(self.colours) > 1:
            parts.append(edge_strength(half[:, 1:], self.colour_filters))
        means = F.avg_pool2d(half, SIDE // 2 // CELLS).flatten(1)
        return torch.cat([*parts, means / 2], dim=1)


class EdgeLoss(nn.Module):
    """A linear head predicts the map, which must be nearer to the image's own than to the others'.

    The others are those of the batch, in whichever process they are. The head is applied under
    each pooling, so that both are trained.
    """

    version = 1  # raise this when a change to this file changes the loss

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.map = EdgeMap(channels)
        self.head = nn.Linear(width, self.map.size)

    def forward(self, tokens: Tensor, images: Tensor, world: World, batch_size: int) -> Tensor:
        maps = world.all_gather(self.map(images), batch_size)
        maps = F.normalize(maps - maps.mean(dim=0))
        pooled = torch.cat([pool(tokens, pooling) for pooling in POOLINGS])
        predicted = F.normalize(self.head(pooled.float()))
        own = world.shard(torch.arange(batch_size, device=images.device))
        return F.cross_entropy(predicted @ maps.T / TEMPERATURE, own.repeat(len(POOLINGS)))
