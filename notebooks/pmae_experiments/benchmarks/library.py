"""The masks, the probes and `probe`, each beside its peer in one run.

Writes data/benchmarks/library.json. It needs cifar10 and ham10000, and downloads a ResNet-18.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import pmae
from pmae.data import ImageSet, load_dataset
from pmae.data.preprocessing import to_unit
from pmae.objectives.edges import EdgeMap
from pmae.probes import KNNProbe, LinearProbe, MLPProbe
from pmae.transforms import ComponentMask, ObjectMask, PatchMask
from pmae_experiments.benchmarks.measuring import write_rows

RESNET = "resnet18.a1_in1k"
Row = dict[str, object]


def _row(task: str, ours: Callable[[], Any], peer: Callable[[], Any], rounds: int = 1) -> Row:
    seconds = np.empty((rounds, 2))
    for index in np.ndindex(rounds, 2):
        began = time.perf_counter()
        (ours, peer)[index[1]]()
        seconds[index] = time.perf_counter() - began
    mine, theirs = seconds.min(axis=0).tolist()
    times = {"Ours, ms": round(1000 * mine, 1), "Peer, ms": round(1000 * theirs, 1)}
    return {"Task": task, **times, "Times as fast": round(theirs / mine, 2)}


def masks(data: ImageSet, count: int, side: int) -> Iterator[Row]:
    assert data.masks is not None
    every = v2.Resize(side)(to_unit(torch.from_numpy(data.images[:512])))
    objects = v2.Resize(side, v2.InterpolationMode.NEAREST)(torch.from_numpy(data.masks[:count]))
    images, crop = every[:count], v2.RandomResizedCrop(side)
    basis = "pca" if side == 32 else "dct"
    components = ComponentMask.fit(every, basis=basis)
    for name, ours in {
        "PatchMask": lambda: PatchMask()(images),
        "ObjectMask": lambda: ObjectMask()(images, objects),
        f"ComponentMask, {basis}": lambda: components(images),
    }.items():
        yield _row(f"{name}: {count} of {side} px", ours, lambda: [*map(crop, images)], 5)


def probes(data: ImageSet, count: int, classes: int) -> Iterator[Row]:
    """On edge maps. Beyond the set's own classes, each is divided by the images' brightness."""
    assert data.labels is not None
    images, parts = to_unit(torch.from_numpy(data.images[:count])), classes // len(data.classes)
    x = torch.cat([EdgeMap(3)(4 * part - 2) for part in images.split(256)]).numpy()
    ranks = images.mean(dim=(1, 2, 3)).argsort().argsort().numpy()
    y = data.labels[:count] * parts + ranks * parts // count
    mlp = MLPClassifier((192, 192), batch_size=min(512, count), max_iter=10, n_iter_no_change=10)
    for ours, theirs in (
        (
            LinearProbe(C=0.1),
            make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=999)),
        ),
        (MLPProbe(epochs=10), make_pipeline(StandardScaler(), mlp)),
        (KNNProbe(k=10), KNeighborsClassifier(10)),
    ):
        works = [lambda one=one: one.fit(x, y).predict(x[: count // 5]) for one in (ours, theirs)]
        task = f"{type(ours).__name__}: {count:,} images, {classes:,} classes"
        yield _row(task, works[0], works[1], 3 if count < 5000 else 1)


@torch.no_grad()
def _by_timm(folder: Path) -> float:
    model = timm.create_model(RESNET, pretrained=True, num_classes=0).eval()
    images = ImageFolder(
        folder, timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    )
    x = torch.cat([model(batch) for batch, _ in torch.utils.data.DataLoader(images, 16)]).numpy()
    y, held = np.array(images.targets), np.arange(len(x)) % 5 == 0
    fitted = make_pipeline(StandardScaler(), LogisticRegression(max_iter=999)).fit(
        x[~held], y[~held]
    )
    return float(fitted.score(x[held], y[held]))


def whole_run(data: ImageSet, count: int) -> Row:
    """With an empty cache. Ours also has the other probes, the baselines and the report."""
    assert data.labels is not None
    with tempfile.TemporaryDirectory() as scratch:
        folder, os.environ["PMAE_CACHE"] = Path(scratch, "lesions"), scratch
        for row in data.splits["train"][:count]:
            (folder / str(data.labels[row])).mkdir(parents=True, exist_ok=True)
            Image.fromarray(data.images[row]).resize((200, 200)).save(
                folder / f"{data.labels[row]}/{row}.jpg"
            )
        return _row(
            f"probe, ResNet-18: {count:,} files",
            lambda: pmae.probe(folder, RESNET, out=Path(scratch, "run")),
            lambda: _by_timm(folder),
        )


def main() -> None:
    cifar, ham = (load_dataset(pmae.Config(dataset=name)) for name in ("cifar10", "ham10000"))
    timm.create_model(RESNET, pretrained=True)  # neither side is timed for the download
    rows = [*masks(ham, 8, 32), *masks(ham, 512, 32), *masks(ham, 64, 224)]
    rows += [*probes(cifar, 500, 10), *probes(cifar, 50_000, 10), *probes(cifar, 10_000, 1000)]
    write_rows("library", [*rows, whole_run(ham, 200), whole_run(ham, 2000)])
