# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Components against patches
#
# The central claim of {cite:t}`bizeul2025` is that hiding principal components gives better
# features than hiding patches. This chapter repeats their tables 1, 5 and 7.
#
# Each method has more than one way to set its ratio. *Standard* is MAE's usual 75%. *Oracle* is the
# best of a [sweep](masking_ratio.ipynb), which we judge on validation. *Random* draws a ratio for
# each batch, and so needs no tuning. PMAE has the pixel target, as in table 1. The last two rows
# change that: one draws a mask for each image, which is our own idea, and one has the component
# target of table 7.

# %% tags=["remove-cell"]
from pmae.notebook import Parameters, show, table
from pmae.paper.chapter import Chapter
from pmae.paper.tables import protocols_table

parameters = Parameters(globals(), own=["datasets"])

# %% tags=["parameters", "remove-cell"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those of the book
preset = "reduced"
seeds = [0, 1, 2]

# %% tags=["remove-cell"]
chapter = Chapter("main_results", parameters.configs(), datasets)

# %% tags=["remove-input"]
chapter.comparison()

# %% [markdown]
# A whisker is the standard deviation over the seeds. Pre-training has been of use only where a
# point lies to the right of both lines. The published points come from a far longer training, so
# look at their order more than at their place.
#
# ## Every probe
#
# The three probes read the frozen encoder. Fine-tuning trains all of it with the labels, and its
# baseline is the same training from random weights. Only the two methods of table 7 are fine-tuned
# with every seed.

# %% tags=["remove-input"]
chapter.results()

# %% [markdown]
# ## Does the probe matter?
#
# The paper fits its linear probe by SGD, on the [CLS] token as it comes. A score of that kind can
# be low just because the features have an awkward scale, which logistic regression on standardised
# features does not mind. Nor does either loss act on [CLS] directly, so the mean of the patch
# tokens may hold more. Where one class is much larger than another, the table adds two scores that
# naming the largest class cannot win.

# %% tags=["remove-input"]
show(*(table(protocols_table(study)) for study in chapter.studies))

# %% [markdown]
# ## Verdicts
#
# We added the question on the mean of the patch tokens after seeing the table above for
# `pbc_blood`, so on that set it is no fresh test. Its ratios are still those that the preset's own
# features chose.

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
# papermill notebooks/main_results.ipynb out.ipynb -p preset paper -p dataset cifar10
# ```
