# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does PMAE win by another measure?
#
# MAE is ahead of PMAE by [every probe on the last layer](paper_scale.ipynb). But such a probe is
# only one way to judge an encoder, so this chapter gives PMAE four more chances, with the same
# 800-epoch encoders. **It wins one of them: fine-tuning.** We wrote the predictions before any of
# these had a score.
#
# | Question | Our prediction |
# |---|---|
# | Is PMAE better after fine-tuning, as the paper reports? | MAE stays ahead, by less than 3 points |
# | Are PMAE's best features in an earlier layer? | They are, by 2 points or more, and remain below MAE's |
# | Is PMAE better with few labels? | No, with any number of labels |
# | Does PMAE draw more on the components of low variance? | Yes: it loses less than MAE without the leading components, and more without the rest |

# %% tags=["hide-cell"]
from dataclasses import replace

import pandas as pd
import seaborn as sns

from pmae_experiments.comparing import compare
from pmae_experiments.display import dashed, figure, look, points, prose, table
from pmae_experiments.notebook import Parameters
from pmae_experiments.published import OF_LONG_RUNS, published
from pmae_experiments.runs import runs

parameters = Parameters(globals(), own=["finetune_epochs"])

# %% tags=["parameters", "hide-cell"]
dataset = "cifar10"
preset = "paper"
seeds = [0]
finetune_epochs = OF_LONG_RUNS.epochs

# %%
(base,), seeds = parameters.experiment([dataset])
COMPONENTS, PIXELS = "PMAE, component target", "PMAE, pixel target"
methods = {
    "MAE": dict(masking="patch", ratio=0.8),
    COMPONENTS: dict(target="components", ratio=0.1),
    PIXELS: dict(target="pixels", ratio=0.1),
}
encoders = runs(base, methods, seed=seeds, probes="linear", diagnose=["layers", "labels"])
TOKENS = {"cls": "[CLS] token", "mean": "Mean of the patch tokens"}

# %% [markdown]
# ## Fine-tuning
#
# MAE, the component target and a model with random weights are trained with labels by one recipe: 20
# epochs of AdamW, batches of 128, mild crops and flips, and no mixup. Validation chooses the epoch. These are test accuracies in
# percent.

# %% tags=["hide-input"]
recipe = replace(OF_LONG_RUNS, epochs=int(finetune_epochs))
scratch = runs(encoders[encoders.method == "MAE"], finetune=recipe, from_scratch=True)
tuned = runs(encoders[encoders.method != PIXELS], finetune=recipe)
tuned = pd.concat([tuned, scratch.assign(method="From random weights")])
theirs = published().query("probe == 'finetune' and dataset == @dataset").set_index("method")
scores = tuned.groupby("method", sort=False)[["finetune"]].mean()
table(scores.assign(**{"Published, after 100 epochs": theirs.accuracy}))
table(gaps := compare(tuned, [COMPONENTS, "From random weights"], "MAE", "finetune"))

# %% tags=["remove-input"]
if parameters.ours:
    ahead, untrained = gaps.iloc[0], gaps.iloc[1]
    claimed = theirs.accuracy[COMPONENTS] - theirs.accuracy["MAE"]
    assert untrained.high < 0 < ahead.low and ahead.high < claimed
    prose(f"""
    **After fine-tuning PMAE is ahead, as the paper reports, and our prediction was wrong.** It leads by {points(ahead)}, where
    the published lead is {claimed:.1f}. So the encoder with the better frozen features is not the better one to start from.
    Either kind of pre-training gains at least {-untrained.difference:.0f} points over random weights, for which 20 epochs are few.

    This is one seed and one short recipe, which we tuned for neither method. The interval covers the choice of test images alone.
    """)

# %% [markdown]
# ## Every layer
#
# An autoencoder's last layers may serve its decoder more than they serve a classifier. So we fit the
# linear probe to each layer's output.

# %% tags=["hide-input"]
layers = (
    pd.concat(
        encoders.assign(
            tokens=title,
            val=encoders[f"layers_{name}_val"],
            accuracy=encoders[f"layers_{name}_scored"],
        )
        for name, title in TOKENS.items()
    )
    .explode(["val", "accuracy"], ignore_index=True)
    .astype(dict(val=float, accuracy=float))
)
layers["layer"] = 1 + layers.groupby(["method", "seed", "tokens"]).cumcount()
gabor = runs(base, {"MAE": methods["MAE"]}).edges

style = dict(kind="line", dashes=False, height=3.2, aspect=1.1, **look(encoders))
grid = sns.relplot(layers, x="layer", y="accuracy", col="tokens", **style)
grid.map(lambda **_: dashed(gabor)).set_titles("{col_name}").legend.set_title("")
grid.set_axis_labels("Layer", "Linear-probe accuracy, %").set(xticks=layers.layer.unique()[1::2])
figure("Test accuracy at each layer, for each method. Gabor features are dashed", encoders)

# %% [markdown]
# The dashed line is the probe on fixed Gabor features. In the table, each method has the layer and the
# tokens that are best on validation.

# %%
best = layers.loc[layers.groupby(["method", "seed"], sort=False).val.idxmax()]
shown = best.set_index("method")[["tokens", "layer", "accuracy", "linear"]]
table(shown.set_axis(["Tokens", "Layer", "Accuracy there, %", "On the last [CLS], %"], axis=1))

# %% tags=["remove-input"]
if parameters.ours:
    gains = shown.accuracy - shown.linear
    behind = compare(best.assign(linear=best.accuracy), COMPONENTS, "MAE").iloc[0]
    assert 0 < gains[COMPONENTS] < 2 < gains[PIXELS] and behind.high < 0
    assert shown.layer["MAE"] == 12 > shown.layer.drop("MAE").max()
    assert shown.accuracy.drop("MAE").max() < gabor.mean()
    prose(f"""
    **PMAE's features stop improving about halfway up, and MAE's go on to the last layer.** The best layer and tokens gain PMAE
    {gains[COMPONENTS]:.1f} points with the component target, a little less than we predicted, and {gains[PIXELS]:.1f} with the pixel
    target. That brings it about level with the Gabor features. With each at its best, the component target less MAE is {points(behind)}.
    """)

# %% [markdown]
# ## Few labels
#
# Each point is the mean over five draws of the labelled images, which all methods share. With so few
# labels none is left for validation, so the probe's penalty is fixed. Gabor features are dashed.

# %% tags=["hide-input"]
counts, curves = encoders.labels_labels_a_class, "labels_balanced_accuracy_"
few = (
    pd.concat(
        encoders.assign(
            tokens=title,
            count=counts,
            accuracy=encoders[curves + name],
            gabor=encoders[curves + "edges"],
        )
        for name, title in TOKENS.items()
    )
    .explode(["count", "accuracy", "gabor"], ignore_index=True)
    .astype(dict(count=int, accuracy=float, gabor=float))
)

grid = sns.relplot(few, x="count", y="accuracy", col="tokens", **style)
grid.map(sns.lineplot, "count", "gabor", color="black", ls="--", lw=1)
grid.set(xscale="log", xticks=counts.iloc[0], xticklabels=counts.iloc[0]).legend.set_title("")
grid.set_titles("{col_name}").set_axis_labels("Labels for each class", "Balanced accuracy, %")
for axes in grid.axes.flat:
    axes.minorticks_off()
figure("Test accuracy against the number of labels. Gabor features are dashed", encoders)

# %% tags=["remove-input"]
if parameters.ours:
    by_count = few.pivot_table("accuracy", "count", "method", aggfunc="max")
    by_count["MAE"] = (
        few[(few.method == "MAE") & (few.tokens == TOKENS["cls"])].set_index("count").accuracy
    )
    lead = by_count["MAE"] - by_count[COMPONENTS]
    assert lead.min() > -behind.difference + 5 and (by_count[PIXELS] < by_count[COMPONENTS]).all()
    prose(f"""
    **With few labels the gap is wider.** With five for each class, MAE's [CLS] token has {by_count["MAE"][5]:.1f}%, and
    the component target has at most {by_count[COMPONENTS][5]:.1f}% by either kind of token. MAE is at least {lead.min():.0f} points ahead at every number of labels.
    """)

# %% [markdown]
# ## Which components does each encoder use?
#
# The paper explains its result as follows. What visible patches share with hidden ones is often just
# colour and texture, while every principal component says something of the whole object. It shows that
# the leading components carry an image's colours, and those of low variance its edges. If that is why
# PMAE wins, it should get more of the class from the components of low variance than MAE does.
#
# We test that on images that keep only their leading components, or only the rest. The encoders stay
# frozen. In the top row the probe is fitted again to such images, which shows what the features still
# hold. In the bottom row it is the probe for whole images, which shows what the classifier relies on.

# %% tags=["hide-input"]
spectra = runs(encoders, diagnose=["spectrum"])
tall = pd.concat(
    pd.DataFrame(run.spectrum_rows).assign(method=run.method) for run in spectra.itertuples()
)
PROBES = {"refitted": "Probe fitted again", "unchanged": "Probe for whole images"}
KEPT = {"leading": "only the first k components", "rest": "without the first k"}
tall = tall.melt(["method", "features", "kept", "components"], list(PROBES), "probe", "accuracy")
ours = tall[(tall.features == "cls") & (tall.kept != "whole")].replace(
    dict(probe=PROBES, kept=KEPT)
)
edges = tall[tall.features == "edges"].replace(dict(probe=PROBES, kept=KEPT))

grid = sns.relplot(ours, x="components", y="accuracy", row="probe", col="kept", **style)
for names, axes in grid.axes_dict.items():
    axes.minorticks_off()
    baseline = edges[(edges.probe == names[0]) & (edges.kept == names[1])].groupby("components")
    axes.plot(baseline.accuracy.mean(), color="black", ls="--", lw=1)
ticks = ours.components.unique()
grid.set(xscale="log", xticks=ticks, xticklabels=ticks).legend.set_title("")
grid.set_titles("{row_name},\n{col_name}").set_axis_labels("k", "Accuracy on [CLS], %")
grid.figure.subplots_adjust(hspace=0.3)
figure("Accuracy on images with some of their components. Gabor features are dashed", spectra)

# %% tags=["remove-input"]
if parameters.ours:
    at = tall.query("features == 'cls' and probe == 'refitted'")
    at = at.pivot_table("accuracy", ["kept", "components"], "method")
    lost, lead = at.loc["whole", 0] - at, at["MAE"] - at[COMPONENTS]
    share = pd.DataFrame(spectra.spectrum_rows[0]).groupby("components").variance.mean()
    assert abs(lead["leading"][[4, 16]]).max() < 1 and (lead["rest"] > 0).all()
    assert (lost["MAE"] > lost[COMPONENTS]).drop("whole").all()
    prose(f"""
    The dashed lines are Gabor features. These probes have {spectra.spectrum_images_train[0]:,} training and
    {spectra.spectrum_images_test[0]:,} test images, so on whole images MAE has {at["MAE"]["whole", 0]:.1f}% and the component target
    {at[COMPONENTS]["whole", 0]:.1f}%. Differences under two points may be chance. The following figures are from the top row.

    **MAE's advantage comes from the components beyond the first few, where the paper's explanation led us to expect PMAE's.** On the first 16
    components, which hold {share[16]:.0f}% of the variance, the two are level, at {at["MAE"]["leading", 16]:.1f}% and
    {at[COMPONENTS]["leading", 16]:.1f}%. Adding the rest gains MAE {lost["MAE"]["leading", 16]:.1f} points, and PMAE
    {lost[COMPONENTS]["leading", 16]:.1f}. Given the rest alone, MAE has {at["MAE"]["rest", 16]:.1f}% and PMAE {at[COMPONENTS]["rest", 16]:.1f}%.

    So half of our prediction was wrong. PMAE does lose less than MAE without the leading components, but it also loses less
    without the rest. It had less to lose.
    """)

# %% [markdown]
# This tests what the encoders use, and not what the two tasks share between their visible and hidden
# parts. The encoders also meet such images for the first time here, though PMAE was trained on images
# that lack some components.

# %% tags=["remove-cell"]
if parameters.ours and not parameters.scripted:
    from myst_nb import glue

    glue("components", float(ahead.score), display=False)
    glue("mae", float(ahead["MAE"]), display=False)
