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
# A random mask nearly always leaves a part of each object in view, and a model can inpaint the rest
# from that part. [Zhong et al.](https://arxiv.org/abs/2510.05674) argue that it therefore never
# learns how objects relate, and that hiding whole objects makes it learn. They show this with
# pictures. We score it, on synthetic images whose rules we know.
#
# Template matching reads each result. It has a template for each of six shapes in each of six
# colours, and names the one that matches best where the object belongs. It reads a faint object as
# it does a strong one, so look at the pictures as well as the scores.
#
# Each model has had [a first stage](../objects.md#two-stages) with 75% of the patches hidden. The
# second stages start from it and take as many steps again, with patches or with objects.

# %% tags=["hide-cell"]
import pandas as pd

from pmae import PmaeError
from pmae_experiments.comparing import compare
from pmae_experiments.display import picture, prose, spread, table
from pmae_experiments.notebook import OBJECTS, Parameters
from pmae_experiments.pictures import inpaintings
from pmae_experiments.runs import runs

parameters = Parameters(globals(), own=["patch_ratios", "object_weights"])

# %% tags=["parameters", "hide-cell"]
dataset = "scenes"  # no other has rules to score by
preset = "objects-reduced"
seeds = [0, 1, 2]
patch_ratios = [0.45, 0.6, 0.75]
object_weights = [0.3, 1, 3]

# %% tags=["remove-input"]
if parameters.configs()[0].dataset != "scenes":
    raise PmaeError(
        "This chapter scores by the rules of scenes. Use object_masking for other images."
    )
(base,), seeds = parameters.experiment(["scenes"], OBJECTS)

# %% [markdown]
# ## One object predicts another
#
# A picture of `scenes` has two large objects with the same shape, complementary colours and opposite
# places. We hide a square around one, and ask each model to inpaint it. “Then patches” hides the
# share that its linear probe chose on validation. A low share asks little of context, so we add a
# second stage that goes on at 75%.

# %%
first = dict(masking="patch")
patches, objects = first | dict(after=first), dict(after=first)
tried = [
    runs(base, {"Then patches": patches}, ratio=patch_ratios, tuning=True),
    runs(base, {"Then objects": objects}, object_weight=object_weights, tuning=True),
]
best = pd.concat([sweep.nlargest(1, "linear_val") for sweep in tried])
untuned = {"First stage alone": first | dict(probes="all"), "Then 75% of the patches": patches}
final = pd.concat([runs(*part, seed=seeds) for part in [(base, untuned), (best, None)]])
final = runs(final, diagnose=["inpainting", "context"])
picture(inpaintings(final, "context"), "What each model inpaints in place of a hidden partner")

# %% [markdown]
# The grey square is hidden. A right answer has the shape of the large visible object, in the
# opposite colour. The table says how often each is right, in percent. A ± is the standard deviation
# over the seeds.


# %%
def marks(frame, rows):
    """Each method's scores, and then those of `rows`, which are the same for every model."""
    words = {"colour": "Colour", "shape": "Shape", "both": "Both"}
    (_, own), *rest = rows.items()
    found = frame.groupby("method", sort=False)[[f"{own}_{w}" for w in words]].agg(spread)
    for title, prefix in rest:
        found.loc[title] = [spread(frame[f"{prefix}_{w}"]) for w in words]
    return found.set_axis(words.values(), axis=1)


baselines = {"A plain grey square": "context_blank", "The true image": "context_true"}
table(marks(final, {"Models": "context_partner"} | baselines))
table(
    gaps := compare(
        final, ["Then patches", "Then 75% of the patches"], "Then objects", "context_partner_both"
    ),
    "Right in both colour and shape, %",
)

# %% tags=["remove-input"]
if parameters.ours:
    assert (gaps.high < 0).all() and final.context_partner_colour.min() > 90
    prose(f"""
    Every model learns the partner's colour. After a stage with objects, the shape is right too in
    {gaps["Then objects"].iloc[0]:.1f}% of the images, against at most {gaps.score.max():.1f}% after a stage with patches.
    """)

# %% [markdown]
# ## Following an example
#
# A prompt is a 2×2 grid. Its top row is an example, which gives an object a new colour or a new
# shape. The bottom row has a query, and the model inpaints the hidden fourth cell: the query, changed
# in the same way.
#
# The models train on whole grids, with no labels and no cell singled out. Both second stages hide
# 60% of the patches, and neither is tuned. The one with objects hides one object at a time, since
# any three cells decide the fourth. Each shape has one colour in which no training grid shows it.
# The answers that we score are such pairs, so a model cannot recall them.

# %%
methods = {
    "First stage alone": first,
    "Then patches": patches | dict(ratio=0.6),
    "Then objects": objects | dict(object_ratio=0.25),
}
whole = base.replace(dataset="grids", crop_area=1.0)  # a crop would cut the grid
answers = runs(whole, methods, seed=seeds, diagnose=["prompting"])
picture(inpaintings(answers, "prompting"), "What each model answers to five prompts")

# %%
rows = {
    "Models": "painted",
    "Copying the example": "copy_example",
    "Copying the query": "copy_query",
    "The true image": "true",
}
table(marks(answers, {title: f"prompting_held_out_{name}" for title, name in rows.items()}))

# %% [markdown]
# A model that copies a neighbouring cell gets one property right and never both, so only the last
# column shows an analogy.

# %% tags=["remove-input"]
if parameters.ours:
    gap = compare(answers, "Then objects", "Then patches", "prompting_held_out_painted_both").iloc[
        0
    ]
    assert gap.low > 50
    prose(f"""
    After objects, the model answers {gap.score:.1f}% of the prompts rightly, and after patches {gap["Then patches"]:.1f}%.
    These grids are the best case for the paper's argument: the prompt's mask is close to those that the model with objects
    trained on, while random patches hardly ever hide a whole object. The paper prompts a model that was trained on
    photographs. Ours trained on the very rule that the prompts use, so this shows that the rule is learnt, and not that it
    carries over.
    """)
