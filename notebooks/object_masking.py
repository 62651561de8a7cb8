# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Hiding objects against hiding patches
#
# [Zhong et al.](https://arxiv.org/abs/2510.05674) take a finished MAE and train it further, hiding
# whole objects in place of random patches. They report better features than the MAE had, and far
# better ones than more training with patches gives. We test that, and then the paper's ablations.
# We could read only its appendix, so [parts of the method](../objects.md) are our own choice.

# %% tags=["hide-cell"]
import pandas as pd
import seaborn as sns

from pmae.settings import as_list
from pmae_experiments.comparing import compare
from pmae_experiments.display import figure, picture, points, prose, show, spread, table
from pmae_experiments.notebook import OBJECTS, Parameters, project_store
from pmae_experiments.paths import project_data
from pmae_experiments.pictures import inpaintings
from pmae_experiments.runs import runs

grids = ["patch_ratios", "object_weights", "component_ratios", "object_ratios", "gan_weights"]
parameters = Parameters(globals(), own=["datasets", *grids])

# %% tags=["parameters", "hide-cell"]
dataset = None  # one name or path, with masks; the ablations are run on scenes alone
datasets = None  # or several; with neither, those named below
preset = "objects-reduced"
seeds = [0, 1, 2]
patch_ratios = [0.45, 0.6, 0.75]
object_weights = [0.3, 1, 3]
component_ratios = [0.1, 0.3, 0.5]
object_ratios = [0.25, 0.5, 0.75, 1.0]
gan_weights = [0.01, 0.1]

# %% tags=["remove-input"]
base, seeds = parameters.experiment(["scenes", "ham10000"], OBJECTS)
if parameters.ours:
    prose("""
    **This is a far smaller test than the paper's.** It trains ViT-B on photographs. We train 2 layers of width 96 at 64 px,
    on two sets. `scenes` is synthetic: each picture has two large objects of one shape and opposite colours, which we call
    partners, and one or two small ones. Its label is that shape. `ham10000` has skin lesions, one in each image.
    """)

# %% [markdown]
# ## A second stage of training
#
# The first stage hides 75% of the patches at random. Each second stage starts from it, and takes as
# many steps again on the same images. For comparison, PMAE trains from the start for the steps of
# both stages, with a mask for each image among the 512 leading components. Each method chooses one
# setting on validation. Without labels there is no probe, and only the inpainting is scored.

# %%
FIRST, PATCHES, OBJECT = "First stage alone", "Then patches", "Then objects"
first = dict(masking="patch")
then = {PATCHES: dict(masking="patch", after=first), OBJECT: dict(after=first)}
pmae = dict(masking="pca", target="components", components=512, normalise_target=True)
with_baselines = runs(base, {FIRST: first | dict(probes="all")}, seed=seeds)
sources = project_store().sources(base, download=True)

if labelled := all(source.labelled for source in sources):
    longer = [c.replace(epochs=2 * s.resolve(c).epochs) for c, s in zip(base, sources, strict=True)]
    tried = [
        runs(base, {PATCHES: then[PATCHES]}, ratio=patch_ratios, tuning=True),
        runs(base, {OBJECT: then[OBJECT]}, object_weight=object_weights, tuning=True),
        runs(longer, {"PMAE, component target": pmae}, ratio=component_ratios, tuning=True),
    ]
    sweep = pd.concat(tried, ignore_index=True)
    best = sweep.loc[sweep.groupby(["dataset", "method"], sort=False).linear_val.idxmax()]
else:
    best = runs(base, then)
final = pd.concat([with_baselines, runs(best, seed=seeds)], ignore_index=True)

# %% [markdown]
# These are test accuracies in percent. A ± is the standard deviation over the seeds.

# %%
if labelled:
    finetuned = runs(final, finetune=True)
    scratch = runs(with_baselines, {"From random weights": {}}, from_scratch=True)
    tuned_up = pd.concat([finetuned, scratch]).groupby(["dataset", "method"]).finetune.agg(spread)
    probes = final.groupby(["dataset", "method"])[["linear"]].agg(spread)
    table(probes.join(tuned_up, how="outer"))
    table(with_baselines.groupby("dataset")[["edges", "pixels", "untrained"]].mean())
    table(gaps := compare(final, OBJECT, PATCHES))

# %% tags=["remove-input"]
if parameters.ours:
    over_first = compare(final, OBJECT, FIRST).loc["scenes", OBJECT]
    after_finetuning = compare(finetuned, OBJECT, PATCHES, "finetune")
    assert all(((g.low < 0) & (g.high > 0)).all() for g in (gaps, after_finetuning))
    lesions = final[final.dataset == "ham10000"].groupby("method")[["linear", "edges"]].mean()
    assert (
        lesions.linear.idxmax().startswith("PMAE")
        and (abs(lesions.linear - lesions.edges.mean()) < 2).all()
    )
    assert over_first.low > 0 and gaps.loc["scenes", OBJECT].score > 98
    prose(f"""
    **We find no difference between objects and patches by linear probe, or after fine-tuning.** On `scenes`, a stage with
    objects gains {points(over_first)} over the first stage, but a stage with patches does as well. Both are close to
    100% there, which leaves little room for a difference. On the lesions, PMAE has the highest mean of all, and every method
    is within two points of the Gabor features.
    """)

# %% [markdown]
# ## Inpainting
#
# Every model gets the same object masks, which favours the models that trained on such masks. The
# error is the root mean square over the hidden pixels, out of 255. In the pictures, grey squares are
# hidden. Find a large object that is wholly hidden, and look down its column to see whether a model
# restores it.

# %%
on_scenes = final.dataset == "scenes"
painters = final.masking != "pca"
inpainted = runs(final[painters & ~on_scenes], diagnose=["inpainting"])
of_scenes = runs(final[painters & on_scenes], diagnose=["inpainting", "context"])
errors = (
    pd.concat([of_scenes, inpainted]).groupby(["dataset", "method"]).inpainting_rmse.agg(spread)
)
table(errors.to_frame("Inpainting error"))
for name, rows in pd.concat([of_scenes, inpainted]).groupby("dataset"):
    if rows.path.iloc[0].with_suffix(".npz").exists():
        show(picture(inpaintings(rows, "inpainting"), f"What each model inpaints in {name}"))

# %% [markdown]
# ## Ablations
#
# These run on `scenes` alone. Each changes one thing in the stage with objects. The linear probe is
# near its ceiling there, so we add two measures, both in percent:
#
# - **Few labels** is the linear probe's accuracy with five labelled images of each class, averaged
#   over ten draws. It still chooses its penalty on the whole validation split. We added it after
#   seeing the ceiling, and before scoring any run with objects on test.
# - **Right partner** is how often the model inpaints a hidden object in the colour and shape that
#   its partner predicts. [The appendix](visual_prompting.ipynb) explains it.

# %% tags=["hide-input"]
scenes = [config for config in base if config.dataset == "scenes"]
if scenes:
    chosen = best[(best.dataset == "scenes")].set_index("method")
    objects = dict(after=first, object_weight=chosen.object_weight[OBJECT])
    narrow, codes = dict(width=scenes[0].width // 2), dict(target="codes")
    by_share = {f"{float(s):.0%} of the objects": float(s) for s in as_list(object_ratios)}
    variants = {
        name: objects | dict(object_ratio=share, ratio=0.75) for name, share in by_share.items()
    } | {
        "Masks by outline": objects | dict(mask_style="shape"),
        "Masks by box": objects | dict(mask_style="box"),
        "Patch loss alone": objects | dict(object_weight=0),
        "Object loss alone": dict(after=first, patch_weight=0),
        "Half the width, first stage": first | narrow,
        "Half the width, then patches": first
        | narrow
        | dict(after=first | narrow, ratio=chosen.ratio[PATCHES]),
        "Half the width, then objects": objects | narrow | dict(after=first | narrow),
        "Codes, first stage": first | codes,
        "Codes, then objects": objects | codes | dict(after=first | codes),
    }
    gan = runs(scenes, {"With a GAN loss": objects}, gan_weight=gan_weights, tuning=True)
    ablated = [final[on_scenes & painters], runs(scenes, variants, seed=seeds)]
    ablated = pd.concat(
        [*ablated, runs(gan.nlargest(1, "linear_val"), seed=seeds)], ignore_index=True
    )
    painted, few = (
        runs(ablated, diagnose=["inpainting", "context"]),
        runs(ablated, diagnose=["few_labels"]),
    )
    ablated = painted.assign(few=few.few_labels_accuracy, partner=painted.context_partner_both)

    measures = {"few": "Few labels", "partner": "Right partner"}
    tall = ablated.melt("method", list(measures)).replace({"variable": measures})
    grid = sns.relplot(
        tall,
        x="value",
        y="method",
        col="variable",
        color="0.25",
        height=4.6,
        aspect=0.8,
        facet_kws=dict(sharex=False),
    )
    for axes, measure in zip(grid.axes.flat, measures, strict=True):
        axes.axvline(ablated[ablated.method == OBJECT][measure].mean(), color="black", ls=":", lw=1)
        axes.grid(axis="y", color="0.93")
    grid.set_titles("{col_name}").set_axis_labels("Percent", "")
    figure("Accuracy with few labels, and right partners, for each ablation and seed", ablated)

# %% [markdown]
# Each point is one seed, and the dotted line is the unchanged stage with objects. That stage hides
# half of the objects, by outline or by box at random, and 60% of the patches in all. The rows that
# vary the share of objects hide 75% of the patches, to make room for all of them. The tables give
# each row's difference from the unchanged stage, by few labels and then by the right partner.

# %% tags=["hide-input"]
if scenes:
    others = [name for name in ablated.method.unique() if name != OBJECT]
    by_few, by_partner = (compare(ablated, others, OBJECT, m).loc["scenes"] for m in measures)
    table(by_few.drop(columns=OBJECT).rename(columns={"score": "Few labels"}))
    table(by_partner.drop(columns=OBJECT).rename(columns={"score": "Right partner"}))

# %% [markdown]
# The paper warns that a mask in the shape of an object lets the model cheat. To measure that, a
# small network learns to name the hidden object's shape from the mask alone, with no pixels. The
# table has its accuracy in percent, with the random patches that training adds. Chance is one in six.

# %% tags=["hide-input"]
if scenes:
    leaks = runs(
        ablated[ablated.method.isin(["Masks by outline", "Masks by box", OBJECT])],
        diagnose=["leak"],
    )
    columns = {
        name: "On {0}×{0} patches".format(name.split("_")[3])
        for name in leaks.filter(like="_topped_up")
    }
    table(leaks.groupby("method")[list(columns)].agg(spread).rename(columns=columns))

# %% tags=["remove-input"]
if parameters.ours:
    with_few = compare(ablated, OBJECT, PATCHES, "few").iloc[0]
    cheating = compare(ablated, "Masks by outline", "Masks by box", "context_outlines_shape").iloc[
        0
    ]
    detail = compare(ablated, "With a GAN loss", OBJECT, "inpainting_detail").iloc[0]
    shares = by_few.score[list(by_share)]
    assert (
        with_few.low > 0
        and cheating.low > 0
        and detail.low > 0
        and shares.idxmax() == "50% of the objects"
    )
    assert by_partner.high["Masks by outline"] < 0 < by_partner.low["Masks by box"]
    assert by_few.high["Object loss alone"] < 0 < by_partner.low["Patch loss alone"]
    unclear = [
        "Patch loss alone",
        "With a GAN loss",
        "Half the width, then objects",
        "Codes, then objects",
    ]
    assert ((by_few.low < 0) & (by_few.high > 0))[unclear].all()
    prose(f"""
    - **With few labels, objects beat patches** by {points(with_few)}. An untrained encoder has
      {few.few_labels_untrained.mean():.1f}%.
    - **Hiding half of the objects is best,** as in the paper's figure 6.
    - **Outlines give the shape away,** as in its figure 8. When both partners are hidden by their outlines, a model that
      trained on outlines inpaints the right shape more often than one that trained on boxes, by {points(cheating)}. The paper
      finds a mix of the two best. Our boxes alone do better than the mix.
    - **Our object loss does not help.** The paper's table 12 finds both terms of the loss best together. Our patch term alone
      does no worse. The appendix does not define the object term, so this is a result about
      [our definition](../objects.md#the-loss).
    - **A GAN loss adds detail,** as in its figure 11. The steps between neighbouring pixels grow from {detail[OBJECT]:.0f}% to
      {detail.score:.0f}% of those in the true image. Noise would raise that measure too.
    - **Halving the width, or predicting a VQGAN's codes in place of pixels,** makes no clear difference with few labels.
    """)

# %% [markdown]
# ## What the paper reports
#
# We have run none of these. The paper's second stage trains on other images than its first, which
# may be why more training with patches does such harm there. Both of our stages have the same
# images, so we do not test that. [The manual](../manual/masks.md#the-papers-imagenet-protocol) has
# the commands.

# %% tags=["remove-input"]
if parameters.ours:
    printed = pd.read_csv(project_data("published-objects.csv")).query(
        "source in ['table 10', 'table 11']"
    )
    printed = printed.rename(columns={"benchmark": "Published on", "model": "method"})
    table(
        printed.pivot_table("value", ["Published on", "method"], "measure", sort=False).rename(
            columns={"fine-tuned": "finetune"}
        ),
        digits=2,
    )

# %% tags=["remove-cell"]
if parameters.ours and not parameters.scripted:
    from myst_nb import glue

    partner = compare(ablated, OBJECT, PATCHES, "partner").iloc[0]
    assert partner.low > 0
    for key, row in dict(linear=gaps.loc["scenes", OBJECT], few=with_few, partner=partner).items():
        glue(f"{key}_objects", float(row.score), display=False)
        glue(f"{key}_patches", float(row[PATCHES]), display=False)
