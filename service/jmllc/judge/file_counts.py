"""Count the labels of a file's rows, of which some may be tagged, and write the table."""

from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jmllc.commands import Counting, Listener
from jmllc.core.targets import Targets
from jmllc.data.columns import named_column
from jmllc.data.files import Source, path_of, whole_file
from jmllc.data.kept_columns import KeptInput
from jmllc.data.later_data import KnownColumns, ModelInput, label_columns_in
from jmllc.data.read_options import ReadOptions
from jmllc.data.statements import LabelCensus
from jmllc.data.table import Table, first_chunk, notes_of, sections_of
from jmllc.data.writers import encoded, output_format
from jmllc.errors import Problem, listed, use
from jmllc.judge.counts import COLUMNS, Counts, Grouping
from jmllc.model.predictor import Model
from jmllc.model.reading import BlankLabels
from jmllc.model.results import FIELDS, PLAIN, OutputFormat, Piece, ResultColumns
from jmllc.options import joined_specs, spec_of

ECHO_CHANCE = 1e-6
FEWEST_ECHOES = 20  # rows whose tags are all just their weak labels
NOT_GUESSES = "count the rows without that column", use("with its name, if people checked every row", labels=None)
BLANK_MEANINGS = use("if they have no labels", blank_labels="no"), use("if they are unchecked", blank_labels="unknown")


def _tags_of(model: Model, source: ModelInput, options: ReadOptions) -> KnownColumns | None:
    """Return a reader of the file's own tags, if it has any. A list that is filled in gives all of its row's labels."""
    table = source.tables[0]
    if not options.labels and not label_columns_in(table, model, options):
        return None
    known = KnownColumns.of(model, source, options, options.blank_labels or "unknown")
    ours = [name for name in source.unknown if name in (*FIELDS, "checked") and name not in known.reader.columns]
    if ours and "labels" in known.reader.columns and "predicted_labels" not in table.names and not options.labels:
        raise table.error(f"it has {listed(ours)}, so its tags may be a model's guesses.", *NOT_GUESSES)
    layout = model.reading.labels
    return known.with_whole_lists(layout.apart if layout.lists else ())


def _are_own_predictions(counts: Counts) -> bool:
    """Return whether all of a file's tags are the model's own, on more rows than it could get wholly right."""
    estimate = counts.model.card["estimate"]
    right = ((estimate["measures"]["subset_accuracy"] or 0) * estimate["rows"] + 1) / (estimate["rows"] + 2)
    return counts.echoed_rows == counts.new_rows and right**counts.new_rows < ECHO_CHANCE


def _check_blanks(counts: Counts, table: Table, meaning: BlankLabels | None) -> list[Problem]:
    """Refuse blank lists among tagged rows unless their `meaning` is given, and warn of those that were learned."""
    keeps_blanks = counts.model.reading.labels.unlabelled == "keep"
    # If training dropped its blank rows as unchecked, they may stand beside the tagged rows that it kept.
    if counts.tagged_rows == (0 if keeps_blanks else counts.learned_tagged):
        return []
    if counts.tagged_rows < counts.rows and not meaning:
        raise table.error("some rows have tags and others are blank, which could mean two things.", *BLANK_MEANINGS)
    learned = counts.learned_rows - counts.learned_tagged
    cause = f"{learned:,} blank rows are training rows, and count as {counts.model.version} learned them."
    return [Problem(cause, "if nobody had checked them, train again without them")] if keeps_blanks and learned else []


def _write_table(lines: list[dict[str, Any]], output: Path | None, format: OutputFormat, data: Source) -> None:
    """Write the counts to `output` or to stdout, and never over the file that was counted."""
    with whole_file(output, path_of(data), format=format) as file:
        if format == "parquet":
            import pyarrow.parquet as pq

            pq.write_table(pa.Table.from_pylist(lines), file)
        else:
            piece = Piece({}, [list(line.values()) for line in lines])
            file.writelines(encoded(format, ResultColumns([], (), False, list(COLUMNS)), [piece], PLAIN))


def count_file(model: Model, data: Source, options: Counting, listener: Listener) -> dict[str, Any]:
    """Return the report of `Counts` for a file or a frame, and write its table if the options name an output."""
    format = output_format(options)
    grouping = Grouping.of(options.by) if options.by else None
    paths = joined_specs(options.labels, spec_of([grouping.column]) if grouping else None)
    reading = ReadOptions.of(options)
    source = ModelInput.at(model, data, reading.dialect, paths).with_weak_labels(model, reading)
    table, chunk = source.tables[0], first_chunk(source.tables)
    known = _tags_of(model, source, reading)
    reader = KeptInput(source, known=known)
    notation = source.reader.notation
    if grouping and (column := named_column(table, spec_of([grouping.column]), "by")):
        reader.names = [column]
        if grouping.period:
            notation.infer(chunk, {column: "date"})
    # Where some rows have no labels, a blank list does not show whether its row was checked.
    blanks_are_ambiguous = (
        known and known.reader.layout.lists and model.card["data"].get("unlabelled_rows") and not table.added
    )
    is_random = not table.added and not (blanks_are_ambiguous and options.blank_labels != "no")
    counts, census = Counts(model, is_random), LabelCensus()
    of_blanks = []
    with listener.progress() as progress:
        for lines in (lines for section in sections_of(source.tables) for lines in reader.read(section, census)):
            size = len(lines.rows)
            truth = lines.known or Targets.unknown(size, len(model.label_names))
            groups: list[str | None] = [None] * size
            if grouping:
                groups = [grouping.name_of(own[0], notation.date_order) for own in compress(lines.kept, lines.filled)]
            counts.add(lines.rows, truth, np.zeros(size, bool), groups)
            if blanks_are_ambiguous:
                of_blanks = _check_blanks(counts, table, options.blank_labels)
            progress(f"Counting: {counts.rows:,} rows")
    if not options.labels and not table.added and _are_own_predictions(counts):
        raise table.error(f"its tags are just what {model.version} predicts.", *NOT_GUESSES)
    if known and not options.labels and FEWEST_ECHOES <= counts.weak_rows == counts.weak_echoes:
        hint = use("to count with them as such", weak_labels=spec_of(known.reader.columns))
        raise table.error("its tags are weak labels, which nobody has checked.", hint, NOT_GUESSES[1])
    warnings = [*source.weak_warnings(model), *counts.warnings(), *(known.warnings(census) if known else [])]
    warnings += of_blanks
    if table.download:
        warnings.append("An export does not say which of its rows were random checks. GET /queue/counts uses those.")
    listener.tell(notes_of(source.tables), warnings)
    report = counts.report()
    if options.output or options.output_format:
        _write_table(report["counts"], options.output, format, data)
    return report
