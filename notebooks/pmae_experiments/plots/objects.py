"""The figures of object masking."""

from collections.abc import Mapping

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pmae.config import STYLES, Config
from pmae.data.preprocessing import to_unit
from pmae.data.scenes import generate
from pmae.randomness import Draws, Stream
from pmae.results.pictures import displayable
from pmae.results.plots.style import BLUE, WIDTH, image_grid, styled
from pmae.transforms.objects import choose_objects, draw_objects
from pmae.transforms.patches import hidden_patches
from pmae_experiments.objects.study import ObjectStudy

SIZE, SHOWN = 128, 5


def _rgba(images: np.ndarray) -> np.ndarray:
    return displayable(to_unit(torch.from_numpy(images)))


def mask_styles() -> Figure:
    """The same objects of `scenes` in each style. Black hides them, and grey is added at random."""
    made = generate(SHOWN, SIZE, seed=3)
    rows = {"Image": made["images"]}
    for style in STYLES:
        config = Config(masking="object", mask_style=style, image_size=SIZE, patch_size=8)
        assert isinstance(config.ratio, float)
        draws = Draws(1, Stream.PICTURES, 0, torch.device("cpu"))
        drawn = draw_objects(draws, SHOWN, int(made["masks"].max()), config, config.ratio)
        kept, wanted, _ = choose_objects(torch.from_numpy(made["masks"]), drawn, config)
        hidden = hidden_patches(kept, config.patches)
        under, absent = (
            patches.view(SHOWN, config.grid, -1).numpy().repeat(8, axis=1).repeat(8, axis=2)
            for patches in (wanted & hidden, hidden)
        )
        rows[style] = _rgba(made["images"])
        rows[style][absent], rows[style][under] = 0, (0, 0, 0, 255)
    return image_grid(rows)


def paintings(by_model: Mapping[str, dict[str, np.ndarray]]) -> Figure:
    """What every model was given, what each painted, and the truth."""
    first = next(iter(by_model.values()))
    given = _rgba(first["image"])
    given[first["hidden"]] = 0
    painted = {title: _rgba(pictures["painted"]) for title, pictures in by_model.items()}
    return image_grid({"Given": given, **painted, "True": _rgba(first["image"])}, side=1.0)


@styled
def by_object_ratio(study: ObjectStudy) -> Figure:
    """The paper's figure 6."""
    figure, split = Figure(figsize=(WIDTH, 2.9)), study.first["reported"]["split"]
    by_ratio, first_stage = study.by_object_ratio(), study.arms[0]
    panels = {
        f"Accuracy on {split}\nwith few labels, %": study.few_labels,
        "Right partner, %": lambda arm: study.marks(arm, "context", "partner", "both"),
    }
    for axes, (title, measure) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        values = np.array([measure(arm) for arm in by_ratio.values()])
        axes.plot(list(by_ratio), values.mean(axis=1), color=BLUE, label="Mean")
        axes.plot(np.repeat(list(by_ratio), values.shape[1]), values.ravel(), ".", label="One seed")
        first = float(np.mean(measure(first_stage)))
        axes.axhline(first, color="black", ls="--", lw=0.9, label=first_stage.title)
        axes.set(xlabel="Objects hidden", ylabel=title, xticks=list(by_ratio))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
