# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Hiding objects in photographs
#
# [Zhong et al.](https://arxiv.org/abs/2510.05674) take the public ViT-B MAE and train it further on
# photographs, hiding whole objects in place of random patches. We start from the same model, at the
# same 224 px. **It is the right model, and a small test:** a few epochs on 1,200 photographs.
#
# ## Our plan
#
# We fixed this before any run had a score. Every run takes the same steps in the same precision,
# and hides 60% of the patches.
#
# 1. Each method chooses its learning rate, and objects then choose λ₁, the weight of the object
#    loss. They choose by the linear probe's mean average precision on a tenth of the training images.
# 2. Patches and objects each run with three seeds, and three ablations of objects with one.
# 3. The held-out images are scored once.
#
# We predict that neither method moves a probe by more than a point from the checkpoint, and that
# objects lower the error of inpainting a hidden object.

# %% tags=["hide-cell"]
import pandas as pd

from pmae_experiments.comparing import compare
from pmae_experiments.display import picture, show, spread, table
from pmae_experiments.notebook import OBJECTS, Parameters
from pmae_experiments.pictures import inpaintings
from pmae_experiments.runs import runs

parameters = Parameters(globals(), own=["checkpoint", "learning_rates", "object_weights"])

# %% tags=["parameters", "hide-cell"]
dataset = "voc-objects"  # or any folder in COCO's layout, whose objects have categories
checkpoint = "facebook/vit-mae-base"
preset = "objects-paper"
epochs = 4
batch_size = 32
micro_batch = 16
seeds = [0, 1, 2]
learning_rates = [1e-5, 4e-5, 1.6e-4]
object_weights = [0.3, 1, 3]

# %%
base, seeds = parameters.experiment(
    [dataset], OBJECTS | dict(init_from=parameters.given()["checkpoint"])
)
START, PATCHES, OBJECT = "The checkpoint", "Then patches", "Then objects"
methods = {PATCHES: dict(masking="patch", ratio=0.6), OBJECT: {}}


def best_of(sweep):
    return sweep.loc[sweep.groupby("method", sort=False).linear_map_val.idxmax()]


rates = runs(base, methods, lr=learning_rates, pooling="auto", tuning=True)
patches, objects = (best_of(rates[rates.method == name]) for name in methods)
weights = runs(objects, object_weight=object_weights, tuning=True)
objects = best_of(weights)
ablations = {
    "Objects by outline": dict(mask_style="shape"),
    "Objects by box": dict(mask_style="box"),
    "No object loss": dict(object_weight=0),
}
# A learning rate this small leaves the checkpoint's weights as they are.
start = runs(base, {START: dict(lr=1e-30, epochs=1, pooling="auto", probes="all")})
final = [start, runs(pd.concat([patches, objects]), seed=seeds), runs(objects, ablations)]
final = runs(pd.concat(final), diagnose=["recognition", "hidden_object"])

tried = pd.concat([rates, weights]).drop_duplicates("training_key")
tried = tried.assign(rate=tried.lr.map("{:g}".format)).set_index(
    ["method", "rate", "object_weight"]
)
table(tried[["linear_map_val"]].set_axis(["Mean average precision on validation, %"], axis=1))

# %% [markdown]
# ## Linear probes
#
# One probe names the classes in an image, and is scored by mean average precision (mAP). The other
# names the commonest class in each patch, and is scored by mean intersection over union (mIoU).

# %%
PROBES = {"recognition_map": "mAP, %", "recognition_miou": "mIoU, %"}
unchanged = final[final.method == START].drop(columns="seed")
paired = unchanged.merge(pd.Series(seeds, name="seed"), how="cross")  # beside each seed
paired = pd.concat([paired, final[final.method != START]])


def differences(measures):
    """The scores, and then each comparison that the plan names."""
    table(final.groupby("method", sort=False)[list(measures)].agg(spread).rename(columns=measures))
    pairs = (list(methods), START), ([OBJECT], PATCHES), (list(ablations), OBJECT)
    for measure, title in measures.items():
        found = {f"Less: {b}": compare(paired, a, b, measure).drop(columns=b) for a, b in pairs}
        table(pd.concat(found, names=["Comparison"]).droplevel("dataset"), title)


differences(PROBES)
baselines = {"edges_map": "mAP of Gabor features", "untrained_map": "mAP of an untrained encoder"}
baselines |= {"recognition_background": "mIoU of answering background"}
table(unchanged[list(baselines)].rename(columns=baselines))

# %% [markdown]
# ## Inpainting a hidden object
#
# In each image we hide the largest object whose box covers 2% to 60% of the patches, and nothing
# else. The error is the root mean square over the object's pixels, out of 255. The object is
# recognised if a frozen ResNet-18, with a probe that was fitted to true objects, names its class in
# the inpainted box. The paper warns that an outline lets a model cheat, so we also hide the object
# by its outline, and measure what each model gains from that.

# %%
INPAINTING = {
    "box_error": "Error",
    "box_recognised": "Recognised, %",
    "gain_error": "Error saved by an outline",
    "gain_recognised": "Points gained from an outline",
}
differences({f"hidden_object_model_{name}": title for name, title in INPAINTING.items()})
blur = {f"hidden_object_blur_{name}": title for name, title in INPAINTING.items()}
table(unchanged[list(blur)].rename(columns=blur), "A blur of the surroundings, with no model")
limits = {"hidden_object_true": "The true object", "hidden_object_largest_class": "Largest class"}
table(unchanged[list(limits)].rename(columns=limits), "Recognised, %")

# %%
shown = final[(final.seed == seeds[0]) & final.method.isin([START, *methods])]
examples = inpaintings(runs(shown, diagnose=["examples"]), "examples")
show(picture(examples, "What each model inpaints in place of five hidden objects"))
