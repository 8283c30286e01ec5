"""One round of the trainer: a training job that needs no file, chooses when to search, and has a gate of its own."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch, Dataset
from jmllc.data.files.source import Map
from jmllc.data.options import ReadOptions
from jmllc.data.reading.untagged import MOST_ROWS, by_names
from jmllc.errors import InputError
from jmllc.feedback import queue
from jmllc.feedback.catalogue import given_catalogue
from jmllc.feedback.database import Database
from jmllc.feedback.rows import readable
from jmllc.model.card import Origin, is_unmeasured
from jmllc.model.catalogue import Catalogue
from jmllc.model.compatibility import breaking_changes
from jmllc.model.inputs.identity import content_keys
from jmllc.model.inputs.layout import Expecting
from jmllc.model.inputs.schema import Rows
from jmllc.model.model import Model
from jmllc.training.options import TrainOptions
from jmllc.training.pipeline import Trained
from jmllc.workflow.feedback.stored import Stored
from jmllc.workflow.listener import Listener
from jmllc.workflow.loop.gate import clearly_worse
from jmllc.workflow.reuse import Reuse
from jmllc.workflow.train import Job, Published, Skipped

NO_FILE = "checked rows"  # as the name of a model's data
FEWEST_ROWS = 2


class NotYetError(InputError):
    """There is nothing to learn from so far."""


def _check_needs_no_file(current: Model, stored: Stored) -> None:
    data = current.card["data"]
    if data["name"] != NO_FILE and not is_unmeasured(current.card):
        keys = content_keys(stored.readable(current.schema)[1], loose=True)
        if current.trained_keys is None or np.isin(current.trained_keys, keys).mean() < 0.9:
            cause = f"{current.version} learned from {data['name']}, and would lose those rows."
            raise NotYetError(cause, "give that file to `jmllc learn` or `jmllc teach`")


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


@dataclass(frozen=True, kw_only=True)
class Round(Job):
    database: Database
    searched_rows: int  # when the settings were last searched for
    anchor: Model | None  # an earlier model, so that many small losses add up to a clear one
    before_publishing: Callable[[], None]

    def run(self, listener: Listener) -> Published | Skipped:
        return super().run(listener) if self.or_sample else self._run(listener)

    def _catalogue(self, current: Model | None, listener: Listener) -> Catalogue:
        catalogue = super()._catalogue(current, listener)
        if self.data or catalogue.is_kept:
            return catalogue
        with self.database.snapshot() as snapshot:
            return (current.catalogue if current else given_catalogue(snapshot)).updated(catalogue)

    def _dataset(
        self, reading: ReadOptions, options: TrainOptions, current: Model | None, stored: Stored, remote: Map | None
    ) -> Dataset:
        if self.data:
            dataset = super()._dataset(reading, options, current, stored, remote)
        else:
            dataset = self._without_file(reading.catalogue, options, current, stored)
        return replace(dataset, origin={**dataset.origin, "unattended": True})

    def _without_file(
        self, catalogue: Catalogue, options: TrainOptions, current: Model | None, stored: Stored
    ) -> Dataset:
        """No rows, since the corrections bring them all. Before there are any, queued rows and the labels' names."""
        if current:
            _check_needs_no_file(current, stored)
        with self.database.snapshot() as snapshot:
            if not (expecting := queue.expected(snapshot, current)):
                raise NotYetError("No rows have come yet.")
            schema = expecting.schema
            by_name = options.tuned and any(feature.type == "text" for feature in schema.features)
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

    def _reuse_for(self, reuse: Reuse, dataset: Dataset) -> Reuse:
        if dataset.size >= 2 * self.searched_rows and reuse.options.tuned:
            reuse = replace(reuse.searching("The rows have doubled, so searching."), wants_whole_encoder=True)
        return reuse.for_data(dataset)

    def _objection(self, trained: Trained, model: Model, current: Model | None) -> str | None:
        self.before_publishing()
        if current and not queue.is_provisional(current) and (changes := breaking_changes(current, model)):
            return f"it would break the clients of {current.version} ({'; '.join(changes)})"
        return next(filter(None, (clearly_worse(trained, one) for one in (current, self.anchor) if one)), None)
