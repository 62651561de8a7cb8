# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The cost of training
#
# This page times whole training steps: fetching, cropping, masking, the model forward and backward,
# and the optimiser. It sets them against two yardsticks.
#
# - **The peer** is PMAE built from `transformers`' `ViTMAEForPreTraining` and a torchvision
#   DataLoader, with the model of the preset `released`. The authors' code is made of the same parts
#   and runs in fp32. This is our own assembly of them, and not their code. The tuned peer has eager
#   attention, and bf16 where the hardware has it.
# - **The ceiling** is the speed of one large matrix product, at the size that suits the machine.
#   A step's share of it counts the model's own products alone, so time spent on the basis, the Gabor
#   features or Muon lowers the share.
#
# All take turns in one process, round after round, so that a slow spell of the machine hits them
# alike. A ratio is taken within each round, and the tables give the median. A speed is that
# ratio times the peer's median speed. This page shows stored
# timings, and [the manual](../manual/gpu.md) has what is known of an H100. Either of these commands
# times your own machine, and the first needs no Jupyter:
#
# ```bash
# python notebooks/cost.py device=auto compiled=false
# papermill notebooks/cost.ipynb out.ipynb -p measure true
# ```

# %% tags=["hide-cell"]
import pandas as pd
import seaborn as sns

from pmae_experiments.cost import benchmark
from pmae_experiments.display import figure, table
from pmae_experiments.notebook import Parameters, project_store
from pmae_experiments.paths import project_data

parameters = Parameters(globals(), own=["measure", "rounds", "compiled"])

# %% tags=["parameters", "hide-cell"]
dataset = "cifar10"
preset = None  # "smoke" shrinks every model, to show that the timing runs
device = None
measure = None  # unset, the script measures, and so does a notebook with other settings
rounds = 7
compiled = None  # also time compiled steps, which takes minutes to prepare; unset, all but smoke

# %% tags=["hide-input"]
(config,) = parameters.configs()
timing = benchmark.Timing.of(measure=measure, rounds=rounds, compiled=compiled)
stored = benchmark.obtain(
    config, timing, project_store(), project_data("benchmarks"), parameters.scripted
)
records = {"{hardware}, {precision}".format(**r["environment"]): r for r in stored}


def per_second(record, what):
    """A row for each round, and a column for each thing that was timed."""
    return pd.DataFrame(
        {n: c[what] / pd.Series(c["seconds"]) for n, c in record["contenders"].items()}
    )


def fastest(frame, like):
    return frame[frame.filter(like=like).median().idxmax()]


for machine, record in records.items():
    images, flops = per_second(record, "images"), per_second(record, "flops")
    steps = images.columns[~images.columns.str.contains("product|patch|inputs")]
    speeds = {
        "Images a second": images.div(images.peer, axis=0) * images.peer.median(),
        "Times the peer's speed": images.div(images.peer, axis=0),
        "Share of the ceiling, %": 100 * flops.div(fastest(flops, "product"), axis=0),
    }
    table(
        pd.DataFrame({title: frame[steps].median() for title, frame in speeds.items()}).rename_axis(
            machine
        ),
        digits=2,
    )

# %% [markdown]
# The rows are named for their presets. `released` is the very model that the peer trains, so those
# rows compare code with code. `best` is [a much smaller model](recipe.ipynb), so its speed comes
# from fewer FLOPs. `light` is `paper` with a decoder of two layers in place of eight.
#
# ## Against our targets
#
# We set these targets before measuring.

# %% tags=["hide-input"]
for machine, record in records.items():
    images, flops = per_second(record, "images"), per_second(record, "flops")
    bf16 = record["environment"]["precision"] == "bf16"
    if record["environment"]["device"] == "cpu":
        ours = fastest(images, "released")
        targets = {
            "released over the peer in fp32": (ours / images.peer, 3.5 if bf16 else 1.2),
            "released over the peer at its best": (
                ours / fastest(images, "peer"),
                1.25 if bf16 else 1.2,
            ),
            "best over the peer in fp32": (
                fastest(images, "best") / images.peer,
                15 if bf16 else 5,
            ),
        }
        for name in ("released", "light", "paper", "best"):
            targets[f"{name}: share of the ceiling"] = (
                fastest(flops, name) / fastest(flops, "product"),
                0.65,
            )
    else:
        targets = {
            "paper: steps in 3.5 ms": (
                0.0035 / pd.Series(record["contenders"]["paper"]["seconds"]),
                1,
            ),
            "paper over the peer at its best": (
                images.paper / fastest(images, "transformers"),
                2.5,
            ),
        }
    targets["light: share of a step after cropping and masking"] = (
        1 - images.light / images["light inputs"],
        0.85,
    )
    found = pd.DataFrame(
        {name: {"Median": x.median(), "Target": aim} for name, (x, aim) in targets.items()}
    ).T
    found["Outcome"] = (found.Median >= found.Target).map({True: "met", False: "missed"})
    table(found.rename_axis(machine), digits=3)

# %% [markdown]
# ## Where the time goes
#
# These are the percentages of an uncompiled step, by PyTorch's profiler.

# %% tags=["hide-input"]
GROUPS = {  # the first of these that an operator's name contains decides its group
    "bmm": "Batched products: Muon, crops, plain attention",
    "mm": "Matrix products",
    "attention": "Fused attention",
    "gelu": "GELU",
    "layer_norm": "Layer norm",
    "DataLoader": "DataLoader",
    "": "All else: copies, sums, AdamW, the loss",
}
for machine, record in records.items():
    shares = 100 * pd.DataFrame(record["profiles"])
    grouped = shares.groupby(
        lambda name: next(GROUPS[word] for word in GROUPS if word in name)
    ).sum()
    table(grouped.sort_values("peer", ascending=False).rename_axis(machine), digits=0)

# %% [markdown]
# The peer and `released` do the same matrix products. In fp32 on a CPU, all that there is to win is
# in the other rows. `best` has so few FLOPs in its model that the fixed costs of a step weigh more.
#
# On a CPU the peer gets two favours. It has the fused AdamW that we use, and it shares our setting
# that makes the allocator keep freed memory. Its DataLoader has no workers there, since they would
# take cores from the step.
#
# ## MAE against PMAE
#
# An MAE's encoder skips the hidden patches, so it gets cheaper as the ratio rises. PMAE's encoder
# sees every patch, and the change of basis comes on top. These hours are worked out from the fastest round
# of the preset `paper`. The authors' figure 9 has about 5 hours for PMAE on a Quadro RTX 6000.

# %% tags=["hide-input"]
for machine, record in records.items():
    speed = per_second(record, "images").max().filter(regex="^patch|^paper$")
    names = [
        f"MAE, {float(name[6:]):.0%} hidden" if "patch" in name else "PMAE" for name in speed.index
    ]
    axes = sns.barplot(x=(800 * 50_000 / 3600 / speed).to_numpy(), y=names, color="0.55")
    axes.set(xlabel="Hours for 800 epochs of CIFAR-10", title=machine)
    axes.figure.set_size_inches(5, 2.4)
    figure("The training time of MAE at five ratios, and of PMAE")

# %% [markdown]
# So a comparison at equal epochs gives PMAE more compute than MAE. [Our own recipe](recipe.ipynb)
# compares them at equal time. [Going faster and larger](../manual/scale.md) has the cost of fitting
# a basis, and the ways to use more hardware.
