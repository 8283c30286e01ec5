"""Tag every row of a file, in order, and write the results."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast, get_args

from jmllc.core.arrays import slices
from jmllc.data.labels.census import LabelCensus
from jmllc.data.later_data import ModelInput
from jmllc.data.options import ReadOptions
from jmllc.data.partly_tagged import KnownColumns
from jmllc.data.results.frames import like, result_table
from jmllc.data.results.kept import KeptInput, Untagged
from jmllc.data.results.writers import write_results
from jmllc.data.source import ENDINGS, Map, Source, ending
from jmllc.data.table import Section, sections_of
from jmllc.errors import InputError, quoted
from jmllc.model.decisions import Choice
from jmllc.model.inputs.reading import Dialect
from jmllc.model.model import Model
from jmllc.model.results import OutputFormat, Piece, chosen_fields
from jmllc.model.scorer import unfamiliarity_warnings
from jmllc.training.options import Progress, silent
from jmllc.workflow.cluster import cluster
from jmllc.workflow.outputs import whole_file

CELLS_AT_A_TIME = 2**17  # rows × labels


@dataclass(frozen=True)
class Output:
    path: Path | None = None  # None is stdout
    format: OutputFormat | None = None
    keep: str | None = None
    fields: str | None = None

    def chosen_format(self) -> OutputFormat:
        named = ENDINGS.get(ending(self.path.name), "csv") if self.path else "csv"
        # Of the workbooks that can be read, only .xlsx can be written.
        named_ending = ending(self.path.name) if self.path and named == "xlsx" else named
        if self.format is None and named_ending not in get_args(OutputFormat):
            cure = "End its name with .csv, .xlsx, .jsonl or .parquet."
            raise InputError(f"cannot write {named_ending} to {self.path}. {cure}")
        return self.format or cast(OutputFormat, named)


@dataclass
class Tagged:
    """What a run did."""

    rows: int = 0
    unfamiliar: int = 0
    empty: int = 0  # lines that hold no data
    known: LabelCensus = field(default_factory=LabelCensus)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _tagged(model: Model, lines: Untagged, choice: Choice) -> tuple[Piece, Tagged]:
    if not len(lines.rows):
        return lines.beside([]), Tagged(empty=len(lines))
    scores = model.score(lines.rows)
    counts = Tagged(len(lines.rows), scores.unfamiliar_rows, len(lines) - len(lines.rows))
    return lines.beside(model.predictions(model.decide(scores, choice, lines.known), lines.ids)), counts


def _pieces(model: Model, source: KeptInput, choice: Choice, section: Section) -> Iterator[tuple[Piece, Tagged]]:
    known = LabelCensus()
    for lines in source.read(section, known):
        for part in slices(len(lines), CELLS_AT_A_TIME // len(model.label_names)):
            yield _tagged(model, lines[part], choice)
    if source.known:
        yield Piece([]), Tagged(known=known)


def _all_pieces(model: Model, source: KeptInput, choice: Choice, section: Section) -> list[tuple[Piece, Tagged]]:
    """A generator cannot travel back from a worker."""
    return list(_pieces(model, source, choice, section))


class Tagging:
    """One run over a file or a frame. `done` is complete once `pieces` is exhausted.

    With `known`, which says how to read them, the data's own label columns are what is known of each row.
    """

    def __init__(
        self, model: Model, data: Source, dialect: Dialect, choice: Choice, output: Output, known: ReadOptions | None
    ) -> None:
        model.postprocessing.check(choice, known is not None)
        fields, rows = chosen_fields(output.fields, choice.precision is not None), ModelInput.at(model, data, dialect)
        self.model, self.choice = model, choice
        self.source = KeptInput(rows, output.keep, KnownColumns.of(model, rows, known) if known else None)
        self.columns = self.source.columns(model.label_names, fields)
        moved = {name: key for name, key in self.columns.keys.items() if name != key}
        notes = [f"The predicted {name} are in {quoted(key)}." for name, key in moved.items()]
        self.done = Tagged(notes=self.source.notes + notes)

    def pieces(self, remote: Map | None = None, progress: Progress = silent) -> Iterator[Piece]:
        source, done = self.source, self.done
        work = partial(_all_pieces if remote else _pieces, self.model, source, self.choice)
        for section in (remote or map)(work, sections_of(source.source.tables)):
            for piece, counts in section:
                done.rows += counts.rows
                done.unfamiliar += counts.unfamiliar
                done.empty += counts.empty
                done.known += counts.known
                progress(f"Tagged {done.rows:,} rows")
                yield piece
        done.known.check()
        done.warnings += self.columns.alignment_warnings(done.empty)
        done.warnings += unfamiliarity_warnings(done.unfamiliar, done.rows)
        done.warnings += source.known.warnings(done.known) if source.known else []


def predict(
    model: Model,
    data: Source,
    dialect: Dialect,
    choice: Choice,
    output: Output,
    dask: str | None = None,
    progress: Progress = silent,
    known: ReadOptions | None = None,
) -> Tagged:
    format, run = output.chosen_format(), Tagging(model, data, dialect, choice, output, known)
    inputs = [Path(table.file.name) for table in run.source.source.tables]
    with cluster(dask) as remote, whole_file(output.path, *inputs) as file:
        warnings = write_results(file, format, model.version, run.source, run.columns, run.pieces(remote, progress))
    return replace(run.done, warnings=warnings + run.done.warnings)


def predict_frame(
    model: Model,
    data: Source,
    dialect: Dialect,
    choice: Choice,
    output: Output,
    dask: str | None,
    known: ReadOptions | None,
) -> tuple[Any, Tagged]:
    run = Tagging(model, data, dialect, choice, output, known)
    with cluster(dask) as remote:
        return like(data, result_table(run.source, run.columns, run.pieces(remote))), run.done
