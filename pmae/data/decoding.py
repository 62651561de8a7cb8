"""Many image files, decoded in parallel and once, into a memory-mapped cache at the target size."""

import json
import os
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pmae.data.parallel import in_parallel
from pmae.data.pixels import TOO_LARGE, Header, read_header, read_image
from pmae.data.resize import Shape, with_channels
from pmae.errors import PmaeError
from pmae.files import atomic, cache_folder, digest, read_json, write_bytes

FORMAT_VERSION = 2
BYTES_TO_CHECK = 8000  # a smaller file hardly has too many pixels, and decoding would still notice


@dataclass
class Index:
    """What decoding found. The lists have an entry for each file that could be read."""

    channels: list[int]
    digests: list[int]
    sizes: list[tuple[int, int]]
    deep: list[bool]
    levels: tuple[float, float] | None  # from 0, or the lowest value if below, to the highest
    grey: bool
    stacks: int  # TIFF files with several pages
    problems: dict[str, str]
    format_version: int = FORMAT_VERSION


def _refuse(root: Path, problems: dict[str, str], remedy: str) -> PmaeError:
    listed = "; ".join(f"{path} ({reason})" for path, reason in problems.items())
    return PmaeError(f"Cannot read {len(problems):,} of the files in {root}: {listed}.\n{remedy}")


def write_rows(path: Path, parts: Iterable[np.ndarray]) -> None:
    # Plain writes: filling a mapped file would crash, and not raise, when the disk is full.
    with atomic(path) as scratch, scratch.open("wb") as file:
        for part in parts:
            file.write(part.tobytes())


def _refuse_large(root: Path, paths: list[str]) -> None:
    headers = in_parallel(lambda path: read_header(root / path), paths, "Checking")
    problems = {p: h for p, h in zip(paths, headers, strict=True) if isinstance(h, str)}
    if TOO_LARGE in problems.values():
        raise _refuse(root, problems, "Shrink or tile them, or leave them out with --skip-bad.")


def _decode(root: Path, paths: list[str], side: int, target: Path) -> Index:
    """Write the pixels of every readable file to `target`, each with its own channels and type."""
    index, top = Index([], [], [], [], None, True, 0, {}), f"{root}{os.sep}"

    def rows() -> Iterator[np.ndarray]:
        decoded = in_parallel(lambda path: read_image(top + path, side), paths, "Decoding")
        for path, image in zip(paths, decoded, strict=True):
            if isinstance(image, str):
                index.problems[path] = image
                continue
            index.channels.append(image.pixels.shape[2])
            index.digests.append(image.digest)
            index.sizes.append(image.size)
            index.deep.append(image.levels is not None)
            index.stacks += image.pages > 1
            index.grey = index.grey and bool((image.pixels == image.pixels[..., :1]).all())
            if image.levels:
                low, high = index.levels or (0.0, 0.0)
                index.levels = min(low, image.levels[0]), max(high, image.levels[1])
            yield image.pixels

    write_rows(target, rows())
    return index


def stamp(path: Path | str) -> tuple[int, int, int]:
    try:
        status = os.stat(path)
    except OSError:
        return 0, 0, 0  # decoding will name it
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _own_side(root: Path, by_size: Sequence[tuple[object, str]]) -> int:
    """The median shorter side of about a hundred of the files."""
    files = [root / path for _, path in by_size[:: max(1, len(by_size) // 100)]]
    headers = in_parallel(read_header, files, "Checking")
    return statistics.median_low([h.shorter_side for h in headers if isinstance(h, Header)] or [1])


def _converted(
    raw: Path, index: Index, side: int, channels: int, levels: tuple[float, float] | None
) -> np.ndarray:
    """The cached rows with `channels`, and with deep values brought from `levels` to 0..255."""
    shape, dtype = (len(index.digests), side, side, channels), np.float32 if levels else np.uint8

    def rows() -> Iterator[np.ndarray]:
        with raw.open("rb") as file:
            for own, deep in zip(index.channels, index.deep, strict=True):
                kind = np.dtype(np.float32 if deep else np.uint8)
                row = np.frombuffer(file.read(side * side * own * kind.itemsize), kind)
                row = row.reshape(1, side, side, own).astype(dtype)
                if deep and levels:
                    row = (row - levels[0]) * (255 / (levels[1] - levels[0] or 1))
                yield with_channels("The folder", row, channels)

    if not levels and set(index.channels) == {channels}:
        return np.memmap(raw, dtype, "r", shape=shape)
    if not (path := raw.with_stem(f"{raw.stem}-{digest([channels, levels])}")).exists():
        write_rows(path, rows())
    return np.memmap(path, dtype, "r", shape=shape)


def tidy(folder: Path, key: str) -> None:
    """Delete the copies of a folder's earlier contents, and what killed processes left."""
    for path in folder.iterdir():
        with suppress(OSError):
            being_written = path.suffix == ".partial" and time.time() - path.stat().st_mtime < 60
            if not (path.name.startswith(key) or being_written):
                path.unlink()


def decode_files(
    root: Path, paths: list[str], shape: Shape, skip_bad: bool
) -> tuple[np.ndarray, Index, tuple[float, float] | None]:
    """The mapped images [N, S, S, C], what decoding found, and the levels that were applied."""
    stamps = [stamp(f"{root}{os.sep}{path}") for path in paths]
    side = shape.side(shape.size or _own_side(root, sorted(zip(stamps, paths, strict=True))))
    shape.check(len(paths), shape.channels or 1, side)
    folder = cache_folder() / "images" / f"{digest(str(root))}-{side}"
    key = digest([FORMAT_VERSION, paths, stamps])
    pixels, listed = folder / f"{key}.bin", folder / f"{key}.json"
    if not (listed.exists() and pixels.exists()):
        if not skip_bad:
            sized = zip(paths, stamps, strict=True)
            _refuse_large(root, [path for path, (size, *_) in sized if size >= BYTES_TO_CHECK])
        write_bytes(listed, json.dumps(vars(_decode(root, paths, side, pixels))).encode())
        tidy(folder, key)
    index = Index(**read_json(listed, FORMAT_VERSION))
    if not index.digests:
        raise _refuse(root, index.problems, "No image is left. Replace them.")
    if index.problems and not skip_bad:
        raise _refuse(root, index.problems, "Replace them, or leave them out with --skip-bad.")
    channels = shape.channels or (1 if index.grey else 3)
    levels = (shape.levels or (index.levels[0], index.levels[1])) if index.levels else None
    return _converted(pixels, index, side, channels, levels), index, levels
