# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Scoring on cropped images
#
# Could the way of scoring explain the low published MAE? The authors' code fits its probe on images
# with the random crop and flip of training. On MedMNIST, though not on CIFAR-10, it crops and flips
# the scored images too, and a crop may keep as little as a fifth of an image. We score the same
# encoders in all three ways.

# %% tags=["hide-cell"]
import pandas as pd

from pmae_experiments.display import (
    prose,
    table,
)
from pmae_experiments.notebook import Parameters
from pmae_experiments.published import long_runs, published
from pmae_experiments.runs import runs

parameters = Parameters(globals())

# %% tags=["parameters", "hide-cell"]
dataset = "pbc_blood"
preset = "reduced"
precision = "fp32"
seeds = [0, 1, 2]

# %% [markdown]
# Each figure is the change in test accuracy, in points, from fitting and scoring on whole images.
# The encoders have the paper's SGD probe on [CLS], and the baselines have logistic regression.

# %%
base, seeds = parameters.experiment([dataset])
PROTOCOLS = {"fitted_on_crops": "Fitted on crops", "scored_on_crops": "Scored on crops too"}


def changes(frame, features="encoder", probe="linear_sgd"):
    whole = frame[f"crops_{features}_whole_{probe}"]
    moved = {
        title: frame[f"crops_{features}_{name}_{probe}"] - whole
        for name, title in PROTOCOLS.items()
    }
    return frame[["dataset", "scale", "method"]].assign(**moved)


methods = {
    "MAE, 75% hidden": dict(masking="patch", ratio=0.75),
    "PMAE, component target": dict(target="components", ratio=0.3),
}
final = runs(base, methods, seed=seeds, probes="linear", diagnose=["crops"])
if parameters.ours:
    final = pd.concat(
        [long_runs(name, diagnose=["crops"]) for name in ("cifar10", "pbc_blood")] + [final]
    )
found = changes(final).groupby(["dataset", "scale", "method"], sort=False).mean()
table(found)

# %%
one_each = final.drop_duplicates("dataset")
names = {"pixels": "Pixels", "edges": "Gabor features"}
baselines = pd.concat(
    [changes(one_each, name, "linear").assign(method=names[name]) for name in names]
)
table(baselines := baselines.drop(columns="scale").groupby(["dataset", "method"]).mean())

# %% tags=["remove-input"]
if parameters.ours:
    theirs = (
        published().query("probe == 'linear' and method == 'MAE'").set_index("dataset").accuracy
    )
    mae = final[final.method == "MAE"].set_index("dataset")
    cifar = mae.crops_encoder_fitted_on_crops_linear_sgd["cifar10"]
    blood = mae.crops_encoder_scored_on_crops_linear_sgd["pbc_blood"]
    fall = -baselines.loc["pbc_blood", "Pixels"].iloc[1]
    assert (
        cifar > theirs["cifar10"] + 10
        and blood > theirs["bloodmnist"] + 10
        and fall > 2 * -found.min().min()
    )
    prose(f"""
    **Crops do not explain it.** Scored in the authors' way, our 800-epoch MAE still has {cifar:.1f}% on CIFAR-10, where
    {theirs["cifar10"]}% is published. On blood cells it has {blood:.1f}%, where {theirs["bloodmnist"]}% is published for BloodMNIST.

    Crops hurt a probe on the pixels of blood cells far more, by {fall:.1f} points. So it would be unfair to set the published
    MedMNIST figures beside our baselines on whole images.
    """)

# %% [markdown]
# This is not quite the authors' scoring. They draw a new crop in every epoch of the probe, where
# each of our images has one. Their two sets of figures for MAE on MedMNIST
# [also disagree](../differences.md#how-we-read-the-published-tables), and we do not know which
# scoring each had.
