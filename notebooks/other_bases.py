# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does it have to be PCA?
#
# PCA needs a dense matrix, which rules out large images. The paper names fixed bases as future
# work, and we try two: the discrete cosine transform (DCT) and Haar wavelets.
#
# We add a control that the paper lacks. A random orthonormal basis also reaches across the whole
# picture, and knows nothing of the data. If it does as well as PCA, then the gain comes from a
# global mask, and not from the principal components. Each row of pictures has a mask that hides
# about 30% of this photograph, with the variances fitted to squares cut from [four
# photographs](../references.md).

# %% tags=["remove-cell"]
from pmae.notebook import Parameters
from pmae.paper.chapter import Chapter
from pmae.paper.design import COMPONENTS, DCT, RANDOM_BASIS, WAVELET

parameters = Parameters(globals(), own=["datasets"])

# %% tags=["parameters", "remove-cell"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those of the book
preset = "reduced"
seeds = [0, 1, 2]

# %% tags=["remove-cell"]
chapter = Chapter("other_bases", parameters.configs(), datasets)

# %% tags=["remove-input"]
chapter.pictures(0.3, COMPONENTS, DCT, WAVELET, RANDOM_BASIS)

# %% [markdown]
# ## Results
#
# Every basis has the component target, and the rows named PMAE use PCA. The DCT and the wavelets
# take the ratio that was chosen for PCA, which favours PCA a little. A random basis spreads the
# variance evenly, so the same ratio means something else there, and it gets a sweep of its own.

# %% tags=["remove-input"]
chapter.comparison()

# %% tags=["remove-input"]
chapter.results()

# %% [markdown]
# These are the two sweeps, by the linear probe's validation score with the first seed.

# %% tags=["remove-input"]
chapter.tuning(COMPONENTS, RANDOM_BASIS)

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
# papermill notebooks/other_bases.ipynb out.ipynb -p preset paper -p dataset cifar10
# ```
