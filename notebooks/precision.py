# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does the precision matter?
#
# A run trains in bf16 where its machine has that in hardware, and otherwise in fp32. Our records
# come from both kinds of machine. Here PMAE with the component target is trained in each precision,
# with the same seeds.

# %% tags=["hide-cell"]
import pandas as pd

from pmae_experiments.comparing import compare
from pmae_experiments.display import WORDS, points, prose, table
from pmae_experiments.notebook import COMPONENTS, Parameters
from pmae_experiments.runs import runs

parameters = Parameters(globals())

# %% tags=["parameters", "hide-cell"]
dataset = "pbc_blood"
preset = "reduced"
ratio = 0.3
seeds = [0, 1, 2]

# %%
base = [
    c.replace(**COMPONENTS | dict(target="components", ratio=c.ratio)) for c in parameters.configs()
]
final = runs(base, {name: dict(precision=name) for name in ("bf16", "fp32")})
final["finetune"] = runs(final, finetune=True).finetune
measures = ["linear", "linear_sgd", "mlp", "knn", "finetune"]
gaps = pd.concat([compare(final, "bf16", "fp32", m) for m in measures])
gaps.index = pd.Index([WORDS[m] for m in measures], name="Test accuracy, %")
table(gaps.rename(columns={"score": "bf16"}).drop(columns="over"))

# %% [markdown]
# The two precisions may have run on different machines, so a difference includes whatever else a
# machine changes.

# %% tags=["remove-input"]
if parameters.ours:
    assert ((gaps.low < 0) & (gaps.high > 0)).all()
    prose(f"""
    We find no effect of the precision. Training again in bf16 moves a single run about as a new seed would, and moves the
    linear probe by {points(gaps.iloc[0])} on average. Where a comparison in this book mixes precisions, its table says so.
    """)
