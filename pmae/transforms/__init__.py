"""Masks for a batch of images, as modules for anyone's training loop.

The objectives make the same masks by the same functions, from numbers that a run's seed decides.
"""

from pmae.transforms.base import Masked
from pmae.transforms.components import ComponentMask
from pmae.transforms.objects import ObjectMask
from pmae.transforms.patches import PatchMask

__all__ = ["ComponentMask", "Masked", "ObjectMask", "PatchMask"]
