"""A CSV or .xlsx table about a folder's files, as spreadsheets save it.

The files themselves settle the table's form: the separator and the column of names are those
under which the most files are found.
"""

import csv
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pmae.data.listing import SUFFIXES, composed, wrapper_depth
from pmae.data.workbook import MOST_BYTES, Row, read_sheets
from pmae.errors import PmaeError, some, unknown

ENCODINGS = ["utf-8", "windows-1252"]  # what spreadsheets write where they set no byte-order mark
SEPARATORS = ",;\t"
FILE_TITLE = r"(?i)file|image|name|path|id$"
ROW_NUMBER_TITLE = r"(?i)|unnamed: ?\d+|index|idx|level_0|row|#|no?\.?|nr\.?|\.\.\.1|x"
LABEL_TITLES = {"label", "labels", "class", "category", "diagnosis", "dx", "target"}
WORKBOOKS = (".xlsx", ".xlsm")
NUMBER = re.compile(r"0*(\d+)(\.0+)?")


class FileFinder:
    """Finds the files that a cell names: by path, name or stem, and failing that in any case."""

    def __init__(self, paths: list[str]) -> None:
        self._paths, self._depth = [composed(path) for path in paths], wrapper_depth(paths)
        self._deepest = max((path.count("/") for path in paths), default=0) + 1
        self._indexes: dict[int, dict[str, list[int]]] = {}

    def _tail(self, row: int, parts: int) -> str:
        path = self._paths[row]
        return path.rpartition("/")[2] if parts == 1 else "/".join(path.split("/")[-parts:])

    @staticmethod
    def _loose(name: str) -> str:
        """A spreadsheet turns the name 007 into 7 or 7.0."""
        number = NUMBER.fullmatch(name)
        return number[1] if number else name.casefold()

    def _index(self, parts: int) -> dict[str, list[int]]:
        """The files by the last `parts` of their paths, with and without the suffix."""
        if parts not in self._indexes:
            index = self._indexes[parts] = {}
            for row, path in enumerate(self._paths):
                if path.count("/") + 1 >= parts:
                    tail, own = self._tail(row, parts), [row]
                    for key in {self._loose(tail), self._loose(tail.rpartition(".")[0])}:
                        earlier = index.setdefault(key, own)  # two keys share a list of one
                        if len(earlier) > 1:
                            earlier.append(row)
                        elif earlier is not own:
                            index[key] = [*earlier, row]
        return self._indexes[parts]

    def _matching(self, name: str, parts: int, whole_only: bool) -> list[int]:
        def whole(rows: list[int]) -> list[int]:
            return [row for row in rows if self._paths[row].count("/") + 1 - parts <= self._depth]

        rows = self._index(parts).get(self._loose(name), [])
        rows = whole(rows) if whole_only else rows
        if len(rows) > 1:
            tails = ((row, self._tail(row, parts)) for row in rows)
            rows = [row for row, tail in tails if name in (tail, tail.rpartition(".")[0])] or rows
            rows = whole(rows) or rows
        return rows

    def __call__(self, cell: str) -> list[int]:
        parts = cell.replace("\\", "/").split("/")
        # A longer path than ours, such as an absolute one, must end in all of a file's path.
        for count in range(min(len(parts), self._deepest), 0, -1):
            if found := self._matching("/".join(parts[-count:]), count, count < len(parts)):
                return found
        stem, suffix = os.path.splitext(cell)  # the images may have been converted since
        return self(stem) if suffix.lower() in SUFFIXES else []


@dataclass
class Table:
    path: Path
    header: list[str]  # the columns' names, or their numbers where the table has no header
    rows: list[Row]
    file_column: int
    remark: str = ""

    def column(self, name: str, setting: str) -> int:
        """The column with this name, in any case. One with no name has its number."""
        folded = [title.casefold() or str(n) for n, title in enumerate(self.header, 1)]
        if folded.count(name.strip().casefold()) > 1:
            raise PmaeError(f"{self.path} has several columns titled {name!r}. Rename one.")
        if name.strip().casefold() not in folded:
            raise PmaeError(f"{self.path}: {unknown(setting, name, filter(None, self.header))}")
        return folded.index(name.strip().casefold())


def _read_text(path: Path) -> tuple[str, str]:
    """The text, and what is to be said of its encoding."""
    from bs4 import UnicodeDammit  # late: an .npz trains without it

    read = UnicodeDammit(path.read_bytes(), user_encodings=ENCODINGS)
    guessed = not (read.original_encoding or "utf-").startswith(("utf-", *ENCODINGS))
    if read.unicode_markup is None or guessed or {"\0", "\ufffd"} & set(read.unicode_markup):
        raise PmaeError(f"{path} is not text that pmae reads. Save it as 'CSV UTF-8' or as .xlsx.")
    remark = "It is read as Windows-1252; if the labels look wrong, save it as 'CSV UTF-8'."
    return composed(read.unicode_markup), remark * (read.original_encoding == ENCODINGS[1])


def _forms(path: Path) -> Iterator[tuple[list[Row], str]]:
    """The rows under each separator, or of each sheet, and what is to be said of them."""
    if not path.is_file():
        raise PmaeError(f"labels: {path.absolute()} is not a file. Give a CSV or .xlsx table.")
    if path.stat().st_size > MOST_BYTES:
        raise PmaeError(f"{path} is over {MOST_BYTES // 10**6} MB. Keep the columns that matter.")
    if path.suffix.lower() in WORKBOOKS:
        yield from read_sheets(path)
        return
    text, remark = _read_text(path)
    for separator in [s for s in SEPARATORS if s in text] or SEPARATORS[0]:
        yield _split(path, text, separator), remark


def _split(path: Path, text: str, separator: str) -> list[Row]:
    """The rows that are not blank, all of one length."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise PmaeError(f"{path}, line {reader.line_num}: {error}. Close its quotes.") from error
    width = max((len(cells) for _, cells in rows), default=0)
    for _, cells in rows:
        cells += [""] * (width - len(cells))
    return [row for row in rows if any(row[1])]


def _with_header(path: Path, rows: list[Row], column: int, find: FileFinder) -> Table:
    """Of the rows above the first file, the header is the last of those with the most words.

    The others may be titles, units, or rows whose file is missing.
    """

    def likeness(index: int) -> tuple[int, bool, int]:
        cells = rows[index][1]
        words = sum(cell[:1].isalpha() for cell in cells)
        return words, re.search(FILE_TITLE, cells[column]) is not None, index

    def may_be_header(cells: list[str]) -> bool:
        name = cells[column]
        names_a_file = os.path.splitext(name)[1].lower() in SUFFIXES or re.search(r"\d", name)
        return not names_a_file and any(cells[:column] + cells[column + 1 :])

    first = next(i for i, (_, cells) in enumerate(rows) if find(cells[column]))
    if above := [index for index in range(first) if may_be_header(rows[index][1])]:
        index = max(above, key=likeness)
        header = rows[index][1]
        return Table(path, header, [row for row in rows[index + 1 :] if row[1] != header], column)
    return Table(path, [str(number + 1) for number in range(len(rows[0][1]))], rows, column)


class _Column(NamedTuple):
    """A column in which some cells name files."""

    named: bool  # by more than bare numbers, in most of its cells
    files: int
    number: int
    found: list[list[int]]
    rows: list[Row]
    remark: str


def _naming_columns(rows: list[Row], remark: str, find: FileFinder) -> Iterator[_Column]:
    for column in range(len(rows[0][1]) if rows else 0):
        by_cell = {cell: find(cell) for cell in {cells[column] for _, cells in rows}}
        if matched := [cell for cell, files in by_cell.items() if files]:
            words = [cell for cell in matched if not NUMBER.fullmatch(cell)]
            like_files = any(cell.lower().endswith(tuple(SUFFIXES)) for cell in words)
            named = like_files or 2 * len(words) > len(rows)
            found = [by_cell[cells[column]] for _, cells in rows]
            files = len({by_cell[cell][0] for cell in matched})
            yield _Column(named, files, column, found, rows, remark)


def _file_column(table: Table, best: _Column, columns: list[_Column]) -> int:
    """Row numbers and ages may happen to be files' names, so bare numbers must have no rival."""
    rivals = [
        other.number
        for other in columns
        if other.named == best.named
        and 2 * other.files > best.files
        and any(a and b and a != b for a, b in zip(best.found, other.found, strict=True))
        and table.header[other.number].casefold() not in LABEL_TITLES
    ]
    options = sorted({best.number, *rivals})
    if not best.named:
        titled = [c for c in options if not re.fullmatch(ROW_NUMBER_TITLE, table.header[c])]
        options = titled or options
        for column, title in enumerate(table.header):
            cells = {cells[column] for _, cells in table.rows}
            like_files = any(cell.lower().endswith(tuple(SUFFIXES)) for cell in cells)
            varied = 2 * len(cells) > len(table.rows) and title.casefold() not in LABEL_TITLES
            if column not in options and varied and (like_files or not titled):
                options.append(column)
    if len(options) > 1:
        titles = some([repr(table.header[c] or str(c + 1)) for c in options])
        raise PmaeError(
            f"{table.path}: {titles} could each name the files. Pick one with --file-column."
        )
    return options[0]


def read_table(path: Path, find: FileFinder, file_column: str | None = None) -> Table:
    columns = [c for rows, remark in _forms(path) for c in _naming_columns(rows, remark, find)]
    if not columns:
        raise PmaeError(
            f"No column of {path} names a file of the folder. It needs a column of file names and "
            "one of labels, separated by commas, semicolons or tabs."
        )
    best = max(columns, key=lambda column: column[:2])
    for other in columns:
        if (
            other.remark != best.remark
            and other.named == best.named
            and 10 * other.files > best.files
        ):
            raise PmaeError(f"Several sheets of {path} name files. Put their rows on one sheet.")
    table = _with_header(path, best.rows, best.number, find)
    table.remark = best.remark
    if file_column:
        table.file_column = table.column(file_column, "file_column")
    else:
        table.file_column = _file_column(table, best, [c for c in columns if c.rows is best.rows])
    return table
