# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does the precision change a verdict?

# %% tags=["remove-input"]
from pmae_experiments.display import Answer

answer = Answer()

# %% [markdown]
# A run trains in bf16 where its machine has that in hardware, and otherwise in fp32. Our records
# come from both kinds of machine. Here one arm, PMAE with the component target, is trained in each
# precision with the same seeds. The other chapters show its runs in fp32. So they do for any
# other arm that first trained in bf16, and whose verdict a shift of this size could have changed.
# The ratios stay as they were chosen, in either precision.

# %% tags=["hide-cell"]
import pandas as pd

from pmae_experiments.chapters import declared_results
from pmae_experiments.design import METHOD, finetuning_recipe
from pmae_experiments.display import show, table
from pmae_experiments.notebook import Parameters, project_store
from pmae_experiments.pages import sources
from pmae_experiments.study import CHEAP, score
from pmae_experiments.tables import precision as tables

parameters = Parameters(globals())

# %% tags=["parameters"]
dataset = "pbc_blood"
preset = "reduced"
ratio = 0.3
seeds = [0, 1, 2]

# %%
configs, store = parameters.configs(), project_store()
records, rows = {}, []
for dtype in ("bf16", "fp32"):
    for config in configs:
        arm = METHOD | dict(target="components", ratio=config.ratio, curve=True, precision=dtype)
        config, recipe = config.replace(**arm), finetuning_recipe(config.preset, config.seed)
        probed = store.obtain(config).record
        tuned = store.obtain(config.replace(**CHEAP), recipe=recipe).record
        run = f"{dtype}, seed {config.seed}"
        records |= {run: probed, f"{run}, fine-tuned": tuned}
        scores = {name: score(probed, name) for name in probed["scores"]}
        rows.append(
            dict(precision=dtype, seed=config.seed, finetune=score(tuned, "finetune")) | scores
        )
final = pd.DataFrame(rows)  # a row for each precision and seed
show(table(tables.effect_table(final)), sources("precision", records, store))

# %% [markdown]
# These are test accuracies in percent, and a difference has its paired 95% interval. The two
# precisions ran on different machines, so it includes whatever else a machine changes. A CPU
# without bf16 emulates it, which is slower than fp32.
#
# Training again in another precision moves a single run about as a new seed would. So a verdict
# whose interval ends near 0 can turn on it, as it can on the seeds.
#
# ## Comparisons that cross precisions
#
# These are the book's comparisons whose two sides did not train alike. Each is judged again with
# its lead moved up, and down, by the far end of the linear probe's interval above. That is only a
# guide for the rows on `scenes`, which have other data and other measures.

# %%
of_the_book = (configs[0].dataset, preset) == ("pbc_blood", "reduced")
crossing = tables.crossing(declared_results(store), tables.reach(final)) if of_the_book else []
show(*[table(tables.crossing_table(crossing))] if crossing else [])

# %% [markdown]
# ## Answer

# %%
answer(*tables.answer(final, crossing))
