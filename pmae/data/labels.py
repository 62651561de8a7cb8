"""Labels, and splits if it has them, from a table."""

import re
import shlex
from pathlib import Path

from pmae.data.groups import looks_like_groups
from pmae.data.listing import SPLIT_NAMES, Listing
from pmae.data.table import LABEL_TITLES, NUMBER, FileFinder, Table, read_table
from pmae.errors import PmaeError, some
from pmae.settings import as_list

SPLIT_TITLES = {"split", "subset"}
SPLIT_FLAG = re.compile(r"(?i)(?:is[_ ]?)?(train|val|valid|test)")
FLAGS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True, "": False}
LISTED = re.compile(r"""\[((\s*('[^']*'|"[^"]*"|\d+)\s*,?)*)\]""")  # as Python prints a list
MOST_UNUSED = 40  # columns that are searched for groups
MOST_GRADES = 10  # of numbers with decimals, more are measurements
Labels = tuple[str, ...] | None


def _tidy(cell: str) -> str:
    """A label without the decimals that a spreadsheet gives a whole number."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", " ".join(cell.split()))


def _values(table: Table, column: int) -> set[str]:
    return {_tidy(cell) for cell in {cells[column] for _, cells in table.rows}} - {""}


def _split_column(table: Table, wanted: str | None, label_column: str | None) -> int | None:
    """The one that is titled so, or that holds the names of splits."""
    if wanted:
        return table.column(wanted, "split_column")
    found = []
    for column, title in enumerate(map(str.casefold, table.header)):
        if title in SPLIT_TITLES:
            return column
        if column != table.file_column and title not in (
            *LABEL_TITLES,
            (label_column or "").casefold(),
        ):
            values = {cells[column].lower() for _, cells in table.rows} - {""}
            splits = {SPLIT_NAMES[value] for value in values if value in SPLIT_NAMES}
            if len(splits) > 1 or (splits and values <= SPLIT_NAMES.keys() - {"valid"}):
                found.append(column)
    if len(found) > 1:
        titles = some([repr(table.header[column]) for column in found])
        raise PmaeError(f"{table.path}: {titles} each hold splits. Pick one with --split-column.")
    return found[0] if found else None


def _row_split(table: Table, line: int, cell: str, column: int) -> str:
    flag, word = SPLIT_FLAG.fullmatch(table.header[column]), _tidy(cell).lower()
    if flag and word in FLAGS:
        named = SPLIT_NAMES[flag[1].lower()]
        return named if FLAGS[word] else "test" if named == "train" else "train"
    if word not in SPLIT_NAMES:
        raise PmaeError(f"{table.path}, line {line}: the split {cell!r} is not train, val or test.")
    return SPLIT_NAMES[word]


def _label_columns(table: Table, wanted: str | None, taken: set[int | None]) -> list[int]:
    """One column of labels, or several of flags."""
    if wanted:
        names = [wanted] if wanted in table.header else wanted.split(",")
        return [table.column(name, "label_column") for name in names]
    free = [
        column
        for column, title in enumerate(table.header)
        if column not in taken and title and not re.fullmatch(r"Unnamed: \d+", title)
    ]
    titled = [column for column in free if table.header[column].casefold() in LABEL_TITLES]
    others = [column for column in free if any(cells[column] for _, cells in table.rows)]
    if len(filled := [column for column in titled if column in others]) == 1:
        return filled
    if titled and not filled:
        raise PmaeError(
            f"{table.path}: the column {table.header[titled[0]]!r} is empty. Fill it in, or pick "
            "another with --label-column."
        )
    marks = [table.header[c] for c in others if SPLIT_FLAG.fullmatch(table.header[c])]
    if marks := [title for title in marks if len(others) > 1 and title.lower() != "train"]:
        raise PmaeError(
            f"{table.path}: {marks[0]!r} may be a label, or mark a split. Say which, with "
            "--label-column or --split-column."
        )
    odd = {c: sorted(v for v in _values(table, c) if v.lower() not in FLAGS) for c in others}
    if len(others) == 1 or (others and not any(odd.values())):
        return others
    if not others and len(taken - {None}) > 1:  # the table is there for its splits or groups
        return []
    if not others:
        raise PmaeError(f"{table.path} has file names and no labels. Add a column of labels.")
    titles = some([repr(table.header[column]) for column in others], 20)
    words = sorted({word for found in odd.values() for word in found})
    flags = f" As flags they would need 0 or 1 in place of {words[0]!r}." if len(words) == 1 else ""
    raise PmaeError(
        f"{table.path}: which of {titles} is the label? Pick one with --label-column.{flags}"
    )


def _row_labels(table: Table, line: int, cells: list[str], columns: list[int]) -> Labels:
    if any(len(cells[column].splitlines()) > 1 for column in columns):
        raise PmaeError(
            f"{table.path}: the label that ends on line {line} spans several lines. Close its "
            "quotes, or take out the line break."
        )
    values = [_tidy(cells[column]) for column in columns]
    if not any(values) or (len(values) > 1 and set(values) == {"-1"}):
        return None
    if len(columns) == 1:
        if listed := LISTED.fullmatch(values[0]):
            items = re.findall(r"""'[^']*'|"[^"]*"|\d+""", listed[1])
            return tuple(sorted({item.strip("'\"") for item in items}))
        return tuple(sorted({name.strip() for name in values[0].split("|")} - {""})) or None
    if odd := [value for value in values if value.lower() not in FLAGS]:
        raise PmaeError(f"{table.path}, line {line}: {odd[0]!r} is not a flag. Write 0 or 1.")
    return tuple(table.header[c] for c, v in zip(columns, values, strict=True) if FLAGS[v.lower()])


def _as_classes(table: Table, title: str, labels: dict[int, Labels]) -> list[str]:
    """Refuse measurements, take -1 for no label, and return notes on what else is in doubt."""
    names, notes = sorted({name for found in set(labels.values()) for name in found or ()}), []
    numbers = [name for name in names if re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", name, re.I)]
    decimals = [name for name in numbers if not name.lstrip("-+").isdecimal()]
    if len(decimals) > min(MOST_GRADES, max(2, len(labels) // 2)):
        raise PmaeError(
            f"{table.path}: {title} holds measurements such as {decimals[0]}, and pmae needs "
            "classes. Put them in bins, or pick another column with --label-column."
        )
    # Among classes such as -1 and 1, or -2 to 2, it is one like any other.
    if [name for name in numbers if name[0] == "-"] == ["-1"] and names != ["-1", "1"]:
        labels |= {row: None for row, found in labels.items() if found == ("-1",)}
        notes.append("The label -1 means that an image has none.")
    known = set(names)
    parts = {name: set(re.split(r"[ ,;/+]+", name)) for name in names}
    if joined := [name for name in names if len(parts[name]) > 1 and parts[name] <= known]:
        notes.append(
            f"Some classes look like combinations of others: {some(list(map(repr, joined)))}. "
            "Write a|b if an image has several labels."
        )
    absent = {"nan", "n/a", "#n/a", "null", "?", "-"} | ({"na", "none"} if numbers else set())
    if odd := [name for name in names if name.lower() in absent]:
        notes.append(f"{odd[0]!r} is read as a class. Empty its cells if it means no label.")
    if len(names) > max(20, len(labels) / 2):
        notes.append(f"Most classes have one image, so {title} may hold numbers or names.")
    return notes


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


def _read_groups(
    listing: Listing, table: Table, rows: dict[int, list[str]], group: int | None, unused: list[str]
) -> None:
    def cells(column: int) -> list[str]:
        return [
            _tidy(rows[row][column]) if row in rows else "" for row in range(len(listing.paths))
        ]

    if group is not None:
        listing.groups = cells(group)
        named = [cell for cell in (listing.groups[row] for row in rows) if cell]
        if len(set(named)) == len(named) <= 2 * (len(rows) - len(named)):
            raise PmaeError(
                f"{table.path}: {table.header[group]!r} names each group once and is empty in "
                "between, as merged cells become in a CSV file. Fill it in for every row."
            )
        listing.notes.append(
            f"{len(set(listing.groups) - {''}):,} groups come from column {table.header[group]!r}, "
            f"and {listing.groups.count(''):,} files have none."
        )
        return
    for title in unused[:MOST_UNUSED]:
        if looks_like_groups(title, found := cells(table.header.index(title)), listing.labels):
            listing.likely_groups[title] = found
            listing.notes.append(
                f"{title!r} looks like a patient or specimen with several images. Keep "
                f"each on one side of the splits with --group-column {shlex.quote(title)}."
            )


def apply_table(
    listing: Listing,
    path: Path,
    file_column: str | None,
    label_column: str | None,
    split_column: str | None = None,
    group_column: str | None = None,
    ignore_columns: str | None = None,
) -> None:
    """Replace the labels that the folders gave with the table's, and report what is unmatched."""
    find = FileFinder(listing.paths)
    table = read_table(path, find, file_column)
    split = _split_column(table, split_column, label_column)
    group = table.column(group_column, "group_column") if group_column else None
    columns = _label_columns(table, label_column, {table.file_column, split, group})
    width = 1 + max(table.file_column, *(c for c, title in enumerate(table.header) if title))
    labels: dict[int, Labels] = {}
    splits: dict[int, str] = {}
    rows: dict[int, list[str]] = {}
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
        names, rows[files[0]] = read[written], cells
        if labels.setdefault(files[0], names) != names:
            raise PmaeError(
                f"{path}, line {line}: {name!r} has another label in an earlier row. Keep one "
                "row for each file; several labels go in one cell as a|b."
            )
        if split is not None and cells[split]:
            listing.splits[files[0]] = named = _row_split(table, line, cells[split], split)
            if splits.setdefault(files[0], named) != named:
                raise PmaeError(f"{path}, line {line}: {name!r} is in two splits. Keep one row.")
    if not labels:
        title = table.header[table.file_column]
        raise PmaeError(f"{path}: {title!r} names no file of the folder, with {some(absent, 3)}.")
    _check_spelling(table, labels)
    used = some([repr(table.header[column]) for column in columns])
    doubts = _as_classes(table, used, labels) if len(columns) == 1 else []

    listing.labels = [labels.get(row) for row in range(len(listing.paths))]
    known = [names for names in listing.labels if names is not None]
    if any(len(names) != 1 for names in known):
        titles = [table.header[column] for column in columns]
        found = sorted({name for names in known for name in names})
        listing.multilabel = tuple(titles if len(columns) > 1 else found)
    bare = all(NUMBER.fullmatch(cells[table.file_column]) for _, cells in table.rows[:100])
    said = (
        f"Labels for {len(known):,} files come from column {used} of {path.name}, and the files "
        f"from {'the bare numbers in ' if bare else ''}column "
        f"{table.header[table.file_column] or str(table.file_column + 1)!r}."
    )
    if not columns:
        said = f"{path.name} has no labels, so the classes are the folders."
    if split is not None:
        said += f" The splits of {len(splits):,} come from column {table.header[split]!r}."
    unused = [
        t
        for c, t in enumerate(table.header)
        if t and c not in (table.file_column, split, group, *columns)
    ]
    if unused:
        said += f" Not used: {some(list(map(repr, unused)))}."
    ignored = [ignore_columns] if ignore_columns in table.header else as_list(ignore_columns or [])
    ignored = [table.header[table.column(str(title), "ignore_columns")] for title in ignored]
    unused = [title for title in unused if title not in ignored]
    listing.notes += [f"{said} {table.remark}".strip(), *doubts]
    for title in unused[:MOST_UNUSED] if split is None else ():
        words = {cells[table.header.index(title)].lower() for _, cells in table.rows[:1000]}
        if SPLIT_FLAG.fullmatch(title) or words & {"train", "training"}:
            listing.likely_splits.append(title)
            listing.notes.append(f"{title!r} may hold your splits. Name it with --split-column.")
    _read_groups(listing, table, rows, group, unused)
    if absent:
        listing.notes.append(f"Names in the table with no file ({len(absent):,}): {some(absent)}.")
    if unlisted := [name for row, name in enumerate(listing.paths) if row not in labels]:
        listing.notes.append(
            f"Files with no row in the table ({len(unlisted):,}): {some(unlisted)}."
        )
