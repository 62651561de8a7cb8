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
# On `scenes`, the linear probe comes close to 100% after training with patches, which leaves no
# room for a lead. So we added a probe with few labels, after seeing that and before scoring any run
# with objects on test. It is the mean over ten draws of the labelled images, and the ablations are
# judged by it.
#
# The painting error is the root mean squared error of the hidden pixels, out of 255. Every model is
# given the same object masks for it, so it favours the models that trained on such masks.

# %% tags=["remove-input"]
chapter.stages()

# %% [markdown]
# On `scenes`, both second stages improve on the first. With all the labels they are level, and with
# few, objects lead. PMAE is far behind either. More training with patches does no harm here.
#
# On `ham10000` the order changes. Objects teach the model to paint a hidden lesion better, but by
# the probes three seeds cannot tell either second stage from the first. PMAE is ahead of all three,
# by a little. Two thirds of these images are of one class, so read the balanced accuracy too.
#
# Each method chose one setting among three, by the linear probe on validation with the first seed.
# Every run also chooses there between the [CLS] token and the mean of the patch tokens.

# %% tags=["remove-input"]
chapter.tuning("two_stages", PATCHES, OBJECTS, PMAE)

# %% [markdown]
# These are the first seed's paintings, where grey squares are hidden. The book's records hold
# pictures of synthetic images alone.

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
# Half is best here too, and hiding more does harm. With every object hidden, only the background is
# left to predict them from, and the encoder ends up worse than the first stage left it. All four
# rows are below the usual second stage, which hides fewer patches.
#
# The objects take only a part of the hidden patches, and random ones make up the rest:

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
# Here the mix is not best. Boxes lead on the probe with few labels and on the partner, and they
# lose little detail. Outlines come last on both, as the paper expects.
#
# To measure the cheating, a small network learns to name the hidden object's shape from the mask
# alone. It is told which patches are hidden, and sees no pixel. The table has its accuracy in
# percent, with our patches and with finer ones, nearer to the paper's 14×14. A better reader could
# only score higher.

# %% tags=["remove-input"]
chapter.each("ablations", tables.leak_table)

# %% [markdown]
# An outline gives the shape away, and a box hardly does. The random patches that we add cover much
# of an outline on our coarse grid, and little of it on the finer one. So the leak is likely to
# matter more at the paper's size than at ours.
#
# That a mask tells the shape does not show that the model listens. So we also hide both large
# objects, which leaves only the mask to go by, and score the shape that the model paints.

# %% tags=["remove-input"]
chapter.each("ablations", tables.cheating_table)

# %% [markdown]
# Under squares every model is at chance, and under outlines every model is above it. That alone is
# no proof of cheating: only hidden patches are painted, so even a smudge takes the outline's form.
# Having seen this, we judge the claim by the stricter comparison within the first row. There,
# training by shape adds a few points to training by box.
#
# ### The terms of the loss
#
# The paper's table 12 finds both terms together best, on visual question answering.

# %% tags=["remove-input"]
terms = {arm.title: arm for arm in (design.MIM_ONLY, design.BALANCE_ONLY)}
chapter.ablation(terms | {"Both terms": OBJECTS})

# %% [markdown]
# The balance term does not help. The patch term alone does as well on the probes and better on the
# paintings, and the tuning above chose the smallest weight that it was offered. The object term
# alone never scores the background, and leaves the encoder no better than the first stage did. This
# speaks of [our definition of the term](../objects.md#the-loss), and of scenes whose objects differ
# less in size than those of photographs.
#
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
# The score for detail rises, but what the discriminator adds is a fine grain and not the objects'
# edges. The error is no lower, and the probes and the partner stay where they were.
#
# ### Two model sizes
#
# The paper's table 11 compares ViT-B with ViT-L. Our small encoder is half as wide as the usual
# one, so it has about a quarter of the weights. It takes the settings chosen for that one.

# %% tags=["remove-input"]
sizes = (design.SMALL_FIRST, design.SMALL_PATCHES, design.SMALL_OBJECTS, FIRST, PATCHES, OBJECTS)
chapter.ablation({arm.title: arm for arm in sizes})

# %% [markdown]
# Objects help at both sizes, and their lead over patches is larger for the small model. After
# objects, the two sizes are level with few labels, so we do not see the gain from size that the
# paper reports. In the paper's own table, objects lower the linear probe of the smaller model.
#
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
# Codes give bolder and rougher paintings, with a larger error: a bold guess that is wrong costs
# more than a blur, and the tokenizer adds an error of its own. What they teach depends much on the
# seed, as the large deviations show, so three seeds cannot rank them against pixels.
#
# ## Verdicts
#
# They follow [the rule of the first paper's](protocol.ipynb), and the epochs are those of one
# stage. The published figures are for other data and a far larger model, so only their order
# compares with ours.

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
