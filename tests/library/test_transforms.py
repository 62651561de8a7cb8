"""The masks, as someone's own loop uses them."""

import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import sklearn.decomposition
import timm
import torch
from helpers import blocks, stripes
from torch.utils.data import DataLoader, TensorDataset

import pmae
from pmae.bases import BASES, PCA
from pmae.transforms import ComponentMask, ObjectMask, PatchMask

IMAGES = torch.from_numpy(stripes(np.arange(60) % 3)).permute(0, 3, 1, 2) / 64 - 2
OBJECTS = torch.from_numpy(blocks(60))
MASKS = {
    "components": lambda: (ComponentMask.fit(IMAGES), IMAGES),
    "patches": lambda: (PatchMask(4), IMAGES),
    "objects": lambda: (ObjectMask(4), IMAGES, OBJECTS),
}


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def test_the_library_imports_no_config_reader_or_run():
    code = """
import sys, torch, pmae, pmae.probes
pmae.vit_tiny_patch8()(pmae.transforms.ComponentMask.fit(x := torch.rand(4, 3, 32, 32))(x).visible)
print(*{name.split(".")[1] for name in sys.modules if name.startswith("pmae.")})
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "solvers" in loaded
    assert not loaded & {"config", "settings", "data", "results", "scoring", "commands"}


def test_the_encoder_is_the_papers_and_timms():
    encoder, images = pmae.vit_tiny_patch8(img_size=16), IMAGES[:2]
    theirs = timm.create_model("vit_tiny_patch16_224", img_size=16, patch_size=8, num_classes=0)
    theirs.load_state_dict(encoder.state_dict())
    torch.testing.assert_close(encoder(images), theirs(images))
    out = PatchMask(8, 0.5)(images)
    torch.testing.assert_close(*(encoder.encode(x, out.kept) for x in (images, out.visible)))
    assert pmae.vit_tiny_patch8(16, num_classes=5)(images).shape == (2, 5)


@pytest.mark.parametrize("name", MASKS)
def test_the_parts_add_up_and_a_generator_decides_them(name):
    mask, *given = MASKS[name]()
    out, same, other = (mask(*given, generator=seeded(seed)) for seed in (0, 0, 1))
    torch.testing.assert_close(out.visible + out.hidden, IMAGES)
    assert out.mask.any(dim=1).all() and not out.mask.all(dim=1).any()
    assert torch.equal(out.mask, same.mask) and not torch.equal(out.mask, other.mask)
    of_arrays = mask(*(part.numpy() for part in given), generator=seeded())
    torch.testing.assert_close(of_arrays.hidden, out.hidden)
    assert mask(IMAGES.half(), *given[1:]).visible.dtype == torch.float16


@pytest.mark.parametrize("name", MASKS)
def test_each_compiles_to_one_graph_and_passes_gradients(name):
    mask, images, *others = MASKS[name]()
    compiled = torch.compile(mask, fullgraph=True, backend="aot_eager")
    out = compiled(images := images.clone().requires_grad_(), *others)
    torch.testing.assert_close(out.visible + out.hidden, images)
    assert torch.autograd.grad(out.visible.sum(), images)[0].any()
    eager = mask(images, *others, generator=seeded())
    if name != "objects":  # a compiled graph draws for as many objects as there can be
        found = torch.compile(mask, backend="eager")(images, *others, generator=seeded())
        assert torch.equal(found.mask, eager.mask)


def test_the_hidden_part_is_scikit_learns_projection():
    theirs = sklearn.decomposition.PCA(2).fit(IMAGES.flatten(1).double())
    out = ComponentMask.fit(IMAGES, ratio=0.3, components=2)(IMAGES)
    vectors = torch.tensor(theirs.components_).float()
    expected = (IMAGES.flatten(1) @ vectors.T * out.mask) @ vectors
    torch.testing.assert_close(out.hidden.flatten(1), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("basis", BASES)
def test_a_loader_gives_the_basis_of_its_tensor_and_a_state_dict_keeps_it(basis):
    loader = DataLoader(TensorDataset(IMAGES, torch.arange(60)), batch_size=25)
    mask, other = (ComponentMask.fit(x, 0.3, basis, components=8) for x in (IMAGES, loader))
    torch.testing.assert_close(mask.basis.variances, other.basis.variances, rtol=1e-3, atol=0)
    state = safetensors.torch.load(safetensors.torch.save(dict(mask.state_dict())))
    blank = ComponentMask.fit(torch.randn(4, 3, 16, 16), 0.3, basis)
    blank.load_state_dict(state)
    for loaded in (blank, ComponentMask.from_state_dict(state, 0.3, basis)):
        torch.testing.assert_close(*(m(IMAGES, seeded()).hidden for m in (loaded, mask)))


def test_an_object_is_hidden_whole_in_a_wide_image():
    images, objects = torch.ones(50, 1, 8, 24), torch.zeros(50, 8, 24, dtype=torch.int64)
    objects[:, 5:7, 13:19] = 1
    out = ObjectMask(4, ratio=0.25)(images, objects)
    assert out.hidden[:, 0][objects == 1].all() and (out.mask.sum(dim=1) == 3).all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: PatchMask(4)(IMAGES[0]), "a batch"),
        (lambda: PatchMask(5)(IMAGES), "do not divide"),
        (lambda: PatchMask(4, ratio=75), "below 1"),
        (lambda: PCA.fit(IMAGES.permute(0, 2, 3, 1)), "channels last"),
        (lambda: PCA.fit(IMAGES[:1]), "two or more"),
        (lambda: PCA.fit(IMAGES / 0), "NaN"),
        (lambda: ComponentMask.fit(IMAGES, basis="pac"), "one of pca"),
        (lambda: ComponentMask.fit(IMAGES[..., :8], basis="dct"), "square"),
        (lambda: ComponentMask.fit(IMAGES, basis_memory=1e-6), "GB"),
        (lambda: ComponentMask.fit(IMAGES)(IMAGES[:, :1]), "The basis takes"),
        (lambda: ObjectMask(4)(IMAGES, OBJECTS[:, :8]), "must be integers"),
        (lambda: pmae.vit_tiny_patch8(img_size=28), "multiple of 8"),
        (lambda: pmae.vit_tiny_patch8().encode(IMAGES), "The encoder takes"),
    ],
)
def test_wrong_input_gets_a_clear_error(call, words):
    with pytest.raises(ValueError, match=words):
        call()
