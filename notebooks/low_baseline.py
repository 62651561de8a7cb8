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
# After 800 epochs of CIFAR-10, our MAE is [well above the published one](paper_scale.ipynb). This
# chapter tests the [differences](../differences.md) that we found by reading the authors' public code.
# **They account for a part of the gap, and we do not know the cause of the rest.**
#
# ## What we read, and what we ran
#
# - **The model.** We ran the authors' model class beside ours, with the same weights and mask, and
#   got the same loss and gradients. We have not run their training.
# - **The probe.** They train it by SGD, on random crops. [Scoring our encoders in that
#   way](cropped_scoring.ipynb) lowers MAE and PMAE by a few points each.
# - **The mask.** We read in their code that it is turned off for the probe.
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
# separately, add two seeds, and train PMAE both ways. Once MAE had two seeds, we predicted that the
# initialisation makes all of the difference, and that PMAE loses within a point of what MAE does.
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
OURS, THEIR_START, ON_BLOOD, OURS_75, THEIR_START_75, HEADS, BY_PIXEL = RUNS
PMAE = CIFAR | dict(masking="pca", target="components", ratio=0.1)
FURTHER = {
    "Their initialisation alone": CIFAR | dict(init="normal"),
    "PMAE": PMAE,
    "PMAE with their initialisation and decay": PMAE | THEIRS,
}
INIT_ALONE, OUR_PMAE, THEIR_PMAE = FURTHER


def plan():
    for config in configs:
        for title, settings in (RUNS | FURTHER).items():
            yield title, config.replace(**settings | config.given)
    for seed in (1, 2):
        for title in (OURS, THEIR_START):
            yield title, configs[0].replace(**RUNS[title] | configs[0].given | dict(seed=seed))


# %% tags=["hide-cell"]
import pandas as pd

from pmae_experiments.comparing import compare
from pmae_experiments.display import points, prose, signed, spread, table
from pmae_experiments.published import long_runs, published
from pmae_experiments.runs import runs

# %% [markdown]
# ## The authors' shapes, after 800 epochs
#
# Their code has a larger decoder than their paper describes, 12 attention heads, a normalisation for
# each pixel, and a slower warm-up. We trained one MAE with all four for 800 epochs, on an H100. It has
# our initialisation and weight decay. All tables on this page have test accuracies in percent.

# %% tags=["hide-input"]
if parameters.ours:
    SHAPES = "MAE with the authors' shapes"
    shapes = configs[0].replace(preset="released-1", dataset="cifar10", masking="patch", ratio=0.8)
    long = pd.concat([long_runs().query("method == 'MAE'"), runs([(SHAPES, shapes)])])
    table(
        long.groupby("method")[
            ["linear_sgd", "linear", "linear_mean", "mlp", "knn", "edges"]
        ].mean()
    )

# %% tags=["remove-input"]
if parameters.ours:
    printed = published().query("probe == 'linear'").set_index(["dataset", "method"]).accuracy
    sgd, theirs = long.groupby("method").linear_sgd.mean(), printed["cifar10", "MAE"]
    cost = compare(long, SHAPES, "MAE", "linear_sgd").iloc[0]
    pmae = long_runs().groupby("method").linear_sgd.mean()["PMAE, component target"]
    assert cost.high < 0 and sgd[SHAPES] > max(theirs + 10, pmae)
    prose(f"""
    By the SGD probe, as the paper has it, those four change MAE's accuracy by {points(cost)}. That is
    {-cost.difference:.0f} of the {sgd["MAE"] - theirs:.0f} points between our MAE and the published {theirs}%. This MAE is still above our PMAE
    ({pmae:.1f}%), but by only {sgd[SHAPES] - pmae:.1f} points, and we have not trained PMAE with the same shapes.
    """)

# %% [markdown]
# ## One difference at a time, after 40 epochs
#
# A ± is the standard deviation over the seeds.

# %% tags=["hide-input"]
final = runs(plan(), train=False)
short = final[final.method != ON_BLOOD]
scores = short.groupby("method", sort=False)[["linear", "linear_mean"]].agg(spread)
table(scores.assign(Seeds=short.method.value_counts()))
AGAINST = {
    THEIR_START: OURS,
    INIT_ALONE: OURS,
    THEIR_START_75: OURS_75,
    OURS_75: OURS,
    HEADS: OURS,
    BY_PIXEL: OURS,
    THEIR_PMAE: OUR_PMAE,
}
gaps = {}
for measure in ("linear", "linear_mean"):
    found = (compare(short, a, b, measure).rename(columns={b: "Ours"}) for a, b in AGAINST.items())
    gaps[measure] = pd.concat(found).droplevel("dataset")

# %% [markdown]
# The next table has the differences on [CLS]. Their initialisation and decay are compared with ours for the same method and ratio, and
# the other changes with our MAE at 0.8.

# %% tags=["hide-input"]
table(gaps["linear"])

# %% tags=["remove-input"]
if parameters.ours:
    by_cls, by_mean = gaps.values()
    cost, on_mean = by_cls.loc[THEIR_START], by_mean.loc[THEIR_START]
    decay = compare(short, THEIR_START, INIT_ALONE).difference.iloc[0]
    at_75 = compare(short, THEIR_START_75, THEIR_START).difference.iloc[0]
    started = [THEIR_START, THEIR_START_75]
    assert by_cls.difference[started].between(-3, -1).all()
    assert (by_mean.difference[started].abs() < 1).all()
    assert -2 < cost.difference < on_mean.difference and cost.high < 0 and abs(decay) < 0.5
    assert by_cls.difference[THEIR_START_75] < -2 and abs(cost.Ours - theirs) < 1
    assert ((by_cls.low < 0) & (by_cls.high > 0))[[HEADS, BY_PIXEL]].all()
    assert max(abs(at_75), abs(by_cls.difference[OURS_75])) < 2
    on_pmae, pmae_mean = by_cls.loc[THEIR_PMAE], by_mean.loc[THEIR_PMAE]
    lead = compare(short, THEIR_PMAE, THEIR_START).iloc[0]
    assert short[["linear", "linear_mean"]].max(axis=None) < long.edges.min()
    our_lead = compare(short, OUR_PMAE, OURS).iloc[0]
    assert abs(on_pmae.difference - cost.difference) < 1 and on_pmae.low < 0 < on_pmae.high
    assert pmae_mean.low > 0 and all(g.low < 0 < g.high for g in (lead, our_lead))
    prose(f"""
    After these 40 epochs, our MAE already has about the accuracy that is published for 800. Every run is still below the Gabor
    features, which have {long.edges.max():.1f}%.

    - **Their initialisation and decay do hurt MAE, but by less than we predicted.** Over three seeds they change its accuracy on [CLS]
      by {points(cost)}, and on the mean token by {signed(on_mean.difference)}. That is under our threshold of 2 points. We planned the
      further runs all the same, because the pair at 0.75 passed it and the seeds agreed.
    - **That cost comes from the initialisation.** Alone, it changes the accuracy by {signed(by_cls.difference[INIT_ALONE])} points, and adding
      their decay changes it by {signed(decay)}.
    - **PMAE and MAE are level this early, either way.** We trained PMAE both ways with one seed, predicting components at the ratio
      0.1. Their initialisation and decay change its accuracy on [CLS] by {points(on_pmae)}, which is within a point of MAE's change,
      as we predicted. On the mean token they raise it by {pmae_mean.difference:.1f} points. On [CLS], PMAE less MAE is
      {signed(our_lead.difference)} points with our settings, and {points(lead)} with theirs.
    - **The ratio 0.8 is not special this early.** Going to 0.75 changes our MAE by {signed(by_cls.difference[OURS_75])} points, and
      {signed(at_75)} with their initialisation. The published change is
      {signed(printed["cifar10", "MAE, 75% hidden"] - theirs)}.
    - **Neither the 12 heads nor the per-pixel normalisation matters this early,** as we predicted. So the cost of the authors'
      shapes comes from their decoder or their warm-up, or it arises only with longer training. We have not tested which.
    """)

# %% [markdown]
# Forty epochs say little about the weight decay in particular. Decay alone would shrink a norm's gain
# by under 3% in that time, and by about 40% in 800 epochs. Some runs were scored without the 16 test
# images that are copies of training or validation images, which can move a score by 0.2 points at most.
#
# ## Blood cells, and a change of normalisation
#
# The history of the authors' code suggests that their MAE was trained with one mean and standard
# deviation for each channel, and later probed with one for each pixel. The version that trained it is
# not public, so this is an inference. We do the same on purpose.

# %% tags=["hide-input"]
blood = runs(final[final.method == ON_BLOOD], diagnose=["renormalised"], train=False)
VIEWS = {"own": "ImageNet's, as in training", "pixel": "One for each pixel"}
PROBES = {"cls_sgd": "linear_sgd", "cls_linear": "linear", "mean_linear": "linear_mean"}
if len(blood):
    probed = {
        title: {
            column: blood[f"renormalised_{view}_{name}"].mean() for name, column in PROBES.items()
        }
        for view, title in VIEWS.items()
    }
    table(probed := pd.DataFrame(probed).T.rename_axis("The probe's normalisation"))

# %% tags=["remove-input"]
if parameters.ours:
    longer = long_runs("pbc_blood").query("method == 'MAE'").iloc[0]
    own, changed = probed.linear_sgd
    assert 2 < own - changed < 8 and own < longer.edges
    prose(f"""
    **The change costs {own - changed:.1f} points by the SGD probe, where we predicted 16.** The probe on the changed images does land
    near the published {printed["bloodmnist", "MAE"]}%, but that is partly because 100 epochs leave this encoder weak. Gabor features have
    {longer.edges:.1f}%, and our 800-epoch MAE has {longer.linear_sgd:.1f}%. So such a change could explain some of the low baseline
    on BloodMNIST, and we have not shown that it explains all of it. `pbc_blood` is also another split, at half the size.
    """)

# %% [markdown]
# ## What is open
#
# The run that would settle the most is an 800-epoch MAE with the authors' shapes, initialisation and
# decay together. It is the next in [the plan for a GPU](paper_scale.ipynb#the-remaining-runs), followed by
# MAE at the ratio 0.75. If that MAE also stays above the published one, then none of the differences
# that we found explains it.

# %% tags=["remove-input"]
prose(f"{len(final)} of this chapter's {len([*plan()])} short runs have a record.")

# %% tags=["remove-cell"]
if parameters.ours and not parameters.scripted:
    from myst_nb import glue

    glue("shapes", float(long.set_index("method").linear[SHAPES]), display=False)
