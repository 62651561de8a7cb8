"""A contrastive loss between two views of each image, each with its own crop, colours and mask.

It is SimCLR's (Chen et al., 2020), on masked images as in Mishra et al. (2022). The gradient flows
through one side of each comparison alone, and centring takes the place of batch normalisation. So
a batch has the same loss and gradient however many processes share it.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pmae.distributed import World
from pmae.model import pool

HIDDEN, SIZE = 512, 128  # of the head's two layers
TEMPERATURE = 0.2


class ViewLoss(nn.Module):
    """Each view must be nearer to its image's other view than to the rest of the batch."""

    version = 1  # raise this when a change to this file changes the loss

    def __init__(self, width: int) -> None:
        super().__init__()
        layers = nn.Linear(width, HIDDEN, bias=False), nn.ReLU(), nn.Linear(HIDDEN, SIZE)
        self.head = nn.Sequential(*layers)

    def forward(self, tokens: Tensor, world: World, views: int) -> Tensor:
        """`tokens` are `world`'s shard of so many `views`. An image's two are neighbours."""
        ours = self.head(pool(tokens, "mean")).float()
        with torch.autocast(tokens.device.type, enabled=False):
            every = world.all_gather(ours.detach(), views)
            centre = every.mean(dim=0)
            similarity = F.normalize(ours - centre) @ F.normalize(every - centre).T / TEMPERATURE
        own = world.shard(torch.arange(views, device=tokens.device))
        return F.cross_entropy(similarity.scatter(1, own[:, None], -math.inf), own ^ 1)
