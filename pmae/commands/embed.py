"""`embed`: one vector for each image, with its name and label where those are known."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from pmae.config import Config
from pmae.console import say
from pmae.data.imageset import SPLITS
from pmae.data.preprocessing import Subset
from pmae.device import default_modes, pick_device
from pmae.errors import PmaeError, unknown
from pmae.files import as_text_cell
from pmae.outputs import check, writing
from pmae.results.predictions import label_names
from pmae.results.run import PathLike, Run
from pmae.scoring.features import extract_features
from pmae.scoring.scores import unchosen_pooling

FORMAT_VERSION = 1
Arrays = dict[str, np.ndarray]


def _write_csv(path: Path, arrays: Arrays) -> None:
    columns = {"path": list(arrays["paths"])} if "paths" in arrays else {}
    columns["split"] = list(arrays["splits"])
    if "labels" in arrays:
        columns["label"] = label_names(arrays["labels"], arrays["classes"].tolist())
    vectors = arrays["embeddings"]
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow([*columns, *(f"e{index}" for index in range(vectors.shape[1]))])
        for vector, *texts in zip(vectors, *columns.values(), strict=True):
            writer.writerow([*map(as_text_cell, texts), *vector])


def _write_npz(path: Path, arrays: Arrays) -> None:
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


WRITERS = {".npz": _write_npz, ".csv": _write_csv}


@default_modes()
def embed(
    run: PathLike,
    dataset: PathLike,
    out: PathLike | None = None,
    split: str | None = None,
    batch_size: int | None = None,
    **settings: Any,
) -> Arrays:
    """Embed every image of `dataset`, or one `split`, in the source's order and in fp32.

    Returns `embeddings` [N, features] and `splits`, with `paths`, `labels` and `classes` where they
    are known, and writes them to `out` (.npz or .csv) if that is given. `settings` are the
    fields of `Config` that concern reading and the device.
    """
    run, path = Run(run), None if out is None else Path(out).expanduser()
    if path and path.suffix.lower() not in WRITERS:
        raise PmaeError(f"out must end in .npz or .csv, which {path.name!r} does not.")
    if path:
        check(path, "embeddings")
    if split not in (None, *SPLITS):
        raise unknown("split", split, SPLITS)
    if batch_size is not None:
        batch_size = Config(batch_size=batch_size).batch_size
    config = run.configure(dataset, **settings)
    device, encoder, data = pick_device(config.device), run.encoder(), run.read(config)
    rows = np.sort(data.splits[split]) if split else np.arange(len(data.images))
    if not len(rows):
        raise PmaeError(f"{data.name} has no {split} images. Leave out --split to embed all.")
    say(*data.notes)
    if not run.finished:
        say(f"{run.folder} is unfinished: these are the weights of its last checkpoint.")
    pooling = unchosen_pooling(config)
    if run.probed or (run.finished and settings.get("pooling", "auto") in ("auto", "search")):
        pooling = run.result["pooling"]
    sample = Subset(data, rows, run.preprocessing, device)
    vectors = extract_features(encoder, sample, batch_size, [pooling])[pooling]

    membership = np.full(len(data.images), "", "<U5")
    for name, members in data.splits.items():
        membership[members] = name
    arrays = {"embeddings": vectors.cpu().numpy(), "splits": membership[rows]}
    if data.paths:
        arrays["paths"] = np.array(data.paths)[rows]
    if data.labels is not None:
        arrays |= {"labels": data.labels[rows], "classes": np.array(data.classes)}
    if path:
        with writing(path.parent, [path.name], "embeddings") as (scratch,):
            WRITERS[path.suffix.lower()](scratch, arrays)
        say(f"Wrote {len(rows):,} vectors of {vectors.shape[1]} numbers to {path}.")
    return arrays
