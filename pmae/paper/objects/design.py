"""The methods that the experiments on object masking compare."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pmae.config import OF_OBJECTS, Config
from pmae.paper.design import Arm, Experiment

PRESET = "objects-reduced"
# What an experiment decides, so that a caller may not.
METHOD: dict[str, Any] = {
    "masking": "object",
    "ratio": None,
    "target": "pixels",
    "mask_per": "image",
    "components": None,
    "drop_patches": 0.0,
    "edge_weight": 0.0,
    "gan_weight": 0.0,
    "normalise_target": False,  # or a painting would have no colour of its own to score
    "init_from": None,
    "probes": "linear",
    "curve": False,
    **{name: getattr(Config, name) for name in OF_OBJECTS},
}
OBJECT_RATIOS = (0.25, 0.5, 0.75, 1.0)
RAISED_CAP = 0.75  # of the patches: room for all the objects of most `scenes`


@dataclass(frozen=True, eq=False)
class Stage(Arm):
    after: "Stage | None" = None  # the first stage, if this is a second
    like: "Stage | None" = None  # take what was chosen for this one
    scaled: Callable[[Config], dict[str, Any]] = lambda base: {}  # settings that follow the preset


def _both_stages(base: Config) -> dict[str, Any]:
    assert base.epochs
    return {"epochs": 2 * base.epochs}


def _half_as_wide(base: Config) -> dict[str, Any]:
    """A quarter of the encoder's weights. ViT-B has 29% of ViT-L's."""
    return {"width": base.width // 2}


_PATCHES = {"masking": "patch"}
# The baselines do not depend on the method, so the first stage alone computes them.
FIRST = Stage("The first stage alone", _PATCHES | {"probes": "all"})
PATCHES = Stage("Then patches", _PATCHES, "ratio", (0.45, 0.6, 0.75), after=FIRST)
# The probe may choose a low ratio, which asks little of context. So context meets a high one too.
MANY_PATCHES = Stage("Then 75% of the patches", _PATCHES, after=FIRST)
OBJECTS = Stage("Then objects", {}, "object_weight", (0.3, 1.0, 3.0), after=FIRST)
# PMAE's best form in the first paper's chapters. At 64 px, every component would cost more to
# transform than the model does to run.
_PMAE = {"masking": "pca", "target": "components", "components": 512, "normalise_target": True}
PMAE = Stage("PMAE throughout", _PMAE, "ratio", (0.1, 0.3, 0.5), scaled=_both_stages)


def _variant(title: str, settings: dict[str, Any], *tuning: Any, **more: Any) -> Stage:
    usual: dict[str, Any] = {"after": FIRST, "like": OBJECTS}
    return Stage(title, settings, *tuning, **usual | more)


BY_RATIO = {
    ratio: _variant(f"{ratio:.0%} of the objects", {"object_ratio": ratio, "ratio": RAISED_CAP})
    for ratio in OBJECT_RATIOS
}
SHAPE = _variant("Objects by shape", {"mask_style": "shape"})
BOX = _variant("Objects by box", {"mask_style": "box"})
BY_STYLE = {"shape": SHAPE, "box": BOX, "mixed": OBJECTS}
MIM_ONLY = _variant("The patch term alone", {"object_weight": 0.0}, like=None)
BALANCE_ONLY = _variant("The object term alone", {"patch_weight": 0.0}, like=None)
GAN = _variant("With the GAN loss", {}, "gan_weight", (0.01, 0.1))
SMALL_FIRST = Stage("Small, the first stage alone", _PATCHES, scaled=_half_as_wide)
_SMALL: dict[str, Any] = {"after": SMALL_FIRST, "scaled": _half_as_wide}
SMALL_PATCHES = _variant("Small, then patches", _PATCHES, like=PATCHES, **_SMALL)
SMALL_OBJECTS = _variant("Small, then objects", {}, **_SMALL)
CODES_FIRST = Stage("Codes, the first stage alone", _PATCHES | {"target": "codes"})
CODES = _variant("Codes, then objects", {"target": "codes"}, after=CODES_FIRST)

# A crop would cut the grid. One object is hidden at a time, since any three cells decide the
# fourth and two do not. Both second stages hide as many patches, and neither is tuned.
_WHOLE = {"crop_area": 1.0}
GRID_FIRST = Stage(FIRST.title, _WHOLE | _PATCHES)
GRID_PATCHES = Stage(PATCHES.title, _WHOLE | _PATCHES | {"ratio": 0.6}, after=GRID_FIRST)
GRID_OBJECTS = Stage(OBJECTS.title, _WHOLE | {"object_ratio": 0.25}, after=GRID_FIRST)

_MAIN = (FIRST, PATCHES, OBJECTS, PMAE)
_ABLATED = (
    *(SHAPE, BOX, MIM_ONLY, BALANCE_ONLY, GAN, *BY_RATIO.values()),
    *(SMALL_FIRST, SMALL_PATCHES, SMALL_OBJECTS, CODES_FIRST, CODES),
)
EXPERIMENTS = {
    "two_stages": Experiment(_MAIN, ("scenes", "ham10000"), finetuned=dict.fromkeys(_MAIN)),
    "ablations": Experiment((FIRST, PATCHES, OBJECTS, *_ABLATED), ("scenes",)),
    "context": Experiment((FIRST, PATCHES, MANY_PATCHES, OBJECTS), ("scenes",)),
    "prompting": Experiment((GRID_FIRST, GRID_PATCHES, GRID_OBJECTS), ("grids",)),
}
NOTEBOOKS = {
    "object_masking": ("two_stages", "ablations"),
    "visual_prompting": ("context", "prompting"),
}
