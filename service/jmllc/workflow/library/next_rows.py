"""jmllc.next_rows"""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from jmllc.data.options import ReadOptions
from jmllc.errors import as_keywords
from jmllc.model.inputs.reading import DateOrder, DecimalMark, Dialect, Format
from jmllc.workflow.library.keywords import (
    Address,
    Count,
    Delimiter,
    Names,
    Positive,
    for_python,
    gathered,
    listener_for,
)
from jmllc.workflow.library.tagger import model_at
from jmllc.workflow.next_rows import next_sheet
from jmllc.workflow.predict import Output


@for_python
def next_rows(
    model: Any,
    data: Any,
    rows: Positive = 50,
    *,
    output: Path | None = None,
    labels: str | None = None,
    feedback: Address = None,
    seed: Count = 0,
    verbose: bool = False,
    ignore: Names = None,
    numeric: Names = None,
    categorical: Names = None,
    text: Names = None,
    format: Format | None = None,
    encoding: str | None = None,
    delimiter: Delimiter | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    header_row: Positive | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """The rows most worth tagging next, as `jmllc next` chooses them, the most useful first.

    Returns a pandas frame of their own columns, the model's suggestions in `jmllc_suggested`, and an empty label
    column. Rows of a pandas frame keep their index, and others have their position. Once it is filled in, `train`
    takes it.

    Args:
        model: What `train` or `load` returned, or a path that `load` takes. None picks a varied first batch.
        data: Untagged rows: a path, or a pandas, Polars or Arrow frame.
        rows: How many to choose.
        output: Also write the sheet to this .csv, .xlsx, .jsonl or .parquet file.
        labels: The empty column's name. By default the model's, or "labels".
        feedback: Also skip the rows that have a correction in this SQLite file or postgresql:// database.
        seed: Which part of a large pool is looked at.
        verbose: Print the stages and notes to stderr.
        ignore: With no model, columns that are not features.
        numeric: With no model, columns to read as numbers.
        categorical: With no model, columns to read as categories.
        text: With no model, columns to read as free text.
        format: A file's format, if its name does not say.
        encoding: A file's text encoding, such as "cp1252". UTF-8 by default.
        delimiter: What separates a file's cells.
        decimal: The decimal mark of numbers that are written as text.
        date_order: How to read 01/02/2025: "dmy" or "mdy".
        header_row: The line of a file's header, counted from 1.
        sheet: The sheet of a workbook.
    """
    given, listener = dict(locals()), listener_for(verbose)
    options = gathered(ReadOptions, given, dialect=gathered(Dialect, given))
    loaded = None if model is None else model_at(model)
    with listener.progress() as report:
        chosen = next_sheet(loaded, data, options, rows, feedback, seed, report)
    for note in chosen.notes:
        listener.note(note)
    for warning in chosen.write(Output(output)) if output else ():
        warnings.warn(as_keywords(warning), stacklevel=3)
    frame = pd.DataFrame(chosen.cells, chosen.places, chosen.columns.header)
    if not isinstance(data, pd.DataFrame):
        return frame
    own = data.iloc[chosen.places, [str(name) in chosen.columns.names for name in data.columns]]
    added = frame.iloc[:, -1 - len(chosen.label_columns) :]
    return own.assign(**{name: column.to_numpy(object) for name, column in added.items()})
