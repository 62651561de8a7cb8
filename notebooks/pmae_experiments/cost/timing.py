"""Timing several pieces of work in turn, so that a machine's slow spells hit them all alike."""

import math
import time
from collections.abc import Callable, Mapping

import torch

from pmae.console import progress

Work = Callable[[], object]
WARM_UPS = {"cpu": 2, "cuda": 5}  # a CUDA graph is recorded in the first few steps


def _seconds(work: Work, repeats: int, device: torch.device) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return (time.perf_counter() - began) / repeats


def interleave(
    works: Mapping[str, Work], rounds: int, turn: float, device: torch.device
) -> dict[str, list[float]]:
    """The seconds of one call of each work, in each round. A turn lasts `turn` seconds or more."""
    repeats: dict[str, int] = {}
    seconds: dict[str, list[float]] = {name: [] for name in works}
    with progress("Timing", len(works) * (1 + rounds), "turn") as bar:
        for name, work in works.items():
            _seconds(work, WARM_UPS[device.type] - 1, device)
            repeats[name] = math.ceil(turn / _seconds(work, 1, device))
            bar.update()
        for _ in range(rounds):
            for name, work in works.items():
                seconds[name].append(_seconds(work, repeats[name], device))
                bar.update()
    return seconds


def operator_shares(work: Work, device: torch.device) -> dict[str, float]:
    """The share of `work`'s time in each operator that has 0.1% or more, by PyTorch's profiler."""
    with torch.profiler.profile() as profile:
        _seconds(work, 2, device)
    clock = "self_device_time_total" if device.type == "cuda" else "self_cpu_time_total"
    events = [event for event in profile.key_averages() if event.device_type.name == "CPU"]
    total = sum(getattr(event, clock) for event in events)
    shares = sorted(((getattr(event, clock) / total, event.key) for event in events), reverse=True)
    return {name: round(share, 4) for share, name in shares if share >= 0.001}
