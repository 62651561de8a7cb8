# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How much to hide
#
# MAE's ratio is a share of the patches, and PMAE's a share of the variance. The paper finds that
# MAE's best ratio differs from one data set to the next, and that PMAE does best at 10% to 20% on
# all of them. This chapter repeats its figures 5, 6 (right) and 10. All scores in its plots are on
# validation, since these are the runs from which the oracle ratios are chosen.

# %% tags=["remove-cell"]
from pmae.notebook import Parameters, table
from pmae.paper.chapter import Chapter
from pmae.paper.tables import sensitivity_table
from pmae.plots.paper import by_ratio, really_hidden

parameters = Parameters(globals(), own=["datasets"])

# %% tags=["parameters", "remove-cell"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those of the book
preset = "reduced"
seeds = [0, 1, 2]

# %% tags=["remove-cell"]
chapter = Chapter("masking_ratio", parameters.configs(), datasets)

# %% tags=["remove-input"]
chapter.figure(by_ratio, "Accuracy against the masking ratio")

# %% [markdown]
# A band is the standard deviation over the seeds, where a sweep has several. The first seed alone
# makes the choice. The mask for each image is run at PMAE's chosen ratio only, and its point is
# the mean of all its seeds.

# %% tags=["remove-input"]
chapter.tuning(*chapter.studies[0].experiment.swept)

# %% [markdown]
# ## Sensitivity
#
# A method that hardly minds its ratio saves its user the sweep. But so does one that learns nothing
# at any ratio, so read the spread together with the mean.

# %% tags=["remove-input"]
table(sensitivity_table(chapter.studies))

# %% [markdown]
# ## What is really hidden
#
# PMAE's ratio is an upper limit. A mask [stops short](../method.md#drawing-a-mask) of the first
# component that would take it over the ratio, and the first few components hold much of the
# variance. So a mask may hide far less than was asked for. It hides more only when the very first
# component of the shuffle is too large by itself. The paper does not report this share.

# %% tags=["remove-input"]
chapter.figure(really_hidden, "The share of the variance that masks hid at each ratio")

# %% [markdown]
# ## Verdicts
#
# The paper shows these results in plots alone, so two of the claims have no published figure here.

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
# papermill notebooks/masking_ratio.ipynb out.ipynb -p preset paper -p dataset cifar10
# ```
