# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Masking ratio
#
# How much should each method hide? MAE's ratio is a share of the patches, and PMAE's is a share of
# the variance. The paper finds that MAE's best ratio differs from one data set to the next, that
# PMAE does best at 10% to 20% on all of them, and that PMAE depends less on the choice (its figures
# 5, 6 and 10).

# %% tags=["hide-cell"]
import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

from pmae import Config
from pmae_experiments.comparing import compare
from pmae_experiments.display import (
    figure,
    look,
    points,
    prose,
    spread,
    table,
)
from pmae_experiments.notebook import Parameters
from pmae_experiments.runs import runs

parameters = Parameters(globals(), own=["datasets", "ratios"])

# %% tags=["parameters", "protocol", "hide-cell"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those named below
preset = "reduced"
seeds = [0, 1, 2]
ratios = [0.1, 0.3, 0.5, 0.75, 0.9]  # every method that is tuned chooses among these

# %% tags=["remove-input"]
base, seeds = parameters.experiment(["cifar10", "pbc_blood", "ham10000"])
if parameters.ours:
    both = {"MAE": dict(masking="patch"), "PMAE, component target": dict(target="components")}
    every = [0.1, 0.3, 0.5, 0.6, 0.75, 0.8, 0.9]
    long = runs(
        Config(preset="paper", dataset="cifar10"), both, ratio=every, tuning=True, train=False
    )
    if swept := len(long) > len(both):
        by_ratio = long.pivot_table("linear_val", "method", "ratio").rename(columns=str)
        table(
            by_ratio,
            "ViT-T/8 after 800 epochs of CIFAR-10: validation accuracy in percent, by ratio",
        )
    prose(f"""
    {"" if swept else "**We have not repeated this sweep at the paper's scale.**"} Our
    [main comparison](paper_scale.ipynb) takes the authors' best ratios. This page sweeps the ratio with a small encoder, and
    [the chapter on scale](scaling.ipynb#the-best-ratio-at-each-scale) lists the best ratio for each size of model.
    """)

# %% [markdown]
# ## Accuracy at each ratio
#
# We train each method at each ratio. These runs choose the ratio for the other chapters, so
# they are scored on validation images alone. `runs` returns a DataFrame, and trains any run that
# has no record yet. A band is the standard deviation over the seeds, where a set has several.

# %%
methods = {"MAE": dict(masking="patch"), "PMAE, pixel target": dict(target="pixels")}
costly = ["cifar10", "ham10000"] if preset == "reduced" else []  # these get one seed
sweep = [
    runs(c, methods, ratio=ratios, seed=seeds[:1] if c.dataset in costly else seeds, tuning=True)
    for c in base
]
sweep = pd.concat(sweep, ignore_index=True)

style = look(sweep) | dict(
    height=2.7, aspect=0.95, facet_kws=dict(sharey=False), dashes=False, errorbar="sd"
)
grid = sns.relplot(sweep, x="ratio", y="linear_val", col="panel", kind="line", **style)
grid.set_titles("{col_name}").set_axis_labels("Masking ratio", "Validation accuracy, %")
sns.move_legend(grid, "upper center", bbox_to_anchor=(0.42, 0), ncols=2, title=None)
figure("Linear-probe accuracy against the masking ratio", sweep)

# %% [markdown]
# The table has each method's best ratio with the first seed, and how much its accuracy varies over the ratios. A method
# that learns little at any ratio varies little too, so read the standard deviation with the mean.

# %%
first = sweep[sweep.seed == seeds[0]]
best = first.loc[first.groupby(["dataset", "method"], sort=False).linear_val.idxmax()]
by_seed = sweep.groupby(["dataset", "method", "seed"], sort=False).linear_val.agg(["mean", "std"])
over_ratios = best.set_index(["dataset", "method"])[["ratio", "linear_val"]].join(
    by_seed.groupby(["dataset", "method"]).mean()
)
names = {
    "linear_val": "Accuracy there",
    "mean": "Mean over the ratios",
    "std": "Standard deviation",
}
table(over_ratios.rename(columns=names))

# %% tags=["remove-input"]
if parameters.ours:
    mae, pmae = (over_ratios.xs(name, level="method") for name in methods)
    assert (mae["mean"] > pmae["mean"]).all() and pmae.ratio.max() < mae.ratio.min()
    assert list(mae["std"] > pmae["std"]) == [True, True, False]
    prose(f"""
    With this encoder, PMAE prefers to hide little ({pmae.ratio.min():.0%} to {pmae.ratio.max():.0%}) and MAE much
    ({mae.ratio.min():.0%} to {mae.ratio.max():.0%}), as in the paper. PMAE's accuracy varies less over the ratios on two
    of the three sets, but it is also lower on average on all three.
    """)

# %% [markdown]
# ## Does tuning beat the standard 75%?
#
# Now each method is trained with every seed at its best ratio, and scored on test. The last column
# is the same probe on fixed Gabor features, which need no training.

# %%
standard = runs(base, {"MAE, 75% hidden": dict(masking="patch", ratio=0.75)}, seed=seeds)
final = pd.concat([standard, runs(best, seed=seeds)])
table(final.groupby(["dataset", "method"])[["linear", "edges"]].agg(spread))
table(gain := compare(final, "MAE", "MAE, 75% hidden"))

# %% tags=["remove-input"]
if parameters.ours:
    assert list(mae.ratio == 0.75) == [True, False, True] and (gain.low <= 0).all()
    prose(f"""
    It does not at this scale. On two sets the sweep chose 75% itself, so both rows are the same runs. On `pbc_blood`,
    tuning changed test accuracy by {points(gain.loc["pbc_blood", "MAE"])}.
    """)

# %% [markdown]
# ## How much PMAE really hides
#
# PMAE's ratio is an upper limit. A mask [stops](../method.md#drawing-a-mask) before the first
# component that would take it over the ratio, and the first few components hold much of the
# variance. So a mask may hide far less than was asked for. The figure has the mean over a run.
# The paper does not report this share.

# %%
masks = first[first.masking == "pca"]
masks = masks.assign(hidden=[record["hidden_share"]["mean"] for record in masks.record])
axes = plt.figure(figsize=(5, 3.2)).gca()
axes.axline((0, 0), slope=1, color="black", ls="--", lw=1, label="As asked for")
sns.lineplot(masks, x="ratio", y="hidden", hue="dataset", palette="flare", marker=".")
axes.set(xlabel="Masking ratio", ylabel="Mean share hidden")
axes.legend()
figure("The share of the variance that PMAE's masks hid at each ratio", masks)
