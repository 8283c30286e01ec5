"""A sheet from `jmllc next`, once it is filled in, as a training file."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from jmllc.data.columns.conversion import string_column
from jmllc.data.files.file import File
from jmllc.data.formats.opening import open_table
from jmllc.data.formats.table import Chunk, Purpose, Table
from jmllc.data.labels.census import LabelCensus
from jmllc.data.labels.flags import holds_flags
from jmllc.data.labels.values import LabelValues
from jmllc.data.own_files import USUAL_COLUMN, is_suggestion
from jmllc.data.rows.labelled import LabelledSource, Lines
from jmllc.errors import InputError, NoTagsError
from jmllc.model.inputs.reading import Dialect
from jmllc.model.model import Model


def opened_sheet(file: File, given: Dialect) -> Table | None:
    """A sheet starts with its header, whatever the options say of the files that it is trained with."""
    if given.no_header or given.header_row:
        with suppress(InputError):
            table = open_table(file, replace(given, no_header=None, header_row=1), Purpose())
            return table if table.added else None
    return None


def sheet_label_columns(table: Table, chunk: Chunk, values: LabelValues) -> list[str]:
    """Those that follow the suggestions, unless someone has added others there."""
    places = [at for at, name in enumerate(table.names) if is_suggestion(name)]
    columns = table.names[places[-1] + 1 :] if places else []
    filled = [name for name in columns if (string_column(chunk, name) != "").any()]
    return columns if len(columns) == 1 or all(holds_flags(chunk, name, values) for name in filled) else []


def check_are_filled_in(sources: Sequence[LabelledSource], censuses: Sequence[LabelCensus]) -> None:
    """Refuse a sheet or a download in which nobody has answered any row, since it was probably not saved."""
    for source, census in zip(sources, censuses, strict=True):
        if census.unanswered and not census.rows:
            raise NoTagsError(f"no row of {source.name} has been tagged yet.", "fill in its label column first")


def chosen_rows(sample: Iterable[Lines], size: int) -> int:
    """How many of `size` rows came from sheets: those with a suggestion, or all of a first batch, which has none."""
    chunks, count = [lines.chunk for lines in sample], 0
    for chunk in chunks:
        for name in filter(is_suggestion, chunk.columns):
            count += int(np.sum(string_column(chunk, name) != "")) or len(chunk)
    return round(count * size / sum(map(len, chunks)))


def columns_to_fill_in(model: Model | None, given: str | None = None) -> list[str]:
    """Those that training will look for."""
    if given or not model or not model.reading.labels.columns:
        return [given or USUAL_COLUMN]
    layout = model.reading.labels
    return [layout.list_columns[0], *layout.flags] if layout.lists else model.label_names
