"""A sheet from `jmllc next`, once it is filled in, as a training file."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from jmllc.data.columns.conversion import string_column
from jmllc.data.columns.roles import is_suggestion
from jmllc.data.files.file import File
from jmllc.data.formats.opening import open_table
from jmllc.data.formats.table import Chunk, Purpose, Table
from jmllc.data.labels.census import LabelCensus
from jmllc.data.labels.flags import holds_flags
from jmllc.data.labels.values import LabelValues
from jmllc.data.rows.labelled import LabelledSource, Lines
from jmllc.errors import InputError
from jmllc.model.inputs.reading import Dialect
from jmllc.problems import Doubt, use

UNTAGGED_ENDING = 5


def is_sheet(table: Table) -> bool:
    return any(map(is_suggestion, table.names))


def opened_sheet(file: File, given: Dialect) -> Table | None:
    """A sheet starts with its header, whatever the options say of the files that it is trained with."""
    if given.no_header or given.header_row:
        with suppress(InputError):
            table = open_table(file, replace(given, no_header=None, header_row=1), Purpose())
            return table if is_sheet(table) else None
    return None


def sheet_label_columns(table: Table, chunk: Chunk, values: LabelValues) -> list[str]:
    """Those that follow the suggestions, unless someone has added others there."""
    places = [at for at, name in enumerate(table.names) if is_suggestion(name)]
    columns = table.names[places[-1] + 1 :] if places else []
    filled = [name for name in columns if (string_column(chunk, name) != "").any()]
    return columns if len(columns) == 1 or all(holds_flags(chunk, name, values) for name in filled) else []


def sheet_warnings(sources: Sequence[LabelledSource]) -> list[Doubt]:
    """The rows of a sheet from `jmllc next` that nobody got to would be learned as having no labels."""
    warnings = []
    for source in sources:
        if not is_sheet(source.tables[0]) or not source.reader.columns:
            continue
        parts = [lines for section in source.sections for lines in source.lines(section, LabelCensus())]
        columns = source.reader.layout.columns
        filled = np.hstack(
            [np.any([string_column(part.chunk, name) != "" for name in columns], axis=0) for part in parts]
        )
        if not filled.any():
            raise InputError(f"no row of {source.name} has been tagged yet. Fill in its label column first.")
        filled |= ~np.hstack([part.said.informative for part in parts])
        if (left := int(np.argmax(filled[::-1]))) >= UNTAGGED_ENDING and not source.drops_unlabelled:
            cause = f"The last {left:,} rows of {source.name} are untagged, and are learned as having no labels."
            warnings.append(Doubt(cause, "if nobody got to them, delete them", use(unlabelled="drop")))
    return warnings


def chosen_rows(sample: Iterable[Lines], size: int) -> int:
    """How many of `size` rows came from sheets: those with a suggestion, or all of a first batch, which has none."""
    chunks, count = [lines.chunk for lines in sample], 0
    for chunk in chunks:
        for name in filter(is_suggestion, chunk.columns):
            count += int(np.sum(string_column(chunk, name) != "")) or len(chunk)
    return round(count * size / sum(map(len, chunks)))
