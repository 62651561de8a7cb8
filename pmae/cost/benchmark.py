"""Whole training steps of ours and of the peer, and bare matrix products, timed in one run."""

import itertools
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from pmae.config import Config
from pmae.console import say
from pmae.cost.flops import model_flops
from pmae.cost.timing import Work, interleave, operator_shares
from pmae.device import compute_dtype, pick_device
from pmae.errors import PmaeError
from pmae.files import read_json, write_json
from pmae.objectives import ComponentMasking
from pmae.objectives.components import split
from pmae.preprocessing import Preprocessing, Sample
from pmae.pretraining import plan
from pmae.records import Record, environment
from pmae.settings import parse_settings, setting
from pmae.store import Store
from pmae.trainer import Trainer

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
    rounds: int = setting(7, "the turns that each contender gets", low=1, high=100)
    compiled: bool | None = setting(None, "also time compiled steps")

    @classmethod
    def of(cls, **given: Any) -> "Timing":
        return cls(**parse_settings(cls, given))


@dataclass(frozen=True)
class Contender:
    work: Work
    images: int = 0  # in one call of `work`
    flops: int = 0


class Entrants:
    """Builds the contenders. The caller's own settings apply to every one of them."""

    def __init__(self, config: Config) -> None:
        self.device = pick_device(config.device)
        self.given = (SMOKE if config.preset == "smoke" else {}) | config.given
        self.given.pop("preset", None)

    def _prepare(self, settings: dict[str, Any]) -> tuple[Config, Sample]:
        if self.device.type == "cpu" and settings["preset"] != "best":
            settings = {"batch_size": CPU_BATCH} | settings
        # A timed step is an ordinary one, so there must be more of them than any timing takes.
        fixed = {"epochs": 10_000} | {k: settings[k] for k in ("precision",) if k in settings}
        planned = plan(Config(**settings | self.given | fixed))
        data = planned.data.limited(planned.config.limit)
        preprocessing = Preprocessing.fit(data, planned.config.normalise)
        return planned.config, Sample(data, data.splits["train"], preprocessing, self.device)

    @staticmethod
    def _steps(advance: Work, config: Config, train: Sample) -> Contender:
        images = min(config.batch_size, len(train))
        return Contender(advance, images, images * model_flops(config, train.data.channels))

    def ours(self, **settings: Any) -> Contender:
        config, train = self._prepare(settings)
        return self._steps(Trainer(config, train).advance, config, train)

    def peer(self, attention: str, **settings: Any) -> Contender:
        try:
            from pmae.cost.peer import Peer
        except ImportError as error:
            raise PmaeError(f"The peer needs {error.name}: pip install 'pmae[cost]'.") from None
        config, train = self._prepare(settings)
        return self._steps(Peer(config, train, attention).advance, config, train)

    def inputs_alone(self, **settings: Any) -> Contender:
        """All of a step that comes before the encoder: fetching, cropping and masking."""
        trainer, steps = Trainer(*self._prepare(settings)), itertools.count()
        objective = trainer.objective
        assert isinstance(objective, ComponentMasking)

        def work() -> None:
            stored, boxes, noise = trainer.inputs(next(steps))
            images = stored.augmented(boxes, trainer.normalise).images
            split(objective.basis, images, noise["hidden"])

        return Contender(work, trainer.batches.size)

    def product(self, side: int, dtype: torch.dtype) -> Contender:
        left, right, out = torch.randn(3, side, side, dtype=dtype, device=self.device)
        return Contender(partial(torch.mm, left, right, out=out), flops=2 * side**3)


def measure(config: Config, rounds: int, compiled: bool) -> Record:
    """Time everything on `config`'s data and device. The preset `smoke` shrinks every model."""
    entrants = Entrants(config)
    device, smoke = entrants.device, config.preset == "smoke"
    dtype = compute_dtype(device, config.precision)
    field = {
        "peer": entrants.peer("sdpa", preset="released", precision="fp32"),
        "peer tuned": entrants.peer("eager", preset="released"),
    }
    recipes: dict[str, dict[str, Any]] = {name: {"preset": name} for name in ("released", "best")}
    for name, settings in (recipes | {"light": LIGHT}).items():
        field[name] = entrants.ours(**settings)
        if compiled and (name in recipes or device.type == "cuda"):
            field[f"{name} compiled"] = entrants.ours(**settings, compile=True)
    field["light inputs"] = entrants.inputs_alone(**LIGHT)
    field["paper"] = entrants.ours(preset="paper")
    for ratio in PATCH_RATIOS:
        field[f"patch {ratio}"] = entrants.ours(preset="paper", masking="patch", ratio=ratio)
    for side in SQUARES[device.type]:
        field[f"product {side}"] = entrants.product(side, dtype)

    works = {name: contender.work for name, contender in field.items()}
    seconds = interleave(works, rounds, TURN / (100 if smoke else 1), device)
    return {
        "format_version": FORMAT_VERSION,
        "settings": entrants.given | {"dataset": Path(config.dataset).name},
        "environment": environment(device, dtype),
        "contenders": {
            name: {
                "images": contender.images,
                "flops": contender.flops,
                "seconds": [float(f"{value:.5g}") for value in seconds[name]],
            }
            for name, contender in field.items()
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
