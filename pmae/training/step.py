"""One training step, and the state that steps change."""

import math

import torch
from torch import Tensor, nn

from pmae.checkpoint import Checkpoint
from pmae.config import Config
from pmae.data.batches import Batch, Batches, draw_boxes
from pmae.data.preprocessing import Normaliser, Subset
from pmae.device import autocast, compute_dtype, fused_attention_wins, keep_freed_memory
from pmae.distributed import SINGLE_PROCESS, World
from pmae.model import use_fused_attention
from pmae.objectives import Objective, build_objective
from pmae.objectives.base import Mask
from pmae.optim import build_optimisers, rate_factor, set_rates
from pmae.randomness import Draws, Stream

SHARE_BINS = 50


class Forward(nn.Module):
    """From stored images to the loss. It draws nothing, so it compiles to one static graph."""

    def __init__(
        self,
        objective: Objective,
        normalise: Normaliser,
        dtype: torch.dtype,
        world: World,
        batch_size: int,
    ) -> None:
        super().__init__()
        self.objective, self.normalise, self.dtype = objective, normalise, dtype
        self.world, self.batch_size = world, batch_size

    def forward(self, stored: Batch, boxes: Tensor, mask: Mask) -> tuple[Tensor, Tensor]:
        """The mean loss of these images, and the share that is hidden of each."""
        batch = stored.augmented(boxes, self.normalise)
        with autocast(boxes.device, self.dtype):
            loss, shares, _ = self.objective.total_loss(batch, mask, self.world, self.batch_size)
        return loss, shares


class Trainer:
    """Takes the steps of a run. A step never waits for the device: what it measures stays there."""

    def __init__(
        self,
        config: Config,
        train: Subset,
        world: World = SINGLE_PROCESS,
        stored: Checkpoint | None = None,
    ) -> None:
        """`stored` is the checkpoint that will be loaded, which may spare training a tokenizer."""
        assert config.epochs is not None, "resolve the config against the data first"
        self.config, self.device, self.world = config, train.device, world
        if self.device.type == "cpu":
            keep_freed_memory()
        self.dtype = compute_dtype(self.device, config.precision)
        self.objective = build_objective(config, train, stored)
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
        forward = Forward(self.objective, self.normalise, self.dtype, world, self.batches.size)
        if config.compile:
            # On CUDA this mode records the kernels once, and replays them as a graph.
            # A graph's gradients are overwritten by its next replay, so they cannot add up.
            replayed = self.device.type == "cuda" and not config.micro_batch
            mode = "reduce-overhead" if replayed else "default"
            forward.compile(mode=mode, fullgraph=True, dynamic=False)
        self.forward = world.replicated(forward)
        # Every process makes as many passes, and none of them is empty.
        fewest = self.batches.size // world.size
        self.passes = math.ceil(fewest / (config.micro_batch or fewest))
        self.step, self.steps = 0, config.epochs * self.batches.per_epoch
        self.traces = {
            "loss": torch.zeros(self.steps, device=self.device),
            "hidden_share": torch.zeros(self.steps, device=self.device),
            "share_counts": torch.zeros(SHARE_BINS, dtype=torch.int64, device=self.device),
        }

    def inputs(self, step: int) -> tuple[Batch, Tensor, Mask]:
        """This process's shard of a step's stored images, crops and masks."""
        config, count, shard = self.config, self.batches.size, self.world.shard
        draws = Draws(config.seed, Stream.STEP, step, self.device)
        boxes = draw_boxes(draws, count, config.crop_area, config.flip)
        mask = {name: shard(rows) for name, rows in self.objective.draw(draws, count).items()}
        return self.batches.fetch(shard(self.batches.rows(step))), shard(boxes), mask

    def _micro_step(self, index: int, stored: Batch, boxes: Tensor, mask: Mask) -> list[Tensor]:
        """Add the gradient of one part of the inputs. Return its term of the loss, and shares."""

        def part(rows: Tensor) -> Tensor:
            return rows.tensor_split(self.passes)[index]

        if self.config.compile:
            torch.compiler.cudagraph_mark_step_begin()
        batch = Batch(*(part(rows) for rows in stored if rows is not None))
        loss, shares = self.forward(batch, part(boxes), {k: part(v) for k, v in mask.items()})
        loss = loss * (len(shares) / self.batches.size)  # this part's term of the batch's mean
        measured = [loss.detach()[None], shares.clone()]  # a CUDA graph reuses its outputs' memory
        (loss * self.world.size).backward()  # the processes' gradients are averaged
        return measured

    def train_step(self) -> None:
        """Augment, mask, predict and update, for one batch."""
        config, inputs = self.config, self.inputs(self.step)
        measured = [self._micro_step(index, *inputs) for index in range(self.passes)]
        losses, shares = zip(*measured, strict=True)
        self._trace(torch.cat(losses).sum(), torch.cat(shares))
        if config.clip_grad:
            torch.nn.utils.clip_grad_norm_(
                self.objective.parameters(), config.clip_grad, foreach=True
            )
        set_rates(self.optimisers, rate_factor(config, self.step, self.steps))
        for optimiser in self.optimisers:
            optimiser.step()
            optimiser.zero_grad()
        self.step += 1

    def _trace(self, loss: Tensor, shares: Tensor) -> None:
        bins = (shares * SHARE_BINS).long().clamp(0, SHARE_BINS - 1)
        counts = shares.new_zeros(SHARE_BINS).index_add_(0, bins, torch.ones_like(shares))
        means = torch.stack([loss, shares.sum() / self.batches.size])
        totals = self.world.all_reduce(torch.cat([means, counts]))
        self.traces["loss"][self.step], self.traces["hidden_share"][self.step] = totals[:2]
        self.traces["share_counts"] += totals[2:].long()
