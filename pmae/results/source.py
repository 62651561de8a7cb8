"""Where a run's data is: as it was stored, or after the project was moved or linked.

Also whether its labels have changed since a classifier was fitted to them.
"""

import hashlib
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pmae.config import Config, names_of_role
from pmae.data import ImageSet, locate
from pmae.files import absolute

PATHS = ("dataset", "labels", "masks")
Source = dict[str, Any]  # the settings of the role `data`


def source_of(config: Config) -> Source:
    """The settings that read `config`'s data again, from any working folder."""
    source = config.of_role("data")
    source["dataset"] = str(locate(config.dataset) or config.dataset)
    for name in ("labels", "masks"):
        source[name] = source[name] and str(absolute(source[name]))
    return source


def _carried(source: Source, old: str, new: Path, names: list[str]) -> Source:
    """`source`, with those paths that lie as they did from `old` when seen from `new`."""
    moved = {name: absolute(f"{new}/{os.path.relpath(source[name], old)}") for name in names}
    return source | {name: str(path) for name, path in moved.items() if path.exists()}


def find_source(
    header: dict[str, Any], folder: Path, dataset: Any, is_own: Callable[[Source], bool]
) -> Source:
    """How the run in `folder` reads `dataset`, or its own data if that is None.

    Its label table and other settings go with its own data alone, wherever that now is.
    """
    defaults = {name: getattr(Config, name) for name in names_of_role("data")}
    stored = defaults | header["source"]
    paths = [name for name in PATHS if os.path.isabs(stored[name] or "")]
    lost = [name for name in paths if not os.path.exists(stored[name])]
    if "folder" in header:
        stored = _carried(stored, header["folder"], folder.absolute(), lost)
    if dataset is None:
        return stored
    other = source_of(Config(dataset=dataset))
    old, new = stored["dataset"], other["dataset"]
    if old == new:
        return stored
    if not os.path.isdir(new) or stored | {"dataset": new} == other:
        return other
    if os.path.isdir(old) and os.path.samefile(old, new):
        return stored | {"dataset": new}
    carried = _carried(stored, old, Path(new), paths)
    return carried if is_own(carried) else other


def _table_hash(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16]


def labels_now(config: Config, data: ImageSet) -> dict[str, Any]:
    """By their paths: the hash of the label table, or else how many files each folder has."""
    if config.labels:
        return {str(absolute(config.labels)): _table_hash(str(absolute(config.labels)))}
    folders = Counter(path.rpartition("/")[0] for path in data.paths or ())
    return {f"{data.root}/{name}": count for name, count in folders.items() if name}


def changed_labels(earlier: dict[str, Any]) -> str | None:
    """The table that was edited since, or a class's folder that has lost files to another."""
    counts = {path: len(os.listdir(path)) for path in earlier if os.path.isdir(path)}
    for path, then in earlier.items():
        if isinstance(then, str) and os.path.isfile(path) and _table_hash(path) != then:
            return path
    fewer = [path for path in counts if counts[path] < earlier[path]]
    return fewer[0] if fewer and any(counts[path] > earlier[path] for path in counts) else None
