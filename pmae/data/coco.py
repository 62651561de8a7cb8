"""COCO's instance annotations. pycocotools does the decoding."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torchvision.transforms import InterpolationMode

from pmae.data.label_images import MOST_INSTANCES, check_size, numbered
from pmae.data.listing import SPLIT_NAMES, Listing, composed
from pmae.data.pixels import TOO_LARGE
from pmae.data.resize import MOST_PIXELS, Frame, fit
from pmae.errors import PmaeError, some

Annotation = dict[str, Any]


class Entry(NamedTuple):
    width: int
    height: int
    annotations: list[Annotation]


def annotation_files(root: Path) -> list[Path]:
    """Those of a folder in COCO's own layout."""
    return sorted(root.glob("annotations/instances*.json"))


def other_files(root: Path, candidates: Sequence[str]) -> list[Path]:
    """Those of a folder's files that hold instances, as in the exports of annotation tools."""
    named = r"(?i)(^|/)[^/.]*(coco|annotations?|instances|labels)[^/]*\.json$"
    found = []
    for path in (root / name for name in candidates if re.search(named, name)):
        with suppress(PmaeError):
            outlines = (a for entry in entries(path).values() for a in entry.annotations)
            if any(a.get("segmentation") or a.get("bbox") for a in outlines):
                found.append(path)
    return found


def _split_among(names: Iterable[str]) -> str | None:
    plain = (re.sub(r"\d+$", "", name).lower() for name in names)
    return next((SPLIT_NAMES[name] for name in plain if name in SPLIT_NAMES), None)


def apply_layout(listing: Listing, files: Sequence[Path] = ()) -> None:
    """Folders such as `val2017` are splits, and not classes. Failing those, the `files` are."""
    splits = [_split_among(path.split("/")[:-1]) for path in listing.paths]
    named = {file: split for file in files if (split := _split_among(file.stem.split("_")))}
    if not any(splits) and len(set(named.values())) > 1:
        for file, split in sorted(named.items(), key=lambda item: item[1] != "train"):
            for row in match([file], listing.paths, required=False):
                splits[row] = split
        listing.notes.append(f"The splits are those of {some([file.name for file in named])}.")
    listing.splits = [split or "train" for split in splits]
    if "train" not in listing.splits:
        listing.notes.append("There is no training split, so every image is trained on.")
        listing.splits = ["train"] * len(splits)
    listing.labels = [None] * len(splits)


def array_names(digests: np.ndarray) -> list[str]:
    """What a COCO file calls the images of an array, which have no file names."""
    return [f"{digest:016x}" for digest in digests.tolist()]


def entries(path: Path) -> dict[str, Entry]:
    """By file name. Each annotation gains the name of its `category`, or None."""
    try:
        content = json.loads(path.read_bytes())
        by_image = defaultdict(list)
        names = {str(c.get("id")): c.get("name") for c in content.get("categories") or ()}
        for annotation in content["annotations"]:
            name = names.get(str(annotation.get("category_id")))
            annotation["category"] = None if name is None else composed(str(name))
            by_image[str(annotation["image_id"])].append(annotation)
        return {
            composed(image["file_name"].replace("\\", "/")): Entry(
                int(image["width"]), int(image["height"]), by_image[str(image["id"])]
            )
            for image in content["images"]
        }
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise PmaeError(
            f"Cannot read {path} as COCO annotations: {cause}. Give a whole file with 'images' and "
            "'annotations', or make one with 'pmae segment'."
        ) from error


def _endings(name: str) -> list[str]:
    """`a/b/c`, `b/c` and `c`."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def match(files: Sequence[Path], names: Sequence[str], required: bool = True) -> dict[int, Entry]:
    """The entry of each row of `names` that has one.

    An entry goes to the image whose path has the longest ending in common with it. Between equals,
    the file's own name or folder decides: `instances_val2017.json` is about `val2017/`.
    """
    by_ending = defaultdict(list)
    for row, name in enumerate(names):
        for ending in _endings(composed(name)):
            by_ending[ending].append(row)
    matched: dict[int, Entry] = {}
    for path in files:
        claims: dict[int, tuple[int, Entry]] = {}
        for name, entry in entries(path).items():
            ending = next((ending for ending in _endings(name) if ending in by_ending), "")
            rows = by_ending.get(ending, [])
            words = set(path.stem.split("_"))
            rows = (
                [row for row in rows if path.parent.name in names[row].split("/")[:-1]]
                or [row for row in rows if composed(names[row]) == ending]
                or [row for row in rows if words & set(names[row].split("/"))]
                or rows
            )
            if len({names[row] for row in rows}) > 1:  # an array may hold copies of one image
                raise PmaeError(
                    f"{name} in {path} could be {some([names[row] for row in rows])}. Give each "
                    "file_name with its folder."
                )
            for row in rows:
                if len(ending) > claims.get(row, (0,))[0]:
                    claims[row] = len(ending), entry
        matched |= {row: entry for row, (_, entry) in claims.items()}
    if required and not matched:
        raise PmaeError(
            f"No file_name in {some([str(path) for path in files])} is that of an image, such as "
            f"{names[0]}. Give the annotations of these images."
        )
    return matched


def _run_lengths(counts: str) -> list[int]:
    """Compressed RLE has five bits a letter, a sixth that says "more", and mostly differences."""
    runs: list[int] = []
    value = shift = 0
    for bits in (letter - 48 for letter in counts.encode()):
        value, shift = value | (bits & 0x1F) << shift, shift + 5
        if not 0 <= bits < 64 or shift > 35:
            return [-1]
        if not bits & 0x20:
            value -= (bits & 0x10) << (shift - 4)
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return [-1] if shift else runs


def _encoded(annotation: Annotation, width: int, height: int) -> dict[str, Any] | None:
    """One object as compressed RLE. One that has no outline at all is its box."""
    from pycocotools import mask as rle  # late: an .npz trains without it

    outline = annotation.get("segmentation")
    if isinstance(outline, dict):
        if list(outline["size"]) != [height, width]:
            raise ValueError(f"has an RLE of size {outline['size']}, in {width}×{height}")
        compressed = not isinstance(outline["counts"], list)
        # pycocotools would leave whatever the runs do not cover as it found the memory.
        runs = _run_lengths(outline["counts"]) if compressed else outline["counts"]
        if sum(runs) != height * width or min(runs) < 0:
            raise ValueError(f"has an RLE whose counts do not add up to {width}×{height} pixels")
        return outline if compressed else rle.frPyObjects(outline, height, width)
    if not outline and annotation.get("bbox"):
        x, y, across, down = annotation["bbox"]
        outline = [[x, y, x + across, y, x + across, y + down, x, y + down]]
    if outline and not isinstance(outline[0], list):
        outline = [outline]
    # pycocotools would take a polygon of two points for a box, and draws every pixel of an edge.
    polygons = [polygon for polygon in outline or () if len(polygon) >= 6]
    if not all(np.abs(polygon).max() <= 10 * max(width, height) for polygon in polygons):
        raise ValueError("has a polygon far outside the image")
    return rle.merge(rle.frPyObjects(polygons, height, width)) if polygons else None


def draw(
    entry: Entry,
    frame: Frame,
    image_size: tuple[int, int] | None = None,
    classes: Sequence[str] = (),
) -> np.ndarray:
    """Instance numbers [S, S]. Smaller objects lie on top, and a crowd is one object.

    With `classes`, an object's number is its category's place among them, from 1.
    """
    from pycocotools import mask as rle

    width, height, annotations = entry
    if image_size:
        check_size((width, height), image_size, "annotated at ")
    if width * height > MOST_PIXELS:
        raise ValueError(TOO_LARGE)
    objects = [(found, a) for a in annotations if (found := _encoded(a, width, height))]
    objects = sorted(objects, key=lambda pair: -int(rle.area(pair[0])))[:MOST_INSTANCES]
    labels = np.zeros((height, width), np.uint8, order="F")
    for number, (found, _) in enumerate(objects, 1):
        labels[rle.decode(found).view(bool)] = number
    fitted = np.asarray(fit(Image.fromarray(labels), frame, InterpolationMode.NEAREST))
    if not classes:
        return numbered(fitted)
    places = {name: place for place, name in enumerate(classes, 1)}
    return np.array([0, *(places.get(a["category"], 0) for _, a in objects)], np.int16)[fitted]
