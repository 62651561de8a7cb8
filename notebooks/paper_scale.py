# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # At the paper's scale
#
# This is the paper's own comparison: ViT-T/8 for 800 epochs, at the authors' best ratios. It needs
# a GPU. The page trains nothing, and shows whichever of these runs have a record. Those that do
# were trained on an H100, with one seed each. One command makes the rest, in the order below, and
# [the manual](../manual/gpu.md) explains it.
#
# ```bash
# python -m pmae_experiments.runner paper_scale
# ```

# %% tags=["design", "hide-cell"]
from pmae.settings import as_list
from pmae_experiments.notebook import Parameters
from pmae_experiments.published import counterpart

parameters = Parameters(globals(), own=["datasets"])

# %% tags=["parameters"]
datasets = ["cifar10", "bloodmnist", "dermamnist", "pathmnist", "tinyimagenet", "pbc_blood"]
preset = "paper"
seeds = [0, 1, 2]

# %% [markdown]
# The ratios are the best ones in the authors' code. `pbc_blood` has BloodMNIST's source images, and
# takes its ratios. Any other data set takes those of CIFAR-10.

# %% tags=["design"]
configs = parameters.configs()
BEST_RATIOS = {  # of MAE, of PMAE's pixel target, and of its component target
    "cifar10": (0.8, 0.1, 0.1),
    "tinyimagenet": (0.9, 0.1, 0.2),
    "dermamnist": (0.8, 0.2, 0.2),
    "bloodmnist": (0.6, 0.2, 0.3),
    "pathmnist": (0.8, 0.1, 0.1),
}


def methods(dataset):
    """In order of worth, by their rows in the paper's tables."""
    mae, pixels, components = BEST_RATIOS.get(counterpart(dataset), BEST_RATIOS["cifar10"])
    return {
        ("MAE", "oracle", "pixels"): dict(masking="patch", ratio=mae),
        ("PMAE", "oracle", "components"): dict(target="components", ratio=components),
        ("MAE", "standard", "pixels"): dict(masking="patch", ratio=0.75),
        ("PMAE", "oracle", "pixels"): dict(target="pixels", ratio=pixels),
        ("KMAE", "oracle", "components"): dict(masking="kernel", target="components", ratio=0.3),
    }


def runs():
    for dataset in [configs[0].dataset] if "dataset" in configs[0].given else as_list(datasets):
        size = 64 if dataset in BEST_RATIOS and dataset != "cifar10" else None
        for base in configs:
            base = base.replace(dataset=dataset, image_size=base.image_size or size, curve=True)
            for method, settings in methods(dataset).items():
                yield method, base.replace(**settings)


def plan():
    for (name, _, target), config in runs():
        yield (
            f"{config.dataset}, {name}, {target}, ratio {config.ratio}, seed {config.seed}",
            config,
        )


# %% [markdown]
# ## Results
#
# Ours is the test accuracy in percent on [CLS], by the paper's SGD probe and by logistic
# regression. The published figures have the SGD probe, and [choose on the split that they
# report](../differences.md). Those under `pbc_blood` are for BloodMNIST, which has another split
# and 64 px where ours has 32.

# %%
from pmae.results.frames import as_frame
from pmae_experiments.display import paragraph, show, table
from pmae_experiments.notebook import project_data, project_store
from pmae_experiments.published import Published
from pmae_experiments.tables.components import planned_table

planned = list(runs())
records = project_store().find_all(config for _, config in planned)
final = as_frame(filter(None, records))  # a DataFrame, with a row for each run that has a record
show(
    paragraph(f"{len(final)} of the plan's {len(planned)} runs have a record."),
    table(planned_table(planned, records, Published(project_data("")))),
)

# %% tags=["remove-cell"]
from myst_nb import glue

for (method, config), record in zip(planned, records, strict=True):
    if record and (config.dataset, config.seed, method[1]) == ("cifar10", 0, "oracle"):
        glue(f"{method[0]}_{method[2]}", record["scores"]["linear"]["test"], display=False)
