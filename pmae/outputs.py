"""The rule for every output: pmae replaces or removes only what it can show that it wrote.

Each folder of outputs has a ledger with the hashes of what was written there. A file that is not
in one, such as a checkpoint, a copy or the work of an earlier release, must show it by its content.
"""

import hashlib
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Literal

from pmae.console import say
from pmae.errors import PmaeError
from pmae.files import flush, scratch_for, write_errors

LEDGER = ".pmae-written"
CLASSIFIER = "classifier.safetensors"
COPIES = "copies.csv"
State = Literal["absent", "ours", "edited", "foreign"]


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _starts(pattern: bytes) -> Callable[[Path], bool]:
    return lambda path: re.match(pattern, _head(path), re.DOTALL) is not None


def _has_arrays(path: Path, needed: str, others: str) -> bool:
    required = {"format_version", *needed.split()}
    with zipfile.ZipFile(path) as archive:
        names = {name.removesuffix(".npy") for name in archive.namelist()}
    return required <= names <= required | set(others.split())


def _is_embeddings(path: Path) -> bool:
    if path.suffix.lower() == ".npz":
        return _has_arrays(path, "embeddings splits", "paths labels classes")
    return _starts(rb"(path,)?split,(label,)?e0(,e\d+)*(\r\n|,?e?\Z)")(path)


def _is_export(path: Path) -> bool:
    if "format_version" not in json.loads(path.with_name("config.json").read_bytes())["pmae"]:
        return False
    card = rb"---\nlibrary_name: timm\n.*# [\w -]+ with pmae\n.*use of these weights\.\n"
    if path.suffix == ".pt2":  # only the ledger can vouch for one
        return False
    return path.name != "README.md" or re.fullmatch(card, path.read_bytes(), re.DOTALL) is not None


# How each kind of file shows by its content that pmae wrote it.
KINDS: dict[str, Callable[[Path], bool]] = {
    "tensors": _starts(rb'.{8}\{"__metadata__":\{"pmae":'),
    "record": _starts(rb'\{\s*"format_version": \d+,\s*"keys": \{\s*"training"'),
    "metrics": _starts(rb'\Z|\{"step": \d+, "epoch": [\d.]+, "loss": \S+, "hidden_share"'),
    "events": lambda path: path.suffix == ".pmae" or b"hidden_share" in _head(path),
    "pictures": lambda path: _has_arrays(path, "image visible hidden reconstructed", ""),
    "report": _starts(rb"<!doctype html>.*<title>pmae report: "),
    "held-out predictions": lambda path: (
        _starts(rb"path,split,label,prediction,confidence\r\n")(path)
        and any(path.parent.glob(f"*{CLASSIFIER}"))
    ),
    "embeddings": _is_embeddings,
    "model": _is_export,
    "masks": _starts(rb'(\{"info": )?\{"description": "Model-labelled by pmae segment"'),
    "sweep": _starts(rb"[\w,]+,linear val,linear test,seconds,folder,error\r\n"),
}


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _entries(path: Path) -> Iterator[tuple[str, str]]:
    """The kinds and hashes under which `path` was written. A ledger serves subfolders too."""
    for folder in path.parents[:2]:
        with suppress(OSError):
            for line in (folder / LEDGER).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a kill may cut a line short
                    name, kind, hashed = json.loads(line)
                    if name == path.relative_to(folder).as_posix():
                        yield kind, hashed


def state(path: Path, kind: str) -> State:
    """Whether `path` is one of pmae's files of that `kind`, and still as it was written."""
    if not path.is_file():
        return "foreign" if path.exists() or path.is_symlink() else "absent"
    if entries := list(_entries(path)):
        now = _hash(path)
        kinds = {written for written, hashed in entries if hashed == now}
        if kinds or all(written != kind for written, _ in entries):
            return "ours" if kind in kinds else "foreign"
        return "edited"
    with suppress(OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
        if kind in KINDS and KINDS[kind](path):
            return "ours"
    return "foreign"


def check(path: Path, kind: str, overwrite: bool | None = None) -> None:
    """Refuse to replace `path`, unless pmae may. `overwrite` is None for a command without it."""
    found, remedy = state(path, kind), "Move it, or choose another place"
    if found == "foreign":
        what = {"record": "a record", "report": "a report", "model": "a model", "sweep": "a sweep"}
        raise PmaeError(
            f"{path} exists and does not hold {what.get(kind, kind)} that pmae wrote. {remedy}."
        )
    if found == "edited" and not overwrite:
        also = "" if overwrite is None else ", or add --overwrite, which keeps a copy of it"
        raise PmaeError(f"{path} was changed since pmae wrote it. {remedy}{also}.")


def _set_aside(path: Path) -> None:
    copies = (path.with_name(f"{path.name}.edited{number or ''}") for number in count())
    copy = path.rename(next(copy for copy in copies if not copy.exists()))
    say(f"{path} was changed since pmae wrote it, and is kept as {copy.name}.")


def remove(files: Iterable[tuple[Path, str]]) -> None:
    """Delete those of these paths and kinds that are pmae's. An edited one is only renamed."""
    for path, kind in files:
        if (found := state(path, kind)) == "ours":
            path.unlink()
        elif found == "edited":
            _set_aside(path)


def _swap(scratches: Mapping[Path, Path]) -> None:
    """Put each scratch file in its place. If one cannot be, all are as they were."""
    if len(scratches) == 1:
        ((path, scratch),) = scratches.items()
        scratch.replace(path)
        return
    former = {path: scratch_for(path, ".old") for path in scratches if path.exists()}
    with ExitStack() as undo:  # a kill leaves some files absent, and never a mixture
        for path, old in former.items():
            path.rename(old)
            undo.callback(old.rename, path)
        for path, scratch in scratches.items():
            scratch.replace(path)
            undo.callback(path.unlink)
        undo.pop_all()
    for old in former.values():
        old.unlink()


@contextmanager
def writing(
    folder: Path, names: Iterable[str], kind: str, overwrite: bool | None = None
) -> Iterator[list[Path]]:
    """Yield a scratch path for each of `names`. They take their places together, or not at all."""
    scratches = {folder / name: scratch_for(folder / name) for name in names}
    for path in scratches:
        check(path, kind, overwrite)
    with write_errors(folder if len(scratches) > 1 else next(iter(scratches))), ExitStack() as tidy:
        for path, scratch in scratches.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            tidy.callback(scratch.unlink, missing_ok=True)
        yield list(scratches.values())
        # The ledger comes first, and lists the old file too: a kill may leave either in place.
        lines = []
        for path, scratch in scratches.items():
            flush(scratch)
            name = path.relative_to(folder).as_posix()
            ours = [scratch, path] if state(path, kind) == "ours" else [scratch]
            new = {(kind, _hash(file)) for file in ours} - set(_entries(path))
            lines += [json.dumps([name, *entry]) for entry in sorted(new)]
        if lines:
            with (folder / LEDGER).open("a") as ledger:
                ledger.write("\n" + "\n".join(lines))
        for path in scratches:
            if state(path, kind) == "edited":
                _set_aside(path)
        _swap(scratches)


def write(path: Path, content: bytes, kind: str, overwrite: bool | None = None) -> None:
    with writing(path.parent, [path.name], kind, overwrite) as (scratch,):
        scratch.write_bytes(content)
