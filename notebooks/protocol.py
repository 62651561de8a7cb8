# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Experimental set-up
#
# Within a comparison, every method has the same encoder, decoder, optimiser, crops and number of
# images. Most chapters lead with the preset `paper`, which needs a GPU, and go on to a preset that
# two CPU cores can run hundreds of times.

# %% tags=["hide-cell"]
import pandas as pd

from pmae import Config, read_records
from pmae_experiments.display import table
from pmae_experiments.notebook import Parameters, project_store

grids = ["ratios", "kernel_ratio", "gammas", "preimage_gammas"]
parameters = Parameters(globals(), own=["datasets", *grids])

# %% tags=["parameters", "protocol", "hide-cell"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those named below
preset = "reduced"
seeds = [0, 1, 2]
ratios = [0.1, 0.3, 0.5, 0.75, 0.9]

# %% tags=["hide-input"]
base, seeds = parameters.experiment(["cifar10", "pbc_blood", "ham10000"])
given, store = parameters.given(), project_store()


def described(c):
    return {
        "Encoder": f"{c.depth} layers of width {c.width}",
        "Decoder": f"{c.decoder_depth} of width {c.decoder_width}",
        "Optimiser": {"muon": "Muon and AdamW", "adamw": "AdamW"}[c.optimizer],
        "Batch size": c.batch_size,
        "Smallest crop": f"{c.crop_area:.0%}",
    }


settings = {c.preset: described(c) for c in (Config(preset="paper"), base[0])}
table(pd.DataFrame(settings).rename_axis("Preset"))
sizes = [
    (s.name, s.train, s.resolve(c))
    for c, s in zip(base, store.sources(base, download=True), strict=True)
]
sizes = [(name, f"{train:,}", c.image_size, c.epochs) for name, train, c in sizes]
table(
    pd.DataFrame(
        sizes, columns=["dataset", "Training images", "Pixels a side", f"Epochs in {preset}"]
    )
)
table(pd.DataFrame({name: [str(given[name])] for name in ["seeds", *grids] if name in given}))

# %% [markdown]
# The preset `reduced` keeps the paper's masks, losses, crops and [CLS] features. It shrinks the
# model and the budget, and trains by Muon in place of the paper's AdamW. We took Muon and its
# learning rates from [our own recipe](recipe.ipynb), where they were judged by the better of [CLS]
# and the mean token. The preset has none of our other additions.
#
# ## Tuning and scoring
#
# Ratios and kernel widths are chosen by the linear probe on validation, with the first seed. Those
# runs do not score test. The winner is then trained with every seed, and scored on test once. A
# seed decides the first weights, the order of the images, the crops and the masks. The splits and
# the basis are the same for all.
#
# The linear probe is logistic regression, solved to convergence. [The method](../method.md#scoring)
# describes the probes and the baselines, and [Data sets](../datasets.md) the images.
#
# ## Confidence intervals
#
# With three seeds or more, a difference has Student's 95% interval over the seeds. Runs with the
# same seed share their first weights, their order of images and any first stage, so we pair them.
# This interval leaves out the chance in which images are in the test split.
#
# With fewer seeds, a difference in accuracy has a normal 95% interval over the test images. It treats
# the two accuracies as independent, which makes it a little wide, and it leaves out the variation
# between seeds. Each table says which kind it has.
#
# ## Machines

# %% tags=["hide-input"]
if store.results.exists():
    trained = read_records(store.results).dropna(subset="training_seconds")
    trained = trained.drop_duplicates(["training_key", "precision"])
    hours = trained.groupby(["hardware", "precision"]).training_seconds.agg(["size", "sum"])
    hours = pd.DataFrame({"Runs": hours["size"], "Hours of pre-training": hours["sum"] / 3600})
    table(hours.rename_axis(["Machine", "Precision"]))

# %% [markdown]
# Some runs shared their machine, so these hours are no measure of speed.
# [Another page](precision.ipynb) measures whether the precision matters.
