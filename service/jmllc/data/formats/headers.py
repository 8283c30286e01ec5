"""Finding the header of a table that a person laid out."""

from collections.abc import Sequence
from typing import Any

from jmllc.data.table import Table
from jmllc.model.inputs import cells

UNNAMED = "Unnamed: "  # pandas' spelling, so that its index column has one name however it was saved


def filled_width(row: Sequence[Any]) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cells.string(cell)), default=0)


def _is_number(text: str) -> bool:
    try:
        cells.number(text.replace(",", "."))
    except ValueError:
        return False
    return not cells.is_missing(text)


def find_header(table: Table, head: list[tuple[int, list[str]]]) -> tuple[int, list[str]]:
    """The header's place in `head`, the file's first rows with their line numbers, and the names in it."""
    filled = [[text for cell in row if (text := cells.string(cell))] for _, row in head]
    if not any(filled):
        raise table.error("the file is empty.")
    first = at = next(at for at, row in enumerate(filled) if row)
    if table.dialect.header_row is not None:
        at = next((at for at, (line, _) in enumerate(head) if line >= table.dialect.header_row), -1)
        if at < 0 or not filled[at]:
            raise table.error("there is no header here. Check --header-row.", table.dialect.header_row)
    elif wide := [at for at, row in enumerate(filled) if len(row) > max(1, max(map(len, filled)) // 2)]:
        # A title fills few cells. The row after it is the header only if it reads like one.
        at = first if any(map(_is_number, filled[wide[0]])) else wide[0]
    if at > first:
        table.notes.append(
            f"Took {table.unit} {head[at][0]} of {table.file.name} as the header; --header-row names another."
        )
    counting = ([str(n + base) for n in range(len(filled[at]))] for base in (0, 1))
    if table.dialect.header_row is None and all(map(_is_number, filled[at])) and filled[at] not in counting:
        raise table.error("this row holds only numbers, so the header seems to be missing. Add one.", head[at][0])
    names = [" ".join(cells.string(cell).split("\n")) for cell in head[at][1][: filled_width(head[at][1])]]
    return at, [name or f"{UNNAMED}{place}" for place, name in enumerate(names)]
