# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Our recipe

# %% tags=["remove-input"]
from pmae_experiments.display import Answer

answer = Answer()

# %% [markdown]
# How good an encoder can two CPU cores train, with no labels and no outside weights? The preset
# `best` is our answer. It keeps the paper's patches of 8 px and ViT-T's width, with four layers in
# place of twelve and a decoder of one. It hides principal components, and has
# [our additions](../method.md#our-additions). Patch masking gets the same additions, the same
# number of tuning runs and the same time. The probes here read [CLS] or the mean of the tokens
# alone. [The default recipe](defaults.ipynb) also searches among wider features.
#
# Every choice was made on validation images that are cut from the training set. Only the two final
# runs have scored test. Each figure is from one seed.
#
# ```bash
# pmae pretrain --dataset cifar10 --preset best --out runs/best
# papermill notebooks/recipe.ipynb out.ipynb -p dataset NAME_OR_PATH
# ```

# %% tags=["hide-cell"]
from myst_nb import glue

from pmae.results.frames import as_frame
from pmae.settings import as_list
from pmae_experiments.display import paragraph, picture, show, table
from pmae_experiments.edge_map import edge_record, with_edge_map
from pmae_experiments.notebook import Parameters, project_data, project_store
from pmae_experiments.pages import sources
from pmae_experiments.plots.cost import accuracy_by_compute
from pmae_experiments.published import Published
from pmae_experiments.tables import recipes

parameters = Parameters(globals(), own=["patch_ratios"])

# %% tags=["parameters"]
dataset = "cifar10"
preset = "best"
seed = 0
patch_ratios = [0.25, 0.375, 0.625, 0.75]  # that MAE's tuning tries, beside 0.5

# %%
(best,) = parameters.configs()
store = project_store()
untuned = best.replace(crop_area=0.5)  # the preset, as it was before the tuning below


def trial(epochs, changes):
    config = untuned.replace(epochs=epochs, probes="linear", score_test=False, **changes)
    return store.obtain(config).record


MAE = {"masking": "patch", "ratio": 0.5}

# %% [markdown]
# ## What each change adds
#
# Each row keeps the changes above it, and trains the small model for one epoch. The columns have
# the linear probe's validation accuracy in percent under each pooling, and the gain of the better
# one over the row before.

# %%
no_edges = {"edge_weight": 0}
all_patches = no_edges | {"drop_patches": 0, "target": "components"}
adamw = {"optimizer": "adamw", "lr": 1e-3}
one_mask = all_patches | adamw | {"mask_per": "batch"}
ladders = {
    "PMAE": {
        "The paper's objective, with AdamW": one_mask | {"target": "pixels"},
        "The component target": one_mask,
        "A mask for each image": all_patches | adamw,
        "Muon": all_patches,
        "Half the patches dropped, the whole image as target": no_edges,
        "The edge map": {},
    },
    "MAE": {
        "The standard 75% hidden, with AdamW": MAE | no_edges | adamw | {"ratio": 0.75},
        "Muon": MAE | no_edges | {"ratio": 0.75},
        "50% hidden": MAE | no_edges,
        "The edge map": MAE,
    },
}
rungs = {m: {name: trial(1, c) for name, c in ladder.items()} for m, ladder in ladders.items()}
show(*(table(recipes.ladder_table(method, runs)) for method, runs in rungs.items()))

# %% [markdown]
# One epoch shows what speeds up early learning, which need not be what wins after 800. Dropping
# patches is there for the time that it saves. Muon and the edge map help both methods, so neither
# is evidence for hiding components.
#
# ## Tuning
#
# From the last row of each table, now with two epochs, we change one thing at a time: four that
# the methods share, and four of each one's own. Each method then takes its best row.

# %%
shared = {
    "Muon's rate 0.003, from 0.01": {"muon_lr": 3e-3},
    "Crops of 80% or more, from 50%": {"crop_area": 0.8},
    "Two decoder layers, from one": {"decoder_depth": 2},
    "Edge weight 1, from 0.3": {"edge_weight": 1},
}
own = {
    "PMAE": {
        "40% of the variance hidden, from 20%": {"ratio": 0.4},
        "The kernel basis, 30% hidden": {"masking": "kernel", "ratio": 0.3},
        "The DCT basis": {"masking": "dct"},
        "75% of the patches dropped, from 50%": {"drop_patches": 0.75},
    },
    "MAE": {
        f"{100 * ratio:g}% hidden, from 50%": {"ratio": ratio}
        for ratio in map(float, as_list(patch_ratios))
    },
}
changes = {
    method: {name: start | c for name, c in ({"The start": {}} | shared | own[method]).items()}
    for method, start in {"PMAE": {}, "MAE": MAE}.items()
}
trials = {m: {name: trial(2, c) for name, c in rows.items()} for m, rows in changes.items()}
runs = [(method, name, run) for method in trials for name, run in trials[method].items()]
methods, names, records = zip(*runs, strict=True)
sweep = as_frame(records).assign(method=methods, change=names)
winners = sweep.loc[sweep.groupby("method", sort=False).linear_val.idxmax()]
chosen = dict(zip(winners.method, winners.change, strict=True))
tuned = {method: trials[method][name] for method, name in chosen.items()}
error = recipes.standard_error(recipes.val(tuned["PMAE"]), tuned["PMAE"]["reported"]["images"])
show(
    *(table(recipes.variation_table(method, runs)) for method, runs in trials.items()),
    paragraph(
        *(f"{method} takes “{name}”." for method, name in chosen.items()),
        f"Each score has a standard error of about {error:.1f} points from the choice of",
        "validation images alone, so the order of close rows may be luck.",
    ),
)

# %% [markdown]
# The starting point itself came from shorter trials on the same validation images, which kept no
# records and were mostly of PMAE. They also tried a mask that meets its ratio exactly, averaging
# the weights, probing an earlier layer, jittering the colours and a deeper head for the edge map.
# None helped, so none is in the package.
#
# ## The result
#
# MAE gets as many epochs as fit into PMAE's time, going by the speed of their tuning runs. That
# rule gives them equal time on one machine. The minutes below are comparable only where the table
# names the same machine for both. Each keeps the winner of its own tuning, so the two may differ in
# more than their masks.

# %%
settings = {method: untuned.replace(**changes[method][name]) for method, name in chosen.items()}
ours = with_edge_map(store, store.obtain(settings["PMAE"]).record)
pace = tuned["PMAE"]["training_seconds"] / tuned["MAE"]["training_seconds"]
rival = settings["MAE"].replace(epochs=max(1, round(pace * ours["config"]["epochs"])))
finals = {"PMAE": ours, "MAE": with_edge_map(store, store.obtain(rival).record)}
edges = {"The edge map": edge_record(store, store.obtain(settings["PMAE"]).record)}
show(table(recipes.final_table(finals)), sources("recipe", finals | edges, store))

# %%
published = Published(project_data("")).cifar_curves() if ours["data"]["name"] == "cifar10" else []
series = {m: [trials[m]["The start"], finals[m]] for m in finals}
series = {m: [rungs[m]["The edge map"], *records] for m, records in series.items()}
show(
    picture(accuracy_by_compute(series, published), "Accuracy against the arithmetic of training"),
    paragraph(*recipes.beside_published(ours, published)),
)

# %% [markdown]
# Our three points on each line are separate runs: one epoch and two from the untuned start, and the
# final run. The published points are the authors' {cite:p}`bizeul2025`, along one run of 800
# epochs, with [CLS] and their SGD probe. Their place on the horizontal axis is our count for the
# model of their code. The count leaves out the basis, the edge map and the optimiser, which
# [weigh more in our step](cost.ipynb#where-the-time-goes) than in theirs.
#
# This is a better recipe, and not a test of the paper's claim: the model, the optimiser and the
# loss all differ from theirs. We also train on fewer images, having set some aside for validation,
# and they choose the ratio and the probe's epoch on the split that they report.

# %% [markdown]
# ## Answer

# %%
sentence = recipes.in_short(ours)
glue("recipe_answer", paragraph(sentence), display=False)
answer(sentence, recipes.contest(finals))
