# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Kernel PCA
#
# The paper's best figure comes from KMAE, which replaces PCA with kernel PCA (its table 8). Its text
# and its code mean [different things](../method.md#other-bases) by that, so we run both.
#
# - **In the code,** the kernel compares pixel coordinates. Its eigenvectors are images themselves,
#   so the mask is a linear one in another basis. We call this KMAE.
# - **In the text,** the kernel compares images. A coefficient is then a nonlinear function of the
#   image, and the way back to pixels has to be fitted. We call this KMAE as described.

# %% tags=["hide-cell"]
import pandas as pd
import seaborn as sns

from pmae_experiments.comparing import compare
from pmae_experiments.display import dashed, figure, look, picture, points, prose, table
from pmae_experiments.notebook import Parameters
from pmae_experiments.pictures import what_each_hides
from pmae_experiments.published import long_runs, published
from pmae_experiments.runs import runs

parameters = Parameters(
    globals(), own=["datasets", "ratios", "kernel_ratio", "gammas", "preimage_gammas"]
)

# %% tags=["parameters", "protocol", "hide-cell"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those named below
preset = "reduced"
seeds = [0, 1, 2]
ratios = [0.1, 0.3, 0.5, 0.75, 0.9]  # every method that is tuned chooses among these
kernel_ratio = 0.3  # the authors' own
gammas = [1, 4, 16]  # each grid has the authors' default and their printed value
preimage_gammas = [0.25, 1, 4]

# %% tags=["remove-input"]
base, seeds = parameters.experiment(["cifar10", "pbc_blood"])
if parameters.ours:
    theirs = (
        published().query("dataset == 'cifar10' and probe == 'linear'").set_index("method").accuracy
    )
    long = compare(long_runs(), "KMAE", "PMAE, component target")
    ours = (
        f"Ours differ by {points(long.iloc[0])}."
        if len(long)
        else "**We have not run KMAE at that scale.**"
    )
    prose(f"""
    After 800 epochs of CIFAR-10, the paper has {theirs["KMAE"]}% linear-probe accuracy for KMAE and
    {theirs["PMAE, component target"]}% for PMAE. {ours} This page has a small encoder with three seeds, and
    [another chapter](scaling.ipynb#other-changes) has one run with four layers.
    """)

# %% [markdown]
# ## What each hides
#
# Each row has a mask that hides about the same share of this photograph. The bases are fitted to
# squares cut from [four photographs](../references.md).

# %%
bases = {"PCA": ("pca", 1), "KMAE": ("kernel", 1), "KMAE as\ndescribed": ("kernel-preimage", 0.25)}
picture(what_each_hides(bases, float(kernel_ratio)), "A photograph's two parts in each basis")

# %% [markdown]
# ## Choosing the kernel's width
#
# The larger γ is, the nearer two things must be for the kernel to call them alike. As it shrinks,
# both forms come close to PCA. We give it as a multiple of scikit-learn's default, which is one over
# the length of the vectors compared, and which the authors' code uses. The paper prints 0.0003. On
# CIFAR-10 that is about 1 times the default over images, and 15 times the default over coordinates.
#
# All methods have the component target. The kernels have the authors' ratio and tune γ, and PCA
# tunes its ratio. The table has the linear probe's validation accuracy in percent.

# %%
kernel = dict(target="components", ratio=kernel_ratio)
cheap = base[1:] if parameters.ours else base  # without cifar10, which costs the most
described = {"KMAE as described": kernel | dict(masking="kernel-preimage")}
of_pca = runs(
    base, {"PMAE, component target": dict(target="components")}, ratio=ratios, tuning=True
)
of_code = runs(base, {"KMAE": kernel | dict(masking="kernel")}, gamma=gammas, tuning=True)
of_text = runs(cheap, described, gamma=preimage_gammas, tuning=True)

widths = pd.concat([of_code, of_text]).pivot_table("linear_val", ["dataset", "method"], "gamma")
table(widths.rename(columns="γ × {:g}".format))

# %% [markdown]
# The form in the text loses information: even with nothing hidden, the encoder gets the image's
# pre-image and not the image. This is the squared error of that round trip on validation images, in
# percent of their squared distance from the mean colour. The probes still get the true images.

# %%
of_text["error"] = [100 * record["objective"]["round_trip_error"] for record in of_text.record]
table(of_text.pivot_table("error", "dataset", "gamma").rename(columns="γ × {:g}".format))

# %% [markdown]
# ## Does the kernel help?

# %%
sweep = pd.concat([of_pca, of_code, of_text], ignore_index=True)
best = sweep.loc[sweep.groupby(["dataset", "method"], sort=False).linear_val.idxmax()]
final = runs(best, seed=seeds)

style = look(final) | dict(height=2.1, aspect=1.8, facet_kws=dict(sharex=False), legend=False)
grid = sns.relplot(final, x="linear", y="method", col="panel", **style)
grid.map(dashed, "edges", vertical=True).set(ymargin=0.3)
grid.set_titles("{col_name}").set_axis_labels("Test accuracy, %", "")
figure("Each basis's linear-probe accuracy, with a point for each seed", final)

# %% [markdown]
# Each point is one seed. The dashed line is the linear probe on fixed Gabor features, which need no
# training.

# %%
table(gaps := compare(final, ["KMAE", "KMAE as described"], "PMAE, component target"))

# %% tags=["remove-input"]
if parameters.ours:
    assert ((gaps.difference > 0) & (gaps.low < 0)).all()
    prose(f"""
    The kernels score {gaps.difference.min():.1f} to {gaps.difference.max():.1f} points above PCA, which is the published
    direction. Every interval includes zero, so these runs neither confirm the gain nor rule it out.
    """)
