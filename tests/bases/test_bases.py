import numpy as np
import pytest
import scipy.fft
import sklearn.decomposition
import sklearn.preprocessing
import torch
from helpers import everything, refused, sample_of, stripes
from sklearn.linear_model import LinearRegression

from pmae.bases import BASES, PCA, obtain_basis
from pmae.transforms.components import split


def smooth(count, size=16, seed=0):
    """Images with a falling spectrum, as photographs have."""
    noise = np.random.default_rng(seed).normal(size=(count, size, size, 3))
    field = noise.cumsum(axis=1).cumsum(axis=2) + noise.mean(axis=3, keepdims=True)
    return (128 + 30 * field / field.std()).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("count", "components"), [(1500, None), (200, None), (1500, 40)], ids=["DxD", "NxN", "iterated"]
)
def test_pca_agrees_with_scikit_learn(count, components):
    sample = sample_of(smooth(count))
    basis = PCA.fit(sample, components)
    theirs = sklearn.decomposition.PCA(svd_solver="full").fit(
        everything(sample).flatten(1).double()
    )
    kept = len(basis.variances)
    assert kept == (components or min(count - 1, 768))
    np.testing.assert_allclose(basis.variances, theirs.explained_variance_[:kept], 1e-2, 1e-4)
    np.testing.assert_allclose(basis.shares[:20], theirs.explained_variance_ratio_[:20], 1e-3)
    cosines = np.abs((basis.vectors[:20].numpy() * theirs.components_[:20]).sum(axis=1))
    assert cosines.min() > 0.999


def constant_border():
    images = smooth(900)
    images[:, :4] = 0
    return images


HARD = {
    "fewer images than dimensions": lambda: smooth(20),
    "nearly as many images as dimensions": lambda: smooth(760),
    "two images": lambda: smooth(2),
    "copies": lambda: np.tile(smooth(10), (5, 1, 1, 1)),
    "constant pixels": constant_border,
    "grey in three channels": lambda: smooth(900)[..., :1].repeat(3, axis=3),
    "five channels": lambda: stripes(np.arange(50) % 3, channels=5),
}


@pytest.mark.parametrize("case", HARD)
@pytest.mark.parametrize("normalise", ["channel", "pixel"])
@pytest.mark.parametrize("components", [None, 8])
def test_the_parts_are_orthogonal_and_add_up_to_any_image(case, normalise, components):
    sample = sample_of(HARD[case](), normalise)
    basis = PCA.fit(sample, components)
    count = len(basis.variances)
    assert (basis.variances > 0).all() and basis.shares.sum() < 1.001
    torch.testing.assert_close(basis.vectors @ basis.vectors.T, torch.eye(count), atol=1e-4, rtol=0)
    generator = torch.Generator().manual_seed(0)
    images = torch.randn(6, *sample.shape, generator=generator)  # far outside the fitted span
    mask = torch.rand(6, count, generator=generator) < 0.5
    mask[:, 0] = True
    visible, hidden, _ = split(basis, images, mask)
    torch.testing.assert_close(visible + hidden, images)
    assert (hidden.flatten(1).norm(dim=1) > 0).all()
    assert (visible * hidden).flatten(1).sum(dim=1).abs().max() < 1e-2
    assert (basis.transform(visible) * mask).abs().max() < 1e-3


@pytest.mark.parametrize("case", ["two images", "constant pixels", "grey in three channels"])
@pytest.mark.parametrize("name", ["kernel", "dct", "wavelet", "random-basis"])
@pytest.mark.parametrize("components", [None, 8])
def test_the_other_bases_are_orthonormal(name, case, components):
    basis = BASES[name].fit(sample_of(HARD[case](), size=24 if "two" in case else None), components)
    identity = torch.eye(len(basis.variances))
    vectors = basis.inverse(identity)
    assert (basis.variances > 0).all() and basis.shares.sum() < 1.001
    torch.testing.assert_close(basis.transform(vectors), identity, atol=1e-4, rtol=0)
    torch.testing.assert_close(vectors.flatten(1).norm(dim=1), identity.diagonal())


@pytest.mark.parametrize("images", [lambda: smooth(300), constant_border])
def test_the_kernel_basis_agrees_with_scikit_learn(images):
    sample = sample_of(images())
    coordinates = sklearn.preprocessing.scale(everything(sample).flatten(1).double().numpy()).T
    theirs = sklearn.decomposition.KernelPCA(kernel="rbf", eigen_solver="dense").fit(coordinates)
    basis = BASES["kernel"].fit(sample, 10)
    np.testing.assert_allclose(basis.variances, theirs.eigenvalues_[:10], 1e-3)
    np.testing.assert_allclose(basis.total_variance, theirs.eigenvalues_.sum(), 1e-3)
    assert np.abs((basis.vectors.numpy() * theirs.eigenvectors_.T[:10]).sum(axis=1)).min() > 0.999


def test_the_dct_agrees_with_scipy():
    sample = sample_of(smooth(50))
    basis, images = BASES["dct"].fit(sample), everything(sample)
    theirs = scipy.fft.dctn(images.numpy(), axes=(2, 3), norm="ortho").reshape(50, -1)
    np.testing.assert_allclose(basis.transform(images), theirs[:, basis.order], atol=1e-4)
    np.testing.assert_allclose(basis.variances, np.sort(theirs.var(axis=0, ddof=1))[::-1], 1e-3)


def test_the_wavelets_are_haars():
    signs = torch.tensor([[1.0, 1, 1, 1], [1, 1, -1, -1], [1, -1, 0, 0], [0, 0, 1, -1]])
    expected = signs / signs.norm(dim=1, keepdim=True)
    torch.testing.assert_close(BASES["wavelet"].axis_matrix(4).float(), expected)


def test_a_basis_is_cached_for_its_images_size_and_normalisation_alone(monkeypatch):
    fits, fit = [], PCA.fit
    monkeypatch.setattr(PCA, "fit", lambda *args: fits.append(1) or fit(*args))
    images = smooth(40, seed=7)
    first = obtain_basis("pca", sample_of(images))
    again = obtain_basis("pca", sample_of(images[::-1].copy()))
    assert len(fits) == 1 and torch.equal(first.vectors, again.vectors)
    edited = images.copy()
    edited[0, 0, 0, 0] ^= 1
    obtain_basis("pca", sample_of(edited))
    obtain_basis("pca", sample_of(images, "pixel"))
    obtain_basis("pca", sample_of(images), components=5)
    obtain_basis("pca", sample_of(images, size=24))
    assert len(fits) == 5


def test_a_basis_too_large_is_refused_before_any_image_is_resized(
    capsys, tmp_path, npz, monkeypatch
):
    monkeypatch.setattr("pmae.data.arrays.fit_arrays", None)
    flags = ["--preset", "paper", "--image-size", 1024, "--basis-memory", 1]
    message = refused(capsys, "pretrain", "--dataset", npz, "--out", tmp_path / "run", *flags)
    assert "pca at image_size 552 or less" in message and "dct, wavelet or patch" in message
    assert not (tmp_path / "run").exists()


def test_gamma_is_a_multiple_of_scikit_learns_default():
    sample = sample_of(smooth(300))
    coordinates = sklearn.preprocessing.scale(everything(sample).flatten(1).double().numpy()).T
    theirs = sklearn.decomposition.KernelPCA(5, kernel="rbf", gamma=4 / 300).fit(coordinates)
    ours = [obtain_basis("kernel", sample, 5, gamma).variances for gamma in (1, 4)]
    np.testing.assert_allclose(ours[1], theirs.eigenvalues_, 1e-3)
    assert not torch.allclose(*ours, rtol=0.05)


@pytest.mark.parametrize(("landmarks", "tolerance"), [(1024, 1e-3), (150, 0.05)])
def test_the_kernel_over_images_agrees_with_scikit_learn(landmarks, tolerance, monkeypatch):
    """With every image a landmark, Nyström's method is exact."""
    monkeypatch.setattr("pmae.bases.preimage.LANDMARKS", landmarks)
    sample, unseen = sample_of(smooth(300)), everything(sample_of(smooth(40, seed=1)))
    basis, rows = BASES["kernel-preimage"].fit(sample, 4, 0.5), everything(sample).flatten(1)
    theirs = sklearn.decomposition.KernelPCA(kernel="rbf", gamma=0.5 / 768).fit(rows.double())
    expected = theirs.transform(unseen.flatten(1).double())[:, :4]
    agreement = np.corrcoef(basis.transform(unseen).T, expected.T).diagonal(4)
    assert np.abs(agreement).min() > 1 - tolerance
    shares = theirs.eigenvalues_[:4] / theirs.eigenvalues_.sum()
    np.testing.assert_allclose(basis.shares / basis.shares[0], shares / shares[0], tolerance)


def test_the_preimage_is_the_least_squares_one_and_the_parts_add_up_to_it():
    sample = sample_of(smooth(300))
    basis, images = BASES["kernel-preimage"].fit(sample, 20), everything(sample)
    coefficients = basis.transform(images)
    np.testing.assert_allclose(coefficients.var(dim=0, correction=0), basis.variances, 1e-3)
    fitted = LinearRegression().fit(coefficients.double(), images.flatten(1)).predict(coefficients)
    visible, hidden, _ = split(basis, images, torch.arange(20) % 3 == 0)
    np.testing.assert_allclose((visible + hidden).flatten(1), fitted, atol=2e-3)
    assert (visible + hidden - images).square().mean() > 1e-3


def test_a_random_basis_spreads_the_variance_evenly():
    sample = sample_of(smooth(300))
    basis = BASES["random-basis"].fit(sample)
    variances = basis.transform(everything(sample)).var(dim=0)
    torch.testing.assert_close(basis.variances, variances, rtol=1e-3, atol=0)
    assert float(basis.shares.sum()) == pytest.approx(1, abs=1e-4)
    assert basis.shares[0] < 10 / 768 < 0.1 < PCA.fit(sample).shares[0]
