"""Labels, and splits if it has them, from a table."""

import re
from pathlib import Path

from pmae.data.listing import SPLIT_NAMES, Listing
from pmae.data.table import FileFinder, Table, read_table
from pmae.errors import PmaeError, some

LABEL_TITLES = {"label", "labels", "class", "category", "diagnosis", "dx", "target"}
SPLIT_TITLES = {"split", "subset"}
FLAGS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True, "": False}
Labels = tuple[str, ...] | None


def _tidy(cell: str) -> str:
    """A label without the decimals that a spreadsheet gives a whole number."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", " ".join(cell.split()))


def _label_columns(table: Table, wanted: str | None, split: int | None) -> list[int]:
    """One column of labels, or several of flags."""
    if wanted:
        names = [wanted] if wanted in table.header else wanted.split(",")
        return [table.column(name, "label_column") for name in names]
    others = [
        column
        for column, title in enumerate(table.header)
        if column not in (table.file_column, split)
        and title
        and any(cells[column] for _, cells in table.rows)
    ]
    titled = [column for column in others if table.header[column].casefold() in LABEL_TITLES]
    if len(titled) == 1:
        return titled
    flags = all(_tidy(cells[c]).lower() in FLAGS for _, cells in table.rows for c in others)
    if len(others) == 1 or (others and flags):
        return others
    if not others:
        raise PmaeError(f"{table.path} has file names and no labels. Add a column of labels.")
    titles = some([repr(table.header[column]) for column in others], 20)
    raise PmaeError(f"{table.path}: which of {titles} is the label? Pick one with --label-column.")


def _row_labels(table: Table, line: int, cells: list[str], columns: list[int]) -> Labels:
    if any(len(cells[column].splitlines()) > 1 for column in columns):
        raise PmaeError(
            f"{table.path}: the label that ends on line {line} spans several lines. Close its "
            "quotes, or take out the line break."
        )
    values = [_tidy(cells[column]) for column in columns]
    if not any(values):
        return None
    if len(columns) == 1:
        return tuple(sorted({name.strip() for name in values[0].split("|")} - {""})) or None
    if odd := [value for value in values if value.lower() not in FLAGS]:
        raise PmaeError(f"{table.path}, line {line}: {odd[0]!r} is not a flag. Write 0 or 1.")
    return tuple(table.header[c] for c, v in zip(columns, values, strict=True) if FLAGS[v.lower()])


def _too_many_cells(table: Table, line: int) -> PmaeError:
    """A separator or quote typed inside a cell shifts or swallows what follows it."""
    return PmaeError(
        f"{table.path}, line {line} has more cells than the header. Put quotes around a cell that "
        "holds the separator, or give the column a title."
    )


def _check_spelling(table: Table, labels: dict[int, Labels]) -> None:
    spellings: dict[str, str] = {}
    for name in sorted({name for names in labels.values() for name in names or ()}):
        if (other := spellings.setdefault(name.casefold(), name)) != name and len(name) > 1:
            raise PmaeError(
                f"{table.path} has the labels {other!r} and {name!r}. Spell them alike if they are "
                "one class, or rename one."
            )


def apply_table(
    listing: Listing, path: Path, file_column: str | None, label_column: str | None
) -> None:
    """Replace the labels that the folders gave with the table's, and report what is unmatched."""
    find = FileFinder(listing.paths)
    table = read_table(path, find, file_column)
    split = next((c for c, t in enumerate(table.header) if t.casefold() in SPLIT_TITLES), None)
    columns = _label_columns(table, label_column, split)
    width = 1 + max(table.file_column, *(c for c, title in enumerate(table.header) if title))
    labels: dict[int, Labels] = {}
    absent = []
    read: dict[tuple[str, ...], Labels] = {}  # a table has few distinct labels
    for line, cells in table.rows:
        name = cells[table.file_column]
        files = find(name)
        if not files:
            absent.append(name or f"(line {line})")
            continue
        if len(files) > 1:
            options = some([listing.paths[file] for file in files])
            raise PmaeError(
                f"{path}, line {line}: {name!r} could be {options}. Give its path in the folder."
            )
        if any(cells[width:]):
            raise _too_many_cells(table, line)
        written = tuple(cells[column] for column in columns)
        if written not in read:
            read[written] = _row_labels(table, line, cells, columns)
        names = read[written]
        if labels.setdefault(files[0], names) != names:
            raise PmaeError(
                f"{path}, line {line}: {name!r} has another label in an earlier row. Keep one "
                "row for each file; several labels go in one cell as a|b."
            )
        if split is not None and cells[split]:
            if cells[split].lower() not in SPLIT_NAMES:
                raise PmaeError(
                    f"{path}, line {line}: the split {cells[split]!r} is not train, val or test."
                )
            listing.splits[files[0]] = SPLIT_NAMES[cells[split].lower()]
    _check_spelling(table, labels)

    listing.labels = [labels.get(row) for row in range(len(listing.paths))]
    known = [names for names in listing.labels if names is not None]
    if any(len(names) != 1 for names in known):
        titles = [table.header[column] for column in columns]
        found = sorted({name for names in known for name in names})
        listing.multilabel = tuple(titles if len(columns) > 1 else found)
    used = some([repr(table.header[column]) for column in columns])
    listing.notes.append(f"Labels for {len(known):,} files come from column {used} of {path.name}.")
    if absent:
        listing.notes.append(f"Names in the table with no file ({len(absent):,}): {some(absent)}.")
    if unlisted := [name for row, name in enumerate(listing.paths) if row not in labels]:
        listing.notes.append(
            f"Files with no row in the table ({len(unlisted):,}): {some(unlisted)}."
        )
