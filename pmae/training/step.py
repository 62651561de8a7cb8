"""One training step, and the state that steps change."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext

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
from pmae.optim import Muon, Update, build_optimisers, rate_factor
from pmae.randomness import Draws, Stream
from pmae.training.compiling import STATIC, compile_draw, compile_mode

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


def summarise(losses: Tensor, shares: Tensor, batch_size: int) -> Tensor:
    """This process's terms of the step's loss, its mean hidden share, and the shares' histogram."""
    bins = (shares * SHARE_BINS).long().clamp(0, SHARE_BINS - 1)
    counts = shares.new_zeros(SHARE_BINS).index_add_(0, bins, torch.ones_like(shares))
    return torch.cat([torch.stack([losses.sum(), shares.sum() / batch_size]), counts])


class Trainer:
    """Takes the steps of a run. Unless it is in fp16, a step never waits for the device."""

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
        optimisers = build_optimisers(self.objective, config, self.dtype)
        self.update = Update(optimisers, self.device, self.dtype, config.clip_grad)
        self._draw: Callable[[Draws], tuple[Tensor, Mask]] = self._crops_and_masks
        self._summarise = summarise
        if config.compile:
            self._compile(forward)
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

    @property
    def optimisers(self) -> Sequence[torch.optim.Optimizer]:
        return self.update.optimisers

    @optimisers.setter
    def optimisers(self, optimisers: Sequence[torch.optim.Optimizer]) -> None:
        self.update.optimisers = optimisers

    def _compile(self, forward: Forward) -> None:
        torch.compiler.reset()  # earlier runs' graphs would count towards the limit of recompiles
        mode = compile_mode(self.config, self.device, self.world)
        forward.compile(mode=mode, **STATIC)
        self._draw = compile_draw(self._draw, Draws(0, Stream.STEP, 0, self.device))
        self._summarise = torch.compile(summarise, mode="default", **STATIC)
        for optimiser in self.optimisers:
            if isinstance(optimiser, Muon):
                optimiser.directions = torch.compile(optimiser.directions, mode=mode, **STATIC)

    def _crops_and_masks(self, draws: Draws) -> tuple[Tensor, Mask]:
        boxes = draw_boxes(draws, self.batches.size, self.config.crop_area, self.config.flip)
        return boxes, self.objective.draw(draws, self.batches.size)

    def inputs(self, step: int) -> tuple[Batch, Tensor, Mask]:
        """This process's shard of a step's stored images, crops and masks."""
        boxes, mask = self._draw(Draws(self.config.seed, Stream.STEP, step, self.device))
        shard = self.world.shard
        stored = self.batches.fetch(shard(self.batches.rows(step)))
        return stored, shard(boxes), {name: shard(rows) for name, rows in mask.items()}

    def _micro_step(self, index: int, stored: Batch, boxes: Tensor, mask: Mask) -> list[Tensor]:
        """Add the gradient of one part of the inputs. Return its term of the loss, and shares."""

        def part(rows: Tensor) -> Tensor:
            return rows.tensor_split(self.passes)[index]

        if self.config.compile:
            torch.compiler.cudagraph_mark_step_begin()
        batch = Batch(*(part(rows) for rows in stored if rows is not None))
        last = index == self.passes - 1
        with nullcontext() if last else self.world.accumulating(self.forward):
            loss, shares = self.forward(batch, part(boxes), {k: part(v) for k, v in mask.items()})
            loss = loss * (len(shares) / self.batches.size)  # this part's term of the batch's mean
            measured = [loss.detach()[None], shares.clone()]  # a CUDA graph reuses its outputs
            self.update.backward(loss * self.world.size)  # the processes' gradients are averaged
        return measured

    def train_step(self) -> None:
        """Augment, mask, predict and update, for one batch."""
        inputs = self.inputs(self.step)
        measured = [self._micro_step(index, *inputs) for index in range(self.passes)]
        self.update(rate_factor(self.config, self.step, self.steps))
        losses, shares = (torch.cat(parts) for parts in zip(*measured, strict=True))
        totals = self.world.all_reduce(self._summarise(losses, shares, self.batches.size))
        self.traces["loss"][self.step], self.traces["hidden_share"][self.step] = totals[:2]
        self.traces["share_counts"] += totals[2:].long()
        self.step += 1
