# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Components against patches

# %% tags=["remove-input"]
from pmae_experiments.display import Answer

answer = Answer()

# %% [markdown]
# The central claim of {cite:t}`bizeul2025` is that hiding principal components gives better
# features than hiding patches. This chapter repeats their tables 1, 5 and 7.
#
# Each method has more than one way to set its ratio. *Standard* is MAE's usual 75%. *Oracle* is the
# best of a [sweep](masking_ratio.ipynb), which we judge on validation. *Random* draws a ratio for
# each batch, and so needs no tuning. PMAE has the pixel target, as in their table 1. The last two
# rows change that: one draws a mask for each image, which is our own idea, and one has the
# component target of their table 7.

# %% tags=["design", "hide-cell"]
from pmae_experiments import findings, pages
from pmae_experiments.claims import Claim, by_mean_token
from pmae_experiments.design import Arm, Experiment
from pmae_experiments.display import frame, show, table
from pmae_experiments.notebook import Parameters
from pmae_experiments.results import Results
from pmae_experiments.tables.components import protocols_table

parameters = Parameters(globals(), own=["datasets", "ratios"])

# %% tags=["parameters", "protocol"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those of the experiment below
preset = "reduced"
seeds = [0, 1, 2]
ratios = [0.1, 0.3, 0.5, 0.75, 0.9]  # one grid for every arm that is tuned

# %% tags=["design"]
configs = parameters.configs()
MAE_STANDARD = Arm("MAE, standard", dict(masking="patch", ratio=0.75), curve=True)
MAE = Arm("MAE, oracle", dict(masking="patch"), "ratio", ratios, curve=True)
MAE_RANDOM = Arm("MAE, random", dict(masking="patch", ratio="random"))
PMAE = Arm("PMAE, oracle", dict(masking="pca"), "ratio", ratios, curve=True)
PMAE_RANDOM = Arm("PMAE, random", dict(masking="pca", ratio="random"))
PMAE_EACH = Arm("PMAE, a mask for each image", dict(mask_per="image"), ratio_of=PMAE, curve=True)
COMPONENTS = Arm("PMAE, component target", dict(target="components"), "ratio", ratios, curve=True)
arms = [MAE_STANDARD, MAE, MAE_RANDOM, PMAE, PMAE_RANDOM, PMAE_EACH, COMPONENTS]
finetuned = dict.fromkeys(arms, 1) | {MAE: None, COMPONENTS: None}  # one seed, or all
experiment = Experiment(arms, datasets=["cifar10", "pbc_blood", "ham10000"], finetuned=finetuned)
results = Results("main_results", experiment, configs, datasets)

# %% [markdown]
# An arm names what it changes in the paper's method, and what it tunes. Each tuned arm takes its
# best value on validation, with the first seed.

# %% tags=["run"]
sweep = results.sweep()  # a DataFrame; it trains what has no record
best = sweep.loc[sweep.groupby(["dataset", "arm"], sort=False).linear_val.idxmax()]
final = results.final(best)  # another: a row for each arm and seed, scored on test
frame(best)

# %%
pages.comparison(results)

# %% [markdown]
# A whisker is the standard deviation over the seeds. Pre-training has been of use only where a
# point lies to the right of every line. The published points come from a far longer training, so
# look at their order more than at their place.
#
# `final` has every score, so you can cut or plot it in any other way. This is each arm's lead over
# the best of its baselines:

# %%
final["lead"] = final.linear - final[["untrained", "pixels", "edges"]].max(axis=1)
frame(final.pivot_table("lead", "arm", "dataset", sort=False).reset_index(), "+.1f")

# %% [markdown]
# ## Every probe
#
# The three probes read the frozen encoder. Fine-tuning trains all of it with the labels, and its
# baseline is the same training from random weights. Only the two methods of the paper's table 7
# are fine-tuned with every seed.

# %%
pages.scores(results)

# %% [markdown]
# ## Does the probe matter?
#
# The paper fits its linear probe by SGD, on the [CLS] token as it comes. A score of that kind can
# be low just because the features have an awkward scale, which logistic regression on standardised
# features does not mind. Nor does either loss act on [CLS] directly, so the mean of the patch
# tokens may hold more. Where one class is much larger than another, the table adds two scores that
# naming the largest class cannot win.

# %%
show(*(table(protocols_table(study)) for study in results.studies))

# %% [markdown]
# ## Verdicts
#
# We added the question on the mean of the patch tokens after seeing the table above for
# `pbc_blood`, so on that set it is no fresh test. Its ratios are still those that the preset's own
# features chose.

# %% tags=["design"]
results.claims = [
    Claim("PMAE beats the standard MAE", "table 1", PMAE, MAE_STANDARD),
    Claim("PMAE beats MAE, each at its best ratio", "table 1", PMAE, MAE),
    Claim("It does so by the MLP probe too", "table 1", PMAE, MAE, by="mlp"),
    Claim("It does so by k-NN too", "table 5", PMAE, MAE, by="knn"),
    Claim("PMAE beats MAE, each at a random ratio", "table 1", PMAE_RANDOM, MAE_RANDOM),
    Claim("PMAE at a random ratio beats the tuned MAE", "section 1", PMAE_RANDOM, MAE),
    Claim(
        "After fine-tuning, PMAE with the component target beats MAE",
        "table 7",
        COMPONENTS,
        MAE,
        by="finetune",
    ),
    Claim(
        "With the mean of the patch tokens as features, PMAE beats MAE",
        None,
        by_mean_token(PMAE),
        by_mean_token(MAE),
    ),
    Claim("A mask for each image beats one for a batch", None, PMAE_EACH, PMAE),
]

# %%
pages.verdicts(results)

# %% [markdown]
# ## At the paper's scale
#
# These are the paper's linear accuracies, in the cells that we have not run.

# %%
pages.not_run(results)

# %% [markdown]
# This fills one column, given a GPU. For another, name `tinyimagenet`, `dermamnist`, `bloodmnist`
# or `pathmnist`. The grid has each of the authors' best ratios.
#
# ```bash
# papermill notebooks/main_results.ipynb out.ipynb -p preset paper -p dataset cifar10 \
#     -p ratios "[0.1, 0.2, 0.3, 0.6, 0.75, 0.8, 0.9]"
# ```

# %% [markdown]
# ## Answer

# %%
answer(
    findings.lead(results, "By linear probe and each at its best ratio, PMAE", PMAE, "MAE", MAE),
    findings.lead(results, "With the component target, it", COMPONENTS, "MAE", MAE),
    findings.against_baselines(results),
    findings.published_against_pixels(results, MAE_STANDARD),
)
