# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Our own recipe
#
# How good an encoder can two CPU cores train, with no labels and no outside weights? The preset
# `best` is our answer. It keeps the paper's patches of 8 px and ViT-T's width, with four layers in
# place of twelve and a decoder of one. It hides principal components, and has
# [our additions](../method.md#our-additions). Patch masking gets the same additions, the same
# number of tuning runs and the same time. Every choice is made on validation, with one seed.
#
# ```bash
# pmae pretrain --dataset cifar10 --preset best --out runs/best
# papermill notebooks/recipe.ipynb out.ipynb -p dataset NAME_OR_PATH
# ```

# %% tags=["hide-cell"]
import pandas as pd

from pmae.settings import as_list
from pmae_experiments.comparing import compare
from pmae_experiments.display import prose, table
from pmae_experiments.notebook import Parameters
from pmae_experiments.published import long_runs
from pmae_experiments.runs import runs

parameters = Parameters(globals(), own=["patch_ratios"])

# %% tags=["parameters", "hide-cell"]
dataset = "cifar10"
preset = "best"
seed = 0
patch_ratios = [0.25, 0.375, 0.625, 0.75]  # that MAE's tuning tries, beside 0.5

# %% [markdown]
# ## What each change adds
#
# Each row keeps the changes above it, and trains for one epoch. The columns have the linear probe's
# validation accuracy in percent, on the [CLS] token and on the mean of the patch tokens.

# %%
(preset_config,) = parameters.configs()
untuned = preset_config.replace(crop_area=0.5)  # the preset, as it was before the tuning below


def trials(changes, epochs):
    frames = [
        runs(untuned, rows, epochs=epochs, tuning=True).assign(Hides=name)
        for name, rows in changes.items()
    ]
    found = pd.concat(frames, ignore_index=True)
    shown = found.set_index(["Hides", "method"])[["linear_cls", "linear_mean", "training_seconds"]]
    table(
        shown.set_axis(["[CLS]", "Mean token", "Seconds"], axis=1)
        .round({"Seconds": 0})
        .astype({"Seconds": int})
    )
    return found


MAE, no_edges, adamw = (
    dict(masking="patch", ratio=0.5),
    dict(edge_weight=0),
    dict(optimizer="adamw", lr=1e-3),
)
all_patches = no_edges | dict(drop_patches=0, target="components")
one_mask = all_patches | adamw | dict(mask_per="batch")
ladders = {
    "Components": {
        "The paper's objective, with AdamW": one_mask | dict(target="pixels"),
        "The component target": one_mask,
        "A mask for each image": all_patches | adamw,
        "Muon": all_patches,
        "Half the patches dropped, the whole image as target": no_edges,
        "Gabor features as a second target": {},
    },
    "Patches": {
        "The standard 75% hidden, with AdamW": MAE | no_edges | adamw | dict(ratio=0.75),
        "Muon": MAE | no_edges | dict(ratio=0.75),
        "50% hidden": MAE | no_edges,
        "Gabor features as a second target": MAE,
    },
}
ladder = trials(ladders, epochs=1)

# %% [markdown]
# One epoch shows what speeds up early learning, which need not be what wins after 800. Dropping
# patches is there for the time that it saves. Muon and the second target apply to both methods, so
# neither is evidence for hiding components.
#
# ## Tuning
#
# From the last row of each, now with two epochs, we change one thing at a time: four that the
# methods share, and four of each one's own. Each method then takes its best row.

# %%
shared = {
    "The start": {},
    "Muon's learning rate 0.003, from 0.01": dict(muon_lr=3e-3),
    "Crops of 80% or more, from 50%": dict(crop_area=0.8),
    "Two decoder layers, from one": dict(decoder_depth=2),
    "The second target's weight 1, from 0.3": dict(edge_weight=1),
}
of_components = {
    "40% of the variance hidden, from 20%": dict(ratio=0.4),
    "The kernel basis, 30% hidden": dict(masking="kernel", ratio=0.3),
    "The DCT basis": dict(masking="dct"),
    "75% of the patches dropped, from 50%": dict(drop_patches=0.75),
}
of_patches = {f"{100 * float(r):g}% hidden, from 50%": dict(ratio=r) for r in as_list(patch_ratios)}
of_patches = {name: MAE | changes for name, changes in (shared | of_patches).items()}
sweep = trials({"Components": shared | of_components, "Patches": of_patches}, epochs=2)
best = sweep.loc[sweep.groupby("Hides").linear_val.idxmax()].set_index("Hides")

# %% [markdown]
# The order of close rows may be luck. The starting point itself came from shorter trials on the
# same validation images, which kept no records and were mostly of components. They also tried a mask
# that meets its ratio exactly, averaging the weights, probing an earlier layer
# and a deeper head for the second target. None helped, so none is in the package.
#
# ## The result
#
# Patches get as many epochs as fit into the time of components, going by the speed of their tuning
# runs. The minutes are comparable only where both ran on the same machine. Each keeps the winner of
# its own tuning, so the two may differ in more than their masks. Accuracy is on test, in percent.

# %%
ours = runs([("Components", best.config["Components"].replace(epochs=untuned.epochs))])
pace = best.training_seconds["Components"] / best.training_seconds["Patches"]
rival = runs([("Patches", best.config["Patches"])], epochs=max(1, round(pace * ours.epochs[0])))
final = pd.concat([ours, rival]).assign(Minutes=lambda frame: frame.training_seconds / 60)
table(final.set_index("method")[["linear_cls", "linear_mean", "mlp", "knn", "edges"]])
table(final.set_index("method")[["epochs", "Minutes", "hardware"]].rename(columns=str.capitalize))
table(gap := compare(final, "Components", "Patches"))

# %% tags=["remove-input"]
if parameters.ours:
    run, long = ours.iloc[0], long_runs().groupby("method")[["linear", "flops"]].mean()
    assert (
        gap.low.iloc[0] > 0
        and max(run.edges, long.linear["PMAE, component target"])
        < run.linear_cls
        < long.linear["MAE"]
    )
    prose(f"""
    The preset reaches {run.linear_cls:.1f}% on the [CLS] token after {run.training_seconds / 60:.0f} minutes. That is
    {run.linear_cls - run.edges:.1f} points above the Gabor features that it learns to predict. It lies between our
    [800-epoch](paper_scale.ipynb) PMAE ({long.linear["PMAE, component target"]:.1f}%) and MAE ({long.linear["MAE"]:.1f}%), and
    that MAE took {long.flops["MAE"] / run.flops:.0f} times as many FLOPs. The count leaves out the basis, the Gabor features and
    the optimiser, which [weigh more in our step](cost.ipynb#where-the-time-goes).

    This is a cheaper recipe, and not a test of the paper's claim: the model, the optimiser and the loss all differ from theirs.
    """)

# %% [markdown]
# ## Smaller patches, and a second view
#
# Patches of 4 px give four times as many tokens, and the probe can then read a 3×3 grid of them. We
# try that for four epochs, with the preset's loss and with [a second view](../method.md#our-additions).
# Each of the two views keeps a quarter of the patches, so the two runs take nearly the same
# arithmetic. Accuracy is on validation, in percent, with one seed.

# %%
two_views = dict(masking="patch", ratio=0.75, view_weight=1, colour_jitter=0.3, crop_area=0.6)
two_views |= dict(edge_weight=1, decoder_width=32, decoder_heads=1)
finer = preset_config.replace(patch_size=4, batch_size=128, epochs=4, pooling="grid")
views = runs(finer, {"One view": {}, "Two views": two_views}, tuning=True).set_index("method")
shown = {"linear_cls": "[CLS]", "linear_mean": "Mean token", "linear": "3×3 grid"}
table(views[list(shown)].rename(columns=shown).assign(TFLOP=views.flops / 1e12))

# %% tags=["remove-input"]
if parameters.ours:
    gain = views.loc["Two views", list(shown)] - views.loc["One view", list(shown)]
    assert min(gain.linear_cls, gain.linear_mean) > 0.5 > abs(gain.linear)
    prose(f"""
    The run with two views is {gain.linear_cls:.1f} points ahead by [CLS] and {gain.linear_mean:.1f} by the mean token, and level on the
    grid. It also differs in its masks, crops and decoder, and a point may be luck. Its settings come from trials of one to five minutes, which
    kept no records. In those, whitening the patches made little difference. A convolutional stem helped the mean token and not the grid, and
    timm's plain ViT could not load it. Neither is in the package.
    """)
