import os
import socket
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from helpers import TINY, arrays, save, with_masks

import pmae
import pmae.results.report

os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """No test reads the user's data or cache, or reaches beyond this machine."""
    lookup = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost"), f"a test tried to reach {host}"
        return lookup(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("PMAE_QUIET", "PMAE_RETRAIN", "PMAE_PUBLISH", "PMAE_RESULTS"):
            patch.delenv(name, raising=False)
        for name in ("PMAE_CACHE", "PMAE_DATA", "PMAE_RUNS"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name)))
        patch.setenv("no_proxy", "*")
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)  # timm has imported it
        patch.setattr(socket, "getaddrinfo", loopback_only)
        yield


@pytest.fixture(autouse=True)
def _no_report(request, monkeypatch):
    """Drawing a report takes longer than a tiny run, so only the tests marked for it do."""
    if not request.node.get_closest_marker("report"):
        monkeypatch.setattr(pmae.results.report, "write_report", lambda *args: None)


@pytest.fixture(scope="session")
def npz(tmp_path_factory):
    return save(tmp_path_factory.mktemp("data") / "stripes.npz", with_masks(arrays()))


@pytest.fixture(scope="session")
def run(npz, tmp_path_factory):
    """A finished run, which tests must not change."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pmae.results.report, "write_report", lambda *args: None)
        return pmae.pretrain(npz, out=tmp_path_factory.mktemp("run"), **TINY)


@pytest.fixture(scope="session")
def real():
    """The folder of real images: see the manual's page on installing."""
    if not os.environ.get("PMAE_TEST_DATA"):
        pytest.skip("PMAE_TEST_DATA is not set")
    return Path(os.environ["PMAE_TEST_DATA"])


@pytest.fixture
def chapter(tmp_path, monkeypatch):
    """Runs notebooks, which train in `tmp_path`, and gives their outputs joined by type."""
    from pmae_experiments.executing import Kernel

    def execute(name, given):
        source = Path(__file__).parents[1] / "notebooks" / f"{name}.ipynb"
        shown = defaultdict(str)
        for cell in kernel.execute(source, tmp_path / f"{name}.ipynb", given).cells:
            for output in cell.get("outputs", ()):
                for kind, data in output.get("data", {}).items():
                    shown[kind] += data
        return shown

    monkeypatch.setenv("PMAE_RUNS", str(tmp_path))
    with Kernel() as kernel:
        yield execute


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A small MAE of `transformers`, and the folder that it saved."""
    from transformers import ViTImageProcessor, ViTMAEConfig, ViTMAEForPreTraining

    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 128, "num_hidden_layers": 2}
    shape |= {"num_attention_heads": 2}
    shape |= {f"decoder_{name}": value // 2 for name, value in shape.items()}
    config = ViTMAEConfig(**shape, image_size=16, patch_size=4, layer_norm_eps=1e-6)
    theirs, folder = ViTMAEForPreTraining(config).eval(), tmp_path_factory.mktemp("mae")
    type(theirs.decoder).initialize_weights(theirs.decoder, 16)  # or its position codes are zeros
    with torch.no_grad():
        for weight in (weight for weight in theirs.parameters() if weight.requires_grad):
            weight.add_(0.2 * torch.randn_like(weight))
    theirs.save_pretrained(folder)
    ViTImageProcessor(image_mean=[0.1, 0.2, 0.3], image_std=[0.4, 0.5, 0.6]).save_pretrained(folder)
    return theirs, folder
