# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Pixels or components as the target
#
# Once components are hidden, there are [two ways to score the
# prediction](../method.md#two-targets). The paper's main text turns the hidden part back into
# pixels and normalises each patch (its Eq. 3.1). Its appendix compares the hidden coefficients as
# they are (Eq. A.1), and finds that better (table 6).
#
# The two differ in more than their coordinates. The pixel target gives every patch the same weight,
# and also penalises any output outside the hidden components. The component target ignores such
# output, and weighs each component by its variance. We compare them at their own best ratios, and
# at a random one. A row that names no target has the pixel target.

# %% tags=["remove-cell"]
from pmae.notebook import Parameters
from pmae.paper.chapter import Chapter
from pmae.paper.design import COMPONENTS, PMAE

parameters = Parameters(globals(), own=["datasets"])

# %% tags=["parameters", "remove-cell"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those of the book
preset = "reduced"
seeds = [0, 1, 2]

# %% tags=["remove-cell"]
chapter = Chapter("pixel_vs_pc_target", parameters.configs(), datasets)

# %% tags=["remove-input"]
chapter.comparison()

# %% tags=["remove-input"]
chapter.results()

# %% [markdown]
# ## Choosing the ratios
#
# These are the linear probe's validation scores, with the first seed.

# %% tags=["remove-input"]
chapter.tuning(PMAE, COMPONENTS)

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
# papermill notebooks/pixel_vs_pc_target.ipynb out.ipynb -p preset paper -p dataset cifar10
# ```
