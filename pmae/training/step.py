"""One training step, and the state that steps change."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn

from pmae.checkpoint import Checkpoint
from pmae.config import Config
from pmae.data.batches import Batch, Batches, draw_boxes
from pmae.data.colours import draw_colours
from pmae.data.preprocessing import Normaliser, Subset
from pmae.device import autocast, compute_dtype, fused_attention_wins, keep_freed_memory
from pmae.distributed import SINGLE_PROCESS, World
from pmae.model import use_fused_attention
from pmae.objectives import Objective, build_objective
from pmae.objectives.base import Mask
from pmae.optim import Update, build_optimisers, rate_factor
from pmae.randomness import Draws, Stream
from pmae.schedule import set_rates
from pmae.training.fusing import Substitute, runs_kernels, substituted, substitutes
from pmae.training.graph import CAPTURES, Graph
from pmae.training.trusting import attempt, require_alike, undone

SHARE_BINS = 50
Inputs = tuple[Batch, Tensor, Mask]  # stored images, their crops, and their masks and colours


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
        batch = stored.augmented(boxes, self.normalise, mask.get("colours"))
        with autocast(boxes.device, self.dtype):
            loss, shares, _ = self.objective.total_loss(batch, mask, self.world, self.batch_size)
        return loss, shares


def summarise(losses: Tensor, shares: Tensor, batch_size: int) -> Tensor:
    """This process's terms of the step's loss, its mean hidden share, and the shares' histogram."""
    bins = (shares * SHARE_BINS).long().clamp(0, SHARE_BINS - 1)
    counts = shares.new_zeros(SHARE_BINS).index_add_(0, bins, torch.ones_like(shares))
    return torch.cat([torch.stack([losses.sum(), shares.sum() / batch_size]), counts])


class Trainer:
    """Takes the steps of a run. A step never waits for the device."""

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
        fused = fused_attention_wins(self.device, self.dtype, config.patches + 1)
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
        self.views = self.batches.size * config.views  # in a step
        self._local = Forward(self.objective, self.normalise, self.dtype, world, self.views)
        self.forward = world.replicated(self._local)
        optimisers = build_optimisers(self.objective, config, self.dtype)
        self.update = Update(optimisers, self.device, self.dtype, config.clip_grad)
        self.fused: list[Substitute] = []
        self.graph: Graph | None = None
        self._prepared = False
        self._index = torch.zeros(1, dtype=torch.int64, device=self.device)  # of the step
        # Every process makes as many passes, and none of them is empty.
        fewest = self.views // world.size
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

    def _sources(self, step: int) -> tuple[Batch, Draws]:
        rows = self.batches.rows(step).repeat_interleave(self.config.views)
        stored = self.batches.fetch(self.world.shard(rows))
        return stored, Draws(self.config.seed, Stream.STEP, step, self.device)

    def _inputs(self, stored: Batch, draws: Draws) -> Inputs:
        size, shard = self.views, self.world.shard
        boxes = draw_boxes(draws, size, self.config.crop_area, self.config.flip)
        mask = dict(self.objective.draw(draws, size))
        if self.config.colour_jitter:
            mask["colours"] = draw_colours(draws, size, self.config.colour_jitter)
        return stored, shard(boxes), {name: shard(rows) for name, rows in mask.items()}

    def inputs(self, step: int) -> Inputs:
        """This process's shard of a step's stored images, crops and masks."""
        return self._inputs(*self._sources(step))

    def _part(self, index: int, stored: Batch, boxes: Tensor, mask: Mask) -> Inputs:
        """The inputs of one pass."""

        def part(rows: Tensor) -> Tensor:
            return rows.tensor_split(self.passes)[index]

        batch = Batch(*(part(rows) for rows in stored if rows is not None))
        return batch, part(boxes), {name: part(rows) for name, rows in mask.items()}

    def _compute(self, stored: Batch, draws: Draws) -> None:
        """All of a step that runs on the device."""
        inputs, losses, shares = self._inputs(stored, draws), [], []
        self.update.zero_grad()
        for index in range(self.passes):
            last = index == self.passes - 1
            with nullcontext() if last else self.world.accumulating(self.forward):
                with substituted(self.fused):
                    loss, share = self.forward(*self._part(index, *inputs))
                loss = loss * (len(share) / self.views)  # its term of the batch's mean
                self.update.backward(loss * self.world.size)  # the processes' are averaged
            losses.append(loss.detach())
            shares.append(share)
        self.update.apply()
        totals = summarise(torch.stack(losses), torch.cat(shares), self.views)
        totals = self.world.all_reduce(totals)
        self.traces["loss"].index_copy_(0, self._index, totals[:1])
        self.traces["hidden_share"].index_copy_(0, self._index, totals[1:2])
        self.traces["share_counts"] += totals[2:].long()

    def _launch(self, graph: Graph | None) -> None:
        self._index.fill_(self.step)
        set_rates(self.optimisers, rate_factor(self.config, self.step, self.steps))
        (graph or self._compute)(*self._sources(self.step))

    def train_step(self) -> None:
        """Augment, mask, predict and update, for one batch."""
        self.prepare()
        self._launch(self.graph)
        self.step += 1

    @property
    def method(self) -> str:
        """How the steps are taken, in a record's words."""
        compiled = self.config.compile and not self.fused
        used = {"fused kernels": self.fused, "compiled": compiled, "one graph": self.graph}
        return ", ".join(name for name, value in used.items() if value) or "plain"

    def prepare(self) -> None:
        """Find the fastest step that proves to be right here. This changes no weight or state."""
        if self._prepared:
            return
        self._prepared = True
        fixed_shapes = not (self.config.ratio == "random" and self.config.hides_patches)
        if fixed_shapes and runs_kernels(self.device, self.dtype):
            self.fused = attempt("the fused kernels", self._checked_kernels) or []
        if self.config.compile and not self.fused:
            torch.compiler.reset()  # earlier runs' graphs would count towards the recompile limit
            self._local.compile(fullgraph=True, dynamic=False)
        # A graph that holds a collective hangs when the processes disconnect.
        if fixed_shapes and self.device.type in CAPTURES and self.world.size == 1:
            self.graph = attempt("a CUDA graph", self._checked_graph)
            if not self.graph:
                self.update.recover()

    @contextmanager
    def _rehearsal(self) -> Iterator[None]:
        """Steps within this leave no mark."""
        header = self.update.header()

        def state() -> list[Tensor]:
            own = self.objective.state_dict(keep_vars=True)
            return [*own.values(), *self.update.tensors(), *self.traces.values()]

        try:
            with undone(state):
                yield
        finally:
            self.update.restore(header)

    def _checked_kernels(self) -> list[Substitute]:
        inputs = self._part(0, *self.inputs(self.step))
        images = len(inputs[1])

        def outcome(parts: list[Substitute], dtype: torch.dtype) -> list[Tensor]:
            alone = Forward(self.objective, self.normalise, dtype, SINGLE_PROCESS, images)
            with self._rehearsal(), substituted(parts):
                loss, _ = alone(*inputs)
                return [loss.detach(), *torch.autograd.grad(loss, self.update.weights)]

        if fused := substitutes(self.objective, self.dtype, images):
            exact, rounded = (outcome([], dtype) for dtype in (torch.float32, self.dtype))
            require_alike(outcome(fused, self.dtype), exact, self.dtype, rounded)
        return fused

    def _checked_graph(self) -> Graph:
        def outcome(graph: Graph | None) -> list[Tensor]:
            with self._rehearsal():
                self._launch(graph)
                gradients = [w.grad for w in self.update.weights if w.grad is not None]
                return [self.traces["loss"][self.step].clone(), *gradients]

        expected = outcome(None)
        with self._rehearsal():  # on another step's inputs, so that a replay must take new ones
            graph = Graph(self._compute, *self._sources(self.step + 1), self.update.param_groups)
        require_alike(outcome(graph), expected, self.dtype)
        return graph
