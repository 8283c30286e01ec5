"""Tag every row of a file, and write the results or return them as a data frame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jmllc.commands import Listener, Prediction, Progress
from jmllc.core.arrays import slices
from jmllc.data.files import Map, Source, is_polars
from jmllc.data.kept_columns import KeptInput, Untagged
from jmllc.data.later_data import KnownColumns, ModelInput
from jmllc.data.read_options import ReadOptions
from jmllc.data.statements import LabelCensus
from jmllc.data.table import Section, sections_of
from jmllc.data.values import column_of
from jmllc.data.writers import ARROW_TYPES, output_format, write_results
from jmllc.errors import Message, quoted, without_repeats
from jmllc.model.decisions import Choice
from jmllc.model.explanation import UnfamiliarRows
from jmllc.model.predictor import Model
from jmllc.model.reading import Dialect
from jmllc.model.results import NUMBER_FIELDS, VERSION_FIELD, Piece, chosen_fields
from jmllc.model.schema import cut_text_warnings
from jmllc.resources import cluster

TAGGED_CELLS = 2**17  # rows × labels


@dataclass
class Tagged:
    """The counts and notes of a run, or of a part of one."""

    rows: int = 0
    unfamiliar_rows: UnfamiliarRows = field(default_factory=UnfamiliarRows)
    accepted: int = 0  # tags
    to_review: int = 0  # rows
    long_texts: int = 0
    empty: int = 0  # lines that hold no data
    filled: set[str] = field(default_factory=set)  # the features that have a value somewhere
    known: LabelCensus = field(default_factory=LabelCensus)
    notes: list[Message] = field(default_factory=list)  # of the reader, which may be on a worker


def _tagged(model: Model, lines: Untagged, choice: Choice) -> tuple[Piece, Tagged]:
    if not len(lines.rows):
        return lines.beside({}), Tagged(empty=len(lines))
    scores = model.score(lines.rows)
    predicted = model.predicted(model.decide(scores, choice, lines.known))
    counts = Tagged(
        rows=len(lines.rows),
        accepted=sum(map(len, predicted.get("accepted", ()))),
        to_review=sum(predicted.get("needs_review", ())),
        unfamiliar_rows=UnfamiliarRows.among(lines.rows, scores),
        long_texts=model.schema.long_texts(lines.rows),
        empty=len(lines) - len(lines.rows),
        filled=model.schema.filled(lines.rows),
    )
    return lines.beside(predicted | {VERSION_FIELD: [model.version] * len(lines.rows)}), counts


def _pieces(model: Model, source: KeptInput, choice: Choice, section: Section) -> Iterator[tuple[Piece, Tagged]]:
    known = LabelCensus()
    for lines in source.read(section, known):
        for part in slices(len(lines), TAGGED_CELLS // len(model.label_names)):
            yield _tagged(model, lines[part], choice)
    yield Piece({}), Tagged(known=known, notes=section.table.notes)


def _all_pieces(model: Model, source: KeptInput, choice: Choice, section: Section) -> list[tuple[Piece, Tagged]]:
    """Return a section's pieces as a list, since a generator cannot travel back from a Dask worker."""
    return list(_pieces(model, source, choice, section))


class Tagging:
    """One run over a file or a frame. `done` is complete once `pieces` is exhausted."""

    def __init__(self, model: Model, data: Source, options: Prediction) -> None:
        self.model = model
        self.choice = options.part(Choice)
        self.done = Tagged()
        model.check(self.choice, options.known)
        fields = chosen_fields(options.fields, options.precision is not None)
        rows = ModelInput.at(model, data, options.part(Dialect), options.labels).with_weak_labels(
            model, ReadOptions.of(options)
        )
        known = KnownColumns.of(model, rows, ReadOptions.of(options)) if options.known else None
        self.source = KeptInput(rows, options.keep, known)
        self.columns = self.source.columns(model.label_names, fields)

    def pieces(self, remote: Map | None, progress: Progress) -> Iterator[Piece]:
        """Yield the predictions in the order of the rows. `remote` maps the work over a cluster."""
        source, done = self.source, self.done
        work = partial(_all_pieces if remote else _pieces, self.model, source, self.choice)
        for section in (remote or map)(work, sections_of(source.source.tables)):
            for piece, counts in section:
                done.rows += counts.rows
                done.unfamiliar_rows += counts.unfamiliar_rows
                done.accepted += counts.accepted
                done.to_review += counts.to_review
                done.long_texts += counts.long_texts
                done.empty += counts.empty
                done.filled |= counts.filled
                done.known += counts.known
                done.notes += counts.notes
                progress(f"Tagged: {done.rows:,} rows")
                if piece.kept or counts.rows:
                    yield piece
        done.known.check()

    def report(self, listener: Listener, output_warnings: Sequence[Message] = ()) -> None:
        """Tell the listener of the finished run's notes and warnings."""
        source, done = self.source, self.done
        notes = [
            f"The predicted {name} are in {quoted(key)}." for name, key in self.columns.keys.items() if name != key
        ]
        if precision := self.choice.precision:
            notes.append(f"Accepted {done.accepted:,} tags at {precision:g}. Rows to review: {done.to_review:,}.")
        listener.tell(
            without_repeats([*source.notes, *done.notes, *notes]),
            [*output_warnings, *self.columns.alignment_warnings(done.empty)],
        )
        listener.tell(
            warnings=[*cut_text_warnings(done.long_texts), *done.unfamiliar_rows.warnings(self.model, done.rows)]
        )
        listener.tell(warnings=self.model.schema.empty_column_warnings(done.filled, done.rows))
        listener.tell(warnings=source.source.weak_warnings(self.model))
        listener.tell(warnings=source.known.warnings(done.known) if source.known else [])


def predict(model: Model, data: Source, options: Prediction, listener: Listener) -> int:
    """Tag every row of `data`, write the results to the options' output, and return the number of rows."""
    output_format(options)  # to refuse a bad format before any work is done
    run = Tagging(model, data, options)
    with listener.progress() as progress, cluster(options.dask) as remote:
        warnings = write_results(options, model.version, run.source, run.columns, run.pieces(remote, progress))
    run.report(listener, warnings)
    return run.done.rows


def predict_frame(model: Model, data: Source, options: Prediction, listener: Listener) -> Any:
    """Tag every row of `data`, and return the results as a frame of the same kind."""
    run = Tagging(model, data, options)
    with listener.progress() as progress, cluster(options.dask) as remote:
        whole = Piece.joined(run.pieces(remote, progress))
    run.report(listener)
    if is_polars(data) or isinstance(data, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        table = pa.table(_frame_columns(run, whole, _for_arrow))
        return import_module("polars").from_arrow(table) if is_polars(data) else table
    return pd.DataFrame(_frame_columns(run, whole, _for_pandas), data.index if isinstance(data, pd.DataFrame) else None)


def _for_arrow(values: Any, kind: pa.DataType | None) -> pa.Array:
    return pa.array(values, kind, from_pandas=isinstance(values, np.ndarray)) if kind else column_of(values)


def _for_pandas(values: Any, kind: pa.DataType | None) -> Any:
    if isinstance(values, np.ndarray):
        return values
    if kind and pa.types.is_list(kind):  # Arrow would give arrays, which `==` and `if` treat otherwise.
        return np.fromiter(values, object)
    column = _for_arrow(values, kind)
    if pa.types.is_list(column.type):
        return _for_pandas(values, column.type)
    return column.to_pandas(integer_object_nulls=True).array  # Floats would round long ids.


def _frame_columns(run: Tagging, whole: Piece, convert: Callable[[Any, pa.DataType | None], Any]) -> dict[str, Any]:
    """Return the columns of the results' CSV by name, with lists of labels. `convert` takes values and any type."""
    source, columns = run.source, run.columns
    types = source.table.arrow_types
    found = [convert([line[at] for line in whole.kept], types.get(name)) for at, (name, _) in enumerate(source.headers)]
    for name in (name for name in columns.keys if name not in NUMBER_FIELDS):
        found.append(convert(whole.field(name), None if name == "id" else ARROW_TYPES[name]))
    for name, numbers in columns.numbers(whole).items():
        if not all(whole.filled):
            numbers = np.array(whole.lined_up(numbers, np.full(numbers.shape[1], np.nan)))
        found += (convert(column, ARROW_TYPES[name].value_type) for column in numbers.T)
    return dict(zip([*columns.kept_keys, *columns.header[len(columns.kept) :]], found, strict=True))
