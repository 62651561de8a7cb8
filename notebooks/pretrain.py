# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # One run, from images to probes
#
# This notebook pre-trains an encoder on one data set, and asks whether that helped. The book runs
# it on `scenes`, our synthetic shapes. To run it on your own images:
#
# ```bash
# papermill notebooks/pretrain.ipynb out.ipynb -p dataset NAME_OR_PATH -p out RUN
# ```
#
# Any setting of `pmae pretrain` is a parameter, and `seeds` takes a list. Without `out`, a
# committed record of the same settings and data is shown in place of training again.

# %% tags=["hide-cell"]
from pathlib import Path

import pandas as pd

from pmae.bases import obtain_basis
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.device import pick_device
from pmae.results import plots, summary
from pmae.results.pictures import read_pictures
from pmae.results.plots.images import reconstruction_caption
from pmae_experiments.display import paragraph, picture, table
from pmae_experiments.notebook import Parameters, project_store
from pmae_experiments.store import train_in

parameters = Parameters(globals(), own=["out", "overwrite"])

# %% tags=["parameters"]
dataset = "scenes"
preset = "quick"
masking = None  # None stands for the preset's value
ratio = None
target = None
epochs = None
lr = None
image_size = None
labels = None
score_test = None
seed = None
seeds = None
out = None  # the run's folder; with several seeds, each gets a folder within it
overwrite = False

# %%
configs = parameters.configs()
if out is None:
    outcomes = [project_store().obtain(c, pictures=c is configs[0]) for c in configs]
else:
    outcomes = train_in(Path(str(out)), configs, overwrite)
record, data = outcomes[0].record, outcomes[0].data
used, machine = record["config"], record["environment"]
paragraph(
    f"{'This run' if outcomes[0].trained else 'A stored record'}: the preset {used['preset']} on",
    f"{record['data']['name']}, with {used['masking']} masking at a ratio of {used['ratio']}. Its {used['epochs']} epochs",
    f"took {record['training_seconds']:.0f} s ({machine['hardware']}, {machine['precision']}).",
)

# %% [markdown]
# ## The images
#
# These are training images at the size that the model gets, before any crop. Pre-training never
# reads their labels.

# %%
picture(plots.samples(data), "A few training images")

# %% [markdown]
# ## Where the variance lies
#
# Component masking hides a share of the variance, and not a number of components. The steeper
# this spectrum, the more it matters whether a mask happens to take one of the first few.

# %%
used = data.limited(configs[0].limit)
preprocessing = Preprocessing.fit(used, configs[0].normalise)
train = Subset(used, used.splits["train"], preprocessing, pick_device(configs[0].device))
basis = obtain_basis("pca", train, configs[0].components or 512)
picture(plots.spectrum(basis), "The variance of the leading principal components")

# %% [markdown]
# A component mask stops short of the first component that would take it over the ratio. So the
# share that it really hides can fall well below the one that was asked for.

# %%
picture(plots.hidden_share(record), "How much the run's masks hid")

# %% [markdown]
# ## What the model sees and predicts
#
# The encoder gets the visible row, and the decoder restores the rest.

# %%
pictures = read_pictures(outcomes[0].pictures_path)
picture(plots.reconstructions(pictures), "Images, their two parts, and reconstructions")

# %%
paragraph(reconstruction_caption(record))

# %% [markdown]
# ## The loss
#
# A falling loss says that the model learns its task. It does not say that the features are of any
# use, and losses under different masks cannot be compared.

# %%
picture(plots.loss_curve(*(o.record for o in outcomes)), "The training loss against epochs")

# %% [markdown]
# ## Did it help?
#
# Each probe is fitted on the frozen encoder's features of the training images, and makes its
# choices on validation. The bar to clear is what the same linear probe reaches with no
# pre-training: on the pixels, on fixed Gabor features (the edge map), or on an encoder with random weights.

# %%
picture(plots.scores(record), "The probes beside the baselines") if record["scores"] else None

# %%
if record["scores"]:
    header, *rows = summary.score_table(record)
    table(pd.DataFrame(rows, columns=header))

# %%
paragraph(
    *(f"Seed {o.record['config']['seed']}. {summary.verdict(o.record)}" for o in outcomes),
    *summary.warnings(record),
)
