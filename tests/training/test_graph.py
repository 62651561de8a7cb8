"""The step as a graph, on a stand-in that keeps a CUDA graph's rules on a CPU.

It notes each operator with its very tensors and numbers, refuses to read a value back, and
replays the operators with no Python between them. `test_cuda.py` has the real one.
"""

import numpy as np
import pytest
import torch
from helpers import TINY, sample_of, stripes
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import pmae
from pmae.objectives import ComponentMasking, PatchMasking
from pmae.randomness import Draws
from pmae.training import graph
from pmae.training.step import Trainer

CASES = {
    "paper": {"target": "pixels", "mask_per": "batch", "optimizer": "adamw"},
    "random ratio": {"ratio": "random"},
    "passes": {"masking": "patch", "micro_batch": 6},
    "quick": {"target": "image", "drop_patches": 0.5, "edge_weight": 0.3},
    "views": {"view_weight": 1, "colour_jitter": 0.3},
    "fp16": {"masking": "dct", "precision": "fp16"},
    "objects": {"masking": "object", "gan_weight": 0.1, "normalise_target": False},
    "codes": {"masking": "patch", "target": "codes"},
}


class Capture(TorchDispatchMode):
    def __init__(self, warm_up, work, device):
        super().__init__()
        self.calls = []
        warm_up()
        with self:
            work()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.__name__.startswith(("_local_scalar_dense", "nonzero")):
            raise RuntimeError("operation not permitted when stream is capturing")
        result = function(*args, **kwargs or {})
        if function.namespace == "aten" and not function.is_view:
            self.calls.append((function, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def __call__(self):
        for function, args, kwargs, old in self.calls:
            new = function(*args, **kwargs)
            for place, value in zip(tree_leaves(old), tree_leaves(new), strict=True):
                if place is not None and place is not value:
                    place.data.copy_(value)


@pytest.fixture(autouse=True)
def _as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(Draws, "orders", lambda draws, *shape: draws.uniform(*shape).argsort(dim=1))
    monkeypatch.setattr(ComponentMasking, "_narrowed", lambda self, chosen: (self.basis, chosen))


def trained(**settings):
    config = pmae.Config(**TINY | {"batch_size": 16, "precision": "fp32"} | settings)
    trainer = Trainer(config.resolve(16, 48), sample_of(stripes(np.arange(48) % 3)))
    while trainer.step < trainer.steps:
        trainer.train_step()
    return trainer


def assert_alike(first, second):
    torch.testing.assert_close(first.traces, second.traces, rtol=1e-3, atol=0)
    weights = [torch.nn.utils.parameters_to_vector(t.update.weights) for t in (first, second)]
    assert (weights[0] - weights[1]).norm() < 1e-3 * weights[0].norm()


@pytest.mark.parametrize("case", CASES)
def test_replays_take_the_plain_steps(case, monkeypatch):
    plain = trained(**CASES[case])
    monkeypatch.setitem(graph.CAPTURES, "cpu", Capture)
    replayed = trained(**CASES[case])
    assert (plain.method, replayed.method) == ("plain", "one graph")
    assert_alike(replayed, plain)


def test_shapes_that_change_get_no_graph(monkeypatch, capsys):
    monkeypatch.setitem(graph.CAPTURES, "cpu", Capture)
    assert trained(masking="patch", ratio="random").method == "plain"
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("fault", ["not permitted", "off the plain"])
def test_a_step_that_a_graph_cannot_take_is_taken_plainly(fault, precision, monkeypatch, capsys):
    forward = PatchMasking.forward

    def unfit(objective, batch, mask):
        if fault == "not permitted":
            batch.images.sum().item()
        on_the_host = torch.from_numpy(batch.images.numpy().copy())
        return forward(objective, batch._replace(images=on_the_host), mask)

    monkeypatch.setattr(PatchMasking, "forward", unfit)
    plain = trained(masking="patch", precision=precision)
    monkeypatch.setitem(graph.CAPTURES, "cpu", Capture)
    tried, said = trained(masking="patch", precision=precision), capsys.readouterr().err
    assert tried.method == "plain" and "without a CUDA graph" in said and fault in said
    assert_alike(tried, plain)


def test_resuming_snapshots_and_the_log_are_those_of_an_unbroken_run(npz, tmp_path, monkeypatch):
    monkeypatch.setitem(graph.CAPTURES, "cpu", Capture)
    settings = TINY | {"batch_size": 16, "precision": "fp32", "probes": "linear", "curve": True}
    whole, train_step = pmae.pretrain(npz, out=tmp_path / "a", **settings), Trainer.train_step
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        for name in ("CHECKPOINT_EVERY", "WORK_PER_CHECKPOINT"):
            patch.setattr(f"pmae.training.loop.{name}", 0)
        patch.setattr(Trainer, "train_step", lambda t: 1 / 0 if t.step == 6 else train_step(t))
        pmae.pretrain(npz, out=tmp_path / "b", **settings)
    broken = pmae.pretrain(npz, out=tmp_path / "b", **settings)
    torch.testing.assert_close(broken.checkpoint.tensors, whole.checkpoint.tensors, rtol=0, atol=0)
    assert broken.metrics_path.read_text() == whole.metrics_path.read_text()
    assert broken.result["curve"] == whole.result["curve"]
    assert broken.result["environment"]["step"] == "one graph"
