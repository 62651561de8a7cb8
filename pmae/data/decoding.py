"""Many image files, decoded in parallel and once, into a memory-mapped cache at the target size."""

import os
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pmae.cache import has_rows, read_value, tidy, write_rows, write_value
from pmae.config import Config
from pmae.data.parallel import in_parallel
from pmae.data.pixels import (
    TOO_LARGE,
    WHITE,
    Decoded,
    Header,
    on_scale,
    read_header,
    read_image,
    spans_16_bits,
)
from pmae.data.resize import Frame, Shape, resized_note, with_channels
from pmae.errors import PmaeError, by_cause, plural, some
from pmae.files import cache_folder, digest

FORMAT_VERSION = 4
BYTES_TO_CHECK = 8000  # a smaller file hardly has too many pixels, and decoding would still notice
Levels = tuple[float, float]


@dataclass
class Index:
    """What decoding found. The lists have an entry for each file that could be read."""

    channels: list[int]
    digests: list[int]
    sizes: list[tuple[int, int]]
    deep: list[bool]
    levels: Levels | None  # from 0, or the lowest value if below, to the highest
    grey: bool
    stacks: int  # files with several pages
    problems: dict[str, str]
    format_version: int = FORMAT_VERSION
    # Each deep file's lowest value, its 2nd and 98th percentiles, and its highest.
    ranges: dict[str, list[float]] = field(default_factory=dict)
    remarks: dict[str, list[str]] = field(default_factory=dict)  # and the files that each is about


def _refuse(root: Path, problems: dict[str, str], remedy: str) -> PmaeError:
    return PmaeError(
        f"Cannot read {len(problems):,} of the files in {root}: {by_cause(problems)}.\n{remedy}"
    )


def _refuse_large(root: Path, paths: list[str]) -> None:
    headers = in_parallel(lambda path: read_header(root / path), paths, "Checking")
    problems = {p: h for p, h in zip(paths, headers, strict=True) if isinstance(h, str)}
    if TOO_LARGE in problems.values():
        raise _refuse(root, problems, "Shrink or tile them, or leave them out with --skip-bad.")


def _decode(
    root: Path, paths: list[str], frame: Frame, no_data: float | None, target: Path
) -> Index:
    """Write the pixels of every readable file to `target`, each with its own channels and type."""
    index, top = Index([], [], [], [], None, True, 0, {}), f"{root}{os.sep}"

    def read(path: str) -> Decoded:
        return read_image(top + path, frame.side, no_data, frame.crop)

    def rows() -> Iterator[np.ndarray]:
        decoded = in_parallel(read, paths, "Decoding")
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
            for remark in image.remarks:
                index.remarks.setdefault(remark, []).append(path)
            if image.levels:
                low, high = index.levels or (0.0, 0.0)
                index.levels = min(low, image.levels[0]), max(high, image.levels[1])
                usual = np.percentile(image.pixels, [2, 98]).tolist()
                index.ranges[path] = [image.levels[0], *usual, image.levels[1]]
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
    raw: Path, index: Index, side: int, channels: int, levels: Levels | None, widen: bool
) -> np.ndarray:
    """The cached rows with `channels`, and with deep values brought from `levels` to 0..255.

    With `widen`, 8-bit values are taken as 16-bit ones first.
    """
    shape = len(index.digests), side, side, channels
    dtype = np.float32 if index.ranges or widen else np.uint8

    def rows() -> Iterator[np.ndarray]:
        with raw.open("rb") as file:
            for own, deep in zip(index.channels, index.deep, strict=True):
                kind = np.dtype(np.float32 if deep else np.uint8)
                row = np.frombuffer(file.read(side * side * own * kind.itemsize), kind)
                row = row.reshape(1, side, side, own).astype(dtype)
                row = on_scale(row if deep else 257 * row, levels) if deep or widen else row
                row = row if own in (1, 3) else row[..., :channels]
                yield with_channels("The folder", row, channels)

    if not (index.ranges or widen) and set(index.channels) == {channels}:
        return np.memmap(raw, dtype, "r", shape=shape)
    if not has_rows(path := raw.with_stem(f"{raw.stem}-{digest([channels, levels, widen])}")):
        write_rows(path, rows())
    return np.memmap(path, dtype, "r", shape=shape)


def _channels(root: Path, paths: list[str], index: Index, wanted: int | None) -> int:
    """Grey and colour may be mixed. Any other number of channels must be every file's."""
    if set(index.channels) <= {1, 3} and wanted in (None, 1, 3):
        return wanted or (1 if index.grey else 3)
    having = defaultdict(list)
    for path, count in zip(paths, index.channels, strict=True):
        having[count].append(path)
    if wanted in (1, 3) and 2 not in having:
        return wanted
    if len(having) > 1 or wanted not in (None, *having):
        found = "; ".join(f"{plural(n, 'channel')} in {some(having[n], 2)}" for n in sorted(having))
        needed = f"the run needs {wanted}" if wanted else "all must have the same"
        raise PmaeError(f"The files in {root} have {found}, and {needed}. Convert or move some.")
    return index.channels[0]


def _cached_index(root: Path, listed: Path, pixels: Path, side: int) -> Index | None:
    """None unless the cache is whole, and what could not be read then still cannot."""
    if (stored := read_value(listed)) is None or not has_rows(pixels):
        return None
    again = in_parallel(
        lambda path: read_image(root / path, side), [*stored["problems"]], "Checking"
    )
    failures = sum(isinstance(image, str) for image in again)
    return Index(**stored) if failures == len(stored["problems"]) else None


def _white(root: Path, low: float, high: float) -> float:
    """Of deep files, for a run on 8 bits. 12 bits in a 16-bit file look like a dark picture."""
    widened = high % 257 == 0 or high % 256 == 0
    if low >= 0 and (high <= 1 or (high <= WHITE and (widened or spans_16_bits((0, high))))):
        return 1 if high <= 1 else WHITE
    raise PmaeError(
        f"The run saw 8-bit images, and the files in {root} have values from {low:g} to {high:g}. "
        "Say which value is white, as with --white 4095 for 12 bits."
    )


def decode_files(
    root: Path, paths: list[str], shape: Shape, config: Config
) -> tuple[np.ndarray, Index, Levels | None]:
    """The mapped images [N, S, S, C], what decoding found, and the levels that were applied."""
    skip_bad, no_data = config.skip_bad, config.no_data
    stamps = [stamp(f"{root}{os.sep}{path}") for path in paths]
    side = shape.side(shape.size or _own_side(root, sorted(zip(stamps, paths, strict=True))))
    shape.check(len(paths), shape.channels or 1, side)
    place = [str(root), shape.crop, paths if len(paths) == 1 else None]
    folder = cache_folder() / "images" / f"{digest(place)}-{side}"
    key = digest([FORMAT_VERSION, paths, stamps, no_data])
    pixels, listed = folder / f"{key}.bin", folder / f"{key}.json"
    if not (index := _cached_index(root, listed, pixels, side)):
        if not skip_bad:
            sized = zip(paths, stamps, strict=True)
            _refuse_large(root, [path for path, (size, *_) in sized if size >= BYTES_TO_CHECK])
        index = _decode(root, paths, Frame(side, shape.crop), no_data, pixels)
        for converted in folder.glob(f"{key}-*.bin"):
            converted.unlink(missing_ok=True)
        write_value(listed, vars(index))
        tidy(folder, key)
    if not index.digests:
        raise _refuse(root, index.problems, "No image is left. Replace them.")
    if index.problems and not skip_bad:
        raise _refuse(root, index.problems, "Replace them, or leave them out with --skip-bad.")
    kept = [path for path in paths if path not in index.problems]
    channels, levels = _channels(root, kept, index, shape.channels), shape.levels
    if index.levels and not levels:
        low, high = index.levels
        levels = (0, config.white or _white(root, low, high)) if shape.fixed else (low, high)
    widen = spans_16_bits(levels) and not shape.as_released
    levels = levels if index.levels else None
    return _converted(pixels, index, side, channels, levels or shape.levels, widen), index, levels


def pixel_notes(index: Index, shape: Shape, images: np.ndarray, levels: Levels | None) -> list[str]:
    """What was done to the files' pixels, and what is odd about them."""
    side, channels, notes = images.shape[1], images.shape[3], []
    if index.problems:
        notes.append(f"Left out {len(index.problems):,} unreadable: {by_cause(index.problems)}.")
    if any(tuple(size) != (side, side) for size in index.sizes):
        square = all(width == height for width, height in index.sizes)
        notes.append(f"Resized {resized_note(Frame(side, shape.crop), square)}")
    if max(index.channels) > 3 and max(index.channels) > channels:
        notes.append(
            f"Of {max(index.channels)} channels the first {channels} are read, as the run has."
        )
    elif channels == 1 and not index.grey:
        notes.append("Colour images were made grey, as the run's images were.")
    remarks = dict(index.remarks)
    if levels and shape.fixed and not shape.levels:
        notes.append(f"The run saw 8-bit images. In deeper files, {levels[1]:g} is white.")
    elif levels:
        source = "the run's scale" if shape.levels else "this folder's own range"
        notes.append(f"Values of over 8 bits span {levels[0]:g} to {levels[1]:g}: {source}.")
        low, high = levels
        if shape.levels:
            reach, remark = (high - low) / 2, "have values far outside the run's scale"
        else:
            _, low, high, _ = np.median(list(index.ranges.values()), axis=0)
            reach = 8 * (high - low) or np.inf
            remark = (
                f"have values far outside the usual {low:g} to {high:g}, which flatten the others "
                "(if a value means no data, give it as --no-data)"
            )
        far = [p for p, r in index.ranges.items() if r[0] < low - reach or r[3] > high + reach]
        remarks |= {remark: far} if far else {}
    for remark, paths in remarks.items():
        notes.append(f"Files that {remark} ({len(paths):,}): {some(paths)}.")
    return notes
