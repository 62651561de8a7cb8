# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What training costs
#
# This chapter times whole training steps: fetching, cropping, masking, the model forward and
# backward, and the optimiser. It sets them against two yardsticks.
#
# - **The peer** is PMAE built from `transformers`' `ViTMAEForPreTraining` and a torchvision
#   DataLoader, with the model of the preset `released`. The authors' code is made of the same parts
#   and runs in fp32. This is our own assembly of them, and not their code. The tuned peer has eager
#   attention, and bf16 where the hardware has it.
# - **The ceiling** is the rate of one large matrix product, at the size that suits the machine.
#   A step's share of it counts the model's own products alone, so time spent on the basis, the edge
#   map or Muon lowers the share.
#
# All take turns in one process, round after round, so that a slow spell of the machine hits them
# alike. A ratio is taken within each round, and the tables give the median.
# A rate is that ratio times the peer's median rate.
# On a GPU the same run gives the time of the paper's step, and its ratio to `transformers` at its
# best: compiled with CUDA graphs, and with no loader. [The manual](../manual/gpu.md) has what is known
# of an H100. This page shows stored timings.
# Either of these times your own machine, and the
# first needs no Jupyter:
#
# ```bash
# python notebooks/cost.py device=auto compiled=false
# papermill notebooks/cost.ipynb out.ipynb -p measure true
# ```

# %% tags=["hide-cell"]
from pmae_experiments import summaries
from pmae_experiments.cost import benchmark
from pmae_experiments.display import paragraph, picture, show, table
from pmae_experiments.notebook import Parameters, project_data, project_store
from pmae_experiments.plots.cost import training_time
from pmae_experiments.tables import cost as tables

parameters = Parameters(globals(), own=["measure", "rounds", "compiled"])

# %% tags=["parameters"]
dataset = "cifar10"
preset = None  # "smoke" shrinks every model, to show that the timing runs
device = None
measure = None  # unset, the script measures, and so does a notebook with other settings
rounds = 7
compiled = None  # also time compiled steps, which takes minutes to prepare; unset, all but smoke

# %%
(config,) = parameters.configs()
store, committed = project_store(), project_data("benchmarks")
timing = benchmark.Timing.of(measure=measure, rounds=rounds, compiled=compiled)
records = benchmark.obtain(config, timing, store, committed, parameters.scripted)
for record in records:
    gflops = tables.ceiling(record).max() / 1e9
    show(
        paragraph(
            f"Measured on {record['settings']['dataset']} ({summaries.machine(record)}),",
            f"where the ceiling is {gflops:,.0f} GFLOP/s.",
        ),
        table(tables.speed_table(record)),
    )
show(paragraph(tables.unmeasured(records)))

# %% [markdown]
# `released` is the very model that the peer trains, so those rows compare code with code. `best`
# is a much smaller model ([Our recipe](recipe.ipynb)), so its lead comes from less arithmetic.
# The light decoder has two layers in place of the paper's eight.
#
# ## Against our targets
#
# We set these targets before measuring. The range is that of the rounds.

# %%
show(*(table(tables.target_table(record)) for record in records))

# %% [markdown]
# ## Where the time goes
#
# These are the shares of an uncompiled step, by PyTorch's profiler.

# %%
for record in records:
    show(table(tables.profile_table(record)), paragraph(tables.headroom(record)))

# %% [markdown]
# The peer and `released` do the same matrix products, by the same library. In fp32 on a CPU, all
# that there is to win is in the other rows. Compiling fuses some of those, and the first table
# shows whether that pays. `best` has so little arithmetic in its model that the fixed costs of a
# step weigh more: Muon's products, the basis and the edge map are all outside what the ceiling
# counts.
#
# On a CPU the peer gets two favours. It has the fused AdamW that we use, and it shares our setting
# that makes the allocator keep freed memory. Its DataLoader has no workers there, since they would
# take cores from the step.
#
# ## The paper's figure 9
#
# An MAE's encoder skips the hidden patches, so it gets cheaper as the ratio rises. PMAE's encoder
# sees every patch, and the basis comes on top. All but the last two bars use the preset `paper`.
# They are worked out from steps timed on that machine. The authors' published figure,
# for a Quadro RTX 6000, is about 300 minutes for PMAE {cite:p}`bizeul2025`.

# %%
description = "Bars of the training time of MAE at five ratios, and of PMAE"
show(*(picture(training_time(record), description) for record in records))

# %% [markdown]
# So a comparison at equal epochs gives PMAE more arithmetic than MAE. [Our recipe](recipe.ipynb)
# compares them at equal time. [Going faster and larger](../manual/scale.md) has the cost of fitting
# a basis, and the ways to use more hardware.
