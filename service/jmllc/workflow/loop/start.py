"""Open a loop's database, and put a file's rows in its queue."""

from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

from jmllc.data.options import ColumnTypes, ReadOptions
from jmllc.errors import StoreError
from jmllc.feedback import queue
from jmllc.feedback.database import Database
from jmllc.feedback.guessing import guessed_layout
from jmllc.feedback.intake import read_file
from jmllc.model.model import Model
from jmllc.options import declared
from jmllc.problems import Message
from jmllc.store.versions import Store
from jmllc.workflow.catalogue import given_catalogue
from jmllc.workflow.listener import Listener
from jmllc.workflow.options import Training
from jmllc.workflow.train import database_for


def _take_in(
    file: Path,
    reading: ReadOptions,
    database: Database,
    model: Model | None,
    named: list[str],
    limit: int,
    listener: Listener,
) -> None:
    """Until a row is checked, options for the columns start the queue again if they read the file another way."""
    with database.snapshot() as snapshot:
        expecting = queue.expected(snapshot, model)
        is_open = queue.is_provisional(model) and snapshot.note("layout") and not snapshot.checked_rows()
    layout, notes = None, list[Message]()
    if not expecting or (is_open and any(getattr(reading, name) for name in ("labels", *declared(ColumnTypes)))):
        layout, notes = guessed_layout(file, reading)
        if expecting and expecting.schema.kinds == layout.schema.kinds:
            layout = None
    expecting = layout or expecting
    assert expecting
    intake = read_file(file, expecting, reading, limit, with_tags=True)
    with database.writing() as snapshot:
        if layout:
            if removed := queue.clear(snapshot):
                notes.append(f"The columns are now read another way, so the queue's {removed:,} rows are replaced.")
            snapshot.set_note("layout", asdict(layout))
        intake = intake.for_database(snapshot)
        taken = intake.store(snapshot, model, limit, named)
        if taken.queued or taken.checked:
            listener.tell([*notes, *intake.notes, *taken.notes])
            listener.columns(expecting.schema)


def open_loop(file: Path | None, options: Training, store: Path, limit: int, listener: Listener) -> None:
    versions, reading = Store(store), ReadOptions.of(options)
    given = given_catalogue(options, None, Listener())
    model = None
    with versions.writing(), suppress(StoreError):  # The gate deals with a model that cannot be read.
        model = versions.load()
    with closing(database_for(options.feedback, options, versions)) as database:
        database.prepare()
        if file:
            _take_in(file, reading, database, model, list(given.live), limit, listener)
        with database.snapshot() as snapshot:
            listener.note(
                f"{snapshot.checked_rows():,} rows are checked, and {queue.counts(snapshot)['waiting']:,} wait."
            )
