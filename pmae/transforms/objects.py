"""Hide the patches that cover whole objects (Zhong et al., 2025).

Shapes: B images, M objects, and L patches. Object 0, the background, is left out.
"""

from typing import NamedTuple, Protocol, TypedDict

import numpy as np
import torch
from torch import Tensor

from pmae.bases.sample import as_images
from pmae.errors import InputError
from pmae.randomness import Draws
from pmae.transforms.base import FromGenerator, Mask, Masked
from pmae.transforms.patches import count_kept, count_patches, keep_patches

BOX_CHANCE = {"shape": 0.0, "box": 1.0, "mixed": 0.5}
MOST_OBJECTS = 255


def pixels_in_patches(masks: Tensor, objects: int, patch_size: int) -> Tensor:
    """How many pixels [B, M, L] each object of instance masks [B, H, W] has in each patch."""
    count, height, width = masks.shape
    down, across = (torch.arange(n, device=masks.device) // patch_size for n in (height, width))
    patches = height * width // patch_size**2
    cells = (masks.long() * patches + (down[:, None] * (width // patch_size) + across)).flatten(1)
    totals = torch.zeros(count, (objects + 1) * patches, device=masks.device)
    totals = totals.scatter_add(1, cells, totals.new_ones(()).expand_as(cells))
    return totals.view(count, objects + 1, -1)[:, 1:]


def bounding_boxes(cover: Tensor, columns: int) -> Tensor:
    """The smallest rectangle around each set of patches [B, M, L]."""
    grid = cover.unflatten(-1, (-1, columns))

    def span(used: Tensor) -> Tensor:
        so_far = used.cumsum(dim=-1)
        return (so_far > 0) & (used | (so_far < so_far[..., -1:]))

    down, across = span(grid.any(dim=-1)), span(grid.any(dim=-2))
    return (down[..., :, None] & across[..., None, :]).flatten(-2)


class Rules(Protocol):
    """A `Config` has these, and so has a `_Rules`."""

    @property
    def patch(self) -> int: ...  # pixels a side
    @property
    def patches(self) -> int: ...
    @property
    def object_ratio(self) -> float: ...
    @property
    def mask_style(self) -> str: ...


class _Rules(NamedTuple):
    patch: int
    patches: int
    object_ratio: float
    mask_style: str


class ObjectDraw(TypedDict):
    """All that `choose_objects` leaves to chance. It is drawn before the crop is known."""

    order: Tensor  # [B, M] in which the objects are hidden
    rounding: Tensor  # [B, 1] decides whether their count is rounded up
    boxed: Tensor  # [B, M] true where an object is hidden by its box
    priority: Tensor  # [B, L] of the patches that are added or given back
    slots: Tensor  # [B, K, 0]: a shape, unlike a number, is known to a compiled step


class Choice(NamedTuple):
    kept: Tensor  # [B, K] the visible patches
    wanted: Tensor  # [B, L] true under the hidden objects, before patches are added or given back
    pixels: Tensor  # [B, M, L] of the hidden objects, in the order that they were drawn


def draw_objects(draws: Draws, count: int, objects: int, rules: Rules, ratio: float) -> ObjectDraw:
    patches = rules.patches
    return {
        "order": draws.orders(count, objects),
        "rounding": draws.uniform(count, 1),
        "boxed": draws.uniform(count, objects) < BOX_CHANCE[rules.mask_style],
        "priority": draws.uniform(count, patches),
        "slots": torch.empty(count, count_kept(patches, ratio), 0, device=draws.device),
    }


def choose_objects(masks: Tensor, drawn: ObjectDraw, rules: Rules) -> Choice:
    """Hide `object_ratio` of the objects that each of `masks` shows, in a fixed number of patches.

    The count of objects is rounded up or down at random, and is at least one. Where their patches
    are too many, the objects drawn last are given back, and then random patches of the first.
    Where they are too few, random patches are added.
    """
    order, keep = drawn["order"], drawn["slots"].shape[1]
    pixels = pixels_in_patches(masks, order.shape[1], rules.patch)
    pixels = pixels.gather(1, order[..., None].expand_as(pixels))
    cover = pixels > 0
    present = cover.any(dim=-1)
    boxes = bounding_boxes(cover, masks.shape[2] // rules.patch)
    cover = torch.where(drawn["boxed"][..., None], boxes, cover)

    turn = present.cumsum(dim=1)
    asked = turn <= rules.object_ratio * turn[:, -1:] + drawn["rounding"]
    fits = (cover.cumsum(dim=1, dtype=torch.int16) > 0).sum(dim=-1) <= cover.shape[-1] - keep
    chosen = (present & ((asked & fits) | (turn == 1)))[..., None]

    wanted = (cover & chosen).any(dim=1)
    kept = (wanted + drawn["priority"]).topk(keep, largest=False, sorted=False).indices
    return Choice(kept, wanted, pixels * chosen)


class ObjectMask(Mask):
    """Hides `object_ratio` of each image's objects, within exactly `ratio` of its patches.

    `style` hides an object by its `shape`, by its `box`, or either at random if it is `mixed`.
    """

    def __init__(
        self,
        patch_size: int = 8,
        ratio: float = 0.6,
        object_ratio: float = 0.5,
        style: str = "mixed",
    ) -> None:
        super().__init__(ratio)
        if style not in BOX_CHANCE:
            raise InputError(f"style must be {', '.join(BOX_CHANCE)}, not {style!r}.")
        if not 0 < object_ratio <= 1:
            raise InputError(f"object_ratio must be above 0 and at most 1, not {object_ratio!r}.")
        self.patch_size, self.object_ratio, self.style = patch_size, object_ratio, style

    def forward(
        self,
        images: Tensor | np.ndarray,
        instance_masks: Tensor | np.ndarray,
        generator: torch.Generator | None = None,
    ) -> Masked:
        """`instance_masks` [B, H, W] number each image's objects from 1, on a background of 0."""
        images, size = as_images(images), self.patch_size
        masks = torch.as_tensor(instance_masks, device=images.device)
        shape = len(images), *images.shape[2:]
        if masks.shape != shape or masks.is_floating_point():
            raise InputError(
                f"instance_masks must be integers {[*shape]}, not {masks.dtype} {[*masks.shape]}."
            )
        masks, objects = masks.long(), MOST_OBJECTS  # a compiled graph cannot count them
        if not torch.compiler.is_compiling():
            objects = max(1, int(masks.max()))
            if masks.min() < 0 or objects > MOST_OBJECTS:
                raise InputError(f"instance_masks must have values from 0 to {MOST_OBJECTS}.")
        rules = _Rules(size, count_patches(images, size), self.object_ratio, self.style)
        draws = FromGenerator(generator, images.device)
        drawn = draw_objects(draws, len(images), objects, rules, self.ratio)
        return keep_patches(images, choose_objects(masks, drawn, rules).kept, size)
