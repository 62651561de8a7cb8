# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # PMAE against MAE at the paper's scale
#
# This is the paper's own comparison: a ViT-T/8 is pre-trained for 800 epochs with each method, at
# the ratio that the authors found best. It is then frozen, and a classifier is fitted to its [CLS]
# token. The page shows the runs that have a record, and trains nothing.

# %% tags=["design", "hide-cell"]
from pmae.settings import as_list
from pmae_experiments.notebook import COUNTERPARTS, Parameters

parameters = Parameters(globals(), own=["datasets"])

# %% tags=["parameters", "hide-cell"]
datasets = ["cifar10", "bloodmnist", "dermamnist", "pathmnist", "tinyimagenet", "pbc_blood"]
preset = "paper"
seeds = [0, 1, 2]

# %% tags=["design", "hide-cell"]
configs = parameters.configs()
BEST_RATIOS = {  # in the authors' code: of MAE, of PMAE's pixel target, and of its component target
    "cifar10": (0.8, 0.1, 0.1),
    "tinyimagenet": (0.9, 0.1, 0.2),
    "dermamnist": (0.8, 0.2, 0.2),
    "bloodmnist": (0.6, 0.2, 0.3),
    "pathmnist": (0.8, 0.1, 0.1),
}


def methods(dataset):
    """Any data set that is not the paper's takes the ratios of CIFAR-10."""
    mae, pixels, components = BEST_RATIOS.get(
        COUNTERPARTS.get(dataset, dataset), BEST_RATIOS["cifar10"]
    )
    return {
        "MAE": dict(masking="patch", ratio=mae),
        "PMAE, component target": dict(target="components", ratio=components),
        "PMAE, pixel target": dict(target="pixels", ratio=pixels),
        "MAE, 75% hidden": dict(masking="patch", ratio=0.75),
        "KMAE": dict(masking="kernel", target="components", ratio=0.3),
    }


def planned():
    """Each run's method and config, in order of worth."""
    for dataset in [configs[0].dataset] if "dataset" in configs[0].given else as_list(datasets):
        size = 64 if dataset in BEST_RATIOS and dataset != "cifar10" else None
        first, *others = (
            c.replace(dataset=dataset, image_size=c.image_size or size, curve=True) for c in configs
        )
        each = methods(dataset)
        mae, components, pixels, *rest = each
        central = (dataset, first.preset) == ("cifar10", "paper")
        released = first.replace(preset="released") if central else first
        order = [(name, first, name) for name in (mae, components, pixels)]
        order += [("MAE, as in the authors' code", released, mae)] * central
        order += [(name, first, name) for name in rest]
        order += [(name, base, name) for base in others for name in (mae, components)]
        order += [("PMAE, as in the authors' code", released, components)] * central
        yield from ((title, base.replace(**each[name])) for title, base, name in order)
        for name, ratios in (
            {mae: (0.6, 0.9, 0.5), components: (0.3, 0.5, 0.75)}.items() if central else ()
        ):
            tuning = first.replace(**each[name], probes="linear", curve=False, score_test=False)
            yield from ((f"{name}, ratio {ratio}", tuning.replace(ratio=ratio)) for ratio in ratios)


def plan():
    return [(f"{c.dataset}, {name}, seed {c.seed}", c) for name, c in planned()]


# %% tags=["hide-cell"]
import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

from pmae_experiments.comparing import compare
from pmae_experiments.display import (
    dashed,
    figure,
    look,
    picture,
    points,
    prose,
    signed,
    spread,
    table,
)
from pmae_experiments.published import OF_LONG_RUNS, long_runs, published
from pmae_experiments.runs import runs

# %% [markdown]
# ## Accuracy
#
# These are test accuracies in percent. The published ones come from a linear probe that is trained
# by SGD, so we give that probe beside our own, which is logistic regression. The last column is a
# linear probe on fixed Gabor features, which need no training.

# %%
found = runs(planned(), train=False)
final = found[found.linear.notna() & ~found.method.astype(str).str.contains(", ratio")]
columns = ["linear_sgd", "linear", "linear_mean", "mlp", "knn", "edges"]
scores = final.groupby(["dataset", "method"], sort=False)[columns].agg(spread)
theirs = published().query("probe == 'linear'").set_index(["dataset", "method"]).accuracy
scores.insert(0, "Published", [theirs.get((COUNTERPARTS.get(d, d), m)) for d, m in scores.index])
table(scores)

# %%
COMPONENTS, PIXELS = "PMAE, component target", "PMAE, pixel target"
table(gaps := compare(final, [COMPONENTS, PIXELS], "MAE"))

# %% tags=["remove-input"]
if parameters.ours:
    from pmae.errors import plural

    cifar = final[final.dataset == "cifar10"]
    ours, printed, edges = (
        cifar.groupby("method").linear.mean(),
        theirs["cifar10"],
        cifar.edges.mean(),
    )
    main, blood = gaps.loc["cifar10", COMPONENTS], gaps.loc["pbc_blood", COMPONENTS]
    by_mean = compare(final, COMPONENTS, "MAE", "linear_mean").loc["pbc_blood", COMPONENTS]
    seeds_run = plural(int((cifar.method == "MAE").sum()), "seed")
    assert all(
        abs(ours[name] - printed[name]) < 4 and ours[name] < edges for name in (COMPONENTS, PIXELS)
    )
    assert (
        ours["MAE"] > max(printed["MAE"] + 15, edges)
        and main.high < 0
        and blood.high < 0 < by_mean.low
    )
    prose(f"""
    **PMAE reproduces, and its baseline does not.** On CIFAR-10, both forms of PMAE come within 4 points of their published
    accuracy. Our MAE reaches {ours["MAE"]:.1f}%, which is {ours["MAE"] - printed["MAE"]:.1f} points above the published
    {printed["MAE"]}%. So the ranking reverses: PMAE less MAE is {points(main)}. MAE is also the only method that beats the
    Gabor features. [We can only partly explain](low_baseline.ipynb) why the published MAE is lower.

    We have {seeds_run} of each method, trained on an H100 in bf16. An interval over test images says how much the choice of
    those images matters. It says nothing of how much another seed would differ.

    On blood cells the answer depends on which features are probed. By the [CLS] token, PMAE less MAE is {points(blood)}.
    By the mean of the patch tokens it is {points(by_mean)}. The published figures in those rows are for BloodMNIST, which has
    the same source images as `pbc_blood` under [another split](../datasets.md), and at 64 px where ours have 32.
    The paper's 2025 version also has [a higher figure for MAE](../differences.md#how-we-read-the-published-tables) there, close to ours.
    """)

# %% [markdown]
# ## Learning curves
#
# Our curves are on validation images. The published ones come with the authors' code, and are on
# test images.

# %% tags=["hide-input"]
first = final[
    (final.dataset == final.dataset.head(1).sum()) & final.method.isin(["MAE", COMPONENTS])
]
if len(first):
    curves = first.join(pd.DataFrame([record["curve"] for record in first.record], first.index))
    curves = curves.explode(["progress", "val"]).astype(dict(progress=float, val=float))
    curves = curves.assign(epochs=curves.progress * curves.epochs, accuracy=curves.val)
    earlier = published("published-epochs")
    earlier = earlier[earlier.dataset.isin(first.dataset) & earlier.method.isin(first.method)]

    axes = plt.figure(figsize=(6, 3.6), layout="constrained").gca()
    for whose, frame, line in (("ours", curves.reset_index(), "-"), ("published", earlier, ":")):
        if len(frame):
            sns.lineplot(
                frame, x="epochs", y="accuracy", dashes=False, ls=line, legend=False, **look(frame)
            )
        for name, last in frame[frame.epochs == frame.epochs.max()].groupby("method"):
            place = last.epochs.max(), last.accuracy.mean()
            words = f"{name.split(',')[0]}, {whose}"
            axes.annotate(
                words,
                place,
                (7, -3),
                textcoords="offset points",
                color=look(frame)["palette"][name],
            )
    dashed(first.edges_val)
    place = curves.epochs.max(), first.edges_val.mean()
    axes.annotate(
        "Gabor features, no training", place, (0, 3), textcoords="offset points", ha="right"
    )
    axes.set(xlabel="Epochs of pre-training", ylabel="Linear-probe accuracy, %", xlim=(0, None))
    description = "Accuracy against epochs for MAE and PMAE, ours and as published"
    drawn = picture(axes.figure, description)  # for the front page
    figure(description, first)

# %% [markdown]
# ## The paper's claims

# %% tags=["remove-input"]
if parameters.ours:
    targets = compare(cifar, COMPONENTS, PIXELS).iloc[0]
    kernel = compare(cifar, "KMAE", COMPONENTS).difference.map(signed)
    at, then = (frame.groupby(["method", "epochs"]).accuracy.mean() for frame in (curves, earlier))
    early = [curve[COMPONENTS, 200] - curve["MAE", 800] for curve in (then, at)]
    tuned = (
        published()
        .query("probe == 'finetune' and dataset == 'cifar10'")
        .set_index("method")
        .accuracy
    )
    finetuned = long_runs(finetune=OF_LONG_RUNS)
    after_finetuning = compare(finetuned, COMPONENTS, "MAE", "finetune").iloc[0]
    assert after_finetuning.low > 0
    assert targets.low > 0 > early[1] and gaps.loc["cifar10", PIXELS].high < 0
    prose(f"""
    Each figure is the claimed gain in accuracy on CIFAR-10, in points, and by linear probe unless it says otherwise. Ours are
    after 800 epochs, with {seeds_run}. Each link leads to the chapter on that claim.

    | Claim | Published | Ours | Outcome |
    |---|---|---|---|
    | PMAE beats MAE, with the pixel target | {signed(printed[PIXELS] - printed["MAE"])} | {signed(ours[PIXELS] - ours["MAE"])} | Reversed |
    | PMAE beats MAE, with the component target | {signed(printed[COMPONENTS] - printed["MAE"])} | {signed(main.difference)} | Reversed |
    | [After 200 epochs, it beats the finished MAE](training_curves.ipynb) | {signed(early[0])} | {signed(early[1])} | Reversed, on validation |
    | [The component target beats the pixel target](pixel_vs_pc_target.ipynb) | {signed(printed[COMPONENTS] - printed[PIXELS])} | {signed(targets.difference)} | Reproduced |
    | [Kernel PCA beats PCA](kernel_pca.ipynb) | {signed(printed["KMAE"] - printed[COMPONENTS])} | {"".join(kernel)} | {"See its chapter" if len(kernel) else "Not run at this scale"} |
    | [PMAE beats MAE after fine-tuning](encoders.ipynb) | {signed(tuned[COMPONENTS] - tuned["MAE"])} | {signed(after_finetuning.difference)} | Reproduced, with a smaller gain |
    | [PMAE depends less on its ratio](masking_ratio.ipynb) | A plot | | Not run at this scale |
    """)

# %% [markdown]
# ## The remaining runs
#
# Given a GPU, this command trains the rest of the plan in its order, and the book takes up each
# record. On CIFAR-10 the order is: MAE as in the authors' code, MAE at 75%, KMAE, two more seeds, PMAE as in
# their code, and more ratios. The other data sets follow.
# [The manual](../manual/gpu.md) explains it.
#
# ```bash
# python -m pmae_experiments.runner paper_scale
# ```

# %% tags=["remove-input"]
prose(f"{len(found)} of the plan's {len(plan())} runs have a record.")

# %% tags=["remove-cell"]
if parameters.ours and not parameters.scripted:
    from myst_nb import glue

    values = dict(
        curves=drawn,
        seeds=seeds_run,
        edges=edges,
        gap=-main.difference,
        low=-main.high,
        high=-main.low,
    )
    for key, name in dict(mae="MAE", components=COMPONENTS, pixels=PIXELS).items():
        values |= {key: ours[name], f"{key}_published": printed[name]}
    for key, value in values.items():
        glue(key, float(value) if isinstance(value, float) else value, display=False)
