# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does PMAE win by another measure?
#
# MAE is ahead of PMAE by [every probe on the last layer](paper_scale.ipynb). But such a probe is
# only one way to judge an encoder, so this chapter gives PMAE four more chances, with the same
# 800-epoch encoders. We wrote the predictions before any of these had a score.
#
# | Question | Our prediction |
# |---|---|
# | Is PMAE better after fine-tuning, as the paper reports? | MAE stays ahead, by less than 3 points |
# | Are PMAE's best features in an earlier layer? | They are, by 2 points or more, and remain below MAE's |
# | Is PMAE better with few labels? | No, with any number of labels |
# | Does PMAE draw more on the components of low variance? | Yes: it loses less than MAE without the leading components, and more without the rest |

# %% tags=["hide-cell"]
from dataclasses import replace

from pmae_experiments.notebook import Parameters
from pmae_experiments.runs import SHORT_FINETUNING, runs

parameters = Parameters(globals())

# %% tags=["parameters", "hide-cell"]
dataset = "cifar10"
preset = "paper"
seeds = [0]

# %%
(base,), seeds = parameters.experiment([dataset])
COMPONENTS, PIXELS = "PMAE, component target", "PMAE, pixel target"
methods = {
    "MAE": dict(masking="patch", ratio=0.8),
    COMPONENTS: dict(target="components", ratio=0.1),
    PIXELS: dict(target="pixels", ratio=0.1),
}
encoders = runs(base, methods, seed=seeds, probes="linear", diagnose=["layers", "labels"])
spectra = runs(encoders, diagnose=["spectrum"])
recipe = replace(SHORT_FINETUNING, epochs=20)
tuned = runs(encoders[encoders.method != PIXELS], finetune=recipe)
scratch = runs(encoders[encoders.method == "MAE"], finetune=recipe, from_scratch=True)
