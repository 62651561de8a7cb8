"""COCO's instance annotations. pycocotools does the decoding."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torchvision.transforms import InterpolationMode

from pmae.data.listing import SPLIT_NAMES, Listing, composed
from pmae.data.pixels import MOST_INSTANCES, MOST_PIXELS, TOO_LARGE, numbered
from pmae.data.resize import fit
from pmae.errors import PmaeError, some

Annotation = dict[str, Any]


class Entry(NamedTuple):
    width: int
    height: int
    annotations: list[Annotation]


def annotation_files(root: Path) -> list[Path]:
    """Those of a folder in COCO's own layout."""
    return sorted(root.glob("annotations/instances*.json"))


def apply_layout(listing: Listing) -> None:
    """Folders such as `val2017` are splits, and not classes. Without a train, all images train."""

    def split_of(path: str) -> str:
        names = (re.sub(r"\d+$", "", part).lower() for part in path.split("/")[:-1])
        return next((SPLIT_NAMES[name] for name in names if name in SPLIT_NAMES), "train")

    splits = [split_of(path) for path in listing.paths]
    if "train" not in splits:
        listing.notes.append("There is no training split, so every image is trained on.")
    listing.splits = [split if "train" in splits else "train" for split in splits]
    listing.labels = [None] * len(splits)


def array_names(digests: np.ndarray) -> list[str]:
    """What a COCO file calls the images of an array, which have no file names."""
    return [f"{digest:016x}" for digest in digests.tolist()]


def _entries(path: Path) -> dict[str, Entry]:
    try:
        content = json.loads(path.read_bytes())
        by_image = defaultdict(list)
        for annotation in content["annotations"]:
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


def match(files: Sequence[Path], names: Sequence[str]) -> dict[int, Entry]:
    """The entry of each row of `names` that has one.

    An entry goes to the image whose path has the longest ending in common with it. Between equals,
    the file's own name decides: `instances_val2017.json` is about `val2017/`.
    """
    by_ending = defaultdict(list)
    for row, name in enumerate(names):
        for ending in _endings(composed(name)):
            by_ending[ending].append(row)
    matched: dict[int, Entry] = {}
    for path in files:
        claims: dict[int, tuple[int, Entry]] = {}
        for name, entry in _entries(path).items():
            ending = next((ending for ending in _endings(name) if ending in by_ending), "")
            rows = by_ending.get(ending, [])
            words = set(path.stem.split("_"))
            rows = (
                [row for row in rows if composed(names[row]) == ending]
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
    if not matched:
        raise PmaeError(
            f"No file_name in {some([str(path) for path in files])} is that of an image, such as "
            f"{names[0]}. Give the annotations of these images."
        )
    return matched


def _encoded(annotation: Annotation, width: int, height: int) -> dict[str, Any] | None:
    """One object as compressed RLE. One that has no outline at all is its box."""
    from pycocotools import mask as rle  # late: an .npz trains without it

    outline = annotation.get("segmentation")
    if isinstance(outline, dict):
        if list(outline["size"]) != [height, width]:
            raise ValueError(f"has an RLE of size {outline['size']}, in {width}×{height}")
        compressed = not isinstance(outline["counts"], list)
        return outline if compressed else rle.frPyObjects(outline, height, width)
    if not outline and annotation.get("bbox"):
        x, y, across, down = annotation["bbox"]
        outline = [[x, y, x + across, y, x + across, y + down, x, y + down]]
    # pycocotools would take a polygon of two points for a box, and draws every pixel of an edge.
    polygons = [polygon for polygon in outline or () if len(polygon) >= 6]
    if not all(np.abs(polygon).max() <= 10 * max(width, height) for polygon in polygons):
        raise ValueError("has a polygon far outside the image")
    return rle.merge(rle.frPyObjects(polygons, height, width)) if polygons else None


def draw(entry: Entry, side: int, image_size: tuple[int, int] | None = None) -> np.ndarray:
    """Instance numbers [S, S]. Smaller objects lie on top, and a crowd is one object."""
    from pycocotools import mask as rle

    width, height, annotations = entry
    if image_size and (width, height) != tuple(image_size):
        raise ValueError(
            f"annotated at {width}×{height}, and its upright image is "
            f"{image_size[0]}×{image_size[1]}"
        )
    if width * height > MOST_PIXELS:
        raise ValueError(TOO_LARGE)
    objects = [found for a in annotations if (found := _encoded(a, width, height))]
    objects.sort(key=lambda found: -int(rle.area(found)))
    labels = np.zeros((height, width), np.uint8, order="F")
    for number, found in enumerate(objects[:MOST_INSTANCES], 1):
        labels[rle.decode(found).view(bool)] = number
    return numbered(np.asarray(fit(Image.fromarray(labels), side, InterpolationMode.NEAREST)))
