"""`segment`: make object masks once with a Segment Anything model, and store them as COCO RLE."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pmae.config import Config, SegmentConfig
from pmae.console import progress, say
from pmae.data import load_dataset, locate
from pmae.data.coco import array_names
from pmae.data.pixels import read_for_display
from pmae.data.preprocessing import unit_chunks
from pmae.device import default_modes, pick_device
from pmae.errors import PmaeError, plural
from pmae.files import absolute, check_version, write_bytes
from pmae.outputs import check, write
from pmae.results.pictures import displayable
from pmae.results.run import PathLike, exclusive
from pmae.settings import parse_flag, parse_settings, rules

FORMAT_VERSION = 1
SAM_SIDE = 1024
POINTS_AT_ONCE = 16  # each gives three masks, as floats at the image's size
Found = dict[str, Any]  # one image's entry in a COCO file, with its `annotations`


class Segmenter:
    """SAM's automatic masks: it is prompted with a grid of points, and its best answers stay."""

    def __init__(self, settings: SegmentConfig, device: str = "auto") -> None:
        try:
            import transformers
        except ImportError:
            raise PmaeError("segment needs transformers: pip install 'pmae[segment]'.") from None
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.settings = settings
        try:
            self.pipeline: Any = transformers.pipeline(
                "mask-generation",
                os.path.expanduser(settings.model),
                device=pick_device(device),
                model_kwargs={"use_safetensors": True},
            )
        except (OSError, ValueError) as error:
            raise PmaeError(
                f"Cannot load model {settings.model}: {str(error).splitlines()[0][:200]}\nGive a "
                "SAM on the Hugging Face Hub or in a folder, such as facebook/sam2.1-hiera-tiny."
            ) from error

    def __call__(self, image: Image.Image) -> list[dict[str, Any]]:
        """An annotation for each object, at the size of the RGB `image`."""
        from pycocotools import mask as rle

        shown = image.copy()
        shown.thumbnail((SAM_SIDE, SAM_SIDE))
        if not self.pipeline.image_processor.size.get("longest_edge"):
            # SAM 2 stretches an image to a square, but transformers does not stretch the points
            # with it. They would miss the bottom of a wide image.
            shown = shown.resize((max(shown.size),) * 2)
        found = self.pipeline(
            shown,
            points_per_crop=self.settings.points,
            points_per_batch=POINTS_AT_ONCE,
            pred_iou_thresh=self.settings.quality,
            stability_score_thresh=self.settings.stability,
        )
        annotations = []
        for mask, score in zip(found["masks"], found["scores"], strict=True):
            whole = Image.fromarray(np.asarray(mask)).resize(image.size, Image.Resampling.NEAREST)
            encoded = rle.encode(np.asfortranarray(whole, np.uint8))
            annotations.append(
                {
                    "segmentation": encoded | {"counts": encoded["counts"].decode()},
                    "area": int(rle.area(encoded)),
                    "bbox": rle.toBbox(encoded).tolist(),
                    "score": round(float(score), 4),
                }
            )
        return [annotation for annotation in annotations if annotation["area"]]


@dataclass(frozen=True)
class Source:
    digest: str  # of the pixels, so that an image that has changed is segmented again
    read: Callable[[], Image.Image]


def _sources(config: Config) -> dict[str, Source]:
    """A folder's files at their own size, or an array's images at `image_size`. Train is first."""
    data, root = load_dataset(config, with_masks=False), locate(config.dataset)
    digests = array_names(data.digests)

    def of_array(row: int) -> Image.Image:
        unit = next(unit_chunks(data, np.array([row]), pick_device("cpu")))
        return Image.fromarray(displayable(unit)[0, ..., :3])

    rows = np.concatenate([rows[: config.limit] for rows in data.splits.values()]).tolist()
    if not (root and data.paths):
        names = data.paths or digests
        return {names[row]: Source(digests[row], partial(of_array, row)) for row in rows}
    return {
        data.paths[row]: Source(digests[row], partial(read_for_display, root / data.paths[row]))
        for row in rows
    }


def _as_coco(info: dict[str, Any], done: dict[str, Found]) -> dict[str, Any]:
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, name in enumerate(sorted(done), 1):
        images.append(
            {k: v for k, v in done[name].items() if k != "annotations"} | {"id": image_id}
        )
        for annotation in done[name]["annotations"]:
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": 1, "iscrowd": 0}
            annotations.append(annotation | ids)
    categories = [{"id": 1, "name": "object"}]
    return {"info": info, "images": images, "annotations": annotations, "categories": categories}


def _check_same(path: Path, theirs: dict[str, Any], info: dict[str, Any]) -> None:
    if theirs.get("description") == info["description"]:
        check_version(path, theirs, FORMAT_VERSION)
    if theirs != info:
        raise PmaeError(
            f"{path} holds something else than masks made with these settings. Choose another "
            "--out, or replace it with --overwrite."
        )


def _finished(out: Path, info: dict[str, Any]) -> dict[str, Found]:
    try:
        content = json.loads(out.read_bytes())
        theirs = dict(content["info"])
    except (ValueError, KeyError, TypeError):
        theirs = {}
    _check_same(out, theirs, info)
    by_id = {image["id"]: image | {"annotations": []} for image in content["images"]}
    for annotation in content["annotations"]:
        by_id[annotation["image_id"]]["annotations"].append(annotation)
    return {image["file_name"]: image for image in by_id.values()}


def _resumed(journal: Path, info: dict[str, Any], overwrite: bool) -> dict[str, Found]:
    """The journal has `info`, and then a line for each image. A kill may cut the last one short."""
    lines = journal.read_bytes().split(b"\n")[:-1] if journal.exists() else []
    parsed = []
    with suppress(ValueError):  # what follows a damaged line is segmented again
        for line in lines:
            parsed.append(json.loads(line))
    if parsed and not overwrite:
        _check_same(journal, parsed[0], info)
    return {found["file_name"]: found for found in parsed[1:]} if parsed[:1] == [info] else {}


def _line(value: dict[str, Any]) -> bytes:
    return json.dumps(value).encode() + b"\n"


@default_modes()
def segment(
    dataset: PathLike, *, model: PathLike, out: PathLike, overwrite: bool = False, **settings: Any
) -> Path:
    """Write the objects that `model` finds in `dataset` to the COCO file `out`, for `masks=out`.

    `settings` are the fields of `SegmentConfig`, and `limit`, `image_size`, `skip_bad` and
    `device`. The same call resumes, and on a finished file it segments only what is new or changed.
    """
    own = {name: settings.pop(name) for name in rules(SegmentConfig) if name in settings}
    chosen = SegmentConfig(**parse_settings(SegmentConfig, own | {"model": model}))
    config, path = Config(dataset=dataset, **settings), absolute(os.fspath(out))
    if path.suffix.lower() != ".json" or path.is_dir():
        raise PmaeError(f"out must be a .json file, and not {path}.")
    about = {"description": "Model-labelled by pmae segment", "format_version": FORMAT_VERSION}
    info, journal = about | vars(chosen), path.with_name(f"{path.name}.unfinished")
    overwrite = parse_flag("overwrite", overwrite)
    check(path, "masks", overwrite)
    check(journal, "masks")
    sources = _sources(config)
    with exclusive(path.with_name(f".{path.name}.lock"), path):
        earlier = _finished(path, info) if path.exists() and not overwrite else {}
        resumed = _resumed(journal, info, overwrite)
        done = earlier | resumed
        left = [name for name, s in sources.items() if done.get(name, {}).get("digest") != s.digest]
        if left:
            segmenter = Segmenter(chosen, config.device)
            write_bytes(journal, b"".join(map(_line, [info, *resumed.values()])))
            total = len(sources)
            with (
                journal.open("ab", buffering=0) as file,
                progress("Segmenting", total, "image", total - len(left), lasting=True) as bar,
            ):
                for name in left:
                    image = sources[name].read()
                    done[name] = {"file_name": name, "width": image.width, "height": image.height}
                    done[name] |= {"digest": sources[name].digest, "annotations": segmenter(image)}
                    file.write(_line(done[name]))
                    bar.update()
        write(path, _line(_as_coco(info, done)), "masks", overwrite)
        journal.unlink(missing_ok=True)
    counts = [len(found["annotations"]) for found in done.values()]
    say(
        f"Wrote {path}: {plural(sum(counts), 'object')} in {plural(len(counts), 'image')}, of "
        f"which {counts.count(0)} have none. Train with --masking object --masks {path.name}."
    )
    return path
