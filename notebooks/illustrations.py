# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Drawing the method
#
# This notebook draws the figures of the two method chapters, with the same masking code that
# training uses. Its images are squares cut from four photographs that ship with scikit-image, and
# the principal components are fitted to those squares. The last figure shows `scenes`.

# %% tags=["hide-cell"]
from myst_nb import glue

from pmae_experiments.display import picture
from pmae_experiments.notebook import Parameters
from pmae_experiments.playground import playground
from pmae_experiments.plots import method, objects

parameters = Parameters(globals())

# %% tags=["parameters"]
ratio = 0.2
seed = 0

# %%
(config,) = parameters.configs()
example = method.Example.from_photographs(config.ratio, config.seed)
glue("method_squares", example.squares, display=False)
glue("playground", playground(), display=False)

# %%
glue("overview", picture(method.overview(example), "The steps of component masking"))

# %%
glue("patch_luck", picture(method.patch_luck(example), "Patch masks that keep or miss the subject"))

# %%
glue(
    "strategies", picture(method.strategies(example), "Patch and component masks at several ratios")
)

# %%
glue("mask_design", picture(method.mask_design(example), "How a component mask is drawn"))

# %%
glue("bands", picture(method.bands(example), "Photographs split into bands of components"))

# %%
glue("dependence", picture(method.dependence(config.seed), "Three point clouds and their axes"))

# %%
glue("mask_styles", picture(objects.mask_styles(), "Objects hidden by shape, by box and by either"))
