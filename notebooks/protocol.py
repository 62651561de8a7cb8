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

# %% tags=["hide-cell"]
from myst_nb import glue

from pmae_experiments import findings, front, scaling, verdicts
from pmae_experiments.chapters import protocol_chapters, protocol_parameters
from pmae_experiments.display import panel, paragraph, table
from pmae_experiments.forest import forest
from pmae_experiments.notebook import Parameters, project_store
from pmae_experiments.plots.scaling import lead_by_arithmetic
from pmae_experiments.tables import components as tables

parameters = Parameters(globals(), own=protocol_parameters())

# %% tags=["parameters"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those of each chapter
preset = "reduced"
seeds = [0, 1, 2]
ratios = None  # unset, each chapter's own grid

# %% [markdown]
# The chapters that follow declare their own experiments. This runs them all, as they stand there.

# %%
given, store = parameters.given(), project_store()
experiments = {
    chapter.name: chapter.results(chapter.taken(given), store, run=True)
    for chapter in protocol_chapters()
}
every = [results for group in experiments.values() for results in group]
main = experiments["main_results"][0].studies

# %%
table(tables.scale_table(main))

# %%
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

# %%
paragraph(verdicts.RULE)

# %% [markdown]
# ## Machines

# %%
everything = [study for results in every for study in results.studies]
table(tables.machines_table(everything))

# %% [markdown]
# A run trains in bf16 where its machine has that in hardware, and otherwise in fp32. So two rows of
# a comparison can differ in their arithmetic as well as in their method.
# [A later chapter](precision.ipynb) measures how much that matters.

# %%
table(tables.arithmetic_table(everything))

# %% tags=["remove-cell"]
chapter, scales = experiments["main_results"][0], scaling.of_every_scale(store)
headline, sentences = front.main_claim(chapter, scales)
component_target = front.at_the_largest(scales, "the component target's lead")
others = front.other_leads(store)
standard = chapter.experiment.arms[0]
new = findings.published_against_pixels(chapter, standard), findings.against_baselines(chapter)
glue("claims_answer", paragraph(*component_target, *others, strong=headline))
glue("claims_small", paragraph(*sentences))
glue("claims_new", paragraph(*new))
glue("claims_coverage", paragraph(tables.coverage(main)))
glue("claims_forest", forest("Components", *every, scales=scales))
study, runs = front.with_chapters_runs(chapter, scales)
published = chapter.published.cifar_curves() if study.name == "cifar10" else []
figure = lead_by_arithmetic(runs, published, study.name)
glue("lead", panel(figure, "The lead of PMAE over MAE against the arithmetic of training"))
