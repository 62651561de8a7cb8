import numpy as np
import pytest
import scipy.spatial
import scipy.special
import torch
from helpers import TINY, sample_of, stripes
from torchvision.transforms.v2 import functional as TF

from pmae.config import Config
from pmae.data.colours import draw_colours, recolour
from pmae.distributed import SINGLE_PROCESS
from pmae.errors import PmaeError
from pmae.objectives.views import ViewLoss
from pmae.randomness import Draws, Stream
from pmae.training.step import Trainer


def uniform(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def test_the_loss_is_the_cross_entropy_of_finding_an_images_other_view():
    loss, tokens = ViewLoss(8), uniform(6, 5, 8)
    vectors = loss.head(tokens[:, 1:].mean(dim=1)).detach().numpy()
    vectors = vectors - vectors.mean(axis=0)
    similarity = 1 - scipy.spatial.distance.cdist(vectors, vectors, "cosine")
    np.fill_diagonal(similarity, -np.inf)
    expected = -scipy.special.log_softmax(similarity / 0.2, axis=1)[range(6), [1, 0, 3, 2, 5, 4]]
    assert loss(tokens, SINGLE_PROCESS, 6).item() == pytest.approx(expected.mean(), rel=1e-4)


def test_an_images_two_views_are_neighbours_with_their_own_crops_colours_and_masks():
    train = sample_of(stripes(torch.arange(48) % 3, size=32))
    settings = TINY | {"batch_size": 16, "masking": "patch", "colour_jitter": 0.3}
    one, two = (
        Trainer(Config(**settings, view_weight=weight).resolve(32, 48), train) for weight in (0, 1)
    )
    stored, boxes, mask = two.inputs(0)
    assert one.steps == two.steps
    for first in (0, 1):
        assert torch.equal(stored.images[first::2], one.inputs(0)[0].images)
    for drawn in (boxes, mask["colours"], mask["kept"]):
        assert (drawn[::2] != drawn[1::2]).any(dim=1).float().mean() > 0.7


def test_the_loss_needs_a_whole_batch():
    with pytest.raises(PmaeError, match="view_weight to 0"):
        Config(preset="paper", view_weight=1, micro_batch=8)


def test_saturation_and_hue_are_scipys_rotation_about_the_greys():
    images = 0.4 + 0.2 * uniform(1, 3, 4, 4)
    pixels = images[0].flatten(1).T.numpy()
    turned = scipy.spatial.transform.Rotation.from_rotvec(np.full(3, 0.5 / 3**0.5)).apply(pixels)
    grey = pixels.mean(axis=1, keepdims=True)
    found = recolour(images, torch.tensor([[1, 1, 0.7, 0.5]]))
    np.testing.assert_allclose(found[0].flatten(1).T, grey + 0.7 * (turned - grey), atol=1e-6)


def test_a_grey_images_contrast_and_brightness_are_torchvisions():
    images = 0.2 + 0.6 * uniform(1, 1, 8, 8)
    expected = TF.adjust_brightness(TF.adjust_contrast(images, 1.2), 1.3)
    torch.testing.assert_close(recolour(images, torch.tensor([[1.3, 1.2, 0, 1]])), expected)


def test_the_colours_stay_within_their_strength_and_a_tenth_are_grey():
    colours = draw_colours(Draws(0, Stream.STEP, 0, torch.device("cpu")), 4000, 0.3)
    assert (colours[:, :2] - 1).abs().max().item() == pytest.approx(0.3, abs=0.01)
    assert (colours[:, 0] == 1).float().mean().item() == pytest.approx(0.2, abs=0.03)
    assert (colours[:, 2] == 0).float().mean().item() == pytest.approx(0.1, abs=0.02)
