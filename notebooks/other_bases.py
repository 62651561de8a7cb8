# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does it have to be PCA?

# %% tags=["remove-input"]
from pmae_experiments.display import Answer

answer = Answer()

# %% [markdown]
# PCA needs a dense matrix, which rules out large images. The paper names fixed bases as future
# work, and we try two: the discrete cosine transform (DCT) and Haar wavelets.
#
# We add a control that the paper lacks. A random orthonormal basis also reaches across the whole
# picture, and knows nothing of the data. If it does as well as PCA, then the gain comes from a
# global mask, and not from the principal components.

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
MAE = Arm("MAE, oracle", dict(masking="patch"), "ratio", ratios, curve=True)
COMPONENTS = Arm("PMAE, component target", dict(target="components"), "ratio", ratios, curve=True)
COMPONENTS_EACH = Arm(
    "PMAE, component target, a mask for each image",
    dict(target="components", mask_per="image"),
    ratio_of=COMPONENTS,
)
DCT = Arm("DCT", dict(masking="dct", target="components"), ratio_of=COMPONENTS)
WAVELET = Arm("Haar wavelets", dict(masking="wavelet", target="components"), ratio_of=COMPONENTS)
RANDOM_BASIS = Arm(
    "A random basis", dict(masking="random-basis", target="components"), "ratio", ratios
)
arms = [MAE, COMPONENTS, COMPONENTS_EACH, DCT, WAVELET, RANDOM_BASIS]
experiment = Experiment(
    arms, datasets=["cifar10", "pbc_blood"], extra=[COMPONENTS_EACH, RANDOM_BASIS]
)
results = Results("other_bases", experiment, configs, datasets)

# %% [markdown]
# Each tuned arm takes its best value on validation, with the first seed. On `cifar10`, an
# `extra` arm is trained only if you name that set.

# %% tags=["run"]
sweep = results.sweep()  # a DataFrame; it trains what has no record
best = sweep.loc[sweep.groupby(["dataset", "arm"], sort=False).linear_val.idxmax()]
final = results.final(best)  # another: a row for each arm and seed, scored on test
frame(best)

# %% [markdown]
# Each row of pictures has a mask that hides about 30% of this photograph, with the variances fitted
# to squares cut from [four photographs](../references.md).

# %%
pages.pictures(results, 0.3, COMPONENTS, DCT, WAVELET, RANDOM_BASIS)

# %% [markdown]
# ## Results
#
# Every basis has the component target, and the rows named PMAE use PCA. The DCT and the wavelets
# take the ratio that was chosen for PCA, which favours PCA a little. A random basis spreads the
# variance evenly, so the same ratio means something else there, and it gets a sweep of its own.

# %%
pages.comparison(results)

# %%
pages.scores(results)

# %% [markdown]
# These are the two sweeps, by the linear probe's validation score with the first seed.

# %%
pages.tuning(results, COMPONENTS, RANDOM_BASIS)

# %% [markdown]
# ## Verdicts

# %% tags=["design"]
results.claims = [
    Claim("PCA beats a random basis", None, COMPONENTS, RANDOM_BASIS),
    Claim("PCA beats the DCT", None, COMPONENTS, DCT),
    Claim("PCA beats Haar wavelets", None, COMPONENTS, WAVELET),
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
# papermill notebooks/other_bases.ipynb out.ipynb -p preset paper -p dataset cifar10 \
#     -p ratios "[0.1, 0.2, 0.3, 0.6, 0.75, 0.8, 0.9]"
# ```

# %% [markdown]
# ## Answer

# %%
answer(
    findings.lead(results, "A random basis", RANDOM_BASIS, "PCA", COMPONENTS),
    findings.lead(results, "The DCT", DCT, "PCA", COMPONENTS),
    findings.lead(results, "The Haar basis", WAVELET, "PCA", COMPONENTS),
    findings.against_baselines(results),
)
