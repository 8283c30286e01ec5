"""Open a loop's database, and put a file's rows in its queue."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from jmllc.data.options import ReadOptions
from jmllc.feedback import queue
from jmllc.feedback.catalogue import loop_catalogue, loop_labels
from jmllc.feedback.database import Database
from jmllc.feedback.intake import guessed_layout, read_file
from jmllc.store.versions import Store
from jmllc.workflow.catalogue import given_catalogue
from jmllc.workflow.feedback.stored import Stored
from jmllc.workflow.listener import Listener
from jmllc.workflow.options import Training


def open_loop(file: Path | None, options: Training, store: Path, limit: int, listener: Listener) -> None:
    versions, reading = Store(store), ReadOptions.of(options)
    given = given_catalogue(options, None, Listener())
    with versions.writing():
        model = versions.load() if versions.current() else None
    with closing(Database(options.feedback)) as database:
        database.prepare()
        if model and not options.other_feedback:
            Stored.at(options.feedback).check_is_that_of(model)
        if file:
            with database.snapshot() as snapshot:
                expecting = model or queue.layout_of(snapshot)
            layout, notes = (None, []) if expecting else guessed_layout(file, reading)
            expecting = expecting or layout
            assert expecting
            intake = read_file(file, expecting, reading, limit, with_tags=True)
            with database.writing() as snapshot:
                if layout:
                    snapshot.set_note("layout", asdict(layout))
                offered = [*loop_labels(snapshot, model, loop_catalogue(snapshot, model)), *given.live]
                if any(intake.store(snapshot, offered, limit)):
                    listener.tell([*notes, *intake.notes])
                    listener.columns(expecting.schema)
        with database.snapshot() as snapshot:
            listener.note(
                f"{snapshot.checked_rows():,} rows are checked, and {queue.counts(snapshot)['waiting']:,} wait."
            )
