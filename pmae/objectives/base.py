"""What every masking strategy offers to the training loop."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from torch import Tensor, nn

from pmae.batches import Batch
from pmae.checkpoint import Checkpoint
from pmae.config import RANDOM_RATIOS, Config
from pmae.model import Autoencoder
from pmae.objectives.edges import EdgeLoss
from pmae.preprocessing import Sample
from pmae.randomness import Draws

Noise = dict[str, Tensor]


class Outcome(NamedTuple):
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
    """Owns the model, how a batch becomes an input and a target, and the loss.

    All randomness is drawn by `draw`, so `forward` is a pure function of its arguments.
    """

    needs_masks = False

    def __init__(self, config: Config, channels: int) -> None:
        super().__init__()
        self.config = config
        self.model = Autoencoder(config, channels)
        self.edges = EdgeLoss(config.width, channels) if config.edge_weight else None

    def draw_ratio(self, draws: Draws) -> float:
        """The share to hide in this batch."""
        if isinstance(self.config.ratio, float):
            return self.config.ratio
        return float(draws.host.uniform(*RANDOM_RATIOS))

    def start_from(self, earlier: Checkpoint) -> None:
        """Take the weights of an earlier stage, which may have had another objective."""
        earlier.load_weights(self.model, "model.")

    def describe(self, held_out: Sample) -> dict[str, Any]:
        """The `objective` entry of a record, measured on images that training did not see."""
        return {}

    @abstractmethod
    def draw(self, draws: Draws, count: int) -> Noise:
        """The masks for `count` images: tensors with one row for each."""

    @abstractmethod
    def forward(self, batch: Batch, noise: Noise) -> Outcome:
        """The loss on a batch of normalised images."""

    @abstractmethod
    def pictures(self, batch: Batch, noise: Noise) -> Pictures:
        """What the model sees, what is hidden from it, and what it makes of them."""
