"""A small patch discriminator (Isola et al., 2017), trained by the same step as what it judges."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTH = 24


class Discriminator(nn.Module):
    """Scores each region of 18×18 pixels: 1 for a real one, and 0 for a painted one."""

    version = 1  # raise this when a change to this file changes the loss

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            [
                nn.Conv2d(channels, WIDTH, 6, stride=4, padding=2),
                nn.Conv2d(WIDTH, 2 * WIDTH, 4, stride=2, padding=2),
                nn.Conv2d(2 * WIDTH, 1, 1),
            ]
        )

    def forward(self, images: Tensor, learn: bool = True) -> Tensor:
        """Unless it is to `learn`, the gradient reaches the images and not the weights."""
        for index, layer in enumerate(self.layers):
            assert isinstance(layer, nn.Conv2d) and layer.bias is not None
            weight, bias = (w if learn else w.detach() for w in (layer.weight, layer.bias))
            images = F.leaky_relu(images, 0.2) if index else images
            images = F.conv2d(images, weight, bias, layer.stride, layer.padding)
        return images.float()

    def loss(self, real: Tensor, painted: Tensor) -> Tensor:
        """The painter's least-squares loss (Mao et al., 2017), whose gradient trains both sides.

        The discriminator's own loss is added with its value taken off again. So one backward pass
        and one optimiser serve both, and the training loop knows of no contest.
        """
        of_real, of_painted = self(torch.cat([real, painted.detach()])).chunk(2)
        own = (of_real - 1).square().mean() + of_painted.square().mean()
        return (self(painted, learn=False) - 1).square().mean() + (own - own.detach())
