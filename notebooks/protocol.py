# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Set-up
#
# The paper trains a ViT-T for 800 epochs in each of its runs, on a GPU. We test its method at the
# scale in the tables below, which are made from the records. Within a data set, every method has
# the same encoder, decoder, optimiser, crops and number of images. The tuned ones choose among the
# same ratios.

# %% tags=["remove-cell"]
from myst_nb import glue

from pmae.notebook import Parameters, paragraph, project_data, project_store, table
from pmae.paper import tables, verdicts
from pmae.paper.design import EXPERIMENTS
from pmae.paper.running import conduct
from pmae.published import Published

parameters = Parameters(globals(), own=["datasets"])

# %% tags=["parameters", "remove-cell"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those of the book
preset = "reduced"
seeds = [0, 1, 2]

# %% tags=["remove-cell"]
configs, store = parameters.configs(), project_store()
studies = {name: conduct(name, configs, datasets, store) for name in EXPERIMENTS}
main = studies["main_results"]

# %% tags=["remove-input"]
table(tables.scale_table(main))

# %% tags=["remove-input"]
table(tables.settings_table(main[0]))

# %% [markdown]
# The preset `reduced` keeps the paper's masks, losses, crops and [CLS] features. It shrinks the
# model and the budget, and trains by Muon in place of the paper's AdamW. We took Muon and its rates
# from [our recipe](recipe.ipynb), where they were judged by the better pooling, and not by [CLS]
# alone. The preset has none of our other additions.
#
# ## Choices and scores
#
# Ratios and kernel widths are chosen by the linear probe on validation, with the first seed. Those
# runs do not score test. The winner is then trained with every seed, and scored on test once. A
# seed decides the first weights, the order of the images, the crops and the masks. The splits and
# the basis are the same for all.
#
# The linear probe is logistic regression, solved to convergence. [The method](../method.md#scoring)
# describes the probes, and [Data sets](../datasets.md) the images.
#
# ## Verdicts

# %% tags=["remove-input"]
paragraph(verdicts.RULE)

# %% [markdown]
# ## Machines

# %% tags=["remove-input"]
everything = [study for group in studies.values() for study in group]
table(tables.machines_table(everything))

# %% [markdown]
# A run trains in bf16 where its machine has that in hardware, and otherwise in fp32. So two rows of
# a comparison can differ in their arithmetic as well as in their method.

# %% tags=["remove-input"]
table(tables.arithmetic_table(everything))

# %% tags=["remove-cell"]
glue("claims", table(tables.claims_table(studies, Published(project_data("")), ours_too=False)))
glue("claims_tally", paragraph(tables.tally(studies), tables.headline(main)))
glue("claims_coverage", paragraph(tables.coverage(main)))
glue("claims_rule", paragraph(verdicts.RULE))
