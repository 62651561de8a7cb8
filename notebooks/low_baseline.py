# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Why is the published MAE so low?
#
# After 800 epochs of CIFAR-10, our MAE is [well above the published one](paper_scale.ipynb). **We do
# not know why.** This chapter says what we have ruled out, and tests the
# [differences](../differences.md) that we found by reading the authors' public code.
#
# ## What does not explain it
#
# - **The model.** We ran the authors' model class beside ours, with the same weights and mask, and
#   got the same loss and gradients. We have not run their training.
# - **The probe.** They train it by SGD, on random crops. [Scoring our encoders in that
#   way](cropped_scoring.ipynb) lowers MAE and PMAE by a few points each.
# - **A mask that is left on.** We read in their code that the mask is turned off for the probe.
#
# The authors' larger decoder, 12 attention heads and per-pixel normalisation may explain a part. One
# 800-epoch MAE with those scored between ours and theirs in a separate check. It
# has no record yet, so it is in none of our tables.
#
# ## Our plan, and predictions
#
# We wrote these before any of the runs had a score.
#
# | Question | Runs | Our prediction |
# |---|---|---|
# | Does the initialisation or the weight decay hurt MAE? The authors draw every matrix from N(0, 0.02) and decay every weight. We use Xavier's, and decay the matrices alone | CIFAR-10, 40 epochs, ratio 0.8: ours and theirs | Theirs is 2 to 6 points lower by [CLS], and less so by the mean of the tokens |
# | Does a change of normalisation explain the low BloodMNIST baseline? It seems to have changed between their training and their probes | `pbc_blood`, 100 epochs, with ImageNet's channel statistics. Then probe with those, and with per-pixel ones | About 94% against 78% |
# | Is the ratio 0.8 special? They have 41% at 0.75 and 50% at 0.8 | The first two runs at 0.75 | No: each is within 2 points of its run at 0.8 |
# | Do their 12 attention heads or their per-pixel normalisation matter? | One run of each on CIFAR-10 | Each is within 2 points of ours |
#
# If the first two runs differ by more than 2 points, we will test the initialisation and the decay
# separately, add two seeds, and train PMAE both ways.
#
# Every run is ViT-T/8 with the paper's optimiser, on a CPU in bf16. Forty epochs are a twentieth of
# the paper's training. They can show that a difference slows learning early on. They cannot show
# that it lasts for 800 epochs, or rule out one that only matters later.
#
# ```bash
# python -m pmae_experiments.runner low_baseline
# ```

# %% tags=["design", "hide-cell"]
from pmae_experiments.notebook import Parameters

parameters = Parameters(globals())

# %% tags=["parameters", "hide-cell"]
preset = "paper"
precision = "bf16"
seeds = [0]

# %% tags=["design"]
configs = parameters.configs()
MAE = dict(masking="patch", probes="linear")
CIFAR = MAE | dict(dataset="cifar10", epochs=40, ratio=0.8)
THEIRS = dict(init="normal", decay_all=True)
BLOOD = MAE | dict(dataset="pbc_blood", epochs=100, ratio=0.6, normalise="imagenet")
RUNS = {
    "Ours, ratio 0.8": CIFAR,
    "Their initialisation and decay, ratio 0.8": CIFAR | THEIRS,
    "Blood cells, ImageNet's statistics": BLOOD,
    "Ours, ratio 0.75": CIFAR | dict(ratio=0.75),
    "Their initialisation and decay, ratio 0.75": CIFAR | THEIRS | dict(ratio=0.75),
    "12 heads": CIFAR | dict(heads=12),
    "Per-pixel normalisation": CIFAR | dict(normalise="pixel"),
}


def plan():
    for config in configs:
        for title, settings in RUNS.items():
            yield title, config.replace(**settings | config.given)


# %% [markdown]
# ## Results so far
#
# These are test accuracies in percent. A run that is not in the table has not been trained yet.

# %%
from pmae_experiments.comparing import compare
from pmae_experiments.display import points, prose, signed, table
from pmae_experiments.runs import runs

final = runs(plan(), train=False)
table(final[["dataset", "method", "seed", "linear", "linear_mean"]])

# %% tags=["remove-input"]
if parameters.ours:
    ours, theirs, *_ = RUNS
    by_cls, by_mean = (compare(final, theirs, ours, m).iloc[0] for m in ("linear", "linear_mean"))
    assert -2 < by_cls.difference < by_mean.difference < 0
    prose(f"""
    After 40 epochs, the authors' initialisation and weight decay change MAE's accuracy by {points(by_cls)} on the [CLS]
    token, and by {signed(by_mean.difference)} on the mean token. The interval is over {by_cls.over}. That is less than we
    predicted, and about as much as two seeds differ. It does not explain the gap at 800 epochs, unless it grows with training.
    """)
