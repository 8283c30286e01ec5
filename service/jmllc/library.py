"""The Python functions. Each takes its command's options, and those that are declared here."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

import pandas as pd

from jmllc.commands import DEFAULT_STORE, Comparison, Counting, Evaluation, NextRows, StoreOption, Training
from jmllc.data.files import path_of
from jmllc.errors import DeclinedError, InputError
from jmllc.judge import compare as comparison
from jmllc.judge import evaluate as evaluation
from jmllc.judge.file_counts import count_file
from jmllc.loop.next_rows import next_sheet
from jmllc.options import Option, declared
from jmllc.store.versions import Store, load_named
from jmllc.tagger import Data, PythonListener, Tagger, Verbosity, model_at, takes, warn_caller
from jmllc.training.job import Job, Skipped


@dataclass(frozen=True)
class _Train(Training, Verbosity):
    data: Annotated[
        Any, Option("A path, a pandas, Polars or Arrow frame, or a list of them. By default the store's files.")
    ] = None
    _: KW_ONLY
    store: Annotated[
        Path | None, Option("Store the model in this folder of versions, and make it current. By default it is not.")
    ] = None


@takes(_Train)
def train(call: _Train) -> Tagger:
    """Fit a model as `jmllc train` does.

    Its warnings are in `model.card["warnings"]`, and one about how the data was read is also a `ReadingWarning`.
    Columns are named by a list, or by a text of comma-separated names and globs. A setting of the model that is given
    is fixed, and the others are tuned. With a `store`, what is not given is inherited from its current model, and a
    model that the gate declines raises `DeclinedError`.
    """
    sources = [] if call.data is None else [call.data]
    if isinstance(call.data, list | tuple):
        sources = list(call.data)
        if not sources:
            raise InputError("`data` is an empty list.")
    options = Training.of({name: value for name, value in call.values().items() if name in declared(Training)})
    listener = PythonListener(call.verbose, result_has_warnings=True)
    outcome = Job(sources, options, call.store).run(listener)
    if isinstance(outcome, Skipped):
        listener.note(f"Nothing to do: {outcome.reason}")
        return Tagger.of(Store(call.store or DEFAULT_STORE).load(outcome.version))
    if outcome.declined:
        # To lose on the test rows is an answer that the caller has asked for, and no error.
        if not outcome.is_only_not_better:
            raise DeclinedError(outcome.model.version, outcome.declined)
        warn_caller(f"Did not promote {outcome.model.version}: {outcome.declined}.")
    for warning in outcome.warnings:  # These concern the store, so the card cannot tell of them.
        warn_caller(warning)
    return Tagger.of(outcome.model)


@dataclass(frozen=True)
class _ModelAndData(Verbosity):
    model: Annotated[Any, Option("What `train` or `load` returned, or a path that `load` takes.")]
    data: Data


@dataclass(frozen=True)
class _Evaluate(Evaluation, _ModelAndData):
    pass


@takes(_Evaluate)
def evaluate(call: _Evaluate) -> dict[str, Any]:
    """Measure a model on labelled rows. Returns the object that `jmllc evaluate --json` prints.

    The rows are read as the model's training data was, unless a keyword says otherwise.
    """
    listener = PythonListener(call.verbose, result_has_warnings=True)
    return evaluation.evaluate(model_at(call.model), call.data, call, listener)


@dataclass(frozen=True)
class _Compare(Comparison, Verbosity):
    old: Annotated[Any, Option('What `train` or `load` returned, a version such as "v1", or a path that `load` takes.')]
    new: Annotated[Any, Option("The model to set against it.")]
    data: Data
    _: KW_ONLY
    store: StoreOption = DEFAULT_STORE


@takes(_Compare)
def compare(call: _Compare) -> dict[str, Any]:
    """Set two models against each other on labelled rows that neither was trained on.

    On rows with no label columns, it says only where they disagree.

    Returns the object that `jmllc compare --json` prints.
    """
    old, new = (load_named(one, call.store) if isinstance(one, str) else model_at(one) for one in (call.old, call.new))
    return comparison.tagged_or_not(old, new, call.data, call, PythonListener(call.verbose, result_has_warnings=True))


@dataclass(frozen=True)
class _NextRows(NextRows, _ModelAndData):
    pass


@takes(_NextRows)
def next_rows(call: _NextRows) -> pd.DataFrame:
    """Choose the rows most worth tagging next, as `jmllc next` does, the most useful first.

    Returns a pandas frame of their own columns, the model's suggestions in `jmllc_suggested`, and an empty label
    column. Rows of a pandas frame keep their index, and others have their position. Once it is filled in, `train`
    takes it. With None for the model it picks a varied first batch, and only then are the columns' types of use.

    `attrs["outlook"]` says what share of the pool's tags the model is expected to apply unaided, and, if it was given
    as the path of a store, how that has moved.
    """
    data = call.data
    listener = PythonListener(call.verbose)
    model = None if call.model is None else model_at(call.model)
    store = path_of(call.model)
    sheet = next_sheet(model, data, call, listener, Store(store) if store else None)
    listener.tell(filter(None, [sheet.outlook]))
    if call.output:
        sheet.write(call, listener)
    frame = pd.DataFrame(sheet.cells, sheet.places, sheet.header)
    if isinstance(data, pd.DataFrame):
        own = data.iloc[sheet.places, [str(name) in sheet.pool.names for name in data.columns]]
        added = frame.iloc[:, -1 - len(sheet.label_columns) :]
        frame = own.assign(**{name: column.to_numpy(object) for name, column in added.items()})
    frame.attrs["outlook"] = sheet.outlook
    return frame


@dataclass(frozen=True)
class _Count(Counting, _ModelAndData):
    pass


@takes(_Count)
def count(call: _Count) -> pd.DataFrame:
    """Estimate how many rows have each label, with 95% intervals, as `jmllc count` does.

    Returns a pandas frame of `label`, `group`, `rows`, `count`, `low`, `high` and `share`. Its `attrs` say how many
    rows were checked, how many more random ones would halve the intervals, and what those assume.
    """
    report = count_file(model_at(call.model), call.data, call, PythonListener(call.verbose))
    frame = pd.DataFrame(report.pop("counts"))
    frame.attrs.update(report)
    return frame
