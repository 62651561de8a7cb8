import pytest
import torch
from helpers import TINY

from pmae.config import Config
from pmae.model import Autoencoder
from pmae.optim import Muon, build_optimisers, orthogonalise, rate_factor


def test_muon_agrees_with_pytorchs():
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in [(16, 48), (48, 16), (16, 16), (16, 48)]]
    ours, theirs = ([start.clone().requires_grad_() for start in starts] for _ in range(2))
    optimisers = (
        Muon(ours, 0.01, 0.1, torch.float32),
        torch.optim.Muon(theirs, 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(5):
        for mine, reference in zip(ours, theirs, strict=True):
            mine.grad = torch.randn_like(mine)
            reference.grad = mine.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    for start, mine, reference in zip(starts, ours, theirs, strict=True):
        assert (mine - reference).norm() < 0.03 * (reference - start).norm()  # theirs is in bf16


def test_the_papers_schedule():
    paper, released = Config(preset="paper"), Config(preset="released")
    assert paper.lr == pytest.approx(3e-4)
    factors = [rate_factor(paper, 1000 * epoch, 800_000) for epoch in (0, 20, 40, 420, 799)]
    assert factors == pytest.approx([0, 0.5, 1, 0.5, 0], abs=1e-4)
    assert rate_factor(released, 38_000, 800_000) == pytest.approx(10 ** (38 - 40), rel=0.01)


def test_every_trained_weight_has_one_optimiser_and_only_matrices_decay():
    config = Config(**TINY, image_size=16)
    model = Autoencoder(config, 3)
    adam, muon = build_optimisers(model, config, torch.float32)
    names = {weight: name for name, weight in model.named_parameters()}
    groups = [*adam.param_groups, *muon.param_groups]
    decayed, plain, matrices = ([names[w] for w in group["params"]] for group in groups)
    assert sorted([*decayed, *plain, *matrices, "encoder.pos_embed"]) == sorted(names.values())
    assert len(decayed) == 3 and len(matrices) == 8
    assert all("norm" in name or name.endswith(("bias", "token")) for name in plain)


@pytest.mark.parametrize("shape", [(32, 32), (32, 128)], ids=["square", "wide"])
@pytest.mark.parametrize("rank", [3, 32])
def test_orthogonalising_applies_the_quintic_to_the_singular_values(shape, rank):
    torch.manual_seed(0)
    matrices = torch.randn(4, shape[0], rank) @ torch.randn(4, rank, shape[1])
    u, values, vt = torch.linalg.svd(matrices.double(), full_matrices=False)
    values = values / values.norm(dim=1, keepdim=True)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    expected = (u * values[:, None]) @ vt
    assert (orthogonalise(matrices, torch.float32) - expected).abs().max() < 2e-3
