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

from pmae.results import summary
from pmae.settings import as_list
from pmae_experiments import summaries
from pmae_experiments.display import paragraph, show, table
from pmae_experiments.notebook import Parameters, project_store
from pmae_experiments.tables import recipes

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
final = summaries.as_frame(record for group in records for record in group)  # to plot as you like

# %% [markdown]
# ## Accuracy
#
# The first three columns are a linear probe's accuracy in percent: on the pre-trained encoder, on
# the same encoder untrained, and on the pixels. With several seeds, each cell has their mean and
# standard deviation.

# %%
glue("defaults_accuracy", table(summaries.comparison_table(records)))

# %%
paragraph(*(f"{r['data']['name']}: {w}" for r, *_ in records for w in summary.warnings(r)))

# %% [markdown]
# `pbc_blood` has the source images of BloodMNIST under another split, so its scores are not
# comparable with published ones. `scenes` was designed so that pre-training helps, so it shows
# that the code works, and nothing about real images.
#
# ## What it takes from `best`
#
# `quick` was chosen on validation images, most of all those of `pbc_blood`, since many of its users
# have medical images. It shares Muon and the mask for each image with [`best`](recipe.ipynb), which
# was tuned on photographs. Here are the other changes of `best`, each tried on `quick` without its
# edge map, by the linear probe's validation accuracy with one seed. Runs that drop patches get more
# images, for about the same time.

# %%
dropped = {"drop_patches": 0.5, "target": "image", "budget": 35_000}
edges = {"edge_weight": 0.3, "crop_area": 0.8}
faint = {"A faint edge map, of weight 0.003": {"edge_weight": 0.003}}
tried = {
    "pbc_blood": {
        "Crops of 80% or more, from 60%": {"crop_area": 0.8},
        "Those crops, and the edge map at 0.3": edges,
        "Half the patches dropped, the whole image as target": dropped,
        "All of these": dropped | edges,
        **faint,
    },
    "cifar10": faint,
}
for name in [name for name in as_list(datasets) if name in tried and preset == "quick"]:
    start = configs[0].replace(dataset=name, edge_weight=0)
    trial = start.replace(probes="linear", score_test=False)
    runs = {"No edge map": start} | {title: trial.replace(**c) for title, c in tried[name].items()}
    rows = recipes.variation_table(name, {t: store.obtain(c).record for t, c in runs.items()})
    show(table([row[:-1] for row in rows]))

# %% [markdown]
# `quick` keeps the faint edge map alone. What helps on photographs need not help on cells, so try
# both presets on images of your own.
#
# ## Cost
#
# The time is that of the training steps, with cropping and masking. Reading the data, fitting the
# basis, probing and drawing the report come on top.

# %%
table(summaries.cost_table(records))

# %% tags=["remove-cell"]
glue("defaults_seeds", len(configs), display=False)
