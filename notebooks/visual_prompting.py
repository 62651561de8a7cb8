# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Context and visual prompting

# %% tags=["remove-input"]
from pmae_experiments.display import Answer

answer = Answer()

# %% [markdown]
# A random mask nearly always leaves a part of each object in view, and a model can paint the rest
# from that part. {cite:t}`zhong2025` argue that it therefore never learns how objects relate, and
# that hiding whole objects makes it. They show this by pictures. We score it, on synthetic images
# whose rules we know.
#
# Template matching reads each painting. It has a template for each of the six shapes in each of the
# six colours, and names the one that matches best where the object belongs. It reads a faint
# painting as it does a strong one, so look at the pictures as well as the scores. It also misreads
# a few true images, which is why the tables score those too.
#
# Each model has had [a first stage](../objects.md#two-stages) with 75% of the patches hidden. The
# second stages start from it and take as many steps again, with patches or with objects.

# %% tags=["design", "hide-cell"]
from pmae_experiments.claims import Claim
from pmae_experiments.design import Arm
from pmae_experiments.display import frame, paragraph
from pmae_experiments.findings import lead
from pmae_experiments.forest import forest
from pmae_experiments.notebook import Parameters, project_store
from pmae_experiments.objects import pages
from pmae_experiments.objects.claims import marked
from pmae_experiments.objects.design import ObjectExperiment
from pmae_experiments.pages import verdicts
from pmae_experiments.results import Results
from pmae_experiments.running import require_scenes
from pmae_experiments.tables import objects as tables

parameters = Parameters(globals(), own=["patch_ratios", "object_weights"])

# %% tags=["parameters"]
dataset = "scenes"  # no other has rules to score by
preset = "objects-reduced"
seeds = [0, 1, 2]
patch_ratios = [0.45, 0.6, 0.75]
object_weights = [0.3, 1, 3]

# %% [markdown]
# ## One object predicts another
#
# A picture of `scenes` has two large objects, the *leader* and its *partner*. They have the same
# shape, complementary colours and opposite places.
# We hide a square around the partner, which is the same for every shape, and ask each model
# to paint it. “Then patches” hides the share that its linear probe chose on validation. If that is
# a low one, it asks little of context, so we add a second stage that goes on at 75%.

# %% tags=["design"]
configs, store = parameters.configs(), project_store()
require_scenes(configs)
patches = dict(masking="patch")
FIRST = Arm("The first stage alone", patches | dict(probes="all"))
PATCHES = Arm("Then patches", patches, "ratio", patch_ratios, after=FIRST)
MANY_PATCHES = Arm("Then 75% of the patches", patches, after=FIRST)
OBJECTS = Arm("Then objects", {}, "object_weight", object_weights, after=FIRST)
arms = [FIRST, PATCHES, MANY_PATCHES, OBJECTS]
experiment = ObjectExperiment(arms, ["scenes"], needs="scenes", few_labels=False)
context = Results("visual_prompting", experiment, configs, store=store)

# %% tags=["run"]
sweep = context.sweep()  # a DataFrame; it trains what has no record
best = sweep.loc[sweep.groupby("arm", sort=False).linear_val.idxmax()]
final = context.final(best)  # another: a row for each arm and seed, scored on test
frame(best)

# %%
pages.paintings(context, "context")

# %%
pages.each(context, tables.context_table)
pages.say(context, tables.paintings_caption)

# %%
said = []
for mark in ("colour", "shape"):
    ours, theirs = (marked(arm, "context", "partner", mark) for arm in (OBJECTS, MANY_PATCHES))
    said.append(lead(context, f"In {mark}, the stage with objects", ours, "75% patches", theirs))
paragraph(*said)

# %% [markdown]
# ## Following an example
#
# A prompt is a 2×2 grid. Its top row is an example, which gives an object a new colour or a new
# shape. The bottom row has a query, and the model paints the hidden fourth cell: the query, changed
# in the same way. So the answer takes one property from the example and keeps the query's other
# one, and only the example tells which is which.
#
# The models train on whole grids, with no labels and no cell singled out. Both second stages hide
# 60% of the patches, and neither is tuned. The one with objects hides one object at a time, since
# any three cells decide the fourth.
#
# Each shape has one colour in which no training grid shows it. The answers below are such pairs, so
# a model cannot paint them from memory.

# %% tags=["design"]
whole = dict(crop_area=1.0)  # a crop would cut the grid
GRID_FIRST = Arm("The first stage alone", whole | patches)
GRID_PATCHES = Arm("Then patches", whole | patches | dict(ratio=0.6), after=GRID_FIRST)
GRID_OBJECTS = Arm("Then objects", whole | dict(object_ratio=0.25), after=GRID_FIRST)
experiment = ObjectExperiment([GRID_FIRST, GRID_PATCHES, GRID_OBJECTS], ["grids"], needs="scenes")
prompting = Results("visual_prompting", experiment, configs, store=store)

# %% tags=["run"]
answers = prompting.final()

# %%
pages.paintings(prompting, "prompting")

# %%
pages.each(prompting, tables.prompting_table)
pages.say(prompting, tables.paintings_caption)

# %% [markdown]
# A model that copies a neighbouring cell gets one property right and never both, so the last column
# is the one that shows an analogy.
#
# The prompt's mask is close to those that the model with objects trained on, while random patches
# hardly ever hide a whole object of a grid. That is the paper's argument, and these grids are the
# best case for it.
#
# ## Verdicts

# %% tags=["design"]
partner, held_out = ("context", "partner", "both"), ("prompting", "held_out", "painted")
context.claims = [
    Claim(
        "After objects, a model paints the right partner more often than after patches",
        "appendix C",
        marked(OBJECTS, *partner),
        marked(PATCHES, *partner),
    ),
    Claim(
        "It does so against 75% of the patches too",
        None,
        marked(OBJECTS, *partner),
        marked(MANY_PATCHES, *partner),
    ),
]
prompting.claims = [
    Claim(
        "After objects, a held-out answer has the right colour more often than after patches",
        "figure 7",
        marked(GRID_OBJECTS, *held_out, "colour"),
        marked(GRID_PATCHES, *held_out, "colour"),
    ),
    Claim(
        "It has the right shape more often too",
        "appendix C",
        marked(GRID_OBJECTS, *held_out, "shape"),
        marked(GRID_PATCHES, *held_out, "shape"),
    ),
]

# %%
verdicts(context, prompting)

# %% tags=["remove-cell"]
from myst_nb import glue

glue("prompting_forest", forest("Objects: context", context, prompting))

# %% [markdown]
# The paper prompts a model that was trained on photographs. Ours trained on grids with the very
# rule that the prompts use, so this shows that the rule is learnt, and not that it carries over.

# %% [markdown]
# ## Answer

# %%
claim = context.claims[0]
right = [marked(arm, *held_out, "both") for arm in (GRID_OBJECTS, GRID_PATCHES)]
subject = "In painting a hidden object from its partner, training with objects"
found = [
    lead(context, subject, claim.higher, "training with patches", claim.lower),
    lead(prompting, "In following a visual prompt, it", right[0], "patches", right[1]),
]
glue("prompting_answer", paragraph(*found), display=False)
answer(*found)
