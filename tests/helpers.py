"""Small synthetic inputs, and shorthands."""

import json

import numpy as np
import torch
from PIL import Image

from pmae.cli import main
from pmae.config import Config
from pmae.data import Shape, load_dataset
from pmae.data.arrays import from_arrays
from pmae.data.preprocessing import Preprocessing, Subset

CPU = torch.device("cpu")
TINY = {"preset": "smoke", "width": 24, "decoder_width": 24, "depth": 1, "probe_epochs": 2}
TINY_FLAGS = [word for k, v in TINY.items() for word in ("--" + k.replace("_", "-"), str(v))]


def stripes(labels, size=16, channels=3, seed=0):
    """Noisy images whose stripes have a frequency that gives the class."""
    rng = np.random.default_rng(seed)
    waves = np.sin(np.arange(size) * (1 + np.asarray(labels))[:, None] * 6 / size)
    noise = rng.normal(size=(len(labels), size, size, channels))
    return (128 + 50 * waves[:, None, :, None] + 25 * noise).clip(0, 255).astype(np.uint8)


def arrays(counts=(90, 30, 30), classes=3, **shape):
    result = {}
    for seed, (split, count) in enumerate(zip(("train", "val", "test"), counts, strict=False)):
        labels = np.arange(count) % classes
        result[f"{split}_images"] = stripes(labels, seed=seed, **shape)
        result[f"{split}_labels"] = labels[:, None]
    return result


def blocks(count, size=16, seed=0):
    """Instance masks with up to three rectangles each, some of which overlap."""
    rng, masks = np.random.default_rng(seed), np.zeros((count, size, size), np.uint8)
    for mask in masks:
        for number in range(1, 1 + rng.integers(4)):
            (top, left), (height, width) = rng.integers(size, size=2), rng.integers(1, size // 2, 2)
            mask[top : top + height, left : left + width] = number
    return masks


def with_masks(content):
    images = {key: value for key, value in content.items() if key.endswith("_images")}
    masks = {key.replace("images", "masks"): blocks(*v.shape[:2]) for key, v in images.items()}
    return content | masks


def save(path, content):
    np.savez(path, **content)
    return path


def put(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).save(path, **options)
    return path


def class_folders(root, classes=("cat", "dog"), each=10, seed=0, flat=False, **shape):
    """Write CLASS/N.png, or N.png if `flat`, and return each file's class."""
    labels = np.repeat(np.arange(len(classes)), each)
    written = {}
    for index, pixels in enumerate(stripes(labels, seed=seed, **shape)):
        name = classes[labels[index]]
        path = f"img{index:03}.png" if flat else f"{name}/img{index:03}.png"
        put(root / path, pixels.squeeze())
        written[path] = name
    return written


def coco_folder(root):
    """Grey noise with a bright square on the left, a dark one on the right, both or neither."""
    rng, truth = np.random.default_rng(0), {}
    categories = [{"id": n, "name": name} for n, name in ((9, "dark"), (4, "bright"), (1, "none"))]
    (root / "annotations").mkdir(parents=True)
    for split, count in (("train", 120), ("val", 30)):
        content = {"images": [], "annotations": [], "categories": categories}
        for index in range(count):
            pixels, path = rng.integers(100, 156, (16, 16, 3), np.uint8), f"{split}/{index}.png"
            content["images"].append({"id": index, "file_name": path, "width": 16, "height": 16})
            truth[path] = set()
            for name, number, left, level in (("bright", 4, 0, 255), ("dark", 9, 8, 0)):
                if rng.random() < 0.5:
                    top = 4 * int(rng.integers(3))
                    pixels[top : top + 8, left : left + 8] = level
                    box = {"bbox": [left, top, 8, 8], "category_id": number}
                    content["annotations"].append({"image_id": index} | box)
                    truth[path].add(name)
            put(root / path, pixels)
        (root / f"annotations/instances_{split}.json").write_text(json.dumps(content))
    return truth


def noise_files(root, names, size=16, seed=0):
    rng = np.random.default_rng(seed)
    for name in names:
        put(root / name, rng.integers(256, size=(size, size, 3), dtype=np.uint8))


def said(data):
    return " ".join(data.notes)


def load(dataset, **settings):
    return load_dataset(Config(dataset=dataset, **settings))


def named_labels(data):
    """Each path's class, or None."""
    pairs = zip(data.paths, data.labels, strict=True)
    return {path: data.classes[label] if label >= 0 else None for path, label in pairs}


def sample_of(images, normalise="channel", size=None):
    data = from_arrays("test", with_masks({"train_images": images}), Shape(size))
    return Subset(data, data.splits["train"], Preprocessing.fit(data, normalise), CPU)


def everything(sample):
    return torch.cat(list(sample.chunks()))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def cli(*words):
    return main([str(word) for word in words])


def refused(capsys, *words):
    """Run a command that must be refused in a line or two, and return what it said."""
    capsys.readouterr()
    assert cli(*words) == 1
    message = capsys.readouterr().err
    assert 1 <= len(message.splitlines()) <= 2, message
    return message
