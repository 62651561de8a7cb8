"""The time and memory of fitting a PCA basis, and of whole runs at 224 px in a separable one.

Writes data/benchmarks/pca.json and large.json. Needs Linux, `cifar10` and `ham10000`.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from sklearn.decomposition import PCA as PeerPCA

import pmae
from pmae.bases import PCA
from pmae.data import load_dataset
from pmae.data.preprocessing import Preprocessing, Subset
from pmae_experiments.benchmarks.measuring import in_fresh_process, megabytes, write_rows

LARGE: dict[str, Any] = {
    "image_size": 224,
    "patch_size": 16,
    "limit": 512,
    "epochs": 1,
    "probe_epochs": 2,
}


def fit(name: str, by_peer: bool) -> tuple[int, int, float, float]:
    """The images, their dimensions, the seconds for every component, and the process's peak MB."""
    data = load_dataset(pmae.Config(dataset=name))
    sample = Subset(data, data.splits["train"], Preprocessing.fit(data), torch.device("cpu"))
    began = time.perf_counter()
    if by_peer:
        PeerPCA(copy=False).fit(torch.cat(list(sample.chunks())).flatten(1).numpy())
    else:
        PCA.fit(sample)
    return len(sample), data.images[0].size, time.perf_counter() - began, megabytes("VmHWM")


def train_large(masking: str) -> tuple[int, float]:
    with tempfile.TemporaryDirectory() as scratch:
        run = pmae.pretrain("ham10000", out=Path(scratch), masking=masking, **LARGE)
        return run.result["images_seen"], megabytes("VmHWM")


def main() -> None:
    rows: list[dict[str, object]] = []
    for name in ("cifar10", "ham10000"):
        images, dimensions, seconds, memory = in_fresh_process(fit, name, False)
        *_, peer_seconds, peer_memory = in_fresh_process(fit, name, True)
        rows.append(
            {
                "Data set": name,
                "Images": images,
                "Dimensions": dimensions,
                "Seconds": round(seconds, 1),
                "Over the peer's": round(seconds / peer_seconds, 2),
                "Peak GB": round(memory / 1000, 1),
                "The peer's GB": round(peer_memory / 1000, 1),
            }
        )
    write_rows("pca", rows)
    rows = []
    for masking in ("dct", "wavelet"):
        images, memory = in_fresh_process(train_large, masking)
        rows.append({"Basis": masking, "Images seen": images, "Peak GB": round(memory / 1000, 1)})
    write_rows("large", rows)
