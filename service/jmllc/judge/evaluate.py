"""Judge a model and its promise on a labelled file."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy.special import bdtr

from jmllc import __version__
from jmllc.commands import Evaluation, Listener, Progress
from jmllc.core.arrays import Array, sigmoid, slices
from jmllc.core.measures import MEASURES, METHOD, ZERO_RULE, Tally, interval
from jmllc.core.targets import Targets
from jmllc.data.dataset import FILE_SHIFT, Batch, Dataset
from jmllc.data.files import ENDINGS, Source, digest_of, ending, name_of, path_of, whole_file
from jmllc.data.kept_columns import KeptInput
from jmllc.data.later_data import LabelledInput, ModelInput
from jmllc.data.read_options import ReadOptions
from jmllc.errors import FLAGS, InputError, Message, WarningNote, listed, option
from jmllc.judge.expected import Expectation
from jmllc.judge.tallies import AcceptanceTally, KnownTally, PromiseCheck, is_contradicted
from jmllc.model.decisions import Choice, Decisions
from jmllc.model.explanation import UnfamiliarRows
from jmllc.model.predictor import ROWS_AT_A_TIME, Model, Predictor
from jmllc.model.reading import Dialect
from jmllc.model.results import csv_text, joined_names
from jmllc.model.schema import Rows, content_keys

Line = dict[str, Any]

FINDINGS = ("confidence", "wrongly_listed", "missed", "labels", "true_labels")
REVIEW_FINDINGS = ("accepted", "needs_review")

Report = tuple[dict[str, Any], list[Message], list[Message]]  # figures, notes and warnings

LAST = -1e12  # the logit of a label that a model lacks
LABEL_SIGNIFICANCE = 0.05  # of the one-sided binomial test that a label's accepted tags fall short


# What `evaluate` and `compare` share.


def small_batches(source: LabelledInput) -> Iterator[Batch]:
    """Yield a file's labelled rows in batches that are small enough to score at once."""
    return (batch[part] for batch in source.batches() for part in slices(len(batch), ROWS_AT_A_TIME))


class RowNames:
    """Makes the lines of a report on rows: a row's place and id, the `findings`, and its texts to recognise it by."""

    def __init__(self, labelled: LabelledInput, label_names: list[str], findings: Sequence[str]) -> None:
        source = labelled.source
        self._files = [table.file.name for table in source.tables]
        self._names = np.array(label_names, object)
        place = ["file", "row"] if len(self._files) > 1 else ["row"]
        # A feature may be called anything, so its column has a prefix.
        inputs = (f"input:{feature.name}" for feature in source.reader.schema.textual)
        self.header = [*place, *(["id"] if source.id_column else []), *findings, *inputs]

    def line(self, batch: Batch, at: int, *findings: Any) -> Line:
        """Return the line of one row of a batch, counted from 1. A mask among the findings becomes labels' names."""
        file, row = divmod(int(batch.positions[at]), 2**FILE_SHIFT)
        place = [self._files[file], row + 1] if len(self._files) > 1 else [row + 1]
        ids = [] if batch.ids is None else [batch.ids[at]]
        values = (self._names[one].tolist() if isinstance(one, np.ndarray) else one for one in findings)
        return dict(zip(self.header, [*place, *ids, *values, *batch.rows.strings[at]], strict=True))


def report_file(path: Path | None, named_by: str, data: Source) -> AbstractContextManager[IO[bytes] | None]:
    """Open the CSV that the option `named_by` asks for, to be written whole. With no path, give None."""
    if path is None:
        return nullcontext()
    if ENDINGS.get(ending(path.name), "csv") != "csv":
        raise InputError(option(named_by) + " writes CSV, so end its name with .csv.")
    return whole_file(path, path_of(data))


def csv_line(cells: Iterable[Any]) -> bytes:
    """Return a line of a report as CSV, with lists of labels joined."""
    return csv_text([[joined_names(cell) if isinstance(cell, list) else cell for cell in cells]]).encode()


class Measurement:
    """One model's running figures on labelled rows. `evaluate` keeps one, and `compare` one for each model."""

    def __init__(self, model: Predictor, choice: Choice, labels: int) -> None:
        self.predictor, self.choice = model, choice
        self.tally = Tally(labels, resampled=True)
        self.promised = AcceptanceTally(choice.precision, labels, resampled=True) if choice.precision else None
        self.unfamiliar_rows = UnfamiliarRows()
        self.trained_on = 0

    def decide(self, rows: Rows) -> Decisions:
        """Return the model's decisions for some rows, and count those that are unfamiliar or were in training."""
        scores = self.predictor.score(rows)
        self.unfamiliar_rows += UnfamiliarRows.among(rows, scores)
        self.trained_on += int(self.predictor.recognises(rows).sum())
        return self.predictor.decide(scores, self.choice)

    def widened(self, cells: Array, fill: float = False) -> Array:
        """Return an array of rows × the model's labels as one of rows × the labels that are judged."""
        return cells

    def add(self, decisions: Decisions, truth: Targets) -> None:
        """Count the decisions against the true labels."""
        chosen = self.widened(decisions.listed)
        self.tally.add(truth, chosen, self.widened(decisions.logits, LAST))
        if self.promised:
            self.promised.add(truth, chosen, self.widened(decisions.accepted), decisions.needs_review)


def overlap_warnings(seen: int, rows: int) -> list[str]:
    """Return a warning if more of the rows were in training than the few that repeat in most data."""
    problem = f"{seen:,} of the {rows:,} rows are also in the training data, which flatters the figures."
    return [problem] if seen > 0.05 * rows else []


def _mistakes(rows: RowNames, batch: Batch, decisions: Decisions, targets: Targets) -> Iterator[tuple[float, bytes]]:
    """Yield the line of each wrong row, after its confidence: the highest log-odds of any of its wrong answers."""
    listed = decisions.listed
    extra, missed = listed & targets.negative, ~listed & targets.positive
    log_odds = np.where(extra | missed, -targets.signs * decisions.logits, -np.inf).max(axis=1)
    for at in np.flatnonzero((extra | missed).any(axis=1)).tolist():
        findings = [round(float(sigmoid(log_odds[at])), 6), extra[at], missed[at], listed[at], batch.Y[at]]
        if decisions.choice.precision:
            findings += [decisions.accepted[at], "true" if decisions.needs_review[at] else "false"]
        yield log_odds[at], csv_line(rows.line(batch, at, *findings).values())


# Judge a model on a labelled file.


def evaluate(model: Model, data: Source, options: Evaluation, listener: Listener) -> dict[str, Any]:
    """Return the figures that `jmllc evaluate --json` prints, and tell the listener of any notes and warnings."""
    with listener.progress() as progress:
        figures, notes, warnings = (_expected if options.expected else measured)(model, data, options, progress)
    warnings += [] if options.expected else overlap_warnings(figures["trained_on_rows"], figures["rows"])
    listener.tell(notes, warnings)
    told = {"notes": FLAGS.sentences(notes), "warnings": FLAGS.sentences(warnings)}
    return figures | told | {"model_version": model.version, "settings": model.card["settings"]}


def _origin(data: Source, choice: Choice) -> dict[str, Any]:
    return {
        "choice": dict(vars(choice)),
        "zero_rule": ZERO_RULE,
        "data": name_of(data),
        "data_digest": digest_of([data]),
        "package_version": __version__,
    }


def _expected(model: Model, data: Source, options: Evaluation, progress: Progress) -> Report:
    """Return the figures that the model's probabilities predict for untagged rows, under the keys of `measured`."""
    if options.known or options.errors:
        raise InputError(
            option("known" if options.known else "errors")
            + " needs true labels, so it cannot go with "
            + option("expected")
            + "."
        )
    choice = options.part(Choice)
    source = ModelInput.at(model, data, options.part(Dialect))
    expectation = Expectation(model, choice)
    for lines in KeptInput(source):
        for part in slices(len(lines.rows), ROWS_AT_A_TIME):
            expectation.add(lines.rows[part])
            progress(f"Scoring: {expectation.rows:,} rows")
    if not expectation.rows + expectation.trained_on:
        raise source.tables[0].error("the file is empty: it has a header but no rows.")
    figures = {
        "expected": True,
        "withheld": expectation.withheld,
        **expectation.measures(),
        "intervals": dict.fromkeys(MEASURES),
        "interval_method": None,
        **({"promise": expectation.promise()} if choice.precision else {}),
        "rows": expectation.rows,
        "ranked_rows": expectation.rows,
        "unfamiliar_rows": expectation.unfamiliar_rows.count,
        "trained_on_rows": expectation.trained_on,
        "per_label": expectation.per_label(),
        "unknown_labels": {},
        **_origin(data, choice),
    }
    seen = expectation.trained_on
    skipped = [f"Skipped {seen:,} rows that the model was trained on."] if seen else []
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
    choice = options.part(Choice)
    model.check(choice, options.known)
    names = model.label_names
    source = LabelledInput(model, data, ReadOptions.of(options))
    measurement = Measurement(model, choice, len(names))
    tally, promised = measurement.tally, measurement.promised
    revealing = KnownTally()
    rows = RowNames(source, names, FINDINGS + REVIEW_FINDINGS if promised else FINDINGS)
    mistakes: list[tuple[float, bytes]] = []
    filled = set[str]()
    with report_file(options.errors, "errors", data) as file:
        for batch in small_batches(source):
            decisions, targets = measurement.decide(batch.rows), batch.targets
            if options.known:
                decisions, targets = revealing.reveal(decisions, targets)
            measurement.add(decisions, targets)
            filled |= model.schema.filled(batch.rows)
            if check:
                check.add(decisions, targets)
            if file:
                mistakes += _mistakes(rows, batch, decisions, targets)
            progress(f"Evaluating: {tally.rows:,} rows")
        if file:
            file.write(csv_line(rows.header))
            file.writelines(line for _, line in sorted(mistakes, key=lambda found: -found[0]))
    warnings: list[Message] = [*measurement.unfamiliar_rows.warnings(model, tally.rows)]
    warnings += [*model.schema.empty_column_warnings(filled, tally.rows), *source.source.weak_warnings(model)]
    if unknown := source.unknown_labels:
        cause = f"The model lacks these labels of {name_of(data)}, which are not counted: {listed(list(unknown))}."
        warnings.append(WarningNote(cause))
    figures = {
        **tally.measures(),
        "intervals": {name: interval(samples) for name, samples in tally.samples().items()},
        "interval_method": METHOD,
        **({"promise": _acceptance(promised, names)} if promised else {}),
        **({"known": revealing.report()} if options.known else {}),
        "rows": tally.rows,
        "ranked_rows": tally.ranked_rows,
        "unfamiliar_rows": measurement.unfamiliar_rows.count,
        "trained_on_rows": measurement.trained_on,
        "per_label": tally.per_label(names),
        "unknown_labels": unknown,
        **_origin(data, choice),
    }
    return figures, source.notes, warnings


def rows_shared(dataset: Dataset, data: Source) -> int:
    """Count the rows of a file that have the same features as some training row."""
    batches = LabelledInput(dataset, data, ReadOptions()).batches()
    keys = np.concatenate([content_keys(batch.rows, loose=True) for batch in batches])
    shared = np.zeros(len(keys), bool)
    for batch in dataset.batches():
        shared |= np.isin(keys, content_keys(batch.rows, loose=True))
    return int(shared.sum())
