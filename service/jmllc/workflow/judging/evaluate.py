"""Judge a model on a labelled file."""

from typing import Any

import numpy as np
from scipy.special import bdtr

from jmllc import __version__
from jmllc.core.arrays import slices
from jmllc.core.bootstrap import METHOD, interval
from jmllc.core.measures import MEASURES, ZERO_RULE, Tally
from jmllc.data.dataset import Dataset
from jmllc.data.files.source import Source, digest_of, name_of
from jmllc.data.formats.table import sections_of
from jmllc.data.options import ReadOptions
from jmllc.data.reading.later import LabelledInput, ModelInput
from jmllc.errors import InputError, listed
from jmllc.model.choice import Choice
from jmllc.model.inputs.identity import content_keys
from jmllc.model.inputs.reading import Dialect
from jmllc.model.model import Model
from jmllc.model.predictor import ROWS_AT_A_TIME, Predictor
from jmllc.model.strangers import Strangers
from jmllc.problems import FLAGS, Doubt, Message, option
from jmllc.training.options import Progress
from jmllc.workflow.judging.expected import Expectation
from jmllc.workflow.judging.mistakes import Mistakes
from jmllc.workflow.judging.promise_check import AcceptanceTally, KnownTally, PromiseCheck, is_contradicted
from jmllc.workflow.judging.rows import RowNames, overlap_warnings, report_file, small_batches, trained_on
from jmllc.workflow.listener import Listener
from jmllc.workflow.options import Evaluation

Report = tuple[dict[str, Any], list[Message], list[Message]]  # figures, notes and warnings

SIGNIFICANCE = 0.05  # of the one-sided binomial test that a label's accepted tags fall short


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
        "unfamiliar_rows": expectation.strangers.count,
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
        [*withheld, *expectation.strangers.warnings(model, expectation.rows)],
    )


def _acceptance(tally: AcceptanceTally, names: list[str]) -> dict[str, Any]:
    short = bdtr(tally.right, tally.accepted, tally.precision) < SIGNIFICANCE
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
    tally, revealing, strangers, seen = Tally(len(names), resampled=True), KnownTally(), Strangers(), 0
    promised = None if choice.precision is None else AcceptanceTally(choice.precision, len(names), resampled=True)
    mistakes, filled = Mistakes(RowNames.of(source), names, bool(promised)), set[str]()
    with report_file(options.errors, "errors", data) as file:
        for batch in small_batches(source):
            decisions, targets = model.decide(model.score(batch.rows), choice), batch.targets
            if known:
                decisions, targets = revealing.reveal(decisions, targets)
            strangers += Strangers.among(batch.rows, decisions.scores)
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
    warnings: list[Message] = [*strangers.warnings(model, tally.rows)]
    warnings += model.schema.empty_column_warnings(filled, tally.rows)
    if unknown := source.unknown_labels:
        cause = f"The model lacks these labels of {name_of(data)}, which are not counted: {listed(list(unknown))}."
        warnings.append(Doubt(cause))
    figures = {
        **tally.measures(),
        "intervals": {name: interval(samples) for name, samples in tally.samples().items()},
        "interval_method": METHOD,
        "choice": dict(vars(choice)),
        **({"promise": _acceptance(promised, names)} if promised else {}),
        **({"known": revealing.report()} if known else {}),
        "rows": tally.rows,
        "ranked_rows": tally.ranked_rows,
        "unfamiliar_rows": strangers.count,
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
