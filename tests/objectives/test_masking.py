import numpy as np
import pytest
import torch
from helpers import CPU, TINY, everything, sample_of, stripes

from pmae.config import Config
from pmae.data.batches import Batch
from pmae.model import patchify, unpatchify
from pmae.objectives import build_objective
from pmae.randomness import Draws, Stream
from pmae.transforms.components import draw_hidden
from pmae.transforms.patches import draw_kept, hidden_patches


def draws(index=0):
    return Draws(0, Stream.STEP, index, CPU)


def setup(channels=3, **settings):
    sample = sample_of(stripes(np.arange(60) % 3, size=32, channels=channels))
    objective = build_objective(Config(**TINY | settings).resolve(32, 60), sample)
    return objective, everything(sample)[:5]


@pytest.mark.parametrize("seed", range(20))
def test_a_mask_is_the_longest_prefix_within_the_ratio(seed):
    rng = np.random.default_rng(seed)
    shares = torch.from_numpy(rng.dirichlet(np.full(rng.integers(2, 60), 0.5)))
    ratio = rng.uniform(0.01, 0.99)
    masks = draw_hidden(draws(seed), 30, shares, ratio)
    for mask, order in zip(masks, draws(seed).uniform(30, len(shares)).argsort(dim=1), strict=True):
        expected = [int(order[0])]
        for component in order[1:-1].tolist():
            if shares[[*expected, component]].sum() > ratio:
                break
            expected.append(component)
        assert sorted(expected) == mask.nonzero().flatten().tolist()
        assert shares[mask].sum() <= ratio or mask.sum() == 1


@pytest.mark.parametrize("ratio", [0.001, 0.2, 0.999])
def test_neither_side_is_empty_when_one_component_dominates(ratio):
    masks = draw_hidden(draws(), 200, torch.tensor([0.9, 0.05, 0.03, 0.01]), ratio)
    assert masks.any(dim=1).all() and not masks.all(dim=1).any()


def test_the_recorded_share_is_the_variance_that_the_images_lose():
    sample = sample_of(stripes(np.arange(200) % 3))
    config = Config(**TINY, mask_per="batch", ratio=0.5, components=None).resolve(16, 200)
    objective, batch = build_objective(config, sample), Batch(everything(sample))
    drawn = objective.draw(draws(), 200)
    lost = objective.pictures(batch, drawn).hidden.var(dim=0).sum() / batch.images.var(dim=0).sum()
    share = objective(batch, drawn).hidden_share
    assert 0 < lost <= 0.5
    torch.testing.assert_close(share, lost.detach().expand(200), rtol=1e-3, atol=0)


@pytest.mark.parametrize(
    ("patches", "ratio", "kept"), [(16, 0.75, 4), (16, 0.8, 3), (16, 0.99, 1), (100, 0.9, 10)]
)
def test_each_image_keeps_its_own_patches(patches, ratio, kept):
    hidden = hidden_patches(draw_kept(draws(), 2000, patches, ratio), patches)
    assert ((~hidden).sum(dim=1) == kept).all()
    assert (hidden.float().mean(dim=0) - (1 - kept / patches)).abs().max() < 0.04


@pytest.mark.parametrize(("mask_per", "distinct"), [("batch", 1), ("image", 8)])
def test_one_mask_for_a_batch_or_for_each_image(mask_per, distinct):
    objective, _ = setup(mask_per=mask_per, ratio=0.8)
    assert len(objective.draw(draws(), 8)["hidden"].unique(dim=0)) == distinct


@pytest.mark.parametrize("masking", ["patch", "pca"])
def test_a_random_ratio_is_drawn_for_each_batch(masking):
    objective, images = setup(masking=masking, ratio="random")
    ratios = np.array([objective.draw_ratio(draws(step)) for step in range(200)])
    assert 0.1 <= ratios.min() < 0.15 and 0.85 < ratios.max() <= 0.9
    low, high = (
        objective(Batch(images), objective.draw(draws(int(step)), 5)).hidden_share.mean()
        for step in (ratios.argmin(), ratios.argmax())
    )
    assert low < 0.3 and high > 0.6


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {"masking": "patch"},
        {"target": "pixels", "drop_patches": 0},
        {"target": "components", "drop_patches": 0},
        {"target": "image", "drop_patches": 0.5},
    ],
    ids=str,
)
def test_hidden_content_reaches_the_loss_but_not_the_encoder_or_the_picture(settings, channels):
    objective, images = setup(channels, **settings)
    drawn, inputs = objective.draw(draws(), 5), []
    objective.model.encoder.blocks.register_forward_pre_hook(lambda _, args: inputs.append(args[0]))
    other = torch.randn(images.shape, generator=torch.Generator().manual_seed(0))
    if "hidden" in drawn:
        change = objective.basis.inverse(objective.basis.transform(other) * drawn["hidden"])
    else:
        change = unpatchify(patchify(other, 8) * hidden_patches(drawn["kept"], 16)[..., None], 8)
    batches = [Batch(images), Batch(images + 5 * change), Batch(images + other)]
    losses = [objective(batch, drawn).loss for batch in batches]
    torch.testing.assert_close(inputs[0], inputs[1], atol=1e-4, rtol=0)
    assert (inputs[0] - inputs[2]).abs().max() > 0.1
    assert abs(losses[0] - losses[1]) > 1e-4
    before, after = (objective.pictures(batch, drawn).reconstructed for batch in batches[:2])
    torch.testing.assert_close(before, after, atol=1e-3, rtol=0)


def test_dropped_patches_are_cut_from_the_visible_image():
    objective, images = setup(target="image", drop_patches=0.75)
    drawn, inputs = objective.draw(draws(), 5), []
    objective.model.encoder.blocks.register_forward_pre_hook(lambda _, args: inputs.append(args[0]))
    objective(Batch(images), drawn)
    shown = objective.pictures(Batch(images), drawn).visible
    assert inputs[0].shape[1] == 1 + 4 and shown.isnan().float().mean() == 0.75
    objective.model.encoder.encode(shown, drawn["kept"])
    torch.testing.assert_close(inputs[-1], inputs[0])


@pytest.mark.parametrize("target", ["pixels", "components", "image"])
def test_the_component_losses_follow_their_equations(target):
    objective, images = setup(target=target, mask_per="batch", drop_patches=0)
    drawn = objective.draw(draws(), 5)
    v = objective.basis.vectors.double().numpy()[drawn["hidden"][0]]
    x = images.flatten(1).double().numpy()
    hidden = x @ v.T @ v
    with torch.no_grad():
        patches = objective.model(torch.tensor(x - hidden).float().view(images.shape)).numpy()
    output = patches.reshape(5, 4, 4, 8, 8, 3).transpose(0, 5, 1, 3, 2, 4)
    if target == "components":
        expected = (((output.reshape(5, -1) - x) @ v.T) ** 2).sum() / x.size
    else:
        blocks = (hidden if target == "pixels" else x).reshape(5, 3, 4, 8, 4, 8)
        within = {"axis": (1, 3, 5), "keepdims": True}
        goal = (blocks - blocks.mean(**within)) / np.sqrt(blocks.var(**within, ddof=1) + 1e-6)
        expected = ((output - goal) ** 2).mean()
    assert objective(Batch(images), drawn).loss.item() == pytest.approx(expected, rel=1e-4)
