# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Objects against patches

# %% tags=["remove-input"]
from pmae_experiments.display import Answer

answer = Answer()

# %% [markdown]
# {cite:t}`zhong2025` take a finished MAE and train it further, hiding whole objects in place of
# random patches. They report better features than the MAE had, and far better ones than more
# training with patches gives. We test that, and then each of the paper's ablations.
#
# Only the paper's appendix is available to us. [The method](../objects.md) says what it leaves
# open, and what we chose there. Every score of a painting in this chapter is our own too, since the
# paper judges paintings by eye.
#
# A picture of `scenes` has two large objects of one shape and opposite colours, which we call the
# *leader* and its *partner*, and one or two small ones. Its label is that shape.

# %% tags=["design", "hide-cell"]
from pmae.settings import as_list
from pmae_experiments.claims import Claim
from pmae_experiments.design import Arm
from pmae_experiments.display import frame, paragraph
from pmae_experiments.findings import against_baselines, lead
from pmae_experiments.forest import forest
from pmae_experiments.notebook import Parameters, project_store
from pmae_experiments.objects import pages
from pmae_experiments.objects.claims import few, few_on_average, leak, marked, probed
from pmae_experiments.objects.design import ObjectExperiment
from pmae_experiments.pages import tuning, verdicts
from pmae_experiments.results import Results
from pmae_experiments.tables import objects as tables

parameters = Parameters(
    globals(),
    own=[
        "datasets",
        "patch_ratios",
        "object_weights",
        "component_ratios",
        "object_ratios",
        "gan_weights",
    ],
)

# %% tags=["parameters"]
dataset = None  # one name or path, with masks; the ablations are run on scenes alone
datasets = None  # or several; with neither, those of the experiments below
preset = "objects-reduced"
seeds = [0, 1, 2]
patch_ratios = [0.45, 0.6, 0.75]
object_weights = [0.3, 1, 3]
component_ratios = [0.1, 0.3, 0.5]
object_ratios = [0.25, 0.5, 0.75, 1.0]
gan_weights = [0.01, 0.1]

# %% [markdown]
# ## Two stages
#
# The first stage hides 75% of the patches at random. Each second stage starts from it, and takes as
# many steps again on the same images. PMAE trains from the start for the steps of both stages, in
# the form that did best on `pbc_blood`: the component target, with a mask for each image.
# It masks among the 512 leading components, since at 64 px all of them would cost more to
# transform than the model does to run. Its encoder sees every patch, so the same steps cost it
# more arithmetic.

# %% tags=["design"]
configs, store = parameters.configs(), project_store()
patches = dict(masking="patch")
FIRST = Arm("The first stage alone", patches | dict(probes="all"))  # with the baselines
PATCHES = Arm("Then patches", patches, "ratio", patch_ratios, after=FIRST)
OBJECTS = Arm("Then objects", {}, "object_weight", object_weights, after=FIRST)
PMAE = Arm(
    "PMAE throughout",
    dict(masking="pca", target="components", components=512, normalise_target=True),
    "ratio",
    component_ratios,
    scaled=lambda base: dict(epochs=2 * base.epochs),
)
arms = [FIRST, PATCHES, OBJECTS, PMAE]
experiment = ObjectExperiment(arms, ["scenes", "ham10000"], finetuned=dict.fromkeys(arms))
two_stages = Results("object_masking", experiment, configs, datasets, store)

# %% tags=["run"]
sweep = two_stages.sweep()  # a DataFrame; it trains what has no record
best = sweep.loc[sweep.groupby(["dataset", "arm"], sort=False).linear_val.idxmax()]
final = two_stages.final(best)  # another: a row for each arm and seed, scored on test
frame(best)

# %% [markdown]
# On `scenes`, the linear probe comes close to 100% after training with patches, which leaves no
# room for a lead. So we added a probe with few labels, after seeing that and before scoring any run
# with objects on test. It is the mean over ten draws of the labelled images, and the ablations are
# judged by it. It is fitted on five labels a class, but chooses its penalty and pooling on the
# whole validation split, whose 1,000 labels a user with so few would not have.
#
# The painting error is the root mean squared error of the hidden pixels, out of 255. Every model is
# given the same object masks for it, so it favours the models that trained on such masks.

# %%
pages.stages(two_stages)

# %%
paragraph(
    lead(two_stages, "By linear probe, the stage with objects", OBJECTS, "the first stage", FIRST),
    lead(two_stages, "It", OBJECTS, "PMAE", PMAE),
)

# %% [markdown]
# Each method chose one setting among three, by the linear probe on validation with the first seed.
# Every run also chooses there between the [CLS] token and the mean of the patch tokens.

# %%
tuning(two_stages, PATCHES, OBJECTS, PMAE)

# %% [markdown]
# These are the first seed's paintings. The book's records hold pictures of synthetic images alone.

# %%
pages.paintings(two_stages, "inpainting")

# %% [markdown]
# ## Ablations
#
# These are on `scenes` alone, whose images have three or four objects. Each row changes one thing
# in the second stage with objects. Beside the probes and the painting error there are two more
# scores, both in percent:
#
# - **Right partner** is how often the model paints a hidden object in the colour and shape that
#   another one predicts. [The next chapter](visual_prompting.ipynb) explains it.
# - **Detail** is the mean step between neighbouring pixels in what was painted, as a share of that
#   in the true image. Noise raises it as much as true detail does, so read it with the error.

# %% tags=["design"]
second = dict(after=FIRST, like=OBJECTS)  # with the λ₁ that was chosen above
RAISED_CAP = 0.75  # of the patches: room for all the objects of most scenes
BY_RATIO = {
    share: Arm(f"{share:.0%} of the objects", dict(object_ratio=share, ratio=RAISED_CAP), **second)
    for share in map(float, as_list(object_ratios))
}
SHAPE = Arm("Objects by shape", dict(mask_style="shape"), **second)
BOX = Arm("Objects by box", dict(mask_style="box"), **second)
BY_STYLE = {"shape": SHAPE, "box": BOX, "mixed": OBJECTS}
MIM_ONLY = Arm("The patch term alone", dict(object_weight=0.0), after=FIRST)
BALANCE_ONLY = Arm("The object term alone", dict(patch_weight=0.0), after=FIRST)
GAN = Arm("With the GAN loss", {}, "gan_weight", gan_weights, **second)
small = dict(scaled=lambda base: dict(width=base.width // 2))
SMALL_FIRST = Arm("Small, the first stage alone", patches, **small)
SMALL_PATCHES = Arm("Small, then patches", patches, after=SMALL_FIRST, like=PATCHES, **small)
SMALL_OBJECTS = Arm("Small, then objects", {}, after=SMALL_FIRST, like=OBJECTS, **small)
CODES_FIRST = Arm("Codes, the first stage alone", patches | dict(target="codes"))
CODES = Arm("Codes, then objects", dict(target="codes"), after=CODES_FIRST, like=OBJECTS)
arms = [FIRST, PATCHES, OBJECTS, SHAPE, BOX, MIM_ONLY, BALANCE_ONLY, GAN, *BY_RATIO.values()]
arms += [SMALL_FIRST, SMALL_PATCHES, SMALL_OBJECTS, CODES_FIRST, CODES]
experiment = ObjectExperiment(arms, ["scenes"], needs="scenes", leak=[SHAPE, BOX, OBJECTS])
ablations = Results("object_masking", experiment, configs, datasets, store)
half = few_on_average([arm for share, arm in BY_RATIO.items() if share == 0.5], OBJECTS)
more = few_on_average([arm for share, arm in BY_RATIO.items() if share > 0.5], OBJECTS)
partner, outlines = ("context", "partner", "both"), ("context", "outlines", "shape")
detail = "inpainting", "detail"

# %% tags=["run"]
ablations.choose(best)
gan = ablations.sweep().query("arm == @GAN.title")
ablated = ablations.final(gan.nlargest(1, "linear_val"))

# %% [markdown]
# ### How many objects to hide
#
# The paper's figure 6 finds that hiding more than half of the objects does harm. Here every run
# hides 75% of the patches, since 60% would not hold all of an image's objects.

# %%
pages.by_object_ratio(ablations)
pages.ablation(ablations, BY_RATIO.values())

# %%
paragraph(
    lead(ablations, "With few labels, hiding half", half, "hiding more", more),
)

# %% [markdown]
# The objects take only a part of the hidden patches, and random ones make up the rest:

# %%
pages.each(ablations, tables.really_hidden)

# %% [markdown]
# ### Outlines or boxes
#
# The paper's figures 8 to 10 find that a mask with the object's outline lets the model cheat, that
# a box loses detail, and that a mix is best.

# %%
pages.ablation(ablations, {f"Style {style}": arm for style, arm in BY_STYLE.items()})

# %%
paragraph(
    lead(ablations, "With few labels, the mix", few(OBJECTS), "the box", few(BOX)),
    lead(ablations, "It", few(OBJECTS), "the outline", few(SHAPE)),
)

# %% [markdown]
# To measure the cheating, a small network learns to name the hidden object's shape from the mask
# alone. It is told which patches are hidden, and sees no pixel. The table has its accuracy in
# percent, with our patches and with finer ones, nearer to the paper's 14×14. A better reader could
# only score higher.

# %%
pages.each(ablations, tables.leak_table)

# %%
paragraph(
    lead(ablations, "In giving the shape away, an outline", leak(SHAPE), "a box", leak(BOX)),
)

# %% [markdown]
# That a mask tells the shape does not show that the model listens. So we also hide both large
# objects, which leaves only the mask to go by, and score the shape that the model paints.

# %%
pages.each(ablations, tables.cheating_table)

# %% [markdown]
# A score above chance under outlines is no proof of cheating: only hidden patches are painted, so
# even a smudge takes the outline's form. Having seen this, we judge the claim by the stricter
# comparison within the first row, of training by shape with training by box.
#
# ### The terms of the loss
#
# The paper's table 12 finds both terms together best, on visual question answering.

# %%
terms = {arm.title: arm for arm in (MIM_ONLY, BALANCE_ONLY)}
pages.ablation(ablations, terms | {"Both terms": OBJECTS})

# %%
paragraph(
    lead(ablations, "With few labels, the sum", few(OBJECTS), "the patch term", few(MIM_ONLY)),
    lead(ablations, "It", few(OBJECTS), "the object term", few(BALANCE_ONLY)),
)

# %% [markdown]
# The object term alone never scores the background. All this speaks of
# [our definition of the term](../objects.md#the-loss), and of scenes whose objects differ less in
# size than those of photographs.
#
# ### The GAN loss
#
# The paper's figure 11 shows finer paintings with a discriminator. We choose its weight by the
# linear probe on validation.

# %%
adversary = {"Without it": OBJECTS, GAN.title: GAN}
pages.ablation(ablations, adversary)
tuning(ablations, GAN)
pages.paintings(ablations, "inpainting", adversary)

# %%
paragraph(
    lead(ablations, "In detail, the GAN", marked(GAN, *detail), "no GAN", marked(OBJECTS, *detail)),
    lead(ablations, "With few labels, it", few(GAN), "no GAN", few(OBJECTS)),
)

# %% [markdown]
# ### Two model sizes
#
# The paper's table 11 compares ViT-B with ViT-L. Our small encoder is half as wide as the usual
# one, so it has about a quarter of the weights, where ViT-B has 29% of ViT-L's. It takes the
# settings chosen for that one.

# %%
sizes = (SMALL_FIRST, SMALL_PATCHES, SMALL_OBJECTS, FIRST, PATCHES, OBJECTS)
pages.ablation(ablations, sizes)

# %%
paragraph(
    lead(ablations, "With few labels, the larger", few(OBJECTS), "the smaller", few(SMALL_OBJECTS)),
)

# %% [markdown]
# In the paper's own table, objects lower the linear probe of the smaller model. So whether they
# help at that size is our question, and not its claim.
#
# ### Pixels or codes
#
# MIM-VQGAN predicts each hidden patch's code in place of its pixels, in both stages. The codes come
# from a small VQGAN that we train on the same images. Its steps are not counted in the budget.

# %%
pages.say(ablations, tables.tokenizer)
targets = {"Pixels, then objects": OBJECTS, CODES.title: CODES}
firsts = {"Pixels, the first stage alone": FIRST, CODES_FIRST.title: CODES_FIRST}
pages.ablation(ablations, firsts | targets)
pages.paintings(ablations, "context", targets)

# %%
paragraph(
    lead(ablations, "With few labels, training on codes", few(CODES), "pixels", few(OBJECTS)),
)

# %% [markdown]
# Read the painting error with care here. A bold guess that is wrong costs more than a blur, and the
# tokenizer adds an error of its own.
#
# ## Verdicts
#
# They follow [the rule of the first paper's](protocol.ipynb), and the epochs are those of one
# stage. The published figures are for other data and a far larger model, so only their order
# compares with ours.


# %% tags=["design"]
def table_10(text, lower, row, probe):
    """Objects against `lower`, which has this `row` in the paper's table."""
    sides = probed(OBJECTS, "Then objects", probe), probed(lower, row, probe)
    return Claim(text, "table 10", *sides, benchmark="ImageNet")


two_stages.claims = [
    table_10(
        "A second stage with objects beats one with patches", PATCHES, "Then patches", "linear"
    ),
    table_10("It does so after fine-tuning too", PATCHES, "Then patches", "finetune"),
    table_10("A second stage with objects beats the first stage alone", FIRST, "MAE", "linear"),
    table_10("It beats that after fine-tuning too", FIRST, "MAE", "finetune"),
    Claim("Objects beat components", None, OBJECTS, PMAE),
    Claim("They do so after fine-tuning too", None, OBJECTS, PMAE, by="finetune"),
]

# %% tags=["design"]
both_terms = few(OBJECTS, "Both terms", "accuracy")
smaller = few(SMALL_OBJECTS, "ViT-B, then objects")
ablations.claims = [
    Claim("With few labels, objects beat patches", None, few(OBJECTS), few(PATCHES)),
    Claim(
        "With few labels, hiding half of the objects beats hiding more, on average",
        "figure 6",
        half,
        more,
    ),
    Claim(
        "In training, a mask by shape tells more of the hidden shape than a box does",
        "figure 8",
        leak(SHAPE),
        leak(BOX),
    ),
    Claim(
        "Training by shape teaches a model to cheat from an outline, more than training by box",
        "figure 8",
        marked(SHAPE, *outlines),
        marked(BOX, *outlines),
    ),
    *(
        Claim(
            f"Mixed styles paint the right partner more often than the style {style} does",
            "figures 9 and 10",
            marked(OBJECTS, *partner),
            marked(BY_STYLE[style], *partner),
        )
        for style in ("shape", "box")
    ),
    Claim(
        "With few labels, both terms of the loss beat the patch term alone",
        "table 12",
        both_terms,
        few(MIM_ONLY, MIM_ONLY.title, "accuracy"),
        "VQA v2",
    ),
    Claim(
        "They beat the object term alone too",
        "table 12",
        both_terms,
        few(BALANCE_ONLY, BALANCE_ONLY.title, "accuracy"),
        "VQA v2",
    ),
    Claim(
        "The GAN loss gives paintings more detail",
        "figure 11",
        marked(GAN, "inpainting", "detail"),
        marked(OBJECTS, "inpainting", "detail"),
    ),
    Claim(
        "With few labels and objects, the larger model beats the smaller",
        "table 11",
        few(OBJECTS, "ViT-L, then objects"),
        smaller,
        "CIFAR-100",
    ),
    Claim(
        "With few labels, the smaller model after objects beats the first stage alone",
        None,
        smaller,
        few(SMALL_FIRST, "ViT-B, MAE"),
        "CIFAR-100",
    ),
    Claim("With few labels, codes beat pixels", None, few(CODES), few(OBJECTS)),
]

# %%
verdicts(two_stages, ablations)

# %% tags=["remove-cell"]
from myst_nb import glue

glue("object_forest", forest("Objects", two_stages, ablations))

# %% [markdown]
# The runs are from several machines, and [differ in arithmetic](../limits.md#object-masking):

# %%
pages.arithmetic(two_stages, ablations)

# %% [markdown]
# ## At the paper's scale
#
# We have run none of the following. The paper's second stage trains on other images than its first,
# which may be why more training with patches does such harm there. Both of our stages have the same
# images, so we do not test that.

# %%
pages.printed(two_stages, [10, 11])
pages.printed(two_stages, [12])

# %% [markdown]
# These commands run the ImageNet protocol, given a GPU, a folder of scenes to train on, and
# ImageNet as `train/CLASS/` and `test/CLASS/`. The paper reports on ImageNet's validation images,
# so put those in `test`. For the row with patches, add `--masking patch` to the second command.
#
# ```bash
# pmae segment photos --model facebook/sam-vit-huge --out masks.json
# pmae pretrain --dataset photos --masks masks.json --preset objects-paper \
#     --init-from facebook/vit-mae-base --out runs/objects
# pmae evaluate runs/objects --dataset imagenet
# pmae finetune runs/objects --dataset imagenet
# ```
#
# pmae has no model for visual question answering. The paper's table 9 is about the cost of masks,
# which [we measure too](../objects.md#what-it-costs):

# %%
pages.printed(two_stages, [9])

# %% [markdown]
# ## Answer

# %%
found = [
    lead(two_stages, "By linear probe, a stage with objects", OBJECTS, "one with patches", PATCHES),
    lead(ablations, "With few labels, it", few(OBJECTS), "that one", few(PATCHES)),
]
glue("object_answer", paragraph(*found), display=False)
answer(*found, against_baselines(two_stages))
