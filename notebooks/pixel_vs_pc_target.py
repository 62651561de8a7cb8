# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Pixels or components as the target
#
# Once components are hidden, there are [two ways to score the prediction](../method.md#two-targets).
# The paper's main text turns the hidden part back into pixels and normalises each patch (its
# Eq. 3.1). Its appendix compares the hidden coefficients as they are (Eq. A.1), and finds that
# better (table 6).
#
# The two differ in more than their coordinates. The pixel target gives every patch the same weight,
# and also penalises any output outside the hidden components. The component target ignores such
# output, and weighs each component by its variance.

# %% tags=["hide-cell"]
import pandas as pd
import seaborn as sns

from pmae_experiments.comparing import compare
from pmae_experiments.display import figure, look, points, prose, spread, table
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

# %% tags=["remove-input"]
base, seeds = parameters.experiment(["cifar10", "pbc_blood"])
if parameters.ours:
    gap = compare(long_runs(), "PMAE, component target", "PMAE, pixel target").iloc[0]
    theirs = (
        published().query("dataset == 'cifar10' and probe == 'linear'").set_index("method").accuracy
    )
    assert gap.low > 0
    prose(f"""
    **At the paper's scale the component target is better, as published.** After [800 epochs of CIFAR-10](paper_scale.ipynb),
    ViT-T/8 reaches {gap.score:.1f}% linear-probe accuracy with it, and {gap["PMAE, pixel target"]:.1f}% with the pixel target.
    The published pair is {theirs["PMAE, component target"]}% and {theirs["PMAE, pixel target"]}%. Our difference is
    {points(gap)}, over {gap.over}. The rest of this page has a small encoder, with three seeds.
    """)

# %% [markdown]
# ## Each at its best ratio
#
# Each target chooses its ratio on validation, with the first seed.

# %%
methods = {
    "PMAE, pixel target": dict(target="pixels"),
    "PMAE, component target": dict(target="components"),
}
sweep = runs(base, methods, ratio=ratios, tuning=True)
best = sweep.loc[sweep.groupby(["dataset", "method"], sort=False).linear_val.idxmax()]

style = look(sweep) | dict(height=2.7, aspect=1.2, facet_kws=dict(sharey=False), dashes=False)
grid = sns.relplot(sweep, x="ratio", y="linear_val", col="panel", kind="line", **style)
grid.set_titles("{col_name}").set_axis_labels("Masking ratio", "Validation accuracy, %")
sns.move_legend(grid, "upper center", bbox_to_anchor=(0.4, 0), ncols=2, title=None)
figure("Linear-probe accuracy of each target against the masking ratio", sweep)

# %% [markdown]
# These are the test accuracies of the chosen runs, in percent. A ± is the standard deviation over
# the seeds. The Gabor features need no training.

# %%
final = runs(best, seed=seeds)
columns = ["linear", "linear_mean", "mlp", "knn", "edges"]
table(final.groupby(["dataset", "method", "ratio"])[columns].agg(spread))
table(gaps := compare(final, "PMAE, component target", "PMAE, pixel target"))

# %% tags=["remove-input"]
if parameters.ours:
    assert ((gaps.low < 0) & (gaps.high > 0)).all()
    prose("""
    Both intervals include zero, so the small runs do not decide between the targets. One run with
    [four layers and 30 epochs](scaling.ipynb#other-changes) favours the pixel target.
    """)

# %% [markdown]
# ## With a random ratio, or a mask for each image
#
# Does the comparison depend on how the masks are drawn?

# %%
cheap = best[best.dataset != "cifar10"] if parameters.ours else best  # cifar10 costs the most
variants = {"A random ratio": dict(ratio="random"), "A mask for each image": dict(mask_per="image")}
varied = [
    runs(cheap, seed=seeds, **changes).assign(masks=name) for name, changes in variants.items()
]
varied = pd.concat(varied).assign(Masks=lambda frame: frame.masks + ", " + frame.dataset)
table(under_each := compare(varied, "PMAE, component target", "PMAE, pixel target", by="Masks"))

# %% tags=["remove-input"]
if parameters.ours:
    assert ((under_each.low < 0) & (under_each.difference > 0)).all()
    prose("The component target is a little ahead with both, and again the intervals include zero.")
