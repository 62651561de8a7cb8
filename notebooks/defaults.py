# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What the default recipe gives
#
# The preset `quick` is meant to give a useful encoder in minutes on two CPU cores, with nothing
# to tune. To earn those minutes it should beat the best baseline that needs no training by two
# points. It is our own small recipe, so it is no test of the paper's claims.
#
# ```bash
# papermill notebooks/defaults.ipynb out.ipynb -p datasets "[scenes, bloodmnist]" -p seeds "[0, 1]"
# ```

# %% tags=["hide-cell"]
from pmae.settings import as_list
from pmae_experiments.display import prose, spread, table
from pmae_experiments.notebook import Parameters
from pmae_experiments.runs import runs

parameters = Parameters(globals(), own=["datasets"])

# %% tags=["parameters", "hide-cell"]
datasets = ["pbc_blood", "cifar10", "ham10000", "breastmnist", "retinamnist", "scenes"]
preset = "quick"
seeds = [0]

# %% [markdown]
# ## Accuracy
#
# These are a linear probe's accuracies in percent. The encoder chooses its features on validation,
# and we append fixed Gabor features when they improve validation accuracy. The untrained encoder
# gets the same choice, so the difference from it is what training adds.

# %%
configs = parameters.configs()
official = dict.fromkeys(["breastmnist", "retinamnist"], 28)  # the size of MedMNIST's own files
base = [
    c.replace(dataset=name, image_size=c.image_size or official.get(name))
    for name in as_list(datasets)
    for c in configs
]
final = runs(base)
table(final.groupby("dataset", sort=False)[["linear", "untrained", "edges", "pixels"]].agg(spread))

# %% [markdown]
# Each run also gets [a verdict](../method.md#the-verdict) against the baseline that was best on
# validation. Where one class is much larger than another, it is by balanced accuracy.

# %%
judged = final.dropna(subset="verdict")
verdicts = [record["verdict"] for record in judged.record]
gaps = judged[["dataset", "seed"]].assign(
    Measure=[v["metric"].replace("_", " ") for v in verdicts],
    difference=[v["lead"] for v in verdicts],
    low=[v["interval"][0] for v in verdicts],
    high=[v["interval"][1] for v in verdicts],
    Verdict=judged.verdict,
)
table(gaps)

# %% tags=["remove-input"]
if parameters.ours:
    assert list(gaps.dataset[gaps.Verdict == "better"]) == ["cifar10", "ham10000", "scenes"]
    assert list(gaps.dataset[gaps.difference < 2]) == ["pbc_blood", "breastmnist"]
    prose("""
    Pre-training clearly helps on `cifar10`, `ham10000` and `scenes`. It misses our two points on `pbc_blood` and
    `breastmnist`, and `retinamnist` is too small to tell. `scenes` was designed so that pre-training helps, so it says
    nothing about real images. `pbc_blood` and `ham10000` have [other splits](../datasets.md) than MedMNIST, so their scores
    are not comparable with published ones.
    """)

# %% [markdown]
# ## How it was chosen
#
# Each kind of masking tried two recipes, on at most 2,000 images of each split, with test unscored.
# `quick-1` restores what was hidden, with the Gabor features as a faint second target. `quick` makes
# that target strong and the crops milder. With components, it also drops half of the patches and
# restores the whole image. The table has validation accuracy in percent, with one seed.

# %%
tried = {
    "Components, as quick-1": dict(preset="quick-1"),
    "Components, as quick": {},
    "Patches, as quick-1": dict(preset="quick-1", masking="patch", ratio=0.5, budget=35_000),
    "Patches, as quick": dict(masking="patch", ratio=0.5),
}
real = ["pbc_blood", "cifar10", "ham10000", *official]
tuned_on = [
    c for c in base if c.dataset in real and (c.preset, c.seed) == ("quick", configs[0].seed)
]
if tuned_on:
    sweep = runs(tuned_on, tried, limit=2000, pooling="search", tuning=True)
    by_recipe = sweep.pivot_table("linear_val", "method", "dataset", sort=False)
    table(by_recipe.assign(Mean=by_recipe.mean(axis=1)))

# %% [markdown]
# The two MedMNIST sets have very few validation images, so a point or so between the means may be
# luck. The default hides components whichever is ahead by that little, since `--ratio` and other
# flags of existing commands refer to them. The recipes and the features to choose from came from
# other trials on validation images of `cifar10`, `pbc_blood` and `ham10000`, which kept no records
# and were mostly of components.
#
# ## Training time
#
# This is the time of the training steps. Reading the data, fitting the basis, probing and drawing
# the report come on top.

# %%
columns = {
    "epochs": "Epochs",
    "training_seconds": "Seconds",
    "hardware": "Machine",
    "precision": "Precision",
}
table(final.set_index("dataset")[list(columns)].rename(columns=columns), digits=0)
