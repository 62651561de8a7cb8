"""Many image files, decoded in parallel and once, into a memory-mapped cache at the target size."""

import os
import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from pmae.console import progress
from pmae.data.pixels import TOO_LARGE, Header, describe_failure, read_header, read_image
from pmae.data.resize import Shape, with_channels
from pmae.errors import PmaeError
from pmae.files import atomic, cache_folder, digest, read_json, write_json

FORMAT_VERSION = 1
WORKERS = min(8, os.cpu_count() or 1)  # each holds one whole file at a time
FILES_IN_A_TASK = 16
ROWS_IN_A_CHUNK = 256
T = TypeVar("T")
R = TypeVar("R")


def in_parallel(read: Callable[[T], R], items: Sequence[T], what: str) -> Iterator[R | str]:
    """`read` of each item in order, or the reason why it failed. Few results wait in memory."""

    def attempt(item: T) -> R | str:
        try:
            return read(item)
        except MemoryError:
            raise
        except Exception as error:  # Pillow's decoders raise many kinds on a damaged file
            return describe_failure(error)

    tasks = [items[i : i + FILES_IN_A_TASK] for i in range(0, len(items), FILES_IN_A_TASK)]
    with (
        warnings.catch_warnings(action="ignore"),
        ThreadPoolExecutor(WORKERS) as pool,
        progress(what, len(items), "file") as bar,
    ):
        for start in range(0, len(tasks), 4 * WORKERS):
            wave = tasks[start : start + 4 * WORKERS]
            for results in pool.map(lambda task: [attempt(item) for item in task], wave):
                yield from results
                bar.update(len(results))


@dataclass
class Index:
    """What decoding found. The lists have an entry for each file that could be read."""

    channels: int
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


def _decode(root: Path, paths: list[str], side: int, skip_bad: bool, target: Path) -> Index:
    """Write the pixels of every readable file to `target`."""
    headers = dict(
        zip(paths, in_parallel(lambda p: read_header(root / p), paths, "Checking"), strict=True)
    )
    problems = {path: header for path, header in headers.items() if isinstance(header, str)}
    if TOO_LARGE in problems.values() and not skip_bad:
        raise _refuse(root, problems, "Shrink or tile them, or leave them out with --skip-bad.")
    good = {path: header for path, header in headers.items() if isinstance(header, Header)}
    channels = 3 if any(header.colour for header in good.values()) else 1
    stacks = sum(header.pages > 1 for header in good.values())
    index = Index(channels, [], [], [], None, True, stacks, problems)
    dtype = np.float32 if any(header.deep for header in good.values()) else np.uint8

    def rows() -> Iterator[np.ndarray]:
        decoded = in_parallel(lambda path: read_image(root / path, side), list(good), "Decoding")
        for path, image in zip(good, decoded, strict=True):
            if isinstance(image, str):
                problems[path] = image
                continue
            index.digests.append(image.digest)
            index.sizes.append(image.size)
            index.deep.append(image.levels is not None)
            index.grey = index.grey and bool((image.pixels == image.pixels[..., :1]).all())
            if image.levels:
                low, high = index.levels or (0.0, 0.0)
                index.levels = min(low, image.levels[0]), max(high, image.levels[1])
            yield np.broadcast_to(image.pixels[..., :channels], (side, side, channels)).astype(
                dtype
            )

    write_rows(target, rows())
    if dtype == np.float32 and index.levels is None:
        index.levels = 0.0, 255.0  # the only deep files were damaged, and the rows are floats
    return index


def stamp(path: Path) -> tuple[int, int, int]:
    try:
        status = path.stat()
    except OSError:
        return 0, 0, 0  # decoding will name it
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _own_side(files: list[Path]) -> int:
    """The median shorter side of about a hundred of the files."""
    headers = in_parallel(read_header, files[:: max(1, len(files) // 100)], "Checking")
    return statistics.median_low([h.shorter_side for h in headers if isinstance(h, Header)] or [1])


def _converted(
    raw: np.ndarray, index: Index, channels: int, levels: tuple[float, float] | None, path: Path
) -> np.ndarray:
    """The cached rows with `channels`, and with deep values brought from `levels` to 0..255."""

    def chunks() -> Iterator[np.ndarray]:
        for start in range(0, len(raw), ROWS_IN_A_CHUNK):
            chunk = np.array(raw[start : start + ROWS_IN_A_CHUNK])
            if levels:
                deep = np.array(index.deep[start : start + ROWS_IN_A_CHUNK])
                chunk[deep] = (chunk[deep] - levels[0]) * (255 / (levels[1] - levels[0] or 1))
            yield with_channels("The folder", chunk, channels)

    if channels == index.channels and not levels:
        return raw
    if not path.exists():
        write_rows(path, chunks())
    return np.memmap(path, raw.dtype, "r", shape=(*raw.shape[:3], channels))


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
    stamps = [stamp(root / path) for path in paths]
    by_size = [root / path for _, path in sorted(zip(stamps, paths, strict=True))]
    side = shape.side(shape.size or _own_side(by_size))
    shape.check(len(paths), shape.channels or 1, side)
    folder = cache_folder() / "images" / f"{digest(str(root))}-{side}"
    key = digest([FORMAT_VERSION, paths, stamps])
    pixels, listed = folder / f"{key}.bin", folder / f"{key}.json"
    if not (listed.exists() and pixels.exists()):
        write_json(listed, asdict(_decode(root, paths, side, skip_bad, pixels)))
        tidy(folder, key)
    index = Index(**read_json(listed, FORMAT_VERSION))
    if not index.digests:
        raise _refuse(root, index.problems, "No image is left. Replace them.")
    if index.problems and not skip_bad:
        raise _refuse(root, index.problems, "Replace them, or leave them out with --skip-bad.")
    dtype = np.float32 if index.levels else np.uint8
    raw = np.memmap(pixels, dtype, "r", shape=(len(index.digests), side, side, index.channels))
    channels = shape.channels or (1 if index.grey else 3)
    levels = (shape.levels or (index.levels[0], index.levels[1])) if index.levels else None
    view = folder / f"{key}-{digest([channels, levels])}.bin"
    return _converted(raw, index, channels, levels, view), index, levels
