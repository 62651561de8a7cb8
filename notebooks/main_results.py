# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Other probes, random ratios and fine-tuning
#
# The paper reports that PMAE beats MAE by a linear probe, by an MLP probe, by k-NN and after
# fine-tuning, and that it does so even with a ratio that is drawn at random for each batch (its
# tables 1, 5 and 7). This chapter repeats those tables.

# %% tags=["hide-cell"]
import pandas as pd
import seaborn as sns

from pmae_experiments.comparing import compare
from pmae_experiments.display import dashed, figure, look, points, prose, spread, table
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
base, seeds = parameters.experiment(["cifar10", "pbc_blood", "ham10000"])
if parameters.ours:
    long = long_runs()
    gaps = {
        p: compare(long, "PMAE, component target", "MAE", p).iloc[0]
        for p in ("linear", "mlp", "knn")
    }
    assert all(gap.high < 0 for gap in gaps.values())
    prose(f"""
    **After [800 epochs of CIFAR-10](paper_scale.ipynb), MAE is ahead by all three probes.** PMAE with the component
    target is {-gaps["linear"].difference:.1f} points lower by linear probe, {-gaps["mlp"].difference:.1f} by MLP and
    {-gaps["knn"].difference:.1f} by k-NN. [After fine-tuning, PMAE is ahead](encoders.ipynb). We have not trained them with a random ratio.
    The rest of this page has every row of the paper's tables with a much smaller encoder, which we could train with three
    seeds. Longer training [narrows some of its differences and reverses one](scaling.ipynb).
    """)

# %% [markdown]
# ## The runs
#
# Three methods take their best ratio on validation, with the first seed. The others need no tuning.
# PMAE has the pixel target unless its name says otherwise. The paper draws one component mask for a
# whole batch, and a mask for each image is our own variant.

# %%
tuned = {
    "MAE": dict(masking="patch"),
    "PMAE, pixel target": dict(target="pixels"),
    "PMAE, component target": dict(target="components"),
}
untuned = {
    "MAE, 75% hidden": dict(masking="patch", ratio=0.75),
    "MAE, random ratio": dict(masking="patch", ratio="random"),
    "PMAE, random ratio": dict(ratio="random"),
}
sweep = runs(base, tuned, ratio=ratios, tuning=True)
best = sweep.loc[sweep.groupby(["dataset", "method"], sort=False).linear_val.idxmax()]
each = {"PMAE, a mask for each image": dict(mask_per="image")}
parts = [(best, None), (base, untuned), (best[best.method == "PMAE, pixel target"], each)]
final = pd.concat([runs(*part, seed=seeds) for part in parts], ignore_index=True)

# %%
style = look(final) | dict(height=2.9, aspect=1.05, facet_kws=dict(sharex=False), legend=False)
grid = sns.relplot(final, x="linear", y="method", col="panel", **style)
grid.map(dashed, "edges", vertical=True)
grid.set_titles("{col_name}", size=9).set_axis_labels("Test accuracy, %", "")
figure("Each method's linear-probe accuracy, with a point for each seed", final)

# %% [markdown]
# Each point is one seed, scored by a linear probe on the [CLS] token. The dashed line is the same
# probe on fixed Gabor features, which need no training.

# %%
table(gaps := compare(final, ["PMAE, pixel target", "PMAE, component target"], "MAE"))

# %% tags=["remove-input"]
if parameters.ours:
    means = final.groupby(["dataset", "method"]).linear.mean()
    assert (gaps.difference < 0).all() and list(gaps.index[gaps.high < 0]) == [
        ("pbc_blood", "PMAE, pixel target")
    ]
    assert (means.groupby("dataset").max() < final.groupby("dataset").edges.mean()).all()
    prose("""
    With this encoder, PMAE scores below MAE on all three sets and with both targets. Only the pixel target's interval on
    `pbc_blood` excludes zero. None of the methods reaches the Gabor features on average, so these runs compare how fast
    the methods start to learn, and not what they can reach.
    """)

# %% [markdown]
# ## Every probe, and fine-tuning
#
# The probes read the frozen encoder. Fine-tuning trains all of it with the labels, and its baseline
# is the same training from random weights. The two methods of the paper's table 7 are fine-tuned
# with every seed, and the others with the first. A ± is the standard deviation over the seeds.

# %%
of_table_7 = final.method.isin(["MAE", "PMAE, component target"])
finetuned = runs(final[of_table_7 | (final.seed == seeds[0])], finetune=True)
untrained = final[(final.method == "MAE, 75% hidden") & (final.seed == seeds[0])]
scratch = runs(untrained, {"From random weights": {}}, from_scratch=True)

probes = final.groupby(["dataset", "method"])[["linear", "linear_mean", "mlp", "knn"]].agg(spread)
tuned_up = pd.concat([finetuned, scratch]).groupby(["dataset", "method"]).finetune.agg(spread)
table(probes.join(tuned_up, how="outer"))

# %% [markdown]
# These are the baselines for the linear probe. Balanced accuracy and AUC are in `final` too, for
# data where one class is much larger than the others.

# %%
table(final.groupby("dataset")[["edges", "pixels", "untrained"]].mean())

# %% [markdown]
# The paper's claims on fine-tuning and on random ratios rest on these two differences:

# %%
table(after_finetuning := compare(finetuned, "PMAE, component target", "MAE", "finetune"))
table(at_random := compare(final, "PMAE, random ratio", "MAE, random ratio"))

# %% tags=["remove-input"]
if parameters.ours:
    by_mean = (
        compare(final, "PMAE, component target", "MAE", "linear_mean").loc["pbc_blood"].iloc[0]
    )
    by_image = compare(final, "PMAE, a mask for each image", "PMAE, pixel target")
    assert list(after_finetuning.low > 0) == list(by_image.low > 0) == [False, True, False]
    assert (at_random.high < 0).all() and by_mean.low > 0
    prose(f"""
    With a random ratio, PMAE is behind MAE on every set. After fine-tuning it is ahead on blood cells, and the other two
    intervals include zero.

    Two further results favour PMAE, both on blood cells. Probing the mean of the patch tokens in place of [CLS] changes the
    component target's difference from MAE to {points(by_mean)}; we looked at this after seeing the table. And a mask for each image,
    in place of one for the batch, changes accuracy by {points(by_image.loc["pbc_blood"].iloc[0])}. A short run sees few masks when each
    batch has only one.
    """)

# %% tags=["remove-input"]
if parameters.ours:
    prose("For reference, these are the paper's own figures on CIFAR-10, after 800 epochs.")
    printed = published().query("dataset == 'cifar10'")
    table(
        printed.pivot_table("accuracy", "method", "probe", sort=False), "Published test accuracy, %"
    )
