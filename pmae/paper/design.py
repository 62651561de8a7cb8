"""The methods that the experiments compare, and which experiment needs which."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pmae.published import Method
from pmae.recipe import Recipe

PRESET = "reduced"
SEEDS = (0, 1, 2)
RATIOS = (0.1, 0.3, 0.5, 0.75, 0.9)  # one grid for both methods; it has MAE's standard ratio
KERNEL_RATIO = 0.3  # the authors' own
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


@dataclass(frozen=True, eq=False)
class Arm:
    """One row of a comparison."""

    title: str
    settings: Mapping[str, Any]
    tunes: str | None = None  # the setting that is chosen on validation, with the first seed
    candidates: tuple[float, ...] = ()
    ratio_of: "Arm | None" = None  # take the ratio that was chosen for this one
    curve: bool = False
    published: Method | None = None

    @property
    def method(self) -> str:
        """The title, without the strategy for the ratio."""
        return self.title.removesuffix(", oracle")


def _oracle(title: str, settings: Mapping[str, Any], **more: Any) -> Arm:
    return Arm(title, settings, "ratio", RATIOS, **more)


_PATCHES, _COMPONENTS, _RANDOM = {"masking": "patch"}, {"target": "components"}, {"ratio": "random"}
_EACH, _KERNEL = {"mask_per": "image"}, _COMPONENTS | {"ratio": KERNEL_RATIO}

MAE_STANDARD = Arm(
    "MAE, standard", _PATCHES | {"ratio": 0.75}, curve=True, published=("MAE", "standard", "pixels")
)
MAE = _oracle("MAE, oracle", _PATCHES, curve=True, published=("MAE", "oracle", "pixels"))
MAE_RANDOM = Arm("MAE, random", _PATCHES | _RANDOM, published=("MAE", "random", "pixels"))
PMAE = _oracle("PMAE, oracle", {}, curve=True, published=("PMAE", "oracle", "pixels"))
PMAE_RANDOM = Arm("PMAE, random", _RANDOM, published=("PMAE", "random", "pixels"))
PMAE_EACH = Arm("PMAE, a mask for each image", _EACH, ratio_of=PMAE, curve=True)
COMPONENTS = _oracle(
    "PMAE, component target", _COMPONENTS, curve=True, published=("PMAE", "oracle", "components")
)
COMPONENTS_RANDOM = Arm("PMAE, component target, random", _COMPONENTS | _RANDOM)
COMPONENTS_EACH = Arm(
    "PMAE, component target, a mask for each image", _COMPONENTS | _EACH, ratio_of=COMPONENTS
)
# Towards γ = 0 both kernels become PCA. Each grid has the authors' default and their printed value.
KERNEL = Arm(
    "KMAE as released",
    _KERNEL | {"masking": "kernel"},
    "gamma",
    (1.0, 4.0, 16.0),
    published=("KMAE", "oracle", "components"),
)
PREIMAGE = Arm(
    "KMAE as described", _KERNEL | {"masking": "kernel-preimage"}, "gamma", (0.25, 1.0, 4.0)
)
# These two spread their variance much as PCA does. A random basis does not, so it is tuned anew.
DCT = Arm("DCT", _COMPONENTS | {"masking": "dct"}, ratio_of=COMPONENTS)
WAVELET = Arm("Haar wavelets", _COMPONENTS | {"masking": "wavelet"}, ratio_of=COMPONENTS)
RANDOM_BASIS = _oracle("A random basis", _COMPONENTS | {"masking": "random-basis"})


@dataclass(frozen=True)
class Experiment:
    """The runs of one notebook. Each arm gets every seed, and is scored on test."""

    arms: tuple[Arm, ...]
    datasets: tuple[str, ...] = ("cifar10", "pbc_blood")  # the book's
    swept: tuple[Arm, ...] = ()  # their candidates get every seed too
    finetuned: Mapping[Arm, int | None] = field(default_factory=dict)  # with this many seeds
    extra: tuple[Arm, ...] = ()  # the arms that its central comparison can do without


_MAIN = (MAE_STANDARD, MAE, MAE_RANDOM, PMAE, PMAE_RANDOM, PMAE_EACH, COMPONENTS)
_ALL_SETS = ("cifar10", "pbc_blood", "ham10000")
EXPERIMENTS = {
    "main_results": Experiment(
        _MAIN, _ALL_SETS, finetuned=dict.fromkeys(_MAIN, 1) | {MAE: None, COMPONENTS: None}
    ),
    "masking_ratio": Experiment((MAE_STANDARD, MAE, PMAE, PMAE_EACH), _ALL_SETS, (MAE, PMAE)),
    "training_curves": Experiment((MAE_STANDARD, MAE, PMAE, PMAE_EACH, COMPONENTS), _ALL_SETS),
    "pixel_vs_pc_target": Experiment(
        (PMAE, PMAE_RANDOM, PMAE_EACH, COMPONENTS, COMPONENTS_RANDOM, COMPONENTS_EACH),
        extra=(COMPONENTS_RANDOM, COMPONENTS_EACH),
    ),
    "kernel_pca": Experiment(
        (MAE, COMPONENTS, COMPONENTS_EACH, KERNEL, PREIMAGE), extra=(COMPONENTS_EACH, PREIMAGE)
    ),
    "other_bases": Experiment(
        (MAE, COMPONENTS, COMPONENTS_EACH, DCT, WAVELET, RANDOM_BASIS),
        extra=(COMPONENTS_EACH, RANDOM_BASIS),
    ),
}
SWEPT_ONCE = ("cifar10", "ham10000")  # at the reduced scale, their sweeps have the first seed alone
CENTRAL_ONLY = ("cifar10",)  # at that scale, their extra arms are trained only if the set is named


def finetuning_recipe(preset: str, seed: int, from_scratch: bool = False) -> Recipe:
    """The recipe that goes with a scale. Random weights have no early layers to spare."""
    short = Recipe(
        epochs=1 if preset == "smoke" else 10,
        batch_size=128,
        base_lr=4e-3,
        drop_path=0.0,
        mixup=0.0,
        warmup=0.1,
        crop_area=0.8,
    )
    recipes = dict.fromkeys(("paper", "released"), Recipe(epochs=100))
    recipes |= {"objects-paper": Recipe(), "objects-reduced": replace(short, epochs=5)}
    recipe = recipes.get(preset, short)
    decay = 1.0 if from_scratch else recipe.layer_decay
    return replace(recipe, seed=seed, from_scratch=from_scratch, layer_decay=decay)
