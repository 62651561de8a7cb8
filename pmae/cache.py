"""Files that can be made again. Each has a checksum, and a damaged one counts as absent."""

import json
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pmae.files import SCRATCH, atomic, digest, write_bytes

CRC_OF_WHOLE = 0x2144DF1C  # the CRC-32 of any bytes that end in their own


def write_rows(path: Path, parts: Iterable[np.ndarray]) -> None:
    # Plain writes: filling a mapped file would crash, and not raise, when the disk is full.
    checksum = 0
    with atomic(path) as scratch, scratch.open("wb") as file:
        for part in parts:
            file.write(content := part.tobytes())
            checksum = zlib.crc32(content, checksum)
        file.write(checksum.to_bytes(4, "little"))


def has_rows(path: Path) -> bool:
    """Whether `path` is as `write_rows` left it."""
    checksum = 0
    with suppress(OSError), path.open("rb") as file:
        while block := file.read(2**22):
            checksum = zlib.crc32(block, checksum)
    return checksum == CRC_OF_WHOLE


def write_value(path: Path, value: Any) -> None:
    write_bytes(path, json.dumps({"checksum": digest(value), "value": value}).encode())


def read_value(path: Path) -> Any:
    """What `write_value` wrote, or None."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        content = json.loads(path.read_bytes())
        if content["checksum"] == digest(content["value"]):
            return content["value"]
    return None


def tidy(folder: Path, key: str) -> None:
    """Delete the copies of a folder's earlier contents, and what killed processes left."""
    for path in folder.iterdir():
        with suppress(OSError):
            being_written = SCRATCH.fullmatch(path.name) and time.time() - path.stat().st_mtime < 60
            if not (path.name.startswith(key) or being_written):
                path.unlink()
