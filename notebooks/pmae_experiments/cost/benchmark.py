"""Whole training steps of ours and of the peer, and bare matrix products, timed in one run."""

import itertools
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from pmae.commands.planning import plan
from pmae.config import Config
from pmae.console import say
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.device import compute_dtype, pick_device
from pmae.errors import PmaeError
from pmae.files import read_json, write_json
from pmae.objectives import ComponentMasking
from pmae.results.records import Record, environment
from pmae.settings import parse_settings, setting
from pmae.training.step import Trainer
from pmae.transforms.components import split
from pmae_experiments.cost.flops import model_flops
from pmae_experiments.cost.timing import Work, interleave, operator_shares
from pmae_experiments.store import Store

FORMAT_VERSION = 1
PATCH_RATIOS = (0.1, 0.3, 0.5, 0.75, 0.9)
LIGHT = {"preset": "paper", "decoder_depth": 2, "mask_per": "image"}  # ViT-T/8
SMOKE = {"limit": 128, "width": 48, "depth": 1, "decoder_width": 48, "decoder_depth": 1}
CPU_BATCH = 128  # for the large models: at their own 512, a round would take minutes
SQUARES = {"cpu": (512, 1024, 2048), "cuda": (4096, 8192)}  # the sides of the bare products
TURN = 1.0  # seconds
PROFILED = ("peer", "released", "best")


@dataclass(frozen=True)
class Timing:
    """The notebook's own parameters."""

    measure: bool | None = setting(None, "time this machine, in place of showing stored timings")
    rounds: int = setting(7, "the turns that each step gets", low=1, high=100)
    compiled: bool | None = setting(None, "also time compiled steps")

    @classmethod
    def of(cls, **given: Any) -> "Timing":
        return cls(**parse_settings(cls, given))


@dataclass(frozen=True)
class Timed:
    work: Work
    images: int = 0  # in one call of `work`
    flops: int = 0


class Steps:
    """Builds what is timed. The caller's own settings apply to all of it."""

    def __init__(self, config: Config) -> None:
        self.device = pick_device(config.device)
        self.given = (SMOKE if config.preset == "smoke" else {}) | config.given
        self.given.pop("preset", None)

    def _prepare(self, settings: dict[str, Any]) -> tuple[Config, Subset]:
        if self.device.type == "cpu" and settings["preset"] != "best":
            settings = {"batch_size": CPU_BATCH} | settings
        # A timed step is an ordinary one, so there must be more of them than any timing takes.
        fixed = {"epochs": 10_000} | {k: settings[k] for k in ("precision",) if k in settings}
        planned = plan(Config(**settings | self.given | fixed))
        data = planned.data.limited(planned.config.limit)
        preprocessing = Preprocessing.fit(data, planned.config.normalise)
        return planned.config, Subset(data, data.splits["train"], preprocessing, self.device)

    @staticmethod
    def _steps(train_step: Work, config: Config, train: Subset) -> Timed:
        images = min(config.batch_size, len(train))
        return Timed(train_step, images, images * model_flops(config, train.data.channels))

    def ours(self, **settings: Any) -> Timed:
        config, train = self._prepare(settings)
        return self._steps(Trainer(config, train).train_step, config, train)

    def peer(self, attention: str, **settings: Any) -> Timed:
        try:
            from pmae_experiments.cost.peer import Peer
        except ImportError as error:
            raise PmaeError(f"The peer needs {error.name}: pip install 'pmae[cost]'.") from None
        config, train = self._prepare(settings)
        return self._steps(Peer(config, train, attention).train_step, config, train)

    def inputs_alone(self, **settings: Any) -> Timed:
        """All of a step that comes before the encoder: fetching, cropping and masking."""
        trainer, counter = Trainer(*self._prepare(settings)), itertools.count()
        objective = trainer.objective
        assert isinstance(objective, ComponentMasking)

        def work() -> None:
            stored, boxes, mask = trainer.inputs(next(counter))
            images = stored.augmented(boxes, trainer.normalise).images
            split(objective.basis, images, mask["hidden"])

        return Timed(work, trainer.batches.size)

    def product(self, side: int, dtype: torch.dtype) -> Timed:
        left, right, out = torch.randn(3, side, side, dtype=dtype, device=self.device)
        return Timed(partial(torch.mm, left, right, out=out), flops=2 * side**3)


def measure(config: Config, rounds: int, compiled: bool) -> Record:
    """Time everything on `config`'s data and device. The preset `smoke` shrinks every model."""
    steps = Steps(config)
    device, smoke = steps.device, config.preset == "smoke"
    dtype = compute_dtype(device, config.precision)
    timed = {
        "peer": steps.peer("sdpa", preset="released", precision="fp32"),
        "peer tuned": steps.peer("eager", preset="released"),
    }
    recipes: dict[str, dict[str, Any]] = {name: {"preset": name} for name in ("released", "best")}
    for name, settings in (recipes | {"light": LIGHT}).items():
        timed[name] = steps.ours(**settings)
        if compiled and name in recipes and device.type == "cpu":
            timed[f"{name} compiled"] = steps.ours(**settings, compile=True)
    timed["light inputs"] = steps.inputs_alone(**LIGHT)
    timed["paper"] = steps.ours(preset="paper")
    timed["transformers"] = steps.peer("sdpa" if device.type == "cuda" else "eager", preset="paper")
    if compiled and device.type == "cuda":
        timed["transformers compiled"] = steps.peer("sdpa", preset="paper", compile=True)
    for ratio in PATCH_RATIOS:
        timed[f"patch {ratio}"] = steps.ours(preset="paper", masking="patch", ratio=ratio)
    for side in SQUARES[device.type]:
        timed[f"product {side}"] = steps.product(side, dtype)

    works = {name: entry.work for name, entry in timed.items()}
    seconds = interleave(works, rounds, TURN / (100 if smoke else 1), device)
    return {
        "format_version": FORMAT_VERSION,
        "settings": steps.given | {"dataset": Path(config.dataset).name},
        "environment": environment(device, dtype),
        "contenders": {
            name: {
                "images": entry.images,
                "flops": entry.flops,
                "seconds": [float(f"{value:.5g}") for value in seconds[name]],
            }
            for name, entry in timed.items()
        },
        "profiles": {name: operator_shares(works[name], device) for name in PROFILED},
    }


def obtain(
    config: Config, timing: Timing, store: Store, committed: Path, scripted: bool
) -> list[Record]:
    """The records in `committed`, one for each kind of device and arithmetic, or else a new one."""
    standard = config.given.keys() <= {"dataset", "device", "precision"}
    wanted = scripted or store.retrain_before or config.given != {"dataset": "cifar10"}
    if not (wanted if timing.measure is None else timing.measure):
        return [read_json(path, FORMAT_VERSION) for path in sorted(committed.glob("cost-*.json"))]
    compiled = config.preset != "smoke" if timing.compiled is None else timing.compiled
    record = measure(config, timing.rounds, compiled)
    folder = committed if store.publish and standard else store.runs
    path = folder / "cost-{device}-{precision}.json".format(**record["environment"])
    write_json(path, record)
    say(f"The timings are in {path}.")
    return [record]
