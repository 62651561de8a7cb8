# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Other bases: DCT, wavelets and a random basis
#
# Does it have to be PCA? PCA needs a dense matrix, which rules out large images. The paper names
# fixed bases as future work, and we try two: the discrete cosine transform (DCT) and Haar wavelets.
#
# We also add a control. A random orthonormal basis reaches across the whole picture too, and knows
# nothing of the data. If it does as well as PCA, then what matters is a global mask, and not the
# principal components.

# %% tags=["hide-cell"]
import pandas as pd
import seaborn as sns

from pmae_experiments.comparing import compare
from pmae_experiments.display import dashed, figure, look, picture, points, prose, table
from pmae_experiments.notebook import Parameters
from pmae_experiments.pictures import what_each_hides
from pmae_experiments.runs import runs

parameters = Parameters(globals(), own=["datasets", "ratios"])

# %% tags=["parameters", "protocol", "hide-cell"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those named below
preset = "reduced"
seeds = [0, 1, 2]
ratios = [0.1, 0.3, 0.5, 0.75, 0.9]  # every method that is tuned chooses among these

# %% tags=["remove-input"]
base, seeds = parameters.experiment(["cifar10", "pbc_blood"])

# %% [markdown]
# Each row has a mask that hides about 30% of this photograph, with the variances fitted to squares
# cut from [four photographs](../references.md).

# %%
bases = {"PCA": "pca", "DCT": "dct", "Haar": "wavelet", "Random": "random-basis"}
drawn = what_each_hides({title: (name, 1) for title, name in bases.items()}, 0.3)
picture(drawn, "A photograph's visible and hidden parts in each basis")

# %% [markdown]
# ## Results
#
# Every basis has the component target. The DCT and the wavelets take the ratio that was chosen for
# PCA, which favours PCA a little. A random basis spreads the variance evenly, so the same ratio means
# something else there, and it gets a sweep of its own.

# %%
PCA = "PMAE, component target"
cheap = base[1:] if parameters.ours else base  # without cifar10, which costs the most
random = {"A random basis": dict(masking="random-basis", target="components")}
parts = [(base, {PCA: dict(target="components")}), (cheap, random)]
sweep = pd.concat([runs(*part, ratio=ratios, tuning=True) for part in parts], ignore_index=True)
best = sweep.loc[sweep.groupby(["dataset", "method"], sort=False).linear_val.idxmax()]
fixed = {"DCT": dict(masking="dct"), "Haar wavelets": dict(masking="wavelet")}
final = pd.concat(
    [runs(best, seed=seeds), runs(best[best.method == PCA], fixed, seed=seeds)], ignore_index=True
)

style = look(final) | dict(height=2.3, aspect=1.65, facet_kws=dict(sharex=False), legend=False)
grid = sns.relplot(final, x="linear", y="method", col="panel", **style)
grid.map(dashed, "edges", vertical=True).set(ymargin=0.2)
grid.set_titles("{col_name}").set_axis_labels("Test accuracy, %", "")
figure("Each basis's linear-probe accuracy, with a point for each seed", final)

# %% [markdown]
# Each point is one seed. The dashed line is the linear probe on fixed Gabor features, which need no
# training.

# %%
table(gaps := compare(final, [*fixed, *random], PCA))

# %% tags=["remove-input"]
if parameters.ours:
    control = gaps.loc["pbc_blood", "A random basis"]
    of_fixed = gaps.drop(index="A random basis", level="method")
    assert control.low < 0 < control.high and (of_fixed.difference < 0).all()
    assert list(of_fixed.high < 0) == [False, False, True, True]
    prose(f"""
    With this small encoder, both fixed bases score below PCA, and on blood cells their intervals exclude zero. But a
    random basis matches PCA there, with a difference of {points(control)}. So these runs give no evidence that the
    components need to be the principal ones. [One run with four layers](scaling.ipynb#other-changes) has a random basis on
    CIFAR-10, and we have none at the paper's scale.
    """)
