"""Tag every row of a file, in order, and write the results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from jmllc.core.arrays import slices
from jmllc.data.files.source import Map, Source, whole_file
from jmllc.data.formats.table import Section, sections_of
from jmllc.data.labels.census import LabelCensus
from jmllc.data.options import ReadOptions
from jmllc.data.reading.known import KnownColumns
from jmllc.data.reading.later import ModelInput
from jmllc.data.results.frames import like, result_table
from jmllc.data.results.kept import KeptInput, Untagged
from jmllc.data.results.writers import write_results
from jmllc.model.choice import Choice
from jmllc.model.inputs.reading import Dialect
from jmllc.model.inputs.schema import cut_text_warnings
from jmllc.model.model import Model
from jmllc.model.results import Piece, chosen_fields
from jmllc.model.strangers import Strangers
from jmllc.problems import Message, quoted, without_repeats
from jmllc.training.options import Progress
from jmllc.workflow.cluster import cluster
from jmllc.workflow.listener import Listener
from jmllc.workflow.options import Prediction
from jmllc.workflow.outputs import output_format

CELLS_AT_A_TIME = 2**17  # rows × labels


@dataclass
class Tagged:
    """What a run did."""

    rows: int = 0
    strangers: Strangers = field(default_factory=Strangers)
    long_texts: int = 0
    empty: int = 0  # lines that hold no data
    filled: set[str] = field(default_factory=set)  # the features that have a value somewhere
    known: LabelCensus = field(default_factory=LabelCensus)
    notes: list[Message] = field(default_factory=list)  # of the reader, which may be on a worker


def _tagged(model: Model, lines: Untagged, choice: Choice) -> tuple[Piece, Tagged]:
    if not len(lines.rows):
        return lines.beside([]), Tagged(empty=len(lines))
    scores = model.score(lines.rows)
    counts = Tagged(
        rows=len(lines.rows),
        strangers=Strangers.among(lines.rows, scores),
        long_texts=model.schema.long_texts(lines.rows),
        empty=len(lines) - len(lines.rows),
        filled=model.schema.filled(lines.rows),
    )
    return lines.beside(model.predictions(model.decide(scores, choice, lines.known), lines.ids)), counts


def _pieces(model: Model, source: KeptInput, choice: Choice, section: Section) -> Iterator[tuple[Piece, Tagged]]:
    known = LabelCensus()
    for lines in source.read(section, known):
        for part in slices(len(lines), CELLS_AT_A_TIME // len(model.label_names)):
            yield _tagged(model, lines[part], choice)
    yield Piece([]), Tagged(known=known, notes=section.table.notes)


def _all_pieces(model: Model, source: KeptInput, choice: Choice, section: Section) -> list[tuple[Piece, Tagged]]:
    """A generator cannot travel back from a worker."""
    return list(_pieces(model, source, choice, section))


class Tagging:
    """One run over a file or a frame. `done` is complete once `pieces` is exhausted."""

    def __init__(self, model: Model, data: Source, options: Prediction) -> None:
        self.model, self.choice, self.done = model, options.part(Choice), Tagged()
        model.check(self.choice, options.known)
        fields = chosen_fields(options.fields, options.precision is not None)
        rows = ModelInput.at(model, data, options.part(Dialect), options.labels)
        known = KnownColumns.of(model, rows, ReadOptions.of(options)) if options.known else None
        self.source = KeptInput(rows, options.keep, known)
        self.columns = self.source.columns(model.label_names, fields)

    def pieces(self, remote: Map | None, progress: Progress) -> Iterator[Piece]:
        source, done = self.source, self.done
        work = partial(_all_pieces if remote else _pieces, self.model, source, self.choice)
        for section in (remote or map)(work, sections_of(source.source.tables)):
            for piece, counts in section:
                done.rows += counts.rows
                done.strangers += counts.strangers
                done.long_texts += counts.long_texts
                done.empty += counts.empty
                done.filled |= counts.filled
                done.known += counts.known
                done.notes += counts.notes
                progress(f"Tagged: {done.rows:,} rows")
                yield piece
        done.known.check()

    def report(self, listener: Listener, output_warnings: Sequence[Message] = ()) -> None:
        source, done = self.source, self.done
        moved = [
            f"The predicted {name} are in {quoted(key)}." for name, key in self.columns.keys.items() if name != key
        ]
        listener.tell(
            without_repeats([*source.notes, *done.notes, *moved]),
            [*output_warnings, *self.columns.alignment_warnings(done.empty)],
        )
        listener.tell(warnings=[*cut_text_warnings(done.long_texts), *done.strangers.warnings(self.model, done.rows)])
        listener.tell(warnings=self.model.schema.empty_column_warnings(done.filled, done.rows))
        listener.tell(warnings=source.known.warnings(done.known) if source.known else [])


def predict(model: Model, data: Source, options: Prediction, listener: Listener) -> int:
    """To the output file. Gives the number of rows."""
    format, run = output_format(options), Tagging(model, data, options)
    inputs = [Path(table.file.name) for table in run.source.source.tables]
    output = whole_file(options.output, *inputs, format=format)
    with listener.progress() as progress, cluster(options.dask) as remote, output as file:
        warnings = write_results(file, format, model.version, run.source, run.columns, run.pieces(remote, progress))
    run.report(listener, warnings)
    return run.done.rows


def predict_frame(model: Model, data: Source, options: Prediction, listener: Listener) -> Any:
    run = Tagging(model, data, options)
    with listener.progress() as progress, cluster(options.dask) as remote:
        table = result_table(run.source, run.columns, run.pieces(remote, progress))
    run.report(listener)
    return like(data, table)
