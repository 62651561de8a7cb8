"""How a notebook declares an experiment: the arms that it compares, and what is run for each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from pmae.config import Config, FinetuneConfig
from pmae.errors import PmaeError
from pmae.maskings import objective_of
from pmae.settings import as_list, parse_settings
from pmae_experiments.published import Method, method_of

PRESET = "reduced"
# What an experiment decides, so that a caller may not. These values are the paper's method.
METHOD: dict[str, Any] = {
    "masking": "pca",
    "ratio": None,
    "target": "pixels",
    "mask_per": "batch",
    "gamma": 1.0,
    "drop_patches": 0.0,
    "edge_weight": 0.0,
    "init_from": None,
    "probes": "all",
    "curve": False,
    "snapshots": True,  # whichever run of a sweep wins, its curve can be drawn
}
SWEPT_ONCE = ("cifar10", "ham10000")  # at the reduced scale, their sweeps have the first seed alone
CENTRAL_ONLY = ("cifar10",)  # at that scale, their extra arms are trained only if the set is named


@dataclass(frozen=True)
class Arm:
    """One row of a comparison: its `settings` replace those of the experiment's method."""

    title: str
    settings: Mapping[str, Any] = field(hash=False)
    tunes: str | None = None  # the setting that is chosen on validation, with the first seed
    candidates: Sequence[Any] = ()  # its values, or a parameter's text such as "[0.1, 0.2]"
    ratio_of: "Arm | None" = None  # take the ratio that was chosen for this one
    curve: bool = False  # probe it along the way too
    published: Method | None = None  # its row in the paper's tables; unset, found by its settings
    after: "Arm | None" = None  # the first stage, if this is a second
    like: "Arm | None" = None  # take what was chosen for this one, beside a choice of its own
    # Settings that follow the preset.
    scaled: Callable[[Config], dict[str, Any]] = field(default=lambda base: {}, compare=False)

    def __post_init__(self) -> None:
        values = as_list(self.candidates)
        if bool(values) != bool(self.tunes):
            raise PmaeError(
                f"“{self.title}” needs a setting to tune and a list of its values, such as "
                "[0.1, 0.2], or neither."
            )
        if name := self.tunes:
            values = [parse_settings(Config, {name: value})[name] for value in values]
        object.__setattr__(self, "candidates", tuple(dict.fromkeys(values)))
        if not (self.published or self.ratio_of or self.after):
            object.__setattr__(self, "published", method_of(self.settings, self.tunes))

    @property
    def method(self) -> str:
        """The title, without the strategy for the ratio."""
        return self.title.removesuffix(", oracle")


@dataclass(frozen=True)
class Experiment:
    """Arms that are compared. Each gets every seed, and is scored on test."""

    arms: Sequence[Arm]
    datasets: Sequence[str] = ("cifar10", "pbc_blood")  # unless the reader names others
    swept: Sequence[Arm] = ()  # their candidates get every seed too
    # With this many seeds, or None for all. The first is also trained from scratch, as a baseline.
    finetuned: Mapping[Arm, int | None] = field(default_factory=dict)
    extra: Sequence[Arm] = ()  # the arms that its central comparison can do without

    method: ClassVar[Mapping[str, Any]] = METHOD

    def __post_init__(self) -> None:
        if len({arm.title for arm in self.arms}) < len(self.arms):
            raise PmaeError("Two arms have the same title. Give each its own.")

    def hides_patches(self, arm: Arm) -> bool:
        return bool(objective_of(arm.settings.get("masking", self.method["masking"])).hides_patches)


def finetuning_recipe(preset: str, seed: int, from_scratch: bool = False) -> FinetuneConfig:
    """The recipe that goes with a scale. Random weights have no early layers to spare."""
    short = FinetuneConfig(
        epochs=1 if preset == "smoke" else 10,
        batch_size=128,
        base_lr=4e-3,
        drop_path=0.0,
        mixup=0.0,
        warmup=0.1,
        crop_area=0.8,
    )
    recipes = dict.fromkeys(("paper", "released"), FinetuneConfig(epochs=100))
    recipes |= {"objects-paper": FinetuneConfig(), "objects-reduced": replace(short, epochs=5)}
    recipe = recipes.get(preset, short)
    decay = 1.0 if from_scratch else recipe.layer_decay
    return replace(recipe, seed=seed, from_scratch=from_scratch, layer_decay=decay)
