# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What does the default recipe give?

# %% tags=["remove-input"]
from pmae.results.frames import as_frame
from pmae_experiments.display import Answer

answer = Answer()

# %% [markdown]
# The preset `quick` is meant to give a useful encoder in minutes on two CPU cores, with nothing
# to tune. To earn those minutes it should lead the best baseline that needs no training by two
# points. It is our own small recipe, so it is no test of the paper's claims.
#
# ```bash
# papermill notebooks/defaults.ipynb out.ipynb -p datasets "[scenes, bloodmnist]" -p seeds "[0, 1]"
# ```

# %% tags=["hide-cell"]
from pmae.settings import as_list
from pmae_experiments import summaries
from pmae_experiments.display import show, table
from pmae_experiments.notebook import Parameters, project_store
from pmae_experiments.pages import sources
from pmae_experiments.tables import defaults

parameters = Parameters(globals(), own=["datasets"])

# %% tags=["parameters"]
datasets = ["pbc_blood", "cifar10", "ham10000", "breastmnist", "retinamnist", "scenes"]
preset = "quick"
seeds = [0]

# %%
configs = parameters.configs()
store = project_store()


def on(name, config):
    """The two MedMNIST sets are their official 28 px files."""
    small = name in ("breastmnist", "retinamnist") and not config.image_size
    return config.replace(dataset=name, **{"image_size": 28} if small else {})


records = [[store.obtain(on(name, c)).record for c in configs] for name in as_list(datasets)]
final = as_frame(record for group in records for record in group)  # to plot as you like

# %% [markdown]
# ## Accuracy
#
# These are a linear probe's scores in percent. The encoder chooses its features on validation, and
# may join them to the fixed edge map. The untrained encoder gets the same choice, so the lead is
# what training adds. It is over the baseline that was best on validation, with its
# [95% interval](../method.md#the-verdict).

# %%
named = {f"{r['data']['name']}, seed {r['config']['seed']}": r for group in records for r in group}
show(table(defaults.verdict_table(records)), sources("defaults", named, store))

# %% [markdown]
# `pbc_blood` and `ham10000` have the source images of BloodMNIST and DermaMNIST under other
# splits, so their scores are not comparable with published ones. `scenes` was designed so that
# pre-training helps, so it shows that the code works, and nothing about real images.
#
# ## How it was chosen
#
# Each kind of masking tried two recipes, on at most 2,000 images of each split, and left test
# unscored. `quick-1` restores what was hidden, with a faint edge map as a second target. The other
# takes from [`best`](recipe.ipynb) a strong one and milder crops. With components, it also drops
# half of the patches and restores the whole image. The table has validation accuracy with one seed,
# in the mean over the sets and on each.

# %%
trial = configs[0].replace(limit=2000, probes="linear", score_test=False, pooling="search")
tried = {
    "Components, as quick-1": dict(preset="quick-1"),
    "Components, as quick": {},
    "Patches, as quick-1": dict(preset="quick-1", masking="patch", ratio=0.5, budget=35_000),
    "Patches, as quick": dict(masking="patch", ratio=0.5),
}
real = ["pbc_blood", "cifar10", "ham10000", "breastmnist", "retinamnist"]
names = [name for name in as_list(datasets) if name in real and preset == "quick"]
trials = {
    title: [store.obtain(on(name, trial.replace(**changes))).record for name in names]
    for title, changes in tried.items()
}
show(*[table(defaults.trial_table(trials))] if names else [])

# %% [markdown]
# The two MedMNIST sets have only 78 and 120 validation images, so their columns are rough, and
# a point or so between the means may be luck. The default hides components whichever leads by that
# little, since `--ratio` and other flags of existing commands refer to them. The
# recipes and the features to choose from came from other trials on validation images of `cifar10`,
# `pbc_blood` and `ham10000`, which kept no records and were mostly of components.
#
# ## Cost
#
# The time is that of the training steps, with cropping and masking. Reading the data, fitting the
# basis, probing and drawing the report come on top.

# %%
table(summaries.cost_table(records))

# %% [markdown]
# ## Answer

# %%
answer(defaults.answer(records))
