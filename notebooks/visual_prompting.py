# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Context and visual prompting
#
# A random mask nearly always leaves a part of each object in view, and a model can paint the rest
# from that part. {cite:t}`zhong2025` argue that it therefore never learns how objects relate, and
# that hiding whole objects makes it. They show this by pictures. We score it, on synthetic images
# whose rules we know.
#
# A fixed judge reads each painting. It holds a template for each of the six shapes in each of the
# six colours, and names the one that matches best where the object belongs. It reads a faint
# painting as it does a strong one, so look at the pictures as well as the scores. It also misreads
# a few true images, which is why the tables score those too.
#
# Each model has had [a first stage](../objects.md#two-stages) with 75% of the patches hidden. The
# second stages start from it and take as many steps again, with patches or with objects.

# %% tags=["remove-cell"]
from myst_nb import glue

from pmae.notebook import Parameters, show
from pmae.paper.objects import tables
from pmae.paper.objects.chapter import StagedChapter

parameters = Parameters(globals())

# %% tags=["parameters", "remove-cell"]
dataset = "scenes"  # no other has rules to score by
preset = "objects-reduced"
seeds = [0, 1, 2]

# %% tags=["remove-cell"]
chapter = StagedChapter("visual_prompting", parameters.configs())

# %% [markdown]
# ## One object predicts another
#
# In `scenes`, the leader's partner has the same shape, the complementary colour, and the opposite
# place. We hide a square around the partner, which is the same for every shape, and ask each model
# to paint it. “Then patches” hides the share that its linear probe chose on validation. That is a
# low one, which asks little of context, so we add a second stage that goes on at 75%.

# %% tags=["remove-input"]
chapter.paintings("context", "context")

# %% tags=["remove-input"]
chapter.each("context", tables.context_table)
chapter.say("context", tables.exam_caption)

# %% [markdown]
# Random patches are enough to learn the rule for the colour. What objects add is the shape, and
# only in part: the paintings are blurs, in which the judge finds the right shape less than half of
# the time.
#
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

# %% tags=["remove-input"]
chapter.paintings("prompting", "prompting")

# %% tags=["remove-input"]
chapter.each("prompting", tables.prompting_table)
chapter.say("prompting", tables.exam_caption)

# %% [markdown]
# A model that copies a neighbouring cell gets one property right and never both, so the last column
# is the one that shows an analogy. After objects, the model draws it for almost every grid, and as
# well for held-out answers as for the others. After patches it paints a smudge, and more steps
# with patches do not help.
#
# The prompt's mask is close to those that the model with objects trained on, while random patches
# hardly ever hide a whole object of a grid. That is the paper's argument, and these grids are the
# best case for it.
#
# ## Verdicts

# %% tags=["remove-input"]
show(chapter.verdicts())

# %% tags=["remove-cell"]
glue("prompting_claims", chapter.verdicts(ours_too=False))
glue("prompting_tally", chapter.tally())

# %% [markdown]
# The paper prompts a model that was trained on photographs. Ours trained on grids with the very
# rule that the prompts use, so this shows that the rule is learnt, and not that it carries over.
