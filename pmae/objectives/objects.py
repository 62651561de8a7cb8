"""Object masking: hide the patches that cover whole objects (Zhong et al., 2025).

Shapes: B images, M objects, and L patches on a square grid. Object 0, the background, is left out.
"""

from typing import Any, NamedTuple, Self, TypedDict

import torch
from torch import Tensor

from pmae.checkpoint import Checkpoint
from pmae.config import Config
from pmae.data.batches import Batch
from pmae.data.preprocessing import Subset
from pmae.errors import PmaeError
from pmae.objectives.patches import PatchMasking, count_kept, hidden_patches
from pmae.objectives.vqgan import Tokenizer, obtain_tokenizer
from pmae.randomness import Draws, Stream

OF_OBJECTS = ("object_ratio", "mask_style", "patch_weight", "object_weight")
BOX_CHANCE = {"shape": 0.0, "box": 1.0, "mixed": 0.5}


def pixels_in_patches(masks: Tensor, objects: int, patch_size: int) -> Tensor:
    """How many pixels [B, M, L] each object of instance masks [B, S, S] has in each patch."""
    count, size = masks.shape[:2]
    side = size // patch_size
    line = torch.arange(size, device=masks.device) // patch_size
    cells = (masks.long() * side**2 + (line[:, None] * side + line)).flatten(1)
    totals = torch.zeros(count, (objects + 1) * side**2, device=masks.device)
    totals = totals.scatter_add(1, cells, totals.new_ones(()).expand_as(cells))
    return totals.view(count, objects + 1, -1)[:, 1:]


def bounding_boxes(cover: Tensor) -> Tensor:
    """The smallest rectangle around each set of patches [B, M, L]."""
    side = round(cover.shape[-1] ** 0.5)
    grid = cover.unflatten(-1, (side, side))

    def span(used: Tensor) -> Tensor:
        so_far = used.cumsum(dim=-1)
        return (so_far > 0) & (used | (so_far < so_far[..., -1:]))

    rows, columns = span(grid.any(dim=-1)), span(grid.any(dim=-2))
    return (rows[..., :, None] & columns[..., None, :]).flatten(-2)


class ObjectMask(TypedDict):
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


def draw_objects(
    draws: Draws, count: int, objects: int, config: Config, ratio: float
) -> ObjectMask:
    patches = config.grid**2
    return {
        "order": draws.orders(count, objects),
        "rounding": draws.uniform(count, 1),
        "boxed": draws.uniform(count, objects) < BOX_CHANCE[config.mask_style],
        "priority": draws.uniform(count, patches),
        "slots": torch.empty(count, count_kept(patches, ratio), 0, device=draws.device),
    }


def choose_objects(masks: Tensor, drawn: ObjectMask, config: Config) -> Choice:
    """Hide `object_ratio` of the objects that each of `masks` shows, in a fixed number of patches.

    The count of objects is rounded up or down at random, and is at least one. Where their patches
    are too many, the objects drawn last are given back, and then random patches of the first.
    Where they are too few, random patches are added.
    """
    order, keep = drawn["order"], drawn["slots"].shape[1]
    pixels = pixels_in_patches(masks, order.shape[1], config.patch)
    pixels = pixels.gather(1, order[..., None].expand_as(pixels))
    cover = pixels > 0
    present = cover.any(dim=-1)
    cover = torch.where(drawn["boxed"][..., None], bounding_boxes(cover), cover)

    turn = present.cumsum(dim=1)
    asked = turn <= config.object_ratio * turn[:, -1:] + drawn["rounding"]
    fits = (cover.cumsum(dim=1, dtype=torch.int16) > 0).sum(dim=-1) <= cover.shape[-1] - keep
    chosen = (present & ((asked & fits) | (turn == 1)))[..., None]

    wanted = (cover & chosen).any(dim=1)
    kept = (wanted + drawn["priority"]).topk(keep, largest=False, sorted=False).indices
    return Choice(kept, wanted, pixels * chosen)


def balance_weights(pixels: Tensor, hidden: Tensor) -> Tensor:
    """Weights [B, L] that add up to 1, under which each hidden object counts the same.

    An object's weight is spread over its `hidden` patches by its `pixels` in each. An image with
    no hidden object weighs its hidden patches alike.
    """
    pixels = pixels * hidden[:, None]
    weights = (pixels / pixels.sum(dim=-1, keepdim=True).clamp(min=1)).sum(dim=1)
    weights = weights.where(weights.any(dim=-1, keepdim=True), hidden)
    return weights / weights.sum(dim=-1, keepdim=True)


class ObjectMasking(PatchMasking):
    """Patch masking with another choice of patches, and a second term in the loss."""

    version = 1
    kind = "object"
    settings = (*PatchMasking.settings, *OF_OBJECTS)
    default_ratio = 0.6
    needs_masks = True

    @classmethod
    def check(cls, config: Config) -> None:
        if not (config.patch_weight or config.object_weight):
            raise PmaeError("patch_weight and object_weight are both 0. Raise one of them.")
        super().check(config)

    @classmethod
    def build(cls, config: Config, train: Subset, stored: Checkpoint | None = None) -> Self:
        tokenizer = obtain_tokenizer(config, train, stored) if config.target == "codes" else None
        return cls(config, train.data.channels, train.data.most_objects, tokenizer)

    def __init__(
        self, config: Config, channels: int, objects: int, tokenizer: Tokenizer | None = None
    ) -> None:
        """No image has more than `objects`."""
        super().__init__(config, channels, tokenizer)
        self.objects = objects

    def draw(self, draws: Draws, count: int) -> ObjectMask:  # type: ignore[override]
        return draw_objects(draws, count, self.objects, self.config, self.draw_ratio(draws))

    def choose(self, batch: Batch, mask: ObjectMask) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        assert batch.masks is not None
        config = self.config
        kept, _, pixels = choose_objects(batch.masks, mask, config)
        hidden = hidden_patches(kept, config.grid**2).float()
        balanced = balance_weights(pixels, hidden) * (hidden.shape[1] - kept.shape[1])
        return kept, config.patch_weight * hidden + config.object_weight * balanced

    def describe(self, held_out: Subset) -> dict[str, Any]:
        """Means over whole images: the objects, the hidden ones, and their share of patches."""
        masks = held_out.masks()
        assert masks is not None
        totals = torch.zeros(3)
        for index, part in enumerate(masks.split(self.config.batch_size)):
            drawn = self.draw(Draws(self.config.seed, Stream.EXAM, index, part.device), len(part))
            _, wanted, pixels = choose_objects(part, drawn, self.config)
            present = pixels_in_patches(part, self.objects, self.config.patch).any(dim=-1)
            sums = present.sum(), pixels.any(dim=-1).sum(), wanted.sum() / wanted.shape[1]
            totals += torch.stack(sums).cpu()
        names = "objects", "objects_hidden", "their_share"
        means = dict(zip(names, (totals / len(masks)).tolist(), strict=True))
        return super().describe(held_out) | means
