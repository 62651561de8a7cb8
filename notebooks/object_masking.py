# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Objects against patches
#
# {cite:t}`zhong2025` take a finished MAE and train it further, hiding whole objects in place of
# random patches. They report better features than the MAE had, and far better ones than more
# training with patches gives. We test that, and then each of the paper's ablations.
#
# Only the paper's appendix is available to us. [The method](../objects.md) says what it leaves
# open, and what we chose there. Every score of a painting in this chapter is our own too, since the
# paper judges paintings by eye.

# %% tags=["remove-cell"]
from myst_nb import glue

from pmae.notebook import Parameters, show
from pmae.paper.objects import design, tables
from pmae.paper.objects.chapter import StagedChapter
from pmae.paper.objects.design import FIRST, OBJECTS, PATCHES, PMAE

parameters = Parameters(globals(), own=["datasets"])

# %% tags=["parameters", "remove-cell"]
dataset = None  # one name or path, with masks; the ablations are run on scenes alone
datasets = None  # or several; with neither, those of the book
preset = "objects-reduced"
seeds = [0, 1, 2]

# %% tags=["remove-cell"]
chapter = StagedChapter("object_masking", parameters.configs(), datasets)

# %% [markdown]
# ## Two stages
#
# The first stage hides 75% of the patches at random. Each second stage starts from it, and takes as
# many steps again on the same images. PMAE trains from the start for the steps of both stages, in
# the form that did best on `pbc_blood`: the component target, with a mask for each image.
# It masks among the 512 leading components. Its encoder sees every patch, so the same steps cost it
# more arithmetic.
#
# On `scenes`, the linear probe comes close to 100% after any pre-training, which leaves no room for
# a lead. So we added a probe with few labels, after seeing that for patches and before scoring any
# run with objects on test. It is the mean over ten draws of the labelled images, and the ablations
# are judged by it.
#
# The painting error is the root mean squared error of the hidden pixels, out of 255. Every model is
# given the same object masks for it, so it favours the models that trained on such masks.

# %% tags=["remove-input"]
chapter.stages()

# %% [markdown]
# Each method chose one setting among three, by the linear probe on validation with the first seed.
# Every run also chooses there between the [CLS] token and the mean of the patch tokens.

# %% tags=["remove-input"]
chapter.tuning("two_stages", PATCHES, OBJECTS, PMAE)

# %% [markdown]
# These are the first seed's paintings. Grey squares are hidden.

# %% tags=["remove-input"]
chapter.paintings("two_stages", "inpainting")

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
#
# ### How many objects to hide
#
# The paper's figure 6 finds that hiding more than half of the objects does harm. Here every run
# hides 75% of the patches, since 60% would not hold all of an image's objects.

# %% tags=["remove-input"]
chapter.ratios()
chapter.ablation({arm.title: arm for arm in design.BY_RATIO.values()})

# %% [markdown]
# An object that does not fit is given back, so fewer are hidden than were asked for:

# %% tags=["remove-input"]
chapter.each("ablations", tables.really_hidden)

# %% [markdown]
# ### Outlines or boxes
#
# The paper's figures 8 to 10 find that a mask with the object's outline lets the model cheat, that
# a box loses detail, and that a mix is best.

# %% tags=["remove-input"]
chapter.ablation({f"Style {style}": arm for style, arm in design.BY_STYLE.items()})

# %% [markdown]
# To measure the cheating, a small network learns to name the hidden object's shape from the mask
# alone. It is told which patches are hidden, and sees no pixel. The table has its accuracy in
# percent, with our patches and with finer ones, nearer to the paper's 14×14. A better reader could
# only score higher.

# %% tags=["remove-input"]
chapter.each("ablations", tables.leak_table)

# %% [markdown]
# That a mask tells the shape does not show that the model listens. So we also hide both large
# objects, which leaves only the mask to go by, and score the shape that the model paints.

# %% tags=["remove-input"]
chapter.each("ablations", tables.cheating_table)

# %% [markdown]
# ### The terms of the loss
#
# The paper's table 12 finds both terms together best, on visual question answering.

# %% tags=["remove-input"]
terms = {arm.title: arm for arm in (design.MIM_ONLY, design.BALANCE_ONLY)}
chapter.ablation(terms | {"Both terms": OBJECTS})

# %% [markdown]
# ### The GAN loss
#
# The paper's figure 11 shows finer paintings with a discriminator. We choose its weight by the
# linear probe on validation.

# %% tags=["remove-input"]
adversary = {"Without it": OBJECTS, design.GAN.title: design.GAN}
chapter.ablation(adversary)
chapter.tuning("ablations", design.GAN)
chapter.paintings("ablations", "inpainting", adversary)

# %% [markdown]
# ### Two model sizes
#
# The paper's table 11 compares ViT-B with ViT-L. Our small encoder is half as wide as the usual
# one, so it has about a quarter of the weights. It takes the settings chosen for that one.

# %% tags=["remove-input"]
sizes = (design.SMALL_FIRST, design.SMALL_PATCHES, design.SMALL_OBJECTS, FIRST, PATCHES, OBJECTS)
chapter.ablation({arm.title: arm for arm in sizes})

# %% [markdown]
# ### Pixels or codes
#
# MIM-VQGAN predicts each hidden patch's code in place of its pixels, in both stages. The codes come
# from a small VQGAN that we train on the same images. Its steps are not counted in the budget.

# %% tags=["remove-input"]
chapter.say("ablations", tables.tokenizer)
targets = {"Pixels, then objects": OBJECTS, design.CODES.title: design.CODES}
firsts = {"Pixels, the first stage alone": FIRST, design.CODES_FIRST.title: design.CODES_FIRST}
chapter.ablation(firsts | targets)
chapter.paintings("ablations", "context", targets)

# %% [markdown]
# ## Verdicts
#
# They follow [the rule of the first paper's](protocol.ipynb). The published figures are for other
# data and a far larger model, so only their order compares with ours.

# %% tags=["remove-input"]
show(chapter.verdicts())

# %% tags=["remove-cell"]
glue("object_claims", chapter.verdicts(ours_too=False))
glue("object_tally", chapter.tally())

# %% [markdown]
# The runs are from several machines, and [differ in arithmetic](../limits.md#object-masking):

# %% tags=["remove-input"]
chapter.arithmetic()

# %% [markdown]
# ## At the paper's scale
#
# We have run none of the following. The paper's second stage trains on other images than its first,
# which may be why more training with patches does such harm there. Both of our stages have the same
# images, so we do not test that.

# %% tags=["remove-input"]
chapter.printed(10, 11)
chapter.printed(12)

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

# %% tags=["remove-input"]
chapter.printed(9)
