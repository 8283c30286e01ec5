"""The sheet of rows to tag next: their own columns, the model's suggestions, and an empty label column."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jmllc.commands import Listener, NextRows
from jmllc.core.arrays import Array
from jmllc.data.files import Source, check_sheet_is_new, name_of
from jmllc.data.kept_columns import KeptInput
from jmllc.data.labelled import columns_to_fill_in
from jmllc.data.later_data import ModelInput
from jmllc.data.pool import draw, guessed_input
from jmllc.data.read_options import SUGGESTED, ColumnTypes, ReadOptions
from jmllc.data.writers import write_results
from jmllc.errors import InputError, listed, option, quoted, use
from jmllc.feedback.for_training import Stored
from jmllc.judge.expected import Expectation
from jmllc.loop.choosing import CANDIDATES, SCORED, choose, earlier_model, outlook, overall_choice
from jmllc.model.decisions import Choice
from jmllc.model.predictor import Model
from jmllc.model.results import LABEL_JOINER, Output, Piece, ResultColumns, joined_names
from jmllc.model.schema import Rows, content_keys, id_key, matched_columns
from jmllc.options import declared
from jmllc.store.versions import Store
from jmllc.training.embedding_cache import Caches

MOST_SHEET_ROWS = 2000


@dataclass(frozen=True)
class Sheet:
    """The rows that were chosen for tagging, ready to be written as a file that a person fills in."""

    pool: KeptInput  # which keeps the rows' own columns
    cells: list[list[Any]]
    places: Array  # of its rows in the pool
    label_columns: list[str]
    label_names: list[str]
    version: str  # of the model, or empty if there is none
    outlook: str | None

    @property
    def header(self) -> list[str]:
        """The pool's own headers, and then those of the suggestions and the label columns."""
        return [*(text for _, text in self.pool.headers), SUGGESTED, *self.label_columns]

    def write(self, options: Output, listener: Listener) -> None:
        """Write the sheet to the output that the options name, in the pool's own dialect."""
        columns = ResultColumns(self.label_names, (), False, self.header)
        piece = Piece({}, self.cells)
        listener.tell(warnings=write_results(options, self.version, self.pool, columns, [piece]))


def _suggestions(model: Model | None, rows: Rows) -> list[str | None]:
    if model is None:
        return [None] * len(rows)
    joiner = model.reading.labels.separator or LABEL_JOINER
    return [
        joined_names(names, joiner) for names in model.labels(model.decide(model.score(rows), Choice(min_labels=1)))
    ]


def _tagged_test(model: Model | None, source: ModelInput, stored: Stored) -> Callable[[Array, list[Any] | None], Array]:
    """Return a function that says, from content keys and ids, which rows have been corrected or trained on."""
    corrections, rows = stored.readable(source.reader.schema)
    keys = content_keys(rows, loose=True)
    ids = {id_key(one.row.id) for one in corrections} - {""}

    def is_tagged(some_keys: Array, some_ids: list[Any] | None) -> Array:
        tagged = np.isin(some_keys, keys)
        if ids and some_ids:
            tagged |= [id_key(given) in ids for given in some_ids]
        return tagged | model.recognises_keys(some_keys) if model else tagged

    return is_tagged


def next_sheet(model: Model | None, data: Source, options: NextRows, listener: Listener, store: Store | None) -> Sheet:
    """Choose the untagged rows of `data` that are most worth tagging, and return them as a sheet.

    `store` is where the model's earlier versions are, if that is known.
    """
    check_sheet_is_new(options.output, options.overwrite)
    for name in declared(ColumnTypes):
        if model and getattr(options, name):
            raise InputError(option(name) + " is for a first batch, with no model yet.")
    labels = columns_to_fill_in(model, options.labels)
    reading = ReadOptions.of(options)
    count = options.rows
    source = ModelInput.at(model, data, reading.dialect) if model else guessed_input(data, reading, labels)[0]
    pool = KeptInput(source)
    table = source.tables[0]
    replaced = list(matched_columns(labels, table.names).values())
    if used := [name for name in replaced if name in (*source.reader.columns.values(), source.id_column)]:
        raise InputError(f"{quoted(used[0])} is a column that the model reads.", use("with another name", labels=None))
    with listener.progress() as progress, Caches(progress, listener.warn) as caches:
        model = model and caches.given_to_model(model)
        progress(f"Reading {name_of(data)}")
        is_tagged = _tagged_test(model, source, Stored.at(options.feedback))
        drawn = draw(pool, SCORED if model else CANDIDATES, options.seed, is_tagged)
        if not len(drawn.places):
            tagged = f"{drawn.skipped:,} of {drawn.rows:,} are tagged already, or have a tagged row's features"
            raise InputError(f"{name_of(data)} has no row left to tag: {tagged}.")
        if min(count, len(drawn.places)) > MOST_SHEET_ROWS:
            raise InputError(
                f"a sheet has at most {MOST_SHEET_ROWS:,} rows. Several small ones teach more than a large one."
            )
        now = Expectation(model, overall_choice(model)) if model else None
        places, rows = choose(now, source.reader.schema, pool.rows_at, drawn.places, count, options.seed, progress)
        earlier = earlier_model(store, model) if store and model else None
        sentence = outlook(now, earlier and caches.given_to_model(earlier), pool, drawn.places) if now else None
        suggestions = _suggestions(model, rows)
    kept = KeptInput.keeping_all(source, but=[*replaced, *table.added])
    in_order = np.sort(places)
    own = dict(zip(in_order, (cells for lines in kept.at(in_order) for cells in lines.kept), strict=True))
    lines = zip(places, suggestions, strict=True)
    listener.tell(kept.notes)
    if not model:
        features = listed(source.reader.schema.names)
        listener.note(f"There is no model yet, so this is a varied first batch, by {features}.")
    if drawn.skipped:
        listener.note(f"Skipped {drawn.skipped:,} rows that are tagged already, or have a tagged row's features.")
    if len(drawn.places) < count:
        listener.note(f"Only {len(drawn.places):,} distinct rows are left to tag.")
    if replaced:
        listener.note(f"The sheet does not copy what the file has in {listed(replaced)}.")
    if model and model.trained_keys is None:
        listener.note("This model did not record its training rows, so they are not skipped. Train it again.")
    return Sheet(
        pool=kept,
        cells=[[*own[place], suggested, *[None] * len(labels)] for place, suggested in lines],
        places=places,
        label_columns=labels,
        label_names=model.label_names if model else [],
        version=model.version if model else "",
        outlook=sentence,
    )
