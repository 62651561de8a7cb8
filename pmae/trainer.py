"""One training step, and the state that steps change."""

import torch
from torch import Tensor

from pmae.augment import draw_boxes
from pmae.batches import Batches
from pmae.config import Config
from pmae.device import autocast, compute_dtype, fused_attention_wins
from pmae.model import use_fused_attention
from pmae.objectives import build_objective
from pmae.optim import build_optimisers, rate_factor, set_rates
from pmae.preprocessing import Normaliser, Sample
from pmae.randomness import Draws, Stream

SHARE_BINS = 50


class Trainer:
    """Takes the steps of a run. A step never waits for the device: what it measures stays there."""

    def __init__(self, config: Config, train: Sample) -> None:
        assert config.epochs is not None, "resolve the config against the data first"
        self.config, self.device = config, train.device
        self.dtype = compute_dtype(self.device, config.precision)
        self.objective = build_objective(config, train)
        fused = fused_attention_wins(self.device, self.dtype, config.grid**2 + 1)
        use_fused_attention(self.objective, fused)
        self.optimisers = build_optimisers(self.objective, config, self.dtype)
        self.normalise = Normaliser(train.preprocessing).to(self.device)
        self.batches = Batches(
            train.data,
            train.rows,
            config.batch_size,
            config.seed,
            self.device,
            self.objective.needs_masks,
        )
        self.step, self.steps = 0, config.epochs * self.batches.per_epoch
        self.traces = {
            "loss": torch.zeros(self.steps, device=self.device),
            "hidden_share": torch.zeros(self.steps, device=self.device),
            "share_counts": torch.zeros(SHARE_BINS, dtype=torch.int64, device=self.device),
        }

    def advance(self) -> None:
        """Augment, mask, predict and update, for one batch."""
        config, count = self.config, self.batches.size
        draws = Draws(config.seed, Stream.STEP, self.step, self.device)
        boxes = draw_boxes(draws, count, config.crop_area, config.flip)
        noise = self.objective.draw(draws, count)
        batch = self.batches.fetch(self.batches.rows(self.step)).augmented(boxes, self.normalise)
        with autocast(self.device, self.dtype):
            loss, shares = self.objective(batch, noise)
        loss.backward()
        if config.clip_grad:
            torch.nn.utils.clip_grad_norm_(
                self.objective.parameters(), config.clip_grad, foreach=True
            )
        set_rates(self.optimisers, rate_factor(config, self.step, self.steps))
        for optimiser in self.optimisers:
            optimiser.step()
            optimiser.zero_grad()
        self._trace(loss.detach(), shares)
        self.step += 1

    def _trace(self, loss: Tensor, shares: Tensor) -> None:
        self.traces["loss"][self.step] = loss
        self.traces["hidden_share"][self.step] = shares.mean()
        bins = (shares * SHARE_BINS).long().clamp(0, SHARE_BINS - 1)
        self.traces["share_counts"].index_add_(0, bins, torch.ones_like(bins))
