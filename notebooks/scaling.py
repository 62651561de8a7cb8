# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does PMAE overtake MAE with scale?
#
# ## The plan
#
# This plan was fixed before the first score was in.
#
# MAE is set against PMAE with the component target, both as the paper defines them: one mask for a
# batch, no edge map and no dropped patches. Both keep the optimiser of the preset `reduced`, get a
# decoder of one layer of width 128, and train in fp32.
#
# Each method's ratio is chosen once, with seed 0, at 4 layers of width 192 and 10 epochs of
# `cifar10`, by the logistic probe on [CLS] on validation. The candidates are the authors' best
# ratio and the next two towards the middle: 0.8, 0.75 and 0.6 for MAE, and 0.1, 0.2 and 0.3 for
# PMAE. Nothing else is tuned, whichever method leads.
#
# | Step | Data | Encoder | Epochs | Seeds | What changes |
# |---|---|---|---|---|---|
# | 1 | `cifar10` | 12×192 | 30 | 3 | The paper's encoder |
# | 2 | `cifar10` | 4×192 | 10, 30, 90 | 1, 3, 1 | Length |
# | 3 | `cifar10` | 2×96 | 30 | 1 | Size |
# | 4 | `pbc_blood` | 12×192 | 100 | 1 | Data |
# | 5 | `cifar10` | 4×192 | 30 | 1 | PMAE's target, basis and masks |
# | 6 | `cifar10` | 4×192 | 30 | 1 | A decoder of 4 layers; the paper's AdamW |
#
# The lead is PMAE's test accuracy less MAE's, by the logistic probe on [CLS]. The mean of the
# tokens and the paper's SGD probe are reported beside it. A claim's verdict comes from the largest
# scale at which it has three seeds.
