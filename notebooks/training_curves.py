# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How fast each learns
#
# The paper reports that PMAE after a quarter of its training is already ahead of the finished MAE
# (its figures 6, left, and 11). We keep each encoder as it was at four points on the way, and probe
# them all on validation. MAE and PMAE have their oracle ratios, unless the legend says standard.
# Where the oracle chose the standard ratio, one line covers the other.

# %% tags=["remove-cell"]
from pmae.display import panel
from pmae.notebook import Parameters
from pmae.paper.chapter import Chapter
from pmae.plots.paper import curves, published_curves

parameters = Parameters(globals(), own=["datasets"])

# %% tags=["parameters", "remove-cell"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those of the book
preset = "reduced"
seeds = [0, 1, 2]

# %% tags=["remove-cell"]
chapter = Chapter("training_curves", parameters.configs(), datasets)

# %% tags=["remove-input"]
chapter.figure(curves, "Accuracy against epochs")

# %% [markdown]
# A band is the standard deviation over the seeds. An early point belongs to a long run whose rate
# has yet to fall, so a short run of that length might score higher. The same holds for the authors'
# own curves, whose figures come with their code.

# %% tags=["remove-input"]
panel(published_curves(chapter.published), "The published accuracy against epochs")

# %% [markdown]
# ## Against compute
#
# Equal epochs are not equal work. MAE's encoder skips the hidden patches, while PMAE's reads them
# all. Here the same points stand at the arithmetic that they took, so a cheaper method's line ends
# further to the left. The count has the encoder and the decoder alone. The basis comes on top, so
# it flatters PMAE. [What training costs](cost.ipynb) has the time of whole steps.

# %% tags=["remove-input"]
chapter.figure(lambda study: curves(study, by_compute=True), "Accuracy against arithmetic")

# %% [markdown]
# ## Verdicts
#
# Both of our figures are on validation.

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
# papermill notebooks/training_curves.ipynb out.ipynb -p preset paper -p dataset cifar10
# ```
