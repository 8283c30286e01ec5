"""A small table of two columns that people type by hand, such as `label,description`, with or without its header."""

from collections.abc import Collection
from typing import NamedTuple

from jmllc.data.columns.conversion import string_column
from jmllc.data.files.source import Source
from jmllc.data.formats.opening import open_table, open_tables
from jmllc.data.formats.table import Purpose, sections_of
from jmllc.errors import InputError
from jmllc.model.inputs.reading import Dialect
from jmllc.model.inputs.schema import MOST_LABELS, header_key
from jmllc.problems import NOWHERE, Place

MOST_PAIRS = 10 * MOST_LABELS
MOST_TITLE_ROWS = 10
QUOTING = "put quotes around a cell that holds a comma"


class Pair(NamedTuple):
    first: str
    second: str
    place: Place = NOWHERE


def _columns(header: list[str], firsts: Collection[str], seconds: Collection[str]) -> tuple[int, int] | None:
    """The places of the two columns, if this row is a header that names either."""
    keys = [header_key(cell).removesuffix("s") for cell in header]
    first, second = (next((keys.index(word) for word in words if word in keys), None) for words in (firsts, seconds))
    if first is not None and second is not None:
        return first, second
    if len(keys) == 2 and second is not None:
        return 1 - second, second
    return None


def _title_rows(rows: list[tuple[list[str], Place]], usual: set[str]) -> int:
    """How many lie above a header that has the usual names."""
    return next((at for at, (row, _) in enumerate(rows[:MOST_TITLE_ROWS]) if usual <= set(map(header_key, row))), 0)


def read_pairs(source: Source, firsts: list[str], seconds: list[str], encoding: str | None = None) -> list[Pair]:
    """`firsts` and `seconds` are what the columns may be called, in the singular and with the usual name first."""
    tables = open_tables(source, lambda file: open_table(file, Dialect(encoding=encoding, no_header=True), Purpose()))
    table, rows = tables[0], list[tuple[list[str], Place]]()
    for section in sections_of(tables):
        for chunk, _ in section.chunks():
            cells = zip(*(string_column(chunk, name) for name in table.names), strict=True)
            rows += [(list(row), chunk.place(at)) for at, row in enumerate(cells)]
            if len(rows) > MOST_PAIRS:
                raise table.error(f"it has over {MOST_PAIRS:,} rows, which is the limit.")
    columns = _columns(table.names, firsts, seconds)  # a frame, Parquet and JSON name their columns themselves
    rows = rows if columns else rows[_title_rows(rows, {firsts[0], seconds[0]}) :]
    if not columns and rows and (columns := _columns(rows[0][0], firsts, seconds)):
        unnamed = [at for at, cell in enumerate(rows.pop(0)[0]) if at > max(columns) and not cell]
        if spilt := next((place for row, place in rows if any(row[at] for at in unnamed)), None):
            raise InputError("there are more cells than the header has.", QUOTING, place=spilt)
    if not columns and len(table.names) != 2:
        raise table.error(
            f"it should have the two columns {firsts[0]},{seconds[0]}, and has {len(table.names)}.",
            "name those two in a header",
            QUOTING,
        )
    first, second = columns or (0, 1)
    return [Pair(row[first], row[second], place) for row, place in rows]
