"""The dataset of a job that has no file, and learns from a database alone."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch, Dataset
from jmllc.data.reading.untagged import MOST_ROWS, by_names
from jmllc.errors import InputError
from jmllc.feedback.rows import readable
from jmllc.model.card import Origin
from jmllc.model.catalogue import Catalogue
from jmllc.model.inputs.layout import Expecting
from jmllc.model.inputs.schema import Rows
from jmllc.model.model import Model
from jmllc.workflow.feedback.stored import Stored
from jmllc.workflow.inheritance import NO_FILE

if TYPE_CHECKING:
    from jmllc.feedback.database import Database

FEWEST_ROWS = 2


class NotYetError(InputError):
    """There is nothing to learn from so far."""


def _untagged(expecting: Expecting, rows: Rows, names: list[str], catalogue: Catalogue) -> Dataset:
    reading, unknown, nothing = expecting.reading, np.zeros((len(rows), len(names)), bool), np.full(len(rows), None)
    batch = Batch(
        rows,
        Targets(unknown, unknown),
        np.arange(len(rows)),
        nothing if expecting.schema.id_column else None,
        nothing if reading.group_column and not names else None,
        np.zeros(0) if reading.time_column and not names else None,
    )
    return Dataset(
        expecting.schema,
        names,
        batch,
        len(rows),
        reading=replace(reading, labels=replace(reading.labels, apart=[]), catalogue=catalogue),
        file_starts=[0, len(rows)],
        origin=Origin(name=NO_FILE, digest=""),
    )


def dataset_without_file(
    database: "Database", stored: Stored, catalogue: Catalogue, current: Model | None, is_tuned: bool
) -> Dataset:
    """Return no rows, since the corrections bring them all, or before there are any, queued rows and labels' names."""
    from jmllc.feedback import queue

    with database.snapshot() as snapshot:
        if not (expecting := queue.expected(snapshot, current)):
            raise NotYetError("No rows have come yet.")
        schema = expecting.schema
        by_name = is_tuned and bool(schema.text_columns)
        catalogue = by_names(catalogue) if by_name and catalogue.entries else catalogue
        contents = {one.row.content_key for one in stored.corrections}
        tags = (name for one in stored.corrections for name, true in one.checked.known.items() if true)
        has_tags = any(map(catalogue.current, tags))
        if len(contents) >= FEWEST_ROWS and has_tags:
            return _untagged(expecting, readable(schema, [])[1], [], catalogue)
        waiting = queue.sample(snapshot, MOST_ROWS, 0) if by_name and catalogue.live else []
    rows = readable(schema, (line.row for line in sorted(waiting, key=lambda line: line.place)))[1]
    if len(rows) < FEWEST_ROWS or has_tags:
        raise NotYetError(f"Learning starts once {FEWEST_ROWS} rows are checked, and one has a tag.")
    return _untagged(expecting, rows, list(catalogue.live), catalogue)
