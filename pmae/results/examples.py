"""Single images for the report, as thumbnails with captions."""

import base64
import csv
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pmae.data import ImageSet
from pmae.data.preprocessing import to_unit
from pmae.files import as_text_cell
from pmae.results.pictures import displayable
from pmae.results.predictions import label_names
from pmae.solvers import nearest

COLUMNS = 4  # of the page's grid
MOST_MISTAKES, MOST_COPIES, QUERIES = 12, 6, 5
TILES = 12  # a side of the map


class Card(NamedTuple):
    source: str
    lines: tuple[str, ...]
    query: bool = False


def _card(pixels: np.ndarray, *lines: str) -> Card:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "png")
    return Card(f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}", lines)


def _of_row(data: ImageSet, row: int, *lines: str) -> Card:
    pixels = displayable(to_unit(torch.from_numpy(data.images[[row]])))[0]
    return _card(pixels, *lines, data.name_of(row))


def _label(data: ImageSet, row: int) -> str:
    return "" if data.labels is None else label_names(data.labels[[row]], data.classes)[0]


def mistakes(data: ImageSet, predictions: Path, split: str) -> tuple[tuple[Card, ...], int]:
    """The surest, and the number of all. A run of the first release has no table of them."""
    if not predictions.exists():
        return (), 0
    rows = {as_text_cell(data.name_of(row)): row for row in data.splits[split]}
    with predictions.open(newline="", encoding="utf-8") as file:
        lines = [line for line in csv.DictReader(file) if line["path"] in rows]
    wrong = [line for line in lines if line["label"] != line["prediction"]]
    wrong.sort(key=lambda line: -float(line["confidence"]))
    cards = tuple(
        _of_row(
            data,
            rows[line["path"]],
            _label(data, rows[line["path"]]) or "no label",
            f"taken for {line['prediction'] or 'none'}, {float(line['confidence']):.0%}",
        )
        for line in wrong[:MOST_MISTAKES]
    )
    return cards, len(wrong)


def copies(data: ImageSet) -> tuple[Card, ...]:
    first = {data.copies[row]: (s, row) for s in ("val", "train") for row in data.splits[s]}
    held = [(split, row) for split in ("test", "val") for row in data.leaked(split)]
    return tuple(
        _of_row(data, one, f"In {where}", _label(data, one))
        for split, row in held[:MOST_COPIES]
        for where, one in ((split, row), first[data.copies[row]])
    )


def mosaic(
    data: ImageSet, rows: np.ndarray, points: np.ndarray
) -> tuple[tuple[Card, ...], tuple[tuple[int, int], ...]]:
    """An image for each tile of a map that has any, and the tiles' columns and rows from 1."""
    scaled = (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(min=1e-9) * (TILES - 1)
    order = np.abs(scaled - scaled.round()).sum(axis=1).argsort()  # the most central first
    tiles, firsts = np.unique(scaled.round().astype(int)[order] + 1, axis=0, return_index=True)
    return tuple(_of_row(data, row) for row in rows[order[firsts]]), tuple(
        map(tuple, tiles.tolist())
    )


def neighbours(data: ImageSet, rows: np.ndarray, features: Tensor) -> tuple[Card, ...]:
    asked = np.unique(
        np.linspace(0, len(rows) - 1, QUERIES if len(rows) >= COLUMNS else 1).astype(int)
    )
    found = nearest(features[torch.from_numpy(asked)], features, min(COLUMNS, len(rows))).tolist()
    lines = (
        [own, *(i for i in near if i != own)][:COLUMNS]
        for own, near in zip(asked, found, strict=True)
    )
    return tuple(
        _of_row(data, rows[i], _label(data, rows[i]))._replace(query=i == line[0])
        for line in lines
        for i in line
    )


def reconstructions(pictures: dict[str, np.ndarray]) -> tuple[Card, ...]:
    count = min(4, *map(len, pictures.values()))
    rows = [(name.replace("reconstructed", "restored"), row) for name, row in pictures.items()]
    return tuple(_card(row[i], name) for i in range(count) for name, row in rows)
