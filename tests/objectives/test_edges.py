import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.spatial
import scipy.special
import torch

from pmae.distributed import SINGLE_PROCESS
from pmae.objectives.edges import EdgeLoss, EdgeMap, edge_strength, gabor_filters, opponent_colours


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def grating(angle, phase=0.0):
    y, x = np.mgrid[:32, :32]
    wave = np.cos(2 * np.pi * 0.28 * (x * np.cos(angle) + y * np.sin(angle)) + phase)
    return torch.tensor(wave).float()[None, None]


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_the_colours_are_scipys_helmert_matrix(channels):
    expected = scipy.linalg.helmert(channels, full=True)
    np.testing.assert_allclose(opponent_colours(channels), expected, atol=1e-6)


def test_strength_is_the_modulus_of_scipys_complex_correlation():
    plane, filters = noise(1, 1, 16, 16), gabor_filters(4)
    padded, expected = np.pad(plane[0, 0].numpy(), 2, mode="edge"), []
    for kernel in (filters[:4, 0] + 1j * filters[4:, 0]).numpy():
        modulus = np.abs(scipy.signal.correlate2d(padded, kernel, "valid"))[::2, ::2]
        expected.append(np.log(modulus.reshape(4, 2, 4, 2).mean(axis=(1, 3)) + 0.05))
    np.testing.assert_allclose(edge_strength(plane, filters)[0], np.ravel(expected), atol=1e-5)


@pytest.mark.parametrize("orientation", range(8))
def test_the_map_keeps_an_edges_orientation_and_forgets_its_position(orientation):
    here, shifted = (
        edge_strength(grating(orientation * np.pi / 8, phase), gabor_filters(8)).view(8, 4, 4)
        for phase in (0, np.pi / 2)
    )
    assert (here[:, 1:3, 1:3].argmax(dim=0) == orientation).all()
    assert (here - shifted)[orientation, 1:3, 1:3].abs().max() < 0.1


@pytest.mark.parametrize(("channels", "side"), [(1, 8), (3, 32), (3, 56), (4, 64)])
def test_the_map_has_one_size_at_any_resolution(channels, side):
    edges = EdgeMap(channels)
    maps = edges(torch.cat([noise(2, channels, side, side), torch.zeros(1, channels, side, side)]))
    assert maps.shape == (3, edges.size) and maps.isfinite().all()


def test_the_loss_is_the_cross_entropy_of_finding_an_images_own_map():
    loss, tokens, images = EdgeLoss(8, 3), noise(6, 5, 8), noise(6, 3, 32, 32)
    maps = loss.map(images).numpy()
    maps = maps - maps.mean(axis=0)
    expected = []
    for pooled in (tokens[:, 0], tokens[:, 1:].mean(dim=1)):
        similarity = 1 - scipy.spatial.distance.cdist(loss.head(pooled).detach(), maps, "cosine")
        expected.append(-scipy.special.log_softmax(similarity / 0.1, axis=1).diagonal())
    assert loss(tokens, images, SINGLE_PROCESS, 6).item() == pytest.approx(
        np.mean(expected), rel=1e-4
    )
