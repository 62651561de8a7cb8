"""How the time and memory of reading a folder grow with the number and the size of its files.

Writes data/benchmarks/folders.json. Needs Linux, a few minutes, and 1 GB of scratch space.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from pmae.config import Config
from pmae.data import load_dataset
from pmae_experiments.benchmarks.measuring import in_fresh_process, megabytes, write_rows

SIZE = 32
CASES = [(10_000, 64), (100_000, 64), (10_000, 512), (100, 3456)]  # files, and pixels a side


def write_files(folder: Path, count: int, side: int) -> None:
    """Blurred noise in ten classes. Large pictures repeat, which decoding does not notice."""
    rng = np.random.default_rng(0)
    distinct = min(count, 10**9 // (side * side * 2))
    for index in range(count):
        path = folder / str(index % 10) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if index < distinct:
            Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).resize(
                (side, side)
            ).save(path)
        else:
            original = index % distinct
            os.link(folder / str(original % 10) / f"{original}.jpg", path)


def read_ours(folder: Path) -> tuple[float, float, float]:
    """Seconds for the first reading and for a later one, and the memory that the first adds."""
    config, seconds = Config(dataset=folder, image_size=SIZE), []
    before, peaks = megabytes("VmRSS"), []
    for _ in range(2):
        began = time.perf_counter()
        load_dataset(config)
        seconds.append(time.perf_counter() - began)
        peaks.append(megabytes("VmHWM") - before)
    return seconds[0], seconds[1], peaks[0]


def read_peer(folder: Path) -> float:
    began = time.perf_counter()
    resize = transforms.Resize(SIZE, transforms.InterpolationMode.BICUBIC)
    transform = transforms.Compose([resize, transforms.CenterCrop(SIZE), transforms.PILToTensor()])
    for _ in DataLoader(ImageFolder(folder, transform), 32, num_workers=os.cpu_count() or 1):
        pass
    return time.perf_counter() - began


def main() -> None:
    rows = []
    for count, side in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / "images"
            os.environ["PMAE_CACHE"] = str(Path(scratch) / "cache")
            write_files(folder, count, side)
            first, later, memory = in_fresh_process(read_ours, folder)
            peer = read_peer(folder)
        rows.append(
            {
                "Files": count,
                "Pixels a side": side,
                "First reading, s": round(first, 1),
                "Over the peer's pass": round(first / peer, 2),
                "From the cache, s": round(later, 2),
                "Memory, MB": round(memory),
            }
        )
    write_rows("folders", rows)
