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
# to tune. This notebook sets it against the baselines on blood cells, photographs and synthetic
# shapes. It is our own small recipe, so it is no test of the paper's claims.
#
# ```bash
# papermill notebooks/defaults.ipynb out.ipynb -p datasets "[scenes, bloodmnist]" -p seeds "[0, 1]"
# ```

# %% tags=["hide-cell"]
from myst_nb import glue

from pmae import summary
from pmae.notebook import Parameters, as_list, paragraph, project_store, table

parameters = Parameters(globals(), own=["datasets"])

# %% tags=["parameters"]
datasets = ["pbc_blood", "cifar10", "scenes"]
preset = "quick"
seeds = [0]

# %%
configs = parameters.configs()
store = project_store()
records = [
    [store.obtain(config.replace(dataset=name)).record for config in configs]
    for name in as_list(datasets)
]

# %% [markdown]
# ## Accuracy
#
# The first three columns are a linear probe's accuracy in percent: on the pre-trained encoder, on
# the same encoder untrained, and on the pixels. With several seeds, each cell has their mean and
# standard deviation.

# %%
glue("defaults_accuracy", table(summary.comparison_table(records)))

# %% tags=["remove-input"]
paragraph(*(f"{r['data']['name']}: {w}" for r, *_ in records for w in summary.warnings(r)))

# %% [markdown]
# `pbc_blood` has the source images of BloodMNIST under another split, so its scores cannot be set
# beside published ones. The recipe was chosen on the training and validation images of
# `pbc_blood`, with test unscored. `scenes` was designed so that pre-training helps, so it shows
# that the code works, and nothing about real images.
#
# ## Cost
#
# The time is that of the training steps, with cropping and masking. Reading the data, fitting the
# basis, probing and drawing the report come on top.

# %%
table(summary.cost_table(records))

# %% tags=["remove-cell"]
glue("defaults_seeds", len(configs), display=False)
