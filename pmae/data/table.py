"""A CSV table about a folder's files, as spreadsheets save it.

The files themselves settle the table's form: the separator and the column of names are those
under which the most files are found.
"""

import csv
import io
import os
import re
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from pmae.data.listing import SUFFIXES, composed, wrapper_depth
from pmae.errors import PmaeError, some, unknown

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets write
SEPARATORS = ",;\t"
FILE_TITLE = r"(?i)file|image|name|path|id$"
NUMBER = re.compile(r"0*(\d+)(\.0+)?")
MOST_BYTES = 200 * 10**6
Row = tuple[int, list[str]]  # a line number, and its cells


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
        return []


@dataclass
class Table:
    path: Path
    header: list[str]  # the columns' names, or their numbers where the table has no header
    rows: list[Row]
    file_column: int

    def column(self, name: str, setting: str) -> int:
        """The column with this name, in any case."""
        folded = [title.casefold() for title in self.header]
        if name.strip().casefold() not in folded:
            raise PmaeError(f"{self.path}: {unknown(setting, name, filter(None, self.header))}")
        return folded.index(name.strip().casefold())


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise PmaeError(f"labels: {path.absolute()} is not a file. Give the path of a CSV table.")
    if path.stat().st_size > MOST_BYTES:
        raise PmaeError(f"{path} is over {MOST_BYTES // 10**6} MB. Keep the columns that matter.")
    text = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1).best()
    if text is None or "\0" in str(text):
        raise PmaeError(f"{path} is not text that pmae reads. Save it as 'CSV UTF-8'.")
    return composed(str(text)).lstrip("\ufeff")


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


def read_table(path: Path, find: FileFinder, file_column: str | None = None) -> Table:
    text = _read_text(path)
    candidates = []
    for separator in [s for s in SEPARATORS if s in text] or SEPARATORS[0]:
        rows = _split(path, text, separator)
        for column in range(len(rows[0][1]) if rows else 0):
            by_cell = {cell: find(cell) for cell in {cells[column] for _, cells in rows}}
            found = [by_cell[cells[column]] for _, cells in rows]
            if files := {row for matches in found for row in matches[:1]}:
                with_suffix = any(
                    "." in row[1][column] for row, f in zip(rows, found, strict=True) if f
                )
                candidates.append(((len(files), with_suffix), rows, column, found))
    if not candidates:
        raise PmaeError(
            f"No column of {path} names a file of the folder. It needs a column of file names and "
            "one of labels, separated by commas, semicolons or tabs."
        )
    score, rows, column, found = max(candidates, key=lambda candidate: candidate[0])
    table = _with_header(path, rows, column, find)
    rivals = [c for s, r, c, f in candidates if s == score and r is rows and f != found]
    if file_column:
        table.file_column = table.column(file_column, "file_column")
    elif rivals:
        titles = some([repr(table.header[c]) for c in (column, *rivals)])
        raise PmaeError(f"{path}: {titles} could each name the files. Pick one with --file-column.")
    return table
