"""The processes that share one run under `torchrun`. Without it, there is a world of one."""

import functools
import inspect
import itertools
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from filelock import FileLock
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from pmae.files import cache_folder

# Rank 0 alone reads the run's folder and fits the probes, which on a large set takes hours.
PATIENCE = timedelta(hours=24)
_CONNECTIONS = itertools.count()


@functools.cache
def _store() -> "dist.Store":
    """Where the processes that torchrun started find each other."""
    store, _, _ = next(dist.rendezvous("env://", timeout=PATIENCE))
    return store


@dataclass(frozen=True)
class World:
    """Every process draws the whole batch's rows, crops and masks, and computes its own shard."""

    rank: int = 0
    size: int = 1

    @classmethod
    def from_environment(cls) -> "World":
        if not dist.is_available() or not dist.is_torchelastic_launched():
            return cls()
        return cls(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))

    @property
    def is_rank_zero(self) -> bool:
        """Whether this is the one process that reads and writes the run's folder."""
        return self.rank == 0

    def shard(self, batch: Tensor) -> Tensor:
        """This process's rows. Shards differ by at most one row."""
        return batch.tensor_split(self.size)[self.rank]

    def all_gather(self, part: Tensor, rows: int) -> Tensor:
        """The batch of `rows` that every process's `part` makes up. It carries no gradient."""
        if self.size == 1:
            return part
        batch = part.new_zeros(rows, *part.shape[1:])
        self.shard(batch).copy_(part)
        return self.all_reduce(batch)

    def all_reduce(self, values: Tensor) -> Tensor:
        """The sum over the processes, in place."""
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def broadcast(self, value: Any = None) -> Any:
        """Rank 0's `value`, in every process."""
        parcel = [value]
        if self.size > 1:
            dist.broadcast_object_list(parcel)
        return parcel[0]

    def replicated(self, module: nn.Module) -> nn.Module:
        """`module`, with its gradients averaged over the processes."""
        if self.size == 1:
            return module
        # Buffers are constants here, and a basis is large. PyTorch 2.13 renamed the argument.
        known = inspect.signature(DistributedDataParallel).parameters
        name = "forward_sync_buffers" if "forward_sync_buffers" in known else "broadcast_buffers"
        options: dict[str, Any] = {name: False, "gradient_as_bucket_view": True}
        return DistributedDataParallel(module, **options)

    def in_turn(self) -> AbstractContextManager[Any]:
        """A context for filling the cache, which the first process on a machine does for all."""
        return FileLock(cache_folder() / ".turn") if self.size > 1 else nullcontext()

    def accumulating(self, module: nn.Module) -> AbstractContextManager[Any]:
        """A context in which a `replicated` module keeps its gradients to itself."""
        return module.no_sync() if isinstance(module, DistributedDataParallel) else nullcontext()

    @contextmanager
    def joined(self, device: torch.device) -> Iterator[None]:
        """Connect the processes: by NCCL on GPUs, and by gloo on CPUs."""
        if self.size == 1:
            yield
            return
        if device.type == "cuda":
            torch.cuda.set_device(device)
        # Under the keys of an earlier connection, a process would find the others' old addresses.
        keys = f"pmae/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{next(_CONNECTIONS)}"
        dist.init_process_group(
            "nccl" if device.type == "cuda" else "gloo",
            store=dist.PrefixStore(keys, _store()),
            rank=self.rank,
            world_size=self.size,
            timeout=PATIENCE,
        )
        try:
            yield
        except BaseException:
            # NCCL would wait for the others, which wait for us. Once we exit, torchrun ends them.
            if device.type != "cuda":
                self.leave()
            raise
        self.leave()

    def leave(self) -> None:
        """Disconnect. NCCL has all do so together, so rank 0 does it before it scores."""
        if self.size > 1 and dist.is_initialized():
            dist.destroy_process_group()


SINGLE_PROCESS = World()
