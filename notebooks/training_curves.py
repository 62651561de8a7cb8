# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Training curves
#
# Does PMAE learn faster? The paper reports that after a quarter of its training, PMAE is already
# ahead of the finished MAE (its figures 6 and 11). We keep each encoder at several points during
# training, and fit a linear probe to each, which we score on validation images.

# %% tags=["hide-cell"]
import numpy as np
import pandas as pd
import seaborn as sns

from pmae_experiments.comparing import compare
from pmae_experiments.display import dashed, figure, look, prose, table
from pmae_experiments.notebook import Parameters
from pmae_experiments.published import long_runs, published
from pmae_experiments.runs import runs

parameters = Parameters(globals(), own=["datasets", "ratios"])

# %% tags=["parameters", "protocol", "hide-cell"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those named below
preset = "reduced"
seeds = [0, 1, 2]
ratios = [0.1, 0.3, 0.5, 0.75, 0.9]  # every method that is tuned chooses among these

# %% tags=["hide-input"]
base, seeds = parameters.experiment(["cifar10", "pbc_blood", "ham10000"])


def along(frame):
    """A row for each point of each run's curve."""
    curves = pd.DataFrame([record["curve"] for record in frame.record], frame.index)
    curves = frame.join(curves).explode(["progress", "val"]).astype(dict(progress=float, val=float))
    return curves.assign(
        epoch=curves.progress * curves.epochs, pflops=curves.progress * curves.flops / 1e15
    )


def plot(frame, x, label, aspect=0.95):
    style = look(frame) | dict(
        height=2.8,
        aspect=aspect,
        facet_kws=dict(sharex=False, sharey=False),
        dashes=False,
        errorbar="sd",
    )
    grid = sns.relplot(along(frame).reset_index(), x=x, y="val", col="panel", kind="line", **style)
    grid.map(dashed, "edges_val").set_titles("{col_name}").set_axis_labels(
        label, "Validation accuracy, %"
    )
    sns.move_legend(grid, "upper center", bbox_to_anchor=(0.4, 0), ncols=3, title=None)
    figure(f"Linear-probe accuracy against {label}", frame)


if parameters.ours:
    long = pd.concat([long_runs(), long_runs("pbc_blood")], ignore_index=True)
    plot(long, "epoch", "Epochs", aspect=1.25)
    at = along(long).groupby(["dataset", "method", "epoch"]).val.mean()
    mae, pmae = at["cifar10", "MAE"], at["cifar10", "PMAE, component target"]
    theirs = published("published-epochs").set_index(["method", "epochs"]).accuracy
    assert (mae > pmae).all() and mae[800] - mae[200] > 5 > theirs["MAE", 800] - theirs["MAE", 200]
    prose(f"""
    **At the paper's scale, PMAE does not learn faster on CIFAR-10.** After 200 epochs it has {pmae[200]:.1f}% with the
    component target, where MAE has {mae[200]:.1f}% at the same point and {mae[800]:.1f}% at the end. The dashed lines are
    fixed Gabor features, which need no training.

    The difference from the paper lies in MAE's curve. The published MAE hardly moves between epochs 200 and 800
    ({theirs["MAE", 200]}% to {theirs["MAE", 800]}% on test), while ours gains {mae[800] - mae[200]:.1f} points.
    The rest of this page has the same curves for a small encoder, with three seeds.
    """)

# %% [markdown]
# ## Against epochs
#
# Each method has its best ratio on validation. A band is the standard deviation over the seeds, and
# the dashed line is the probe on Gabor features. An early point belongs to a long run whose learning
# rate has yet to fall, so a short run of that length might score higher.

# %%
methods = {
    "MAE": dict(masking="patch"),
    "PMAE, pixel target": dict(target="pixels"),
    "PMAE, component target": dict(target="components"),
}
sweep = runs(base, methods, ratio=ratios, tuning=True)
best = sweep.loc[sweep.groupby(["dataset", "method"], sort=False).linear_val.idxmax()]
final = runs(best, seed=seeds, curve=True)
plot(final, "epoch", "Epochs")

# %% [markdown]
# This is the paper's comparison: PMAE after a quarter of its training, against the finished MAE.

# %%
points_at = final.method.map(lambda name: 1 if name == "MAE" else 0.25)
curves = zip(points_at, (record["curve"] for record in final.record), strict=True)
final["early"] = [np.interp(x, curve["progress"], curve["val"]) for x, curve in curves]
table(gaps := compare(final, list(methods)[1:], "MAE", "early"), "Validation accuracy, %")

# %% tags=["remove-input"]
if parameters.ours:
    assert (gaps.difference < 0).all()
    prose(
        "With the small encoder too, PMAE after a quarter of its training is behind the finished MAE on every set."
    )

# %% [markdown]
# ## Against compute
#
# Equal epochs are not equal work. MAE's encoder skips the hidden patches, while PMAE's reads them
# all. Here the same points stand at the floating-point operations that they took. The count covers
# the encoder and the decoder, and leaves out PMAE's change of basis.
# [The cost of training](cost.ipynb) has the time of whole steps.

# %%
plot(final, "pflops", "PetaFLOPs")
