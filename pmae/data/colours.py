"""Random changes of colour, with one draw for each image. torchvision makes one for a batch."""

import math

import torch
from torch import Tensor

from pmae.randomness import Draws

CHANGED, GREY = 0.8, 0.1  # the shares of the images


def draw_colours(draws: Draws, count: int, strength: float) -> Tensor:
    """[B, 4]: factors for the brightness, contrast and saturation, and an angle for the hue."""
    changes = strength * (2 * draws.uniform(4, count) - 1) * (draws.uniform(count) < CHANGED)
    brightness, contrast, saturation = 1 + changes[:3]
    saturation = saturation * (draws.uniform(count) >= GREY)
    return torch.stack([brightness, contrast, saturation, changes[3] * math.pi / 2], dim=1)


def recolour(images: Tensor, colours: Tensor) -> Tensor:
    """Images [B, C, S, S] from 0 to 1. Only those of three channels have a saturation and a hue."""
    brightness, contrast, saturation, angle = colours.T[..., None, None, None]
    if images.shape[1] == 3:  # turn each colour about the axis of the greys
        grey = images.mean(dim=1, keepdim=True)
        across = (images.roll(1, dims=1) - images.roll(-1, dims=1)) / math.sqrt(3)
        images = grey + saturation * (angle.cos() * (images - grey) + angle.sin() * across)
    mean = images.mean(dim=(1, 2, 3), keepdim=True)
    return (brightness * (mean + contrast * (images - mean))).clamp(0, 1)
