"""Label tables that lie within the folder, one beside the files of each split."""

import glob
from pathlib import Path
from typing import Any

from pmae.data.labels import apply_table
from pmae.data.listing import Listing


def apply_tables(listing: Listing, root: Path, path: Path, *columns: Any) -> None:
    """The table `path`, and those of its name in the folders beside, as in an `imagefolder`."""
    top, folder = root.resolve(), path.parent.resolve()
    tables = (
        sorted(folder.parent.glob(f"*/{glob.escape(path.name)}")) if top in folder.parents else []
    )
    prefixes = {table: f"{table.parent.relative_to(top).as_posix()}/" for table in tables}
    below = {
        table: rows
        for table, prefix in prefixes.items()
        if (rows := [row for row, name in enumerate(listing.paths) if name.startswith(prefix)])
    }
    names = [name.rpartition("/")[2] for name in listing.paths]
    if folder / path.name not in below or (len(below) == 1 and len(set(names)) == len(names)):
        apply_table(listing, path, *columns)
        return
    count = len(listing.paths)
    listing.labels = [None] * count
    for table, rows in below.items():
        paths = [listing.paths[row].removeprefix(prefixes[table]) for row in rows]
        part = Listing(paths, [listing.splits[row] for row in rows], [None] * len(rows))
        apply_table(part, table, *columns)
        for place, row in enumerate(rows):
            listing.labels[row], listing.splits[row] = part.labels[place], part.splits[place]
            if part.groups:
                listing.groups = listing.groups or [""] * count
                listing.groups[row] = part.groups[place]
            for title, cells in part.likely_groups.items():
                listing.likely_groups[title] = listing.likely_groups.get(title) or [""] * count
                listing.likely_groups[title][row] = cells[place]
        listing.notes += [f"In {prefixes[table]}: {note}" for note in part.notes]
        listing.likely_splits += part.likely_splits
        listing.multilabel += part.multilabel
    if listing.multilabel:
        found = sorted({name for names in listing.labels for name in names or ()})
        listing.multilabel = tuple(dict.fromkeys([*listing.multilabel, *found]))
