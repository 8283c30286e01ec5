"""Open the database, bring its schema up to date, and read it."""

import math
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Select,
    bindparam,
    delete,
    func,
    insert,
    inspect,
    select,
    update,
)

from jmllc.core.arrays import slices
from jmllc.errors import InputError
from jmllc.feedback import tables
from jmllc.feedback.connection import backend
from jmllc.feedback.corrections import Answer, CheckedLabels, Correction, Labels, Row, UnavailableError
from jmllc.feedback.overruling import Check

AT_A_TIME = 500
STORED = tables.corrections.c

Note = Literal[
    "identity",  # made with the database, so that a model knows which one it learned from
    "store",  # the identity of the store that it belongs to, from when it first holds anything
    "forgotten",  # digests of the rows that have been forgotten
    "revision",  # counts the changes that are not new corrections: forgetting, retracting and editing the catalogue
    "arrivals",  # counts the changes to which rows are in the queue
    "handed_out",  # counts those rows
    "sheet",  # the queue's columns and dialect
    "layout",  # how rows are read until there is a model
    "given_catalogue",  # likewise
    "edits",  # of the catalogue
    "lease",  # which trainer has the database, and when it last said so
    "trainer",  # what it is doing
    "encoder",  # whether someone has asked it to use the usual one
    "history",  # what it expected of its models
]


def _time_text(moment: datetime) -> str:
    moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)  # SQLite keeps no zone
    return moment.isoformat(timespec="milliseconds")


def correction_of(one: Any) -> Correction:
    return Correction(
        Row(**one.row), CheckedLabels(**one.verdict), Answer(**one.answer), _time_text(one.time), one.number
    )


@dataclass(frozen=True)
class Snapshot:
    """The database in one transaction. One that nobody has written to yet has version 0, and no tables."""

    connection: Connection
    version: int

    def rows(self, query: Select[Any]) -> Iterator[Any]:
        if self.version:
            with self.connection.execute(query.execution_options(yield_per=AT_A_TIME)) as found:
                yield from found

    def among(self, query: Any, column: ColumnElement[Any], values: Iterable[Any]) -> list[Any]:
        """The query's rows whose `column` has one of the values, however many those are."""
        wanted = list(values)
        parts = (query.where(column.in_(wanted[part])) for part in slices(len(wanted), AT_A_TIME))
        return [row for part in parts for row in self.connection.execute(part)]

    def change_among(self, change: Any, column: ColumnElement[Any], values: Iterable[Any]) -> int:
        """Update or delete likewise, and count the rows."""
        wanted = list(values)
        parts = (change.where(column.in_(wanted[part])) for part in slices(len(wanted), AT_A_TIME))
        return sum(self.connection.execute(part).rowcount for part in parts)

    def for_each(self, statement: Executable, values: Sequence[dict[str, Any]]) -> None:
        for part in slices(len(values), AT_A_TIME):
            self.connection.execute(statement, values[part])

    def note(self, name: Note, default: Any = None) -> Any:
        query = select(tables.notes.c.value).filter_by(name=name)
        boxed = self.connection.scalar(query) if self.version > 1 else None
        return boxed[0] if boxed else default

    def set_note(self, name: Note, value: Any) -> None:
        self.connection.execute(delete(tables.notes).filter_by(name=name))
        self.connection.execute(insert(tables.notes).values(name=name, value=[value]))

    def count_up(self, name: Note, by: int = 1) -> int:
        self.set_note(name, count := self.note(name, 0) + by)
        return int(count)

    def last_number(self) -> int:
        return self.connection.execute(select(tables.state.c.last_number)).scalar_one() if self.version else 0

    def position(self) -> tuple[str | None, int, int]:
        """It differs once anything has changed that a model learns from."""
        return self.note("identity"), self.last_number(), self.note("revision", 0)

    def is_used(self) -> bool:
        """Return whether a correction, a queued row or an edit of the catalogue has ever been stored."""
        return bool(self.last_number() or self.note("arrivals") or self.note("edits"))

    def last_time(self) -> str | None:
        """Return when the newest correction was made, whether or not it has been retracted."""
        holders = (tables.corrections, tables.retracted)[: self.version]
        times = (self.connection.scalar(select(func.max(table.c.time))) for table in holders)
        return max(map(_time_text, filter(None, times)), default=None)

    def checked_rows(self, after: int = 0) -> int:
        """The rows that have a correction with a higher number."""
        query = select(func.count(STORED.row_key.distinct())).where(*[STORED.number > after] * bool(after))
        return int(self.connection.execute(query).scalar_one())

    def first_numbers(self) -> list[int]:
        """Of each checked row's first correction, in order."""
        return sorted(self.connection.scalars(select(func.min(STORED.number)).group_by(STORED.row_key)))

    def labels(self) -> Labels:
        found = list(self.rows(select(tables.labels)))
        return Labels({label.name: label.since for label in found}, sorted(one.name for one in found if one.brought))

    def corrections(self) -> Iterator[Correction]:
        """The oldest first."""
        return map(correction_of, self.rows(select(tables.corrections).order_by(STORED.number)))

    def checks(self, newest: int | None = None) -> Iterator[Check]:
        """The corrections without their rows' cells, the oldest first."""
        query = select(STORED.number, STORED.row_key, STORED.verdict, STORED.answer, STORED.time)
        query = query.where(STORED.number > self.last_number() - newest) if newest else query
        for number, key, checked, said, moment in self.rows(query.order_by(STORED.number)):
            yield Check(number, key, CheckedLabels(**checked), Answer(**said), _time_text(moment))

    def histories(self, keys: Sequence[tuple[str, str]]) -> list[list[Correction]]:
        """For each row's key and content key, its corrections: by id where both have one, and otherwise by content."""
        query, found = select(tables.corrections), defaultdict[str, dict[int, Correction]](dict)
        for column, wanted in (("row_key", {key for pair in keys for key in pair}), ("content_key", dict(keys))):
            for one in self.among(query, STORED[column], wanted):
                found[getattr(one, column)][one.number] = correction_of(one)
        nameless = {key: {n: one for n, one in some.items() if one.row.id is None} for key, some in found.items()}
        return [list((found.get(key, {}) | nameless.get(content, {})).values()) for key, content in keys]


def _mark_unasked(snapshot: Snapshot) -> None:
    """Schema 2 did not record when a label was retired, so that is taken to be after the last correction to name it."""
    entries = snapshot.note("edits", {"entries": {}})["entries"]
    retired = {old for name, one in entries.items() if one and one["retired"] for old in (name, *one["was"])}
    changes = []
    for check in reversed(list(snapshot.checks()) if retired else []):
        retired.difference_update(check.checked.known)
        if retired and check.checked.whole:
            changes.append({"at": check.number, "verdict": vars(check.checked) | {"unasked": sorted(retired)}})
    snapshot.for_each(update(tables.corrections).where(STORED.number == bindparam("at")), changes)


def _upgrade(snapshot: Snapshot, version: int) -> None:
    connection = snapshot.connection
    tables.metadata.create_all(connection)
    last_number = snapshot.last_number() if version else 0
    connection.execute(delete(tables.state))
    connection.execute(insert(tables.state).values(schema_version=tables.VERSION, last_number=last_number))
    if version < 2:
        snapshot.set_note("identity", secrets.token_hex(8))
    else:
        connection.exec_driver_sql(f"ALTER TABLE {tables.retracted.name} ADD COLUMN request_key VARCHAR(32)")
        _mark_unasked(snapshot)


class Database:
    def __init__(self, address: str, patience: float = 30) -> None:
        self.backend, self._prepared = backend(address, patience), False

    def close(self) -> None:
        self.backend.close()

    def _version(self, connection: Connection) -> int:
        """Read each time, since a newer release may share the database."""
        if not inspect(connection).has_table(tables.state.name):
            return 0
        version = int(connection.execute(select(tables.state.c.schema_version)).scalar_one())
        if not 0 < version <= tables.VERSION:
            problem = f"{self.backend.name} has version {version} of the feedback schema, and this jmllc knows"
            raise InputError(f"{problem} version {tables.VERSION}. Upgrade jmllc.")
        return version

    def prepare(self) -> None:
        """Make the database if there is none. Only once, so that one that is lost is missed."""
        if not self._prepared:
            self.backend.create()
            with self.writing():
                pass
            self._prepared = True

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """Reading leaves an older schema as it is, since an older service may still be using it."""
        with self.backend.transaction() as connection:
            if not (version := self._version(connection)):
                self.backend.check_unused(connection)
            yield Snapshot(connection, version)

    @contextmanager
    def writing(self, deadline: float = math.inf) -> Iterator[Snapshot]:
        """All of it is stored, durably, or none. That goes for the upgrade of an older schema too.

        Past the `deadline`, on the monotonic clock, the caller has been told of a failure, so nothing is committed.
        """
        with self.backend.transaction(writing=True) as connection:
            snapshot, version = Snapshot(connection, tables.VERSION), self._version(connection)
            if not version and self._prepared:
                raise UnavailableError(f"the feedback database {self.backend.name} has been emptied")
            if version < tables.VERSION:
                _upgrade(snapshot, version)
            yield snapshot
            if time.monotonic() > deadline:
                raise UnavailableError(f"the feedback database {self.backend.name} is too slow")
