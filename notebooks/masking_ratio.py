# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How much to hide

# %% tags=["remove-input"]
from pmae_experiments.display import Answer

answer = Answer()

# %% [markdown]
# MAE's ratio is a share of the patches, and PMAE's a share of the variance. The paper finds that
# MAE's best ratio differs from one data set to the next, and that PMAE does best at 10% to 20% on
# all of them. This chapter repeats its figures 5, 6 (right) and 10. All scores in its plots are on
# validation, since these are the runs from which the oracle ratios are chosen.

# %% tags=["design", "hide-cell"]
from pmae_experiments import findings, pages
from pmae_experiments.claims import Claim, mean_at, spread
from pmae_experiments.design import Arm, Experiment
from pmae_experiments.display import frame, table
from pmae_experiments.notebook import Parameters
from pmae_experiments.plots.components import by_ratio, really_hidden
from pmae_experiments.results import Results
from pmae_experiments.tables.components import sensitivity_table

parameters = Parameters(globals(), own=["datasets", "ratios"])

# %% tags=["parameters", "protocol"]
dataset = None  # one name or path
datasets = None  # or several; with neither, those of the experiment below
preset = "reduced"
seeds = [0, 1, 2]
ratios = [0.1, 0.3, 0.5, 0.75, 0.9]  # one grid for every arm that is tuned

# %% tags=["design"]
configs = parameters.configs()
MAE_STANDARD = Arm("MAE, standard", dict(masking="patch", ratio=0.75), curve=True)
MAE = Arm("MAE, oracle", dict(masking="patch"), "ratio", ratios, curve=True)
PMAE = Arm("PMAE, oracle", dict(masking="pca"), "ratio", ratios, curve=True)
PMAE_EACH = Arm("PMAE, a mask for each image", dict(mask_per="image"), ratio_of=PMAE, curve=True)
arms = [MAE_STANDARD, MAE, PMAE, PMAE_EACH]
experiment = Experiment(arms, datasets=["cifar10", "pbc_blood", "ham10000"], swept=[MAE, PMAE])
results = Results("masking_ratio", experiment, configs, datasets)

# %% [markdown]
# Each tuned arm takes its best value on validation, with the first seed. The `swept` arms
# run their whole grid with the other seeds too, which `results.sweep(every_seed=True)` lists.

# %% tags=["run"]
sweep = results.sweep()  # a DataFrame; it trains what has no record
best = sweep.loc[sweep.groupby(["dataset", "arm"], sort=False).linear_val.idxmax()]
final = results.final(best)  # another: a row for each arm and seed, scored on test
frame(best)

# %%
pages.figure(results, by_ratio, "Accuracy against the masking ratio")

# %% [markdown]
# A band is the standard deviation over the seeds, where a sweep has several. The first seed alone
# makes the choice. The mask for each image is run at PMAE's chosen ratio only, and its point is
# the mean of all its seeds.

# %%
pages.tuning(results, *experiment.swept)

# %% [markdown]
# The authors' own best ratios are in their code. They chose them on the split that they report.

# %%
pages.ratios(results)

# %% [markdown]
# ## Sensitivity
#
# A method that hardly minds its ratio saves its user the sweep. But so does one that learns nothing
# at any ratio, so read the spread together with the mean.

# %%
table(sensitivity_table(results.studies))

# %% [markdown]
# ## What is really hidden
#
# PMAE's ratio is an upper limit. A mask [stops short](../method.md#drawing-a-mask) of the first
# component that would take it over the ratio, and the first few components hold much of the
# variance. So a mask may hide far less than was asked for. It hides more only when the very first
# component of the shuffle is too large by itself. The paper does not report this share.

# %%
pages.figure(results, really_hidden, "The share of the variance that masks hid at each ratio")

# %% [markdown]
# ## Verdicts
#
# The paper shows these results in plots alone, so two of the claims have no published figure here.

# %% tags=["design"]
low, high = mean_at(PMAE, low=True), mean_at(PMAE, low=False)
results.claims = [
    Claim("MAE's best ratio beats the standard 75%", "figure 5", MAE, MAE_STANDARD),
    Claim(
        "PMAE does better at a ratio up to 20% than at the higher ones, on average",
        "figures 5 and 10",
        low,
        high,
    ),
    Claim(
        "MAE's accuracy has a larger standard deviation over the ratios than PMAE's",
        "figure 6",
        spread(MAE),
        spread(PMAE),
    ),
]

# %%
pages.verdicts(results)

# %% [markdown]
# ## At the paper's scale
#
# These are the paper's linear accuracies, in the cells that we have not run.

# %%
pages.not_run(results)

# %% [markdown]
# This fills one column, given a GPU. For another, name `tinyimagenet`, `dermamnist`, `bloodmnist`
# or `pathmnist`. The grid has each of the authors' best ratios.
#
# ```bash
# papermill notebooks/masking_ratio.ipynb out.ipynb -p preset paper -p dataset cifar10 \
#     -p ratios "[0.1, 0.2, 0.3, 0.6, 0.75, 0.8, 0.9]"
# ```

# %% [markdown]
# ## Answer

# %%
answer(
    findings.chosen_ratios(results, MAE, PMAE),
    findings.lead(results, "PMAE at up to 20%", low, "its mean at higher ratios", high),
    findings.lead(results, "On test, MAE's best ratio", MAE, "the standard 75%", MAE_STANDARD),
)
