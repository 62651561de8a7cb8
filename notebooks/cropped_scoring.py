# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do cropped images explain the low published MAE?

# %% tags=["remove-input"]
from pmae_experiments.display import Answer

answer = Answer()

# %% [markdown]
# On BloodMNIST the paper's standard MAE, after 800 epochs, is well below our linear probe on the
# pixels of the same source images. One reason may be how it was scored. The authors' code fits its
# probe on images with the random crop and flip of training. On MedMNIST, though not on CIFAR-10, it
# crops and flips the scored images too, and a crop may keep as little as a fifth of an image.
#
# Here the same encoders are scored in all three ways. MAE has the standard ratio, and PMAE
# the authors' best for this set.

# %% tags=["hide-cell"]
import pandas as pd

from pmae_experiments.design import METHOD
from pmae_experiments.diagnostics import Diagnostics
from pmae_experiments.display import show, table
from pmae_experiments.notebook import Parameters, project_data, project_store
from pmae_experiments.pages import sources
from pmae_experiments.published import Published
from pmae_experiments.study import CHEAP
from pmae_experiments.tables import crops

parameters = Parameters(globals())

# %% tags=["parameters"]
dataset = "pbc_blood"
preset = "reduced"
precision = "fp32"
seeds = [0, 1, 2]

# %%
configs, store = parameters.configs(), project_store()
METHODS = {
    crops.MAE: dict(masking="patch", mask_per="image", ratio=0.75),
    crops.PMAE: dict(masking="pca", target="components", ratio=0.3),
}
records, rows = {}, []
for method, settings in METHODS.items():
    for config in configs:
        config = config.replace(**METHOD | CHEAP | settings)
        record = store.obtain(config, exam=Diagnostics(("crops",))).record
        records[f"{method}, seed {config.seed}"] = record
        rows += crops.scores(method, record)
final = pd.DataFrame(rows)  # a row for each kind of features, protocol, probe and seed
show(table(crops.protocols_table(final)), sources("cropped_scoring", records, store))

# %% [markdown]
# The features are [CLS], and the scores are on test. A ± is the deviation over the seeds, and a
# lead has its paired 95% interval.
#
# This is not quite the authors' scoring. They draw a new crop in every epoch of the probe, where
# each of our images has one. They have 64 px and another split, and their encoders are larger and
# trained for far longer. Their two sets of figures for MAE on this set
# [also disagree](../differences.md#how-we-read-the-published-tables), and we do not know which
# scoring each had.
#
# ## Answer

# %%
answer(*crops.answer(final, Published(project_data("")), configs[0].dataset))
