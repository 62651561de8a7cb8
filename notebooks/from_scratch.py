# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # PMAE from scratch
#
# A masked autoencoder learns by restoring what was hidden from it. MAE hides patches. PMAE
# ([Bizeul et al.](https://arxiv.org/abs/2502.06314)) hides principal components, each of which reaches across the whole picture.
# This page builds all of it in plain PyTorch and timm, trains it briefly on our synthetic
# `scenes`, and checks its loss against the package's. [The method](../method.md) has the equations.

# %% tags=["hide-cell"]
import timm
import torch
import torch.nn.functional as F
from torch import nn

from pmae import Config
from pmae.bases import PCA
from pmae.data import load_dataset
from pmae.data.batches import Batch
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.objectives import ComponentMasking
from pmae.results.pictures import displayable
from pmae.results.plots.style import image_grid
from pmae_experiments.display import paragraph, picture
from pmae_experiments.notebook import Parameters

parameters = Parameters(globals(), own=["steps"])

# %% tags=["parameters"]
ratio = 0.2  # the share of the variance to hide
steps = 200
seed = 0

# %% [markdown]
# ## The components
#
# Each image is a row of 3,072 values. The singular vectors of those rows are the principal
# components, and each holds a share of the variance.

# %%
(config,) = parameters.configs()
torch.manual_seed(config.seed)
data = load_dataset(Config(dataset="scenes", image_size=32)).limited(1000)
pixels = torch.from_numpy(data.images[data.splits["train"]]).permute(0, 3, 1, 2) / 255
std, mean = torch.std_mean(pixels, dim=(0, 2, 3), keepdim=True, correction=0)
images = (pixels - mean) / std  # [N, 3, 32, 32]

rows = images.flatten(1)
_, singular, vectors = torch.linalg.svd(rows - rows.mean(dim=0), full_matrices=False)
vectors, shares = vectors[:-1], (singular**2 / (singular**2).sum())[:-1]  # N images have N - 1

# %% [markdown]
# ## The mask
#
# Shuffle the components, and hide as many as fit into the ratio. What is left is the visible image.


# %%
def draw_mask():
    order = torch.randperm(len(shares))
    count = max(1, int((shares[order].cumsum(dim=0) <= config.ratio).sum()))
    return torch.zeros(len(shares), dtype=torch.bool).index_fill(0, order[:count], True)


def split(images, hidden):
    coefficients = images.flatten(1) @ vectors[hidden].T
    return images - (coefficients @ vectors[hidden]).view(images.shape), coefficients


# %% [markdown]
# ## The model
#
# A ViT reads all 16 patches of the visible image. A small decoder turns each token back into a
# patch of 8×8 pixels.


# %%
class Autoencoder(nn.Module):
    def __init__(self, width=96, decoder_width=48):
        super().__init__()
        shape = dict(img_size=32, patch_size=8, embed_dim=width, depth=2, num_heads=3)
        self.encoder = timm.models.VisionTransformer(**shape, num_classes=0)
        self.embed = nn.Linear(width, decoder_width)
        self.positions = nn.Parameter(0.02 * torch.randn(1, 1 + 16, decoder_width))
        self.blocks = nn.Sequential(
            timm.models.vision_transformer.Block(
                decoder_width, 3, qkv_bias=True, norm_layer=timm.layers.LayerNorm
            )
        )
        self.norm = timm.layers.LayerNorm(decoder_width)
        self.predict = nn.Linear(decoder_width, 8 * 8 * 3)

    def forward(self, images):
        tokens = self.embed(self.encoder.forward_features(images)) + self.positions
        patches = self.predict(self.norm(self.blocks(tokens))[:, 1:])  # without [CLS]
        return patches.view(-1, 4, 4, 8, 8, 3).permute(0, 5, 1, 3, 2, 4).reshape(images.shape)


# %% [markdown]
# ## The loss, and training
#
# The loss compares the hidden coefficients of the prediction with the true ones. This is the
# paper's Eq. A.1, which we call the component target.


# %%
def loss(model, images, hidden):
    visible, coefficients = split(images, hidden)
    predicted = model(visible).flatten(1) @ vectors[hidden].T
    return F.mse_loss(predicted, coefficients, reduction="sum") / images.numel()


model, mask = Autoencoder(), draw_mask()
before = loss(model, images, mask).item()
optimiser = torch.optim.AdamW(model.parameters(), lr=2e-3)
for _ in range(int(steps)):
    loss(model, images[torch.randint(len(images), (64,))], draw_mask()).backward()
    optimiser.step()
    optimiser.zero_grad()
after = loss(model.requires_grad_(False), images, mask).item()
paragraph(f"Under one fixed mask, the loss on these images went from {before:.4f} to {after:.4f}.")

# %% tags=["hide-input"]
visible, _ = split(images[:6], mask)
restored = visible + model(visible) - split(model(visible), mask)[0]
parts = dict(Image=images[:6], Visible=visible, Hidden=images[:6] - visible, Restored=restored)
grid = image_grid({name: displayable(part * std + mean) for name, part in parts.items()})
picture(grid, "Six scenes, their visible and hidden parts, and what the model restores")

# %% [markdown]
# That is the whole method. So few steps restore little, and a real run also crops and flips its
# images, and warms up and lowers its learning rate.
#
# ## Is it what the package computes?
#
# The package normalises the same images and fits its own basis, by another solver, so it must find
# our shares. Components of nearly equal variance may come out mixed, so it then takes our vectors.
# Given our weights and our mask too, it must find our loss.

# %%
train = Subset(data, data.splits["train"], Preprocessing.fit(data), torch.device("cpu"))
basis = PCA.fit(train)
torch.testing.assert_close(basis.shares, shares, rtol=1e-2, atol=1e-6)
basis.vectors = vectors
shape = dict(image_size=32, width=96, depth=2, decoder_width=48, decoder_depth=1)
objective = ComponentMasking(Config(preset="paper", target="components", **shape), 3, basis)
objective.model.encoder.load_state_dict(model.encoder.state_dict())
objective.model.encoder.cls_token.data += model.encoder.pos_embed[:, :1]  # it has none for [CLS]
decoder = objective.model.decoder
decoder.load_state_dict(model.state_dict(), strict=False)  # all but its mask token, which is unused
decoder.positions = model.positions.data  # the package's are fixed, and ours were learned

batch = Batch(torch.cat(list(train.chunks())))
theirs = objective.total_loss(batch, {"hidden": mask.expand(len(images), -1)}).loss.item()
torch.testing.assert_close(theirs, after, rtol=1e-5, atol=0)
paragraph(f"This page's loss is {after:.5f}, and the package's is {theirs:.5f}.")
