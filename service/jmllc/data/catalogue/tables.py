"""A small table that people type by hand, such as `label,description`, with or without its header."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from jmllc.data.columns.conversion import string_column
from jmllc.data.files.source import Source
from jmllc.data.formats.opening import open_table, open_tables
from jmllc.data.formats.table import Purpose, Table, sections_of
from jmllc.errors import InputError
from jmllc.model.inputs.reading import Dialect
from jmllc.model.inputs.schema import MOST_LABELS, header_key
from jmllc.problems import NOWHERE, Place, quoted

MOST_LINES = 10 * MOST_LABELS
MOST_TITLE_ROWS = 10
QUOTING = "put quotes around a cell that holds a comma"


Columns = Mapping[str, Sequence[str]]  # each with what else it may be called, in the singular. The first is needed.


class Line(NamedTuple):
    cells: dict[str, Any]  # by the columns' usual names
    place: Place = NOWHERE


def _places(header: list[str], columns: Columns) -> dict[str, int] | None:
    """Of the columns, if this row is a header that names the first and another; or, of two cells, the other."""
    keys, first = [header_key(cell).removesuffix("s") for cell in header], next(iter(columns))
    found: dict[str, int] = {}
    for name, others in columns.items():
        places = (keys.index(word.removesuffix("s")) for word in (name, *others) if word.removesuffix("s") in keys)
        if (at := next((at for at in places if at not in found.values()), None)) is not None:
            found[name] = at
    if len(keys) == 2 and len(found) == 1 and first not in found:
        found[first] = 1 - sum(found.values())
    may_be_alone = len(columns) > 2 and first in keys
    return found if first in found and (len(found) > 1 or may_be_alone) else None


def _rows(source: Source, encoding: str | None, shape: str) -> tuple[Table, list[tuple[list[str], Place]]]:
    dialect, rows = Dialect(encoding=encoding, no_header=True), list[tuple[list[str], Place]]()
    try:
        tables = open_tables(source, lambda file: open_table(file, dialect, Purpose()))
        for chunk, _ in (pair for section in sections_of(tables) for pair in section.chunks()):
            cells = zip(*(string_column(chunk, name) for name in tables[0].names), strict=True)
            rows += [(list(row), chunk.place(at)) for at, row in enumerate(cells)]
            if len(rows) > MOST_LINES:
                raise tables[0].error(f"it has over {MOST_LINES:,} rows, which is the limit.")
    except InputError as error:  # the options that would cure a data file do not apply to this one
        if all(cure.options.keys() <= {"encoding"} for cure in error.problem.cures):
            raise
        raise error.with_cures(f"write it as {shape}, and {QUOTING}") from None
    return tables[0], rows


def read_lines(source: Source, columns: Columns, encoding: str | None, shape: str) -> tuple[list[Line], list[str]]:
    """Also the columns that are passed over. If only two are wanted, they need no header. `shape` is for an error."""
    table, rows = _rows(source, encoding, shape)
    header, places = table.names, _places(table.names, columns)  # a frame, Parquet and JSON name their own columns
    for at, (row, _) in enumerate([] if places else rows[:MOST_TITLE_ROWS]):
        # Below a title, only the usual names make a header.
        if (found := _places(row, columns)) and (not at or len(columns.keys() & map(header_key, row)) > 1):
            header, places, rows = row, found, rows[at + 1 :]
            break
    if not places:
        if not len(table.names) == len(columns) == 2:
            cause = f"it should be {shape}, and has {len(table.names)} columns with no such header."
            raise table.error(cause, "name those in a header", QUOTING)
        header, places = list(columns)[:2], dict(zip(columns, (0, 1), strict=False))
    unnamed = [at for at, cell in enumerate(header) if at > max(places.values()) and not cell]
    if spilt := next((place for row, place in rows if any(row[at] for at in unnamed)), None):
        raise InputError("there are more cells than the header has.", QUOTING, place=spilt)
    others = [cell for at, cell in enumerate(header) if cell and at not in places.values()]
    for cell in others:
        if meant := get_close_matches(header_key(cell), columns.keys() - places.keys(), 1, 0.75):
            raise table.error(
                f"there is a column {quoted(cell)}.", f"if {quoted(meant[0])} is meant, call it that", "remove it"
            )
    return [Line({name: row[at] for name, at in places.items()}, place) for row, place in rows], others
