"""Refuse a table that is far too wide or too long, before a reader spends time and memory on each column and line."""

import io

import numpy as np

from jmllc.api.responses import RefusalError, too_many_rows
from jmllc.api.settings import Settings
from jmllc.model.inputs.layout import Expecting

SPARE_COLUMNS = 10_000
SPARE_LINES = 2**20  # empty ones, or within cells. A spreadsheet may export all of its rows.


def _cells(line: str, delimiters: str, starts_quoted: bool) -> int:
    codes = np.frombuffer(line.encode("latin-1"), np.uint8)
    unquoted = np.logical_xor.accumulate(codes == ord('"')) == starts_quoted
    return 1 + max(int(np.count_nonzero((codes == mark.encode()[-1]) & unquoted)) for mark in delimiters)


def check_width(body: bytes, model: Expecting, delimiters: str) -> None:
    most, quoted = len(model.schema.features) + len(model.schema.other_names) + SPARE_COLUMNS, False
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(body), "latin-1"), 1):
        if len(line) >= most and _cells(line, delimiters, quoted) > most:
            problem = f"Line {number} has over {SPARE_COLUMNS:,} more cells than the model has columns."
            raise RefusalError(413, "too_many_columns", f"{problem} Leave out those that it does not use.")
        quoted ^= line.count('"') % 2 == 1


def check_length(body: bytes, settings: Settings) -> None:
    if max(body.count(b"\n"), body.count(b"\r")) > settings.max_rows + SPARE_LINES:
        raise too_many_rows(settings.max_rows)
