"""Judge a model and its promise on a labelled file."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from scipy.special import bdtr

from jmllc import __version__
from jmllc.commands import Evaluation, Listener, Progress
from jmllc.core.arrays import Array, sigmoid, slices
from jmllc.core.measures import MEASURES, METHOD, ZERO_RULE, Tally, interval
from jmllc.core.targets import Targets
from jmllc.data.dataset import FILE_SHIFT, Batch, Dataset
from jmllc.data.files import ENDINGS, Source, digest_of, ending, name_of, path_of, whole_file
from jmllc.data.later_data import LabelledInput, ModelInput
from jmllc.data.read_options import ReadOptions
from jmllc.data.table import sections_of
from jmllc.errors import FLAGS, InputError, Message, WarningNote, listed, option
from jmllc.judge.expected import Expectation
from jmllc.judge.tallies import AcceptanceTally, KnownTally, PromiseCheck, is_contradicted
from jmllc.model.decisions import Choice, Decisions
from jmllc.model.explanation import UnfamiliarRows
from jmllc.model.predictor import ROWS_AT_A_TIME, Model, Predictor
from jmllc.model.reading import Dialect
from jmllc.model.results import csv_text, joined_names
from jmllc.model.schema import content_keys

Line = dict[str, Any]

FINDINGS = ("confidence", "wrongly_listed", "missed", "labels", "true_labels")
REVIEW_FINDINGS = ("accepted", "needs_review")

Report = tuple[dict[str, Any], list[Message], list[Message]]  # figures, notes and warnings

LABEL_SIGNIFICANCE = 0.05  # of the one-sided binomial test that a label's accepted tags fall short


# The rows of a labelled file, and how a report names them.


def small_batches(source: LabelledInput) -> Iterator[Batch]:
    return (batch[part] for batch in source.batches() for part in slices(len(batch), ROWS_AT_A_TIME))


def trained_on(model: Predictor, batch: Batch) -> int:
    return int(model.was_trained_on(content_keys(batch.rows, loose=True)).sum())


def overlap_warnings(seen: int, rows: int) -> list[str]:
    """A few rows repeat in most data."""
    problem = f"{seen:,} of the {rows:,} rows are also in the training data, which flatters the figures."
    return [problem] if seen > 0.05 * rows else []


def names_in(cells: Array, names: Sequence[str]) -> list[str]:
    """Of one row."""
    return [names[label] for label in np.flatnonzero(cells).tolist()]


@dataclass(frozen=True)
class RowNames:
    """What lets a person find a row again: its place and its id, and its texts and categories to know it by."""

    files: list[str]
    has_ids: bool
    textual: list[str]

    @classmethod
    def of(cls, labelled: LabelledInput) -> Self:
        source = labelled.source
        textual = [feature.name for feature in source.reader.schema.textual]
        return cls([table.file.name for table in source.tables], bool(source.id_column), textual)

    def header(self, findings: Sequence[str]) -> list[str]:
        """A feature may be called anything, so its column has a prefix."""
        place = [*["file"] * (len(self.files) > 1), "row", *["id"] * self.has_ids]
        return [*place, *findings, *(f"input:{name}" for name in self.textual)]

    def line(self, batch: Batch, at: int, findings: Line) -> Line:
        """Rows are counted from 1, below the header."""
        file, row = divmod(int(batch.positions[at]), 2**FILE_SHIFT)
        place = [*[self.files[file]] * (len(self.files) > 1), row + 1, *([] if batch.ids is None else [batch.ids[at]])]
        return dict(
            zip(self.header(list(findings)), [*place, *findings.values(), *batch.rows.strings[at]], strict=True)
        )


def report_file(path: Path | None, named_by: str, data: Source) -> AbstractContextManager[IO[bytes] | None]:
    if path is None:
        return nullcontext()
    if ENDINGS.get(ending(path.name), "csv") != "csv":
        raise InputError(option(named_by) + " writes CSV, so end its name with .csv.")
    return whole_file(path, path_of(data))


def csv_lines(lines: Sequence[Line]) -> bytes:
    def spelt(cell: Any) -> Any:
        return joined_names(cell) if isinstance(cell, list) else str(cell).lower() if type(cell) is bool else cell

    return csv_text(list(map(spelt, line.values())) for line in lines).encode()


# The rows that a model got wrong, the most confident first.


class Mistakes:
    def __init__(self, rows: RowNames, label_names: list[str], with_precision: bool) -> None:
        self._rows, self._names, self._with_precision = rows, label_names, with_precision
        self._columns = FINDINGS + REVIEW_FINDINGS * with_precision
        self._found: list[tuple[float, bytes]] = []

    def add(self, batch: Batch, decisions: Decisions, targets: Targets) -> None:
        """A row's confidence is the highest probability that the model gave to one of its wrong answers."""
        listed = decisions.listed
        extra, missed = listed & targets.negative, ~listed & targets.positive
        log_odds = np.where(extra | missed, -targets.signs * decisions.logits, -np.inf).max(axis=1)
        for at in np.flatnonzero((extra | missed).any(axis=1)).tolist():
            values: list[object] = [round(float(sigmoid(log_odds[at])), 6)]
            values += [names_in(cells[at], self._names) for cells in (extra, missed, listed, batch.Y)]
            if self._with_precision:
                values += [names_in(decisions.accepted[at], self._names), bool(decisions.needs_review[at])]
            line = self._rows.line(batch, at, dict(zip(self._columns, values, strict=True)))
            self._found.append((log_odds[at], csv_lines([line])))

    def write(self, file: IO[bytes]) -> None:
        file.write(csv_text([self._rows.header(self._columns)]).encode())
        file.writelines(line for _, line in sorted(self._found, key=lambda found: -found[0]))


# Judge a model on a labelled file.


def evaluate(model: Model, data: Source, options: Evaluation, listener: Listener) -> dict[str, Any]:
    with listener.progress() as progress:
        figures, notes, warnings = (_expected if options.expected else measured)(model, data, options, progress)
    warnings += [] if options.expected else overlap_warnings(figures["trained_on_rows"], figures["rows"])
    listener.tell(notes, warnings)
    told = {"notes": FLAGS.sentences(notes), "warnings": FLAGS.sentences(warnings)}
    return figures | told | {"model_version": model.version, "settings": model.card["settings"]}


def _origin(data: Source) -> dict[str, Any]:
    return {
        "zero_rule": ZERO_RULE,
        "data": name_of(data),
        "data_digest": digest_of([data]),
        "package_version": __version__,
    }


def _expected(model: Model, data: Source, options: Evaluation, progress: Progress) -> Report:
    """Under the keys of `measured`."""
    if options.known or options.errors:
        raise InputError(
            option("known" if options.known else "errors")
            + " needs true labels, so it cannot go with "
            + option("expected")
            + "."
        )
    choice, source = options.part(Choice), ModelInput.at(model, data, options.part(Dialect))
    expectation = Expectation(model, choice)
    for chunk, _ in (pair for section in sections_of(source.tables) for pair in section.chunks()):
        rows = source.reader.read(chunk)
        for part in slices(len(rows), ROWS_AT_A_TIME):
            expectation.add(rows[part])
            progress(f"Scoring: {expectation.rows:,} rows")
    if not expectation.rows + expectation.trained_on:
        raise source.tables[0].error("the file is empty: it has a header but no rows.")
    figures = {
        "expected": True,
        "withheld": expectation.withheld,
        **expectation.measures(),
        "intervals": dict.fromkeys(MEASURES),
        "interval_method": None,
        "choice": dict(vars(choice)),
        **({"promise": expectation.promise()} if choice.precision else {}),
        "rows": expectation.rows,
        "ranked_rows": expectation.rows,
        "unfamiliar_rows": expectation.unfamiliar_rows.count,
        "trained_on_rows": expectation.trained_on,
        "per_label": expectation.per_label(),
        "unknown_labels": {},
        **_origin(data),
    }
    skipped = [f"Skipped {expectation.trained_on:,} rows that the model was trained on."] * bool(expectation.trained_on)
    withheld = [f"No figures can be expected: {expectation.withheld}."] if expectation.withheld else []
    return (
        figures,
        [*source.notes, *skipped],
        [*withheld, *expectation.unfamiliar_rows.warnings(model, expectation.rows)],
    )


def _acceptance(tally: AcceptanceTally, names: list[str]) -> dict[str, Any]:
    short = bdtr(tally.right, tally.accepted, tally.precision) < LABEL_SIGNIFICANCE
    counts = zip(names, tally.accepted.tolist(), tally.right.tolist(), short.tolist(), strict=True)
    return {
        **tally.figures(),
        "falls_short": bool(is_contradicted(tally.right.sum(), tally.accepted.sum(), tally.precision)),
        "intervals": {name: interval(samples) for name, samples in tally.samples().items()},
        "per_label": [
            {"label": name, "accepted": accepted, "right": right, "reached": right / accepted, "falls_short": is_short}
            for name, accepted, right, is_short in counts
            if accepted
        ],
    }


def measured(
    model: Predictor, data: Source, options: Evaluation, progress: Progress, check: PromiseCheck | None = None
) -> Report:
    """Return the figures of the decisions that the service would make. A `check` is given those decisions too."""
    choice, known = options.part(Choice), options.known
    model.check(choice, known)
    source, names = LabelledInput(model, data, ReadOptions.of(options)), model.label_names
    tally, revealing, unfamiliar_rows, seen = Tally(len(names), resampled=True), KnownTally(), UnfamiliarRows(), 0
    promised = None if choice.precision is None else AcceptanceTally(choice.precision, len(names), resampled=True)
    mistakes, filled = Mistakes(RowNames.of(source), names, bool(promised)), set[str]()
    with report_file(options.errors, "errors", data) as file:
        for batch in small_batches(source):
            decisions, targets = model.decide(model.score(batch.rows), choice), batch.targets
            if known:
                decisions, targets = revealing.reveal(decisions, targets)
            unfamiliar_rows += UnfamiliarRows.among(batch.rows, decisions.scores)
            seen += trained_on(model, batch)
            filled |= model.schema.filled(batch.rows)
            tally.add(targets, decisions.listed, decisions.logits)
            if promised:
                promised.add(targets, decisions.listed, decisions.accepted, decisions.needs_review)
            if check:
                check.add(decisions, targets)
            if file:
                mistakes.add(batch, decisions, targets)
            progress(f"Evaluating: {tally.rows:,} rows")
        if file:
            mistakes.write(file)
    warnings: list[Message] = [*unfamiliar_rows.warnings(model, tally.rows)]
    warnings += model.schema.empty_column_warnings(filled, tally.rows)
    if unknown := source.unknown_labels:
        cause = f"The model lacks these labels of {name_of(data)}, which are not counted: {listed(list(unknown))}."
        warnings.append(WarningNote(cause))
    figures = {
        **tally.measures(),
        "intervals": {name: interval(samples) for name, samples in tally.samples().items()},
        "interval_method": METHOD,
        "choice": dict(vars(choice)),
        **({"promise": _acceptance(promised, names)} if promised else {}),
        **({"known": revealing.report()} if known else {}),
        "rows": tally.rows,
        "ranked_rows": tally.ranked_rows,
        "unfamiliar_rows": unfamiliar_rows.count,
        "trained_on_rows": seen,
        "per_label": tally.per_label(names),
        "unknown_labels": unknown,
        **_origin(data),
    }
    return figures, source.notes, warnings


def rows_shared(dataset: Dataset, data: Source) -> int:
    """How many rows of the file have the features of some training row."""
    batches = LabelledInput(dataset, data, ReadOptions()).batches()
    keys = np.concatenate([content_keys(batch.rows, loose=True) for batch in batches])
    shared = np.zeros(len(keys), bool)
    for batch in dataset.batches():
        shared |= np.isin(keys, content_keys(batch.rows, loose=True))
    return int(shared.sum())
