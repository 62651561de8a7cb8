"""What every masking strategy offers to the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from pmae.checkpoint import Checkpoint
from pmae.config import RANDOM_RATIOS, Config
from pmae.data.batches import Batch
from pmae.data.preprocessing import Subset
from pmae.distributed import SINGLE_PROCESS, World
from pmae.errors import PmaeError
from pmae.maskings import version_of
from pmae.model import Autoencoder
from pmae.objectives.edges import EdgeLoss
from pmae.objectives.views import ViewLoss
from pmae.randomness import Draws

# What `draw` gives: named tensors with one row for each image. Each objective has a type for it.
Mask = Mapping[str, Any]


class Output(NamedTuple):
    loss: Tensor
    hidden_share: Tensor  # [B]: of the patches, or of the data set's variance
    tokens: Tensor  # [B, 1 + K, W], from the encoder


class Pictures(NamedTuple):
    """Normalised images [B, C, S, S]. NaN marks a pixel that is absent."""

    visible: Tensor
    hidden: Tensor
    reconstructed: Tensor  # takes nothing from the hidden part but the model's prediction


def normalise_patches(patches: Tensor) -> Tensor:
    """Give each patch [B, L, P] mean 0 and variance 1."""
    centred = patches - patches.mean(dim=-1, keepdim=True)
    variance = centred.square().sum(dim=-1, keepdim=True) / max(1, patches.shape[-1] - 1)
    return centred * (variance + 1e-6).rsqrt()


class Objective(nn.Module, ABC):
    """Owns the model, how a batch becomes an input and a target, the loss, and its settings.

    All randomness is drawn by `draw`, so `forward` is a pure function of its arguments.
    """

    version = 1  # raise an objective's own when a change to its code changes its results
    kind = "another"  # what an error calls this masking
    settings: tuple[str, ...] = ()  # those that it takes, of the ones that not all objectives do
    fixed: ClassVar[Mapping[str, Any]] = {}  # values that it leaves no choice in
    targets: tuple[str, ...] = ("pixels",)
    default_ratio = 0.75
    hides_patches = False  # the ratio is a share of the patches, which the encoder skips
    needs_masks = False  # of the objects in its images

    @classmethod
    def check(cls, config: Config) -> None:
        """Refuse settings that cannot work together."""
        for loss in ("edge", "view"):
            if config.micro_batch and getattr(config, f"{loss}_weight"):
                raise PmaeError(
                    f"The {loss} loss compares the images of a whole batch. Leave out micro_batch, "
                    f"or set {loss}_weight to 0."
                )

    @classmethod
    def idle(cls, config: Config) -> set[str]:
        """Those of `settings` that have no effect in `config`, and so stay out of its key."""
        return set()

    @classmethod
    def versions(cls, config: Config) -> dict[str, int]:
        """The version of each piece of code that makes up the loss. They are part of a key."""
        versions = {"objective": version_of(cls)}
        if config.edge_weight:
            versions["edges"] = EdgeLoss.version
        if config.view_weight:
            versions["views"] = ViewLoss.version
        return versions

    @classmethod
    def build(cls, config: Config, train: Subset, stored: Checkpoint | None = None) -> Self:
        """The untrained objective, with whatever it fits to `train` or finds in `stored`."""
        return cls(config, train.data.channels)

    def __init__(self, config: Config, channels: int) -> None:
        super().__init__()
        self.config = config
        self.model = Autoencoder(config, channels)
        self.edges = EdgeLoss(config.width, channels) if config.edge_weight else None
        self.views = ViewLoss(config.width) if config.view_weight else None

    def draw_ratio(self, draws: Draws) -> float:
        """The share to hide in this batch."""
        if isinstance(self.config.ratio, float):
            return self.config.ratio
        return draws.between(*RANDOM_RATIOS)

    def start_from(self, earlier: Checkpoint) -> None:
        """Take the weights of an earlier stage, which may have had another objective."""
        earlier.load_weights(self.model, "model.")

    def describe(self, held_out: Subset) -> dict[str, Any]:
        """The `objective` entry of a record, measured on images that training did not see."""
        return {}

    def total_loss(
        self, batch: Batch, mask: Mask, world: World = SINGLE_PROCESS, batch_size: int | None = None
    ) -> Output:
        """`forward` and the other losses. `batch` is `world`'s shard of `batch_size` rows."""
        loss, hidden_share, tokens = self(batch, mask)
        batch_size = batch_size or len(tokens)
        if self.edges:
            with torch.autocast(tokens.device.type, enabled=False):
                edges = self.edges(tokens, batch.images, world, batch_size)
            loss = loss + self.config.edge_weight * edges
        if self.views:
            loss = loss + self.config.view_weight * self.views(tokens, world, batch_size)
        return Output(loss, hidden_share, tokens)

    @abstractmethod
    def draw(self, draws: Draws, count: int) -> Mask:
        """The masks for `count` images: tensors with one row for each."""

    @abstractmethod
    def forward(self, batch: Batch, mask: Any) -> Output:
        """The reconstruction loss on a batch of normalised images."""

    @abstractmethod
    def pictures(self, batch: Batch, mask: Any) -> Pictures:
        """What the model sees, what is hidden from it, and what it makes of them."""
