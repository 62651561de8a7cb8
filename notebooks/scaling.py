# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How the result depends on scale
#
# A short run can rank the methods differently from a long one. This chapter sets all our sizes of
# model and lengths of training side by side. It shows the runs that have a record, and this command
# trains any that are missing:
#
# ```bash
# python -m pmae_experiments.runner scaling
# ```
#
# We fixed the plan before the first score was in. It compares MAE with PMAE's component target. The
# runs use our optimiser, Muon, and a decoder of one layer, and train in fp32 on a CPU. Each method
# chooses its ratio once, on validation, with 4 layers and 10 epochs. Nothing else is tuned.

# %% tags=["design", "hide-cell"]
from pmae.settings import as_list
from pmae_experiments.notebook import Parameters, project_store

parameters = Parameters(globals(), own=["patch_ratios", "component_ratios"])

# %% tags=["parameters", "hide-cell"]
dataset = "cifar10"
preset = "reduced"
precision = "fp32"
patch_ratios = [0.6, 0.75, 0.8]
component_ratios = [0.1, 0.2, 0.3]

# %% tags=["design", "hide-cell"]
(base,) = parameters.configs()
base = base.replace(depth=4, width=192, decoder_width=128, epochs=30, snapshots=True)
store = project_store()
PMAE = "PMAE, component target"
METHODS = {"MAE": dict(masking="patch"), PMAE: dict(masking="pca", target="components")}
GRIDS = {"MAE": as_list(patch_ratios), PMAE: as_list(component_ratios)}
trial = base.replace(epochs=10, probes="linear", score_test=False)
trials = {m: [trial.replace(**METHODS[m], ratio=ratio) for ratio in GRIDS[m]] for m in METHODS}

SCALES = {  # what each changes for both methods, and its number of seeds
    "12×192, 30 epochs": (dict(depth=12), 3),
    "4×192, 10 epochs": (dict(epochs=10), 1),
    "4×192, 30 epochs": ({}, 3),
    "4×192, 90 epochs": (dict(epochs=90), 1),
    "2×96, 30 epochs": (dict(depth=2, width=96), 1),
}
BLOOD = {"pbc_blood, 100 epochs": (dict(dataset="pbc_blood", depth=12, epochs=100), 1)}
OF_PMAE = {
    "The pixel target": dict(target="pixels"),
    "The kernel basis": dict(masking="kernel"),
    "A mask for each image": dict(mask_per="image"),
    "A random basis": dict(masking="random-basis"),
}
OF_BOTH = {
    "A decoder of 4 layers": dict(decoder_depth=4),
    "The paper's AdamW": dict(optimizer="adamw", lr=None, warmup=0.05, clip_grad=None),
}


def chosen(method):
    """Its config at the best ratio on validation, once all of its trials are in."""
    records = store.find_all(trials[method])
    if all(records):
        best = max(records, key=lambda record: record["scores"]["linear"]["val"])
        return base.replace(**METHODS[method], ratio=best["config"]["ratio"], curve=True)
    return None


def planned():
    """Each comparison's title, method and config. Every first seed comes before any second."""
    mae, pmae = chosen("MAE"), chosen(PMAE)
    if not (mae and pmae):
        return
    pairs = [(t, c | dict(seed=s)) for s in range(3) for t, (c, n) in SCALES.items() if s < n]
    pairs += [(title, changes) for title, (changes, _) in BLOOD.items()]
    for title, changes in [*pairs, *OF_PMAE.items(), *OF_BOTH.items()]:
        yield title, "MAE", mae if title in OF_PMAE else mae.replace(**changes)
        yield title, PMAE, pmae.replace(**changes)


def plan():
    yield from ((f"{m}, trial at ratio {c.ratio}", c) for m in METHODS for c in trials[m])
    yield from ((f"{m}, {title}, seed {config.seed}", config) for title, m, config in planned())


# %% tags=["hide-cell"]
import pandas as pd
import seaborn as sns

from pmae import Config
from pmae_experiments.comparing import compare
from pmae_experiments.display import dashed, figure, look, prose, signed, table
from pmae_experiments.published import long_runs
from pmae_experiments.runs import runs

# %% [markdown]
# ## Model size and length of training

# %% tags=["hide-input"]
asked = {
    title: [(m, c) for t, m, c in planned() if t == title]
    for title in [*SCALES, *BLOOD, *OF_PMAE, *OF_BOTH]
}
found = {title: runs(configs, train=False) for title, configs in asked.items()}
scales = pd.concat([found[title] for title in SCALES])

if parameters.ours:  # add the runs of the other chapters
    both = METHODS | {"PMAE, pixel target": dict(target="pixels")}
    tiny = runs(
        Config(preset="reduced", dataset="cifar10"),
        both,
        ratio=[0.1, 0.3, 0.5, 0.75, 0.9],
        tuning=True,
    )
    smallest = runs(
        tiny.loc[tiny.groupby("method", sort=False).linear_val.idxmax()], seed=[0, 1, 2]
    )
    pixels = found["The pixel target"].query("method != 'MAE'").assign(method="PMAE, pixel target")
    scales = pd.concat([long_runs(), scales, smallest, pixels])

if len(scales):
    cost = scales.groupby("scale").flops.transform("max")
    scales = scales.assign(cost=cost).sort_values(
        "cost", ascending=False, kind="stable", ignore_index=True
    )
    features = {"linear": "The [CLS] token", "linear_mean": "The mean of the patch tokens"}
    tall = scales.melt(["scale", "method", "edges"], list(features)).replace({"variable": features})
    grid = sns.relplot(
        tall,
        x="value",
        y="scale",
        col="variable",
        height=3.3,
        aspect=1.15,
        alpha=0.85,
        **look(tall),
    )
    grid.map(dashed, "edges", vertical=True).set_titles("{col_name}").set_axis_labels(
        "Test accuracy, %", ""
    )
    sns.move_legend(grid, "upper center", bbox_to_anchor=(0.42, 0), ncols=3, title=None)
    figure("Linear-probe accuracy of MAE and PMAE at each scale", scales)

# %% [markdown]
# Each point is one run, scored by a linear probe, and the rows are in the order of their FLOPs. The
# dashed line is the same probe on fixed Gabor features, which need no training. The table compares
# the methods by the [CLS] token.

# %%
table(gaps := compare(scales, PMAE, "MAE", by="scale"))

# %% tags=["remove-input"]
if parameters.ours:
    short, full = (gaps.loc[f"ViT-T/8, {epochs} epochs", PMAE] for epochs in (30, 800))
    of_pixels = compare(scales, "PMAE, pixel target", "MAE", by="scale").difference.droplevel(
        "method"
    )
    small, middle = (
        of_pixels["2 layers of width 96, 10 epochs"],
        of_pixels["4 layers of width 192, 30 epochs"],
    )
    assert (
        (gaps.low < 0).all()
        and short.low < 0 < short.high
        and full.difference == gaps.difference.min()
    )
    assert (
        small < 0 < middle and of_pixels["ViT-T/8, 800 epochs"] < 0 and gaps.difference.max() < 0.5
    )
    prose(f"""
    **The component target does not beat MAE at any of these scales.** MAE leads in the shortest runs, and the two come close after
    30 to 90 epochs: after 30, ViT-T/8 reaches {short.score:.1f}% with PMAE and {short.MAE:.1f}% with MAE. After 800 epochs, MAE
    is {-full.difference:.1f} points ahead. That row also has the paper's optimiser and its deeper decoder, so we cannot say
    that length alone opens the gap.

    The pixel target changes places twice. It is {-small:.1f} points behind MAE with [the smallest encoder](main_results.ipynb),
    {middle:.1f} ahead with four layers and 30 epochs, and {-of_pixels["ViT-T/8, 800 epochs"]:.1f} behind after 800. The middle
    result is one seed, and it disappears when the mean token is probed.
    """)

# %% [markdown]
# ## The best ratio at each scale
#
# This is the linear probe's validation accuracy in percent, at each ratio that we tried.

# %%
sweep = runs([(method, config) for method in trials for config in trials[method]], train=False)
if parameters.ours:
    sweep = pd.concat([sweep, tiny], ignore_index=True)
if len(sweep):
    by_ratio = sweep.pivot_table("linear_val", ["scale", "method"], "ratio")
    table(by_ratio.rename(columns=str).assign(Best=by_ratio.idxmax(axis=1).astype(str)))

# %% tags=["remove-input"]
if parameters.ours:
    prose("""
    The runs of 2 layers and 10 epochs use their own best ratios, and those of 800 epochs use the authors'. All the others
    take the ratios that were best with 4 layers.
    """)

# %% [markdown]
# ## Other changes
#
# The first four rows change PMAE alone, and the next two change both methods. They have 4 layers of
# width 192 and 30 epochs, and keep the ratios above. The paper's AdamW has the paper's learning rate,
# which was set for 800 epochs. The last row is ViT-T/8 on blood cells.

# %%
changed = pd.concat([found[title].assign(Change=title) for title in [*OF_PMAE, *OF_BOTH, *BLOOD]])
by_cls, by_mean = (compare(changed, PMAE, "MAE", m, "Change") for m in ("linear", "linear_mean"))
changes = by_cls.drop(columns="over").assign(
    **{"By the mean token": by_mean.difference.map(signed)}
)
table(changes.droplevel("method").rename(columns={"score": "PMAE"}))

# %% [markdown]
# Each row is one seed, and its interval covers the test images alone. Seeds differ by a point or two
# as well, so only a large difference here says much.

# %% tags=["remove-input"]
if parameters.ours:
    adamw = by_cls.loc["The paper's AdamW", PMAE]
    usual = scales[(scales.scale == "4 layers of width 192, 30 epochs") & (scales.seed == 0)].linear
    assert adamw.difference > 0 and adamw.score < usual.min()
    prose(f"""
    With the paper's optimiser, PMAE is {adamw.difference:.1f} points ahead after 30 epochs, but both methods score lower than
    they do with Muon.
    """)
