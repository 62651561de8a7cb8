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
# better ones than more training with patches gives. We test that in two ways: with their own
# starting model on photographs, and with a small model on images whose context we control. We could
# read only the paper's appendix, so [parts of the method](../objects.md) are our own choice.

# %% tags=["hide-cell"]
from contextlib import suppress

import pandas as pd
import seaborn as sns

from pmae.commands.planning import plan
from pmae.errors import MissingDataError, PmaeError
from pmae.settings import as_list
from pmae_experiments.comparing import compare
from pmae_experiments.diagnostics.photographs import require_categories
from pmae_experiments.display import (
    figure,
    interval,
    paragraph,
    picture,
    points,
    prose,
    show,
    spread,
    table,
)
from pmae_experiments.notebook import OBJECTS, Parameters, project_store
from pmae_experiments.paths import project_data
from pmae_experiments.pictures import inpaintings
from pmae_experiments.runs import runs

grids = ["patch_ratios", "object_weights", "component_ratios", "object_ratios", "gan_weights"]
parameters = Parameters(globals(), own=["datasets", "checkpoint", "learning_rates", *grids])

# %% tags=["parameters", "hide-cell"]
dataset = None  # one name or path, with masks; the ablations are run on scenes alone
datasets = None  # or several; with neither, those named below
checkpoint = None  # with one, the first test runs alone; with any other parameter, the second
preset = None  # objects-paper in the first test, and objects-reduced in the second
seeds = [0, 1, 2]
learning_rates = [1e-5, 4e-5, 1.6e-4]
patch_ratios = [0.45, 0.6, 0.75]
object_weights = [0.3, 1, 3]
component_ratios = [0.1, 0.3, 0.5]
object_ratios = [0.25, 0.5, 0.75, 1.0]
gan_weights = [0.01, 0.1]

# %% tags=["hide-input"]
given = parameters.given()
small = "checkpoint" not in given
checkpoint = given.get("checkpoint") if parameters.changed else "facebook/vit-mae-base"
base = []
if small:
    base, seeds = parameters.experiment(["scenes", "ham10000"], OBJECTS, preset="objects-reduced")
FIRST, START = "First stage alone", "The checkpoint"
PATCHES, OBJECT = "Then patches", "Then objects"


def best_of(sweep, measure):
    return sweep.loc[sweep.groupby(["dataset", "method"], sort=False)[measure].idxmax()]


if checkpoint:
    short = dict(preset="objects-paper", epochs=4, batch_size=32, micro_batch=16)
    photos, seeds = parameters.experiment(
        ["voc-objects"], OBJECTS | dict(init_from=checkpoint), **short
    )
    if len(photos) > 1:
        raise PmaeError("With a checkpoint, give one dataset.")
    with suppress(MissingDataError):  # its records may be here without it
        require_categories(plan(photos[0], download=False).data)
    stages = {PATCHES: dict(masking="patch", ratio=0.6), OBJECT: {}}
    ablations = {
        "Objects by outline": dict(mask_style="shape"),
        "Objects by box": dict(mask_style="box"),
        "No object loss": dict(object_weight=0),
    }
    rates = runs(photos, stages, lr=learning_rates, pooling="auto", tuning=True)
    patches, objects = (best_of(rates[rates.method == name], "linear_map_val") for name in stages)
    weights = runs(objects, object_weight=object_weights, tuning=True)
    objects = best_of(weights, "linear_map_val")
    # A learning rate this small leaves the checkpoint's weights as they are.
    start = runs(photos, {START: dict(lr=1e-30, epochs=1, pooling="auto", probes="all")})
    large = [start, runs(pd.concat([patches, objects]), seed=seeds), runs(objects, ablations)]
    large = runs(pd.concat(large), diagnose=["recognition", "hidden_object"])
    start = large[large.method == START]
    beside_each_seed = start.drop(columns="seed").merge(pd.Series(seeds, name="seed"), how="cross")
    paired = pd.concat([beside_each_seed, large[large.method != START]])


def gap(method, reference, measure):
    return compare(paired, method, reference, measure).iloc[0]


def results(measures, baselines):
    """A table of the scores, and one of the differences that the plan names."""
    scores = large.groupby("method", sort=False)[list(measures)].agg(spread)
    for name, columns in baselines.items():
        scores.loc[name] = [spread(start[column]) if column else "" for column in columns]
    table(scores.rename(columns=measures))
    pairs = {
        "Patches, against the checkpoint": (PATCHES, START),
        "Objects, against the checkpoint": (OBJECT, START),
        "Objects, against patches": (OBJECT, PATCHES),
    } | {f"{name}, against objects": (name, OBJECT) for name in ablations}
    gaps = {
        title: [interval(gap(*pair, m)) for pair in pairs.values()] for m, title in measures.items()
    }
    table(pd.DataFrame(gaps, pd.Index(pairs, name="Difference (95% interval)")))


# %% tags=["remove-input"]
if parameters.ours:
    by_map, by_miou = (gap(OBJECT, PATCHES, f"recognition_{m}") for m in ("map", "miou"))
    by_error = gap(OBJECT, PATCHES, "hidden_object_model_box_error")
    assert by_map.low < 0 < by_map.high and by_error.high < 0
    prose(f"""
    **In a short test with the paper's own model, hiding objects improves inpainting, with no clear gain in the features.** A linear probe
    for the classes in a photograph has a mean average precision of {by_map.score:.1f}% after training with objects, and
    {by_map[PATCHES]:.1f}% after training with patches. The error of inpainting a hidden object is {by_error.score:.1f} against
    {by_error[PATCHES]:.1f}, out of 255. In synthetic scenes, where one object predicts another, objects do teach that context.
    """)

# %% [markdown]
# ## ViT-B on photographs
#
# We start from the public ViT-B MAE at 224 px, as the paper does. **It is the right model, and a
# small test.** Every run takes the same few steps in the same precision, and hides 60% of the
# patches. We fixed this plan before any run had a score:
#
# 1. Each method chooses its learning rate, and objects then choose λ₁, the weight of the object
#    loss. They choose by the linear probe on a tenth of the training images.
# 2. Patches and objects each run with three seeds, and three ablations of objects with one.
# 3. The held-out images are scored once.

# %% tags=["remove-input"]
if parameters.ours:
    run, counts = objects.iloc[0], start.record.iloc[0]["data"]
    assert set(large.precision) == {"bf16"} and run.object_weight == max(object_weights)
    prose(f"""
    The photographs are from [Pascal VOC](../datasets.md): {counts["train"]:,} to train on, {counts["val"]} to choose on, and
    {counts["test"]} to score. The scored ones have VOC's own instance masks. The others' masks were derived by a script, which
    divides each class's mask by VOC's boxes. A run takes {run.epochs} epochs, which is {run.record["images_seen"] // run.batch_size}
    steps of {run.batch_size} images, in bf16 on a CPU. An epoch of the paper's has 500,000 images.

    We predicted that neither method would move a probe by more than a point from the checkpoint, and that objects would lower
    the error of inpainting. The table has the tuning runs. The best λ₁ is the largest that we tried, so a better one may lie beyond it.
    """)

# %% tags=["hide-input"]
if checkpoint:
    tried = pd.concat([rates, weights]).drop_duplicates("training_key")
    tried = tried.sort_values(["method", "lr", "object_weight"], ascending=[False, True, True])
    shown = {
        "method": tried.method,
        "Learning rate": tried.lr.map("{:g}".format),
        "λ₁": tried.object_weight.map("{:g}".format).where(tried.method == OBJECT, ""),
        "Mean average precision on validation, %": tried.linear_map_val,
    }
    table(pd.DataFrame(shown).set_index(["method", "Learning rate"]))
else:
    show(paragraph("This test was left out. Give the parameter checkpoint to run it."))

# %% [markdown]
# ### Linear probes
#
# One probe names the classes in an image, and is scored by mean average precision (mAP). The other
# names the commonest class in each patch, and is scored by mean intersection over union (mIoU). A ±
# is the standard deviation over the seeds. Each interval is paired by image, and is widened by the
# variation between seeds where both sides have three. An ablation is set against the run with its
# own seed.

# %% tags=["hide-input"]
if checkpoint:
    results(
        {"recognition_map": "mAP, %", "recognition_miou": "mIoU, %"},
        {
            "Gabor features": ["edges_map", None],
            "An untrained encoder": ["untrained_map", None],
            "Always background": [None, "recognition_background"],
        },
    )

# %% tags=["remove-input"]
if parameters.ours:
    over_start = [gap(name, START, "recognition_map") for name in stages]
    assert all(row.low < 0 and row.difference > 1 for row in over_start)
    assert by_miou.difference < 0 < by_map.difference and by_map.high > 3
    assert rates.linear_map_val.max() > objects.linear_map_val.iloc[0]
    with_objects = large[large.method.isin([OBJECT, *ablations])]
    by_pooling = with_objects.groupby("recognition_pooling").recognition_map
    assert by_pooling.min()["mean"] > by_pooling.max()["cls"]
    prose(f"""
    **The two probes disagree, and neither shows a clear gain from objects.** Against patches, objects change mAP by
    {points(by_map)}, and mIoU by {points(by_miou)}. On validation, patches had the higher mAP.
    Each run chooses between the [CLS] token and the mean token there. With objects, every run that chose the mean scores above every one
    that chose [CLS], so the ablations' differences in mAP may come from that choice.

    Against our prediction, both methods raise the checkpoint's mAP by more than a point, though each interval includes zero.
    The paper's own gain over its checkpoint is about a point of accuracy, and this test is too small to rule out a gain of that size.
    """)

# %% [markdown]
# ### Inpainting a hidden object
#
# In each image we take the largest object whose box covers 2% to 60% of the patches, and hide that
# box and nothing else. The error is the root mean square over the object's pixels, out of 255. The
# object is recognised if a frozen ResNet-18, with a probe that was fitted to true objects, names
# its class in what was inpainted.


# %% tags=["hide-input"]
def inpainted_by(painter, style):
    return [f"hidden_object_{painter}_{style}_{name}" for name in ("error", "recognised")]


if checkpoint:
    results(
        dict(zip(inpainted_by("model", "box"), ["Error", "Recognised, %"], strict=True)),
        {
            "A blur of the surroundings": inpainted_by("blur", "box"),
            "Always the commonest class": [None, "hidden_object_largest_class"],
            "The true object": [None, "hidden_object_true"],
        },
    )
    shown = large[(large.seed == seeds[0]) & large.method.isin([START, *stages])]
    examples = inpaintings(runs(shown, diagnose=["examples"]), "examples")
    show(picture(examples, "What each model inpaints in place of five hidden objects"))

# %% [markdown]
# The pictures are [public photographs](../references.md), with masks from `pmae segment`. Grey
# squares are hidden.

# %% tags=["remove-input"]
if parameters.ours:
    named = large.groupby("method").hidden_object_model_box_recognised.mean()
    by_name = gap(OBJECT, PATCHES, "hidden_object_model_box_recognised")
    by_loss = gap("No object loss", OBJECT, "hidden_object_model_box_error")
    assert by_name.low < 0 < by_name.high and by_loss.low > 0
    assert named.max() < start.hidden_object_largest_class.iloc[0]
    prose(f"""
    **Objects lower the error by {-by_error.difference:.0f},** as we predicted, and more training with patches does not lower it.
    Only the models that trained with objects have met such masks before. Without the object loss, the error is {by_loss.difference:.0f} higher.

    **What the models inpaint is seldom recognisable:** the
    ResNet names the class less often than it would by always answering with the commonest one.
    """)

# %% [markdown]
# ### Do outlines let the model cheat?
#
# The paper warns that a mask in the shape of an object gives the object away. So we also hide each
# object by its outline, and measure what each model gains over the box. An outline leaves more of
# the surroundings in view too, and the blur shows what that alone is worth.

# %% tags=["hide-input"]
if checkpoint:
    titles = ["Error saved", "More recognised, points"]
    results(
        dict(zip(inpainted_by("model", "gain"), titles, strict=True)),
        {"A blur of the surroundings": inpainted_by("blur", "gain")},
    )

# %% tags=["remove-input"]
if parameters.ours:
    saved = large.groupby("method").hidden_object_model_gain_error.mean()
    cheats = gap("Objects by outline", "Objects by box", "hidden_object_model_gain_error")
    assert cheats.low > 0 and saved[START] > cheats.score
    assert (large.hidden_object_model_gain_recognised > 0).all()
    assert start.hidden_object_blur_gain_recognised.iloc[0] < 0
    prose(f"""
    **An outline gives a little away.** Every model's inpainting is recognised more often within an outline than within a box, and
    the blur's is not. An outline lowers the error by {cheats.score:.1f} for the model that trained on outlines, and by
    {cheats["Objects by box"]:z.1f} for the one that trained on boxes, which agrees with the paper. But the checkpoint gains more,
    {saved[START]:.1f}, and it never trained on an outline.
    """)

# %% [markdown]
# ## A small model, with controlled context
#
# In a photograph we cannot know how much the surroundings say about an object. In synthetic images
# we can, and a small model is cheap enough to train from the start, with three seeds for every
# ablation.

# %% tags=["remove-input"]
if not small:
    show(paragraph("This test was left out. Run the notebook with no checkpoint for it."))
if parameters.ours:
    prose("""
    We train 2 layers of width 96 at 64 px, on two sets. `scenes` is synthetic: each picture has two large objects of one
    shape and opposite colours, which we call partners, and one or two small ones. Its label is that shape. `ham10000` has
    skin lesions, one in each image.
    """)

# %% [markdown]
# ### A second stage of training
#
# The first stage hides 75% of the patches at random. Each second stage starts from it, and takes as
# many steps again on the same images. For comparison, PMAE trains from the start for the steps of
# both stages, with a mask for each image among the 512 leading components. Each method chooses one
# setting on validation. Without labels there is no probe, and only the inpainting is scored.

# %%
first = dict(masking="patch")
then = {PATCHES: dict(masking="patch", after=first), OBJECT: dict(after=first)}
pmae = dict(masking="pca", target="components", components=512, normalise_target=True)
sources = project_store().sources(base, download=True)
with_baselines = runs(base, {FIRST: first | dict(probes="all")}, seed=seeds)

if labelled := small and all(source.labelled for source in sources):
    longer = [c.replace(epochs=2 * s.resolve(c).epochs) for c, s in zip(base, sources, strict=True)]
    tried = [
        runs(base, {PATCHES: then[PATCHES]}, ratio=patch_ratios, tuning=True),
        runs(base, {OBJECT: then[OBJECT]}, object_weight=object_weights, tuning=True),
        runs(longer, {"PMAE, component target": pmae}, ratio=component_ratios, tuning=True),
    ]
    best = best_of(pd.concat(tried, ignore_index=True), "linear_val")
else:
    best = runs(base, then)
final = pd.concat([with_baselines, runs(best, seed=seeds)], ignore_index=True)

# %% [markdown]
# These are test accuracies in percent.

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
# ### Inpainting
#
# Every model gets the same object masks, which favours the models that trained on such masks. The
# error is the root mean square over the hidden pixels, out of 255. In the pictures, grey squares are
# hidden. Find a large object that is wholly hidden, and look down its column to see whether a model
# restores it.

# %%
if small:
    on_scenes, painters = final.dataset == "scenes", final.masking != "pca"
    of_scenes = runs(final[painters & on_scenes], diagnose=["inpainting", "context"])
    inpainted = pd.concat([of_scenes, runs(final[painters & ~on_scenes], diagnose=["inpainting"])])
    errors = inpainted.groupby(["dataset", "method"]).inpainting_rmse.agg(spread)
    table(errors.to_frame("Inpainting error"))
    for name, rows in inpainted.groupby("dataset"):
        if rows.path.iloc[0].with_suffix(".npz").exists():
            show(picture(inpaintings(rows, "inpainting"), f"What each model inpaints in {name}"))

# %% [markdown]
# ### Ablations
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
# We have run none of these. The paper finds that more training with patches does great harm. We see
# none, but our runs are far shorter, and we probe on the images that they trained on.
# [The manual](../manual/masks.md#the-papers-imagenet-protocol) has the commands.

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
    for key, row in dict(map=by_map, error=by_error, few=with_few, partner=partner).items():
        glue(f"{key}_objects", float(row.score), display=False)
        glue(f"{key}_patches", float(row[PATCHES]), display=False)
    glue("map_start", float(start.recognition_map.iloc[0]), display=False)
