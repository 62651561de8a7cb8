"""`inspect`: say and show how a data set would be read, and train nothing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pmae.config import Config
from pmae.data import ImageSet, load_dataset, locate
from pmae.data.describing import describe
from pmae.errors import PmaeError
from pmae.files import cache_folder, digest, write_bytes
from pmae.outputs import COPIES, check, write
from pmae.results.plots.images import contact_sheet
from pmae.results.plots.style import render
from pmae.results.predictions import copies_table
from pmae.results.run import PathLike

MOST_CLASSES = 1000


@dataclass(frozen=True)
class Inspection:
    """`print` shows what was understood."""

    data: ImageSet
    sheet: Path
    copies: Path | None = None  # a table of the images that have one

    def __str__(self) -> str:
        files = [f"Contact sheet: {self.sheet}", *[f"Copies: {self.copies}"] * bool(self.copies)]
        return "\n".join([*describe(self.data, MOST_CLASSES), *files])


def inspect(dataset: PathLike, out: PathLike | None = None, **settings: Any) -> Inspection:
    """Read `dataset` as `pretrain` would, and draw some of its images and masks.

    The picture goes to the .png file `out`, or else into the cache. `settings` are fields
    of `Config`.
    """
    config, path = (
        Config(dataset=dataset, **settings),
        None if out is None else Path(out).expanduser(),
    )
    root = locate(config.dataset)
    if path:
        if path.suffix.lower() != ".png" or (root and root.resolve() in path.resolve().parents):
            raise PmaeError(f"out must be a .png file outside the data set, and not {path}.")
        check(path, "a contact sheet")
    data = load_dataset(config)
    picture = render(contact_sheet(data))
    cached = cache_folder() / "sheets" / f"{digest(str(root or config.dataset))}.png"
    listed, copies = (path or cached).with_suffix(f".{COPIES}"), copies_table(data)
    files = {path or cached: (picture, "a contact sheet"), listed: (copies, "a list of copies")}
    for place, (content, kind) in files.items():
        if content and path:
            write(place, content, kind)
        elif content:
            write_bytes(place, content)
    return Inspection(data, path or cached, listed if copies else None)
