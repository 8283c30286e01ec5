"""Qualtrics puts up to two more rows under its header: the questions, and their ids."""

import re

from jmllc.data.tools.tool import Tool


def _continues(header: list[str], row: list[str]) -> bool:
    if row and row[0].startswith('{"ImportId"'):
        return True
    if row and row[0] != header[0] and row[0] in ("Response ID", "ResponseID", "Start Date"):
        return True
    pairs = zip(header, row, strict=False)
    return sum(name != cell and name.casefold() == re.sub(r"\s", "", cell).casefold() for name, cell in pairs) >= 2


def _more_header_rows(header: list[str], below: list[list[str]]) -> int | None:
    return max((count for count, row in enumerate(below[:2], 1) if _continues(header, row)), default=None)


TOOL = Tool("Qualtrics", more_header_rows=_more_header_rows)
