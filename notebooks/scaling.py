# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does PMAE overtake MAE with scale?

# %% tags=["remove-input"]
from pmae_experiments.display import Answer

answer = Answer()

# %% [markdown]
# The other chapters test the paper with a twenty-fourth of its encoder's weights, for about an
# eightieth of its epochs. This one follows the lead of PMAE over MAE as both grow. The page trains
# nothing: it shows the runs that have a record, and this command makes the rest, in their order.
#
# ```bash
# python -m pmae_experiments.runner scaling
# ```
#
# ## The plan
#
# This plan was fixed before the first score was in.
#
# MAE is set against PMAE with the component target, both as the paper defines them: one mask for a
# batch, no edge map and no dropped patches. Both keep the optimiser of the preset `reduced`, get a
# decoder of one layer of width 128, and train in fp32.
#
# Each method's ratio is chosen once, with seed 0, at 4 layers of width 192 and 10 epochs of
# `cifar10`, by the logistic probe on [CLS] on validation. The candidates are the authors' best
# ratio and the next two towards the middle: 0.8, 0.75 and 0.6 for MAE, and 0.1, 0.2 and 0.3 for
# PMAE. Nothing else is tuned, whichever method leads.
#
# | Step | Data | Encoder | Epochs | Seeds | What changes |
# |---|---|---|---|---|---|
# | 1 | `cifar10` | 12×192 | 30 | 3 | The paper's encoder |
# | 2 | `cifar10` | 4×192 | 10, 30, 90 | 1, 3, 1 | Length |
# | 3 | `cifar10` | 2×96 | 30 | 1 | Size |
# | 4 | `pbc_blood` | 12×192 | 100 | 1 | Data |
# | 5 | `cifar10` | 4×192 | 30 | 1 | PMAE's target, basis and masks |
# | 6 | `cifar10` | 4×192 | 30 | 1 | A decoder of 4 layers; the paper's AdamW |
#
# The lead is PMAE's test accuracy less MAE's, by the logistic probe on [CLS]. The mean of the
# tokens and the paper's SGD probe are reported beside it. A claim's verdict comes from the largest
# scale at which it has three seeds.

# %% tags=["design", "hide-cell"]
from pmae.settings import as_list
from pmae_experiments.notebook import Parameters, project_store

parameters = Parameters(globals(), own=["patch_ratios", "component_ratios"])

# %% tags=["parameters"]
dataset = "cifar10"
preset = "reduced"
precision = "fp32"
patch_ratios = [0.6, 0.75, 0.8]
component_ratios = [0.1, 0.2, 0.3]

# %% tags=["design"]
(base,) = parameters.configs()
base = base.replace(depth=4, width=192, decoder_width=128, epochs=30, snapshots=True)
store = project_store()
METHODS = {"MAE": dict(masking="patch"), "PMAE": dict(masking="pca", target="components")}
GRIDS = {"MAE": as_list(patch_ratios), "PMAE": as_list(component_ratios)}
trial = base.replace(epochs=10, probes="linear", score_test=False)
trials = {m: [trial.replace(**METHODS[m], ratio=ratio) for ratio in GRIDS[m]] for m in METHODS}

SCALES = {  # what each changes for both methods, and its number of seeds
    "12×192, 30 epochs": (dict(depth=12), 3),
    "4×192, 10 epochs": (dict(epochs=10), 1),
    "4×192, 30 epochs": ({}, 3),
    "4×192, 90 epochs": (dict(epochs=90), 1),
    "2×96, 30 epochs": (dict(depth=2, width=96), 1),
}
BLOOD = {"pbc_blood, 12×192, 100 epochs": (dict(dataset="pbc_blood", depth=12, epochs=100), 1)}
OF_PMAE = {
    "The pixel target": dict(target="pixels"),
    "The kernel basis": dict(masking="kernel"),
    "A mask for each image": dict(mask_per="image"),
    "A random basis": dict(masking="random-basis"),
}
OF_BOTH = {
    "A decoder of 4 layers": dict(decoder_depth=4),
    "The paper's AdamW": dict(optimizer="adamw", lr=None, warmup=0.05, clip_grad=None),
}


def chosen(method):
    """Its config at the best ratio on validation, once all of its trials are in."""
    records = store.find_all(trials[method])
    if all(records):
        best = max(records, key=lambda record: record["scores"]["linear"]["val"])
        return base.replace(**METHODS[method], ratio=best["config"]["ratio"], curve=True)
    return None


def runs():
    """Each comparison's title, method and config. Every first seed comes before any second."""
    mae, pmae = chosen("MAE"), chosen("PMAE")
    if not (mae and pmae):
        return
    pairs = [(t, c | dict(seed=s)) for s in range(3) for t, (c, n) in SCALES.items() if s < n]
    pairs += [(title, changes) for title, (changes, _) in BLOOD.items()]
    for title, changes in [*pairs, *OF_PMAE.items(), *OF_BOTH.items()]:
        yield title, "MAE", mae if title in OF_PMAE else mae.replace(**changes)
        yield title, "PMAE", pmae.replace(**changes)


def plan():
    yield from ((f"{m}, trial at ratio {c.ratio}", c) for m in METHODS for c in trials[m])
    yield from ((f"{m}, {title}, seed {config.seed}", config) for title, m, config in runs())


# %% [markdown]
# ## The ratios
#
# These are the logistic probe's validation scores on [CLS], at 4×192 and 10 epochs.

# %%
from pmae.results.frames import as_frame
from pmae_experiments import scaling
from pmae_experiments.display import frame, panel, paragraph, show, table
from pmae_experiments.notebook import project_data
from pmae_experiments.pages import sources
from pmae_experiments.plots import scaling as plots
from pmae_experiments.published import Published
from pmae_experiments.tables import scaling as tables

sweep = as_frame(filter(None, store.find_all([*trials["MAE"], *trials["PMAE"]])))
frame(sweep.reindex(columns=["masking", "ratio", "linear_val"]))

# %% [markdown]
# ## The lead
#
# Accuracy is on test, in percent. A comparison that names no scale has 4×192 and 30 epochs.
# [Runs at the paper's own scale](paper_scale.ipynb) join these once they have records.

# %%
planned, PAPER = scaling.planned_runs(runs(), base.dataset), scaling.PAPER
records = store.find_all(config for _, _, config in planned)
final = scaling.as_frame(planned, records)  # a row for each comparison, method and seed
scales = final[final.comparison.isin([*SCALES, PAPER])]
seeds = {title: n for title, (_, n) in (SCALES | BLOOD).items()}
seeds |= dict.fromkeys([PAPER, *OF_PMAE, *OF_BOTH], 1)
show(table(tables.lead_table(final, list(seeds))), paragraph(tables.still_to_run(final, seeds)))

# %% [markdown]
# A lead has a paired 95% interval once it has three seeds. With fewer there is none. A ± is the
# deviation over seeds, and shows how far one seed can mislead.
#
# The paper also scores by an MLP and by k-NN. The baselines are still those of the logistic probe.

# %%
table(tables.lead_table(final, list(seeds), scaling.NONLINEAR))

# %% [markdown]
# A lead is at equal epochs, which cost PMAE more arithmetic than MAE, and it stands at PMAE's. The
# published curves have [CLS] and the SGD probe, so they stand in that panel alone. They are points
# along one run of 800 epochs, at our count of its arithmetic. Each of ours is a whole run.

# %%
show(paragraph(tables.unpaired(scales)))
published = Published(project_data("")).cifar_curves() if base.dataset == "cifar10" else []
for probe, name in scaling.PROBES.items():
    figure = plots.against_arithmetic(scales, probe, published if probe == "sgd_cls" else [])
    show(panel(figure, f"Accuracy and PMAE's lead against arithmetic: {name}"))
found = zip(planned, records, strict=True)
sources("scaling", {f"{t}, {m}, seed {c.seed}": r for (t, m, c), r in found if r}, store)

# %% [markdown]
# Within a run, an early point has a rate that has yet to fall, so it does not stand for a shorter
# run.

# %%
panel(plots.lead_along_runs(scales), "PMAE's lead on validation along each comparison's runs")

# %% [markdown]
# ## What moves the lead
#
# Each row changes one thing, starting from the logistic probe on [CLS] at 4×192 and 30 epochs
# unless it says otherwise. It uses the seeds that both leads have. With one seed, a change of a few
# points may be chance.
#
# The decoder and the optimiser change for both methods, and the last four rows for PMAE alone. All
# keep the ratios chosen above. The paper's AdamW takes the place of Muon, with the paper's warm-up,
# no clipping, and a peak rate of 1.5e-4 that was set for 800 epochs and is not tuned for 30.

# %%
usual = "4×192, 30 epochs", scaling.MAIN
steps = {
    "Size, from 2×96 to 4×192": (("2×96, 30 epochs", scaling.MAIN), usual),
    "Size, from 4×192 to 12×192": (usual, ("12×192, 30 epochs", scaling.MAIN)),
    "Length, from 10 epochs to 30": (("4×192, 10 epochs", scaling.MAIN), usual),
    "Length, from 30 epochs to 90": (usual, ("4×192, 90 epochs", scaling.MAIN)),
    "Pooling, from [CLS] to the mean": (usual, (usual[0], "logistic_mean")),
    "The probe, from logistic to SGD": (usual, (usual[0], "sgd_cls")),
    **{title: (usual, (title, scaling.MAIN)) for title in OF_BOTH},
}
arms = {title: (usual, (title, scaling.MAIN)) for title in OF_PMAE}
table(tables.changes_table(final, steps | arms))

# %% [markdown]
# ## Verdicts
#
# These follow [the rule](protocol.ipynb#verdicts) of the other chapters. The paper makes its claims
# on k-NN and on a quarter of the training for the pixel target, and here they are put to the
# component target, which it finds better. Where no scale here has three seeds, the verdicts of
# [the main chapter](main_results.ipynb) stand.

# %%
table(tables.verdicts_table(scales))

# %% [markdown]
# ## Answer

# %%
beside = tables.beside_the_published(scales, published)
answer.in_paragraphs(*tables.answer(scales, final, steps), beside)
