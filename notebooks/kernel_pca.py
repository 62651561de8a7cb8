# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Kernel PCA
#
# The paper's best figure comes from KMAE, which swaps PCA for kernel PCA (table 8). Its text and
# its code mean [different things](../method.md#other-bases) by that, so we run both.
#
# - **As described,** the kernel compares images. A coefficient is then a nonlinear function of the
#   image, and the way back to pixels has to be fitted. This is `kernel-preimage`.
# - **As released,** the kernel compares pixel coordinates. Its eigenvectors are images themselves,
#   so the mask is a linear one in another basis. This is `kernel`.
#
# Both have the component target and the authors' ratio. Each row of pictures has a mask that hides
# about that share of this photograph. The bases are fitted to squares cut from [four
# photographs](../references.md).

# %% tags=["remove-cell"]
from pmae.notebook import Parameters, table
from pmae.paper.chapter import Chapter
from pmae.paper.design import COMPONENTS, KERNEL, KERNEL_RATIO, PREIMAGE
from pmae.paper.tables import round_trip_table

parameters = Parameters(globals(), own=["datasets"])

# %% tags=["parameters", "remove-cell"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those of the book
preset = "reduced"
seeds = [0, 1, 2]

# %% tags=["remove-cell"]
chapter = Chapter("kernel_pca", parameters.configs(), datasets)

# %% tags=["remove-input"]
chapter.pictures(KERNEL_RATIO, COMPONENTS, KERNEL, PREIMAGE)

# %% [markdown]
# ## Choosing γ
#
# The larger γ is, the nearer two things must be for the kernel to call them alike. As it shrinks,
# both forms come close to PCA. We give it as a multiple of scikit-learn's default, one over the
# length of the vectors compared. The released code has that default. The paper prints 0.0003, which
# on CIFAR-10 is about 1 times the default over images, and 15 times the default over coordinates.
# These are the linear probe's validation scores, with the first seed.

# %% tags=["remove-input"]
chapter.tuning(KERNEL, PREIMAGE)

# %% [markdown]
# The described form is not lossless: even with nothing hidden, the encoder gets the image's
# pre-image and not the image. This is the squared error of that round trip on validation images, as
# a share of their squared distance from the mean colour. The probes still get the true images.

# %% tags=["remove-input"]
table(round_trip_table(chapter.studies, PREIMAGE))

# %% [markdown]
# ## Results
#
# The kernels have their γ tuned and a fixed ratio, and PCA has its ratio tuned. We set the
# published figure beside the released form, since that is what the authors' code computes.

# %% tags=["remove-input"]
chapter.comparison()

# %% tags=["remove-input"]
chapter.results()

# %% [markdown]
# ## Verdicts

# %% tags=["remove-input"]
chapter.verdicts()

# %% [markdown]
# ## At the paper's scale
#
# These are the paper's linear accuracies, in the cells that we have not run.

# %% tags=["remove-input"]
chapter.not_run()

# %% [markdown]
# This fills one column, given a GPU. For another, name `tinyimagenet`, `dermamnist`, `bloodmnist`
# or `pathmnist`.
#
# ```bash
# papermill notebooks/kernel_pca.ipynb out.ipynb -p preset paper -p dataset cifar10
# ```
