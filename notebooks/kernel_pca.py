# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Kernel PCA

# %% tags=["remove-input"]
from pmae_experiments.display import Answer

answer = Answer()

# %% [markdown]
# The paper's best figure comes from KMAE, which swaps PCA for kernel PCA (its table 8). Its text
# and its code mean [different things](../method.md#other-bases) by that, so we run both.
#
# - **As described,** the kernel compares images. A coefficient is then a nonlinear function of the
#   image, and the way back to pixels has to be fitted. This is `kernel-preimage`.
# - **As released,** the kernel compares pixel coordinates. Its eigenvectors are images themselves,
#   so the mask is a linear one in another basis. This is `kernel`.
#
# Both have the component target and the authors' ratio.

# %% tags=["design", "hide-cell"]
from pmae_experiments import findings, pages
from pmae_experiments.claims import Claim
from pmae_experiments.design import Arm, Experiment
from pmae_experiments.display import frame, table
from pmae_experiments.notebook import Parameters
from pmae_experiments.results import Results
from pmae_experiments.tables.components import round_trip_table

parameters = Parameters(
    globals(), own=["datasets", "ratios", "kernel_ratio", "gammas", "preimage_gammas"]
)

# %% tags=["parameters", "protocol"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those of the experiment below
preset = "reduced"
seeds = [0, 1, 2]
ratios = [0.1, 0.3, 0.5, 0.75, 0.9]  # one grid for every arm that is tuned
kernel_ratio = 0.3  # the authors' own
gammas = [1, 4, 16]  # each grid has the authors' default and their printed value
preimage_gammas = [0.25, 1, 4]

# %% tags=["design"]
configs = parameters.configs()
kernel = dict(target="components", ratio=kernel_ratio)
MAE = Arm("MAE, oracle", dict(masking="patch"), "ratio", ratios, curve=True)
COMPONENTS = Arm("PMAE, component target", dict(target="components"), "ratio", ratios, curve=True)
COMPONENTS_EACH = Arm(
    "PMAE, component target, a mask for each image",
    dict(target="components", mask_per="image"),
    ratio_of=COMPONENTS,
)
KERNEL = Arm("KMAE as released", dict(masking="kernel", **kernel), "gamma", gammas)
PREIMAGE = Arm(
    "KMAE as described", dict(masking="kernel-preimage", **kernel), "gamma", preimage_gammas
)
arms = [MAE, COMPONENTS, COMPONENTS_EACH, KERNEL, PREIMAGE]
experiment = Experiment(arms, datasets=["cifar10", "pbc_blood"], extra=[COMPONENTS_EACH, PREIMAGE])
results = Results("kernel_pca", experiment, configs, datasets)

# %% [markdown]
# Each tuned arm takes its best value on validation, with the first seed. On `cifar10`, an
# `extra` arm is trained only if you name that set.

# %% tags=["run"]
sweep = results.sweep()  # a DataFrame; it trains what has no record
best = sweep.loc[sweep.groupby(["dataset", "arm"], sort=False).linear_val.idxmax()]
final = results.final(best)  # another: a row for each arm and seed, scored on test
frame(best)

# %% [markdown]
# Each row of pictures has a mask that hides about that share of this photograph. The bases are
# fitted to squares cut from [four photographs](../references.md).

# %%
pages.pictures(results, kernel_ratio, COMPONENTS, KERNEL, PREIMAGE)

# %% [markdown]
# ## Choosing γ
#
# The larger γ is, the nearer two things must be for the kernel to call them alike. As it shrinks,
# both forms come close to PCA. We give it as a multiple of scikit-learn's default, one over the
# length of the vectors compared. The released code has that default. The paper prints 0.0003, which
# on CIFAR-10 is about 1 times the default over images, and 15 times the default over coordinates.
# These are the linear probe's validation scores, with the first seed.

# %%
pages.tuning(results, KERNEL, PREIMAGE)

# %% [markdown]
# The described form is not lossless: even with nothing hidden, the encoder gets the image's
# pre-image and not the image. This is the squared error of that round trip on validation images, as
# a share of their squared distance from the mean colour. The probes still get the true images.

# %%
table(round_trip_table(results.studies, PREIMAGE))

# %% [markdown]
# ## Results
#
# The kernels have their γ tuned and a fixed ratio, and PCA has its ratio tuned. We set the
# published figure beside the released form, since that is what the authors' code computes.

# %%
pages.comparison(results)

# %%
pages.scores(results)

# %% [markdown]
# ## Verdicts

# %% tags=["design"]
results.claims = [
    Claim("Kernel PCA, as released, beats PCA", "table 8", KERNEL, COMPONENTS),
    Claim("Kernel PCA, as described, beats PCA", "table 8", PREIMAGE, COMPONENTS),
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
# papermill notebooks/kernel_pca.ipynb out.ipynb -p preset paper -p dataset cifar10 \
#     -p ratios "[0.1, 0.2, 0.3, 0.6, 0.75, 0.8, 0.9]"
# ```

# %% [markdown]
# ## Answer

# %%
answer(
    findings.lead(results, "Kernel PCA as released", KERNEL, "plain PCA", COMPONENTS),
    findings.lead(results, "As described, it", PREIMAGE, "plain PCA", COMPONENTS),
    findings.against_baselines(results),
)
