"""Where things are stored, and how they are written so that a crash leaves no half of a file."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pmae.errors import PmaeError

SCRATCH = re.compile(r"\..+\.\d+(-\d+)?\.partial")  # the name of a file that is being written


def cache_folder() -> Path:
    """Holds what can be made again: bases and decoded images."""
    return Path(os.environ.get("PMAE_CACHE") or "~/.cache/pmae").expanduser()


def data_folder() -> Path:
    """Holds the data sets that are asked for by name."""
    return Path(os.environ.get("PMAE_DATA") or cache_folder() / "data").expanduser()


def absolute(path: str) -> Path:
    """A path as the user typed it, made independent of the working folder. Links stay links."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def raised(**versions: int) -> dict[str, Any]:
    """What the versions of some pieces of code add to a key. At version 1, that is nothing."""
    later = {name: version for name, version in versions.items() if version != 1}
    return {"versions": later} if later else {}


def scratch_for(path: Path, mark: str = "") -> Path:
    """A hidden name beside `path`, which no other process or thread uses."""
    return path.with_name(f".{path.name[:100]}{mark}.{os.getpid()}-{threading.get_ident()}.partial")


def flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PmaeError(
            f"Cannot write {path}: {error.strerror or error}. What was there is unchanged; "
            "make room or choose another place, and run the same command again."
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` once it is whole and on the disk."""
    scratch = scratch_for(path)
    with write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            flush(scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def json_bytes(value: Any) -> bytes:
    """Indented, but with each list of numbers on one line."""
    text = json.dumps(value, indent=1, allow_nan=False)
    text = re.sub(r"\[\n[-+.,\de\s]+\]", lambda match: json.dumps(json.loads(match[0])), text)
    return text.encode() + b"\n"


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json_bytes(value))


def as_text_cell(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def check_version(path: Path, content: dict[str, Any], newest: int) -> dict[str, Any]:
    """`content`, unless it is not ours or comes from a later release."""
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise PmaeError(f"{path} was not written by pmae: it has no format version.")
    if version > newest:
        raise PmaeError(
            f"{path} has format version {version}, and this pmae reads up to {newest}. "
            "Upgrade pmae."
        )
    return content


def read_json(path: Path, newest: int) -> dict[str, Any]:
    """One of our JSON files, whose format version is at most `newest`."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise PmaeError(f"{path} is damaged ({error}). Restore it from a copy.") from error
    return check_version(path, content, newest)
