"""The cells of an .xlsx workbook, as text."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from pmae.data.listing import composed
from pmae.errors import PmaeError

MOST_BYTES = 200 * 10**6
MOST_CELLS = 20 * 10**6
MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s[^>]*?ref=.([A-Z]+\d+:[A-Z]+\d+)")
Row = tuple[int, list[str]]  # a line number, and its cells


def _text(value: object) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return composed(f"{value:.0f}" if whole else str(value)).strip()


def _rows(path: Path, sheet: Any, xml: bytes) -> list[Row]:
    """Those that are not blank. A merged cell holds for all of its rows."""
    from openpyxl.utils import get_column_letter, range_boundaries

    sheet.reset_dimensions()  # or one far cell would make every row as long
    cells = {
        line: found
        for line, row in enumerate(sheet.iter_rows(values_only=True), 1)
        if (found := {n: _text(value) for n, value in enumerate(row) if value is not None})
    }
    final = max(cells, default=0)
    for merged in MERGED.findall(xml):  # openpyxl has them only if it builds every cell
        bounds: Any = range_boundaries(merged.decode())
        column, first, last = bounds[0] - 1, bounds[1], bounds[3]
        for line in range(first + 1, min(last, final) + 1):
            if line in cells:
                cells[line][column] = cells.get(first, {}).get(column, "")
    width, line = max(((max(row) + 1, line) for line, row in cells.items()), default=(0, 0))
    if width * len(cells) > MOST_CELLS:
        raise PmaeError(f"{path} reaches to the cell {get_column_letter(width)}{line}. Clear that.")
    rows = ((line, [row.get(n, "") for n in range(width)]) for line, row in cells.items())
    return [row for row in rows if any(row[1])]


def read_sheets(path: Path) -> Iterator[tuple[list[Row], str]]:
    """Each sheet's rows, and what is to be said of it."""
    import openpyxl  # late: an .npz trains without it

    try:
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
            if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
                raise PmaeError(f"{path} unpacks to over {MOST_BYTES // 10**6} MB. Save it as CSV.")
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                every: list[Any] = book.worksheets
                sheets = {s.title: _rows(path, s, archive.read(s._worksheet_path)) for s in every}
    except PmaeError:
        raise
    except Exception as error:  # the readers of zip and XML raise many kinds
        raise PmaeError(f"Cannot read {path} as a workbook ({error}). Save it again.") from error
    for name, rows in sheets.items():
        yield rows, f"Its sheet {name!r} is read." if len(sheets) > 1 else ""
