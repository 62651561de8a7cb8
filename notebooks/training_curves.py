# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How fast each learns

# %% tags=["remove-input"]
from pmae_experiments.display import Answer

answer = Answer()

# %% [markdown]
# The paper reports that PMAE after a quarter of its training is already ahead of the finished MAE
# (its figures 6, left, and 11). We keep each encoder as it was at four points on the way, and probe
# them all on validation. MAE and PMAE have their oracle ratios, unless the legend says standard.
# Where the oracle chose the standard ratio, one line covers the other.

# %% tags=["design", "hide-cell"]
from pmae_experiments import findings, pages
from pmae_experiments.claims import Claim, after_a_quarter, probed
from pmae_experiments.design import Arm, Experiment
from pmae_experiments.display import frame, panel
from pmae_experiments.notebook import Parameters
from pmae_experiments.plots.components import curves, published_curves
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
MAE_STANDARD = Arm("MAE, standard", dict(masking="patch", ratio=0.75), curve=True)
MAE = Arm("MAE, oracle", dict(masking="patch"), "ratio", ratios, curve=True)
PMAE = Arm("PMAE, oracle", dict(masking="pca"), "ratio", ratios, curve=True)
PMAE_EACH = Arm("PMAE, a mask for each image", dict(mask_per="image"), ratio_of=PMAE, curve=True)
COMPONENTS = Arm("PMAE, component target", dict(target="components"), "ratio", ratios, curve=True)
arms = [MAE_STANDARD, MAE, PMAE, PMAE_EACH, COMPONENTS]
experiment = Experiment(arms, datasets=["cifar10", "pbc_blood", "ham10000"])
results = Results("training_curves", experiment, configs, datasets)

# %% [markdown]
# Each tuned arm takes its best value on validation, with the first seed.

# %% tags=["run"]
sweep = results.sweep()  # a DataFrame; it trains what has no record
best = sweep.loc[sweep.groupby(["dataset", "arm"], sort=False).linear_val.idxmax()]
final = results.final(best)  # another: a row for each arm and seed, scored on test
frame(best)

# %%
pages.figure(results, curves, "Accuracy against epochs")

# %% [markdown]
# A band is the standard deviation over the seeds. An early point belongs to a long run whose rate
# has yet to fall, so a short run of that length might score higher. The same holds for the authors'
# own curves, whose figures come with their code.

# %%
panel(published_curves(results.published), "The published accuracy against epochs")

# %% [markdown]
# ## Against compute
#
# Equal epochs are not equal work. MAE's encoder skips the hidden patches, while PMAE's reads them
# all. Here the same points stand at the arithmetic that they took, so a cheaper method's line ends
# further to the left. The count has the encoder and the decoder alone. The basis comes on top, so
# it flatters PMAE. [What training costs](cost.ipynb) has the time of whole steps.

# %%
pages.figure(results, lambda study: curves(study, by_compute=True), "Accuracy against arithmetic")

# %% [markdown]
# ## Verdicts
#
# Both of our figures are on validation.

# %% tags=["design"]
results.claims = [
    Claim(
        "After a quarter of its training, PMAE beats the finished MAE",
        "figures 6 and 11",
        after_a_quarter(PMAE),
        probed(MAE, split="val"),
    ),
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
# papermill notebooks/training_curves.ipynb out.ipynb -p preset paper -p dataset cifar10 \
#     -p ratios "[0.1, 0.2, 0.3, 0.6, 0.75, 0.8, 0.9]"
# ```

# %% [markdown]
# ## Answer

# %%
finished = probed(MAE, split="val")
early = "On validation and after a quarter of its training, PMAE"
answer(
    findings.lead(results, early, after_a_quarter(PMAE), "the finished MAE", finished),
    findings.lead(results, "At its end, it", probed(PMAE, split="val"), "MAE", finished),
)
