# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Pixels or components as the target

# %% tags=["remove-input"]
from pmae_experiments.display import Answer

answer = Answer()

# %% [markdown]
# Once components are hidden, there are [two ways to score the
# prediction](../method.md#two-targets). The paper's main text turns the hidden part back into
# pixels and normalises each patch (its Eq. 3.1). Its appendix compares the hidden coefficients as
# they are (Eq. A.1), and finds that better (table 6).
#
# The two differ in more than their coordinates. The pixel target gives every patch the same weight,
# and also penalises any output outside the hidden components. The component target ignores such
# output, and weighs each component by its variance. We compare them at their own best ratios, and
# at a random one. A row that names no target has the pixel target.

# %% tags=["design", "hide-cell"]
from pmae_experiments import findings, pages
from pmae_experiments.claims import Claim
from pmae_experiments.design import Arm, Experiment
from pmae_experiments.display import frame
from pmae_experiments.notebook import Parameters
from pmae_experiments.results import Results

parameters = Parameters(globals(), own=["datasets", "ratios"])

# %% tags=["parameters", "protocol"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those of the experiment below
preset = "reduced"
seeds = [0, 1, 2]
ratios = [0.1, 0.3, 0.5, 0.75, 0.9]  # one grid for every arm that is tuned

# %% tags=["design"]
configs = parameters.configs()
PMAE = Arm("PMAE, oracle", dict(masking="pca"), "ratio", ratios, curve=True)
PMAE_RANDOM = Arm("PMAE, random", dict(masking="pca", ratio="random"))
PMAE_EACH = Arm("PMAE, a mask for each image", dict(mask_per="image"), ratio_of=PMAE, curve=True)
COMPONENTS = Arm("PMAE, component target", dict(target="components"), "ratio", ratios, curve=True)
COMPONENTS_RANDOM = Arm("PMAE, component target, random", dict(target="components", ratio="random"))
COMPONENTS_EACH = Arm(
    "PMAE, component target, a mask for each image",
    dict(target="components", mask_per="image"),
    ratio_of=COMPONENTS,
)
arms = [PMAE, PMAE_RANDOM, PMAE_EACH, COMPONENTS, COMPONENTS_RANDOM, COMPONENTS_EACH]
experiment = Experiment(
    arms, datasets=["cifar10", "pbc_blood"], extra=[COMPONENTS_RANDOM, COMPONENTS_EACH]
)
results = Results("pixel_vs_pc_target", experiment, configs, datasets)

# %% [markdown]
# Each tuned arm takes its best value on validation, with the first seed. On `cifar10`, an
# `extra` arm is trained only if you name that set.

# %% tags=["run"]
sweep = results.sweep()  # a DataFrame; it trains what has no record
best = sweep.loc[sweep.groupby(["dataset", "arm"], sort=False).linear_val.idxmax()]
final = results.final(best)  # another: a row for each arm and seed, scored on test
frame(best)

# %%
pages.comparison(results)

# %%
pages.scores(results)

# %% [markdown]
# ## Choosing the ratios
#
# These are the linear probe's validation scores, with the first seed.

# %%
pages.tuning(results, PMAE, COMPONENTS)

# %% [markdown]
# ## Verdicts

# %% tags=["design"]
results.claims = [
    Claim("The component target beats the pixel target", "table 6", COMPONENTS, PMAE),
    Claim("At a random ratio, it does so too", None, COMPONENTS_RANDOM, PMAE_RANDOM),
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
# papermill notebooks/pixel_vs_pc_target.ipynb out.ipynb -p preset paper -p dataset cifar10 \
#     -p ratios "[0.1, 0.2, 0.3, 0.6, 0.75, 0.8, 0.9]"
# ```

# %% [markdown]
# ## Answer

# %%
answer(
    findings.lead(results, "The component target", COMPONENTS, "the pixel target", PMAE),
    findings.lead(results, "At a random ratio, it", COMPONENTS_RANDOM, "that one", PMAE_RANDOM),
    findings.against_baselines(results),
)
