"""Store, read and forget corrections."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Column, Connection, Select, delete, func, insert, inspect, select, update

from jmllc.core.arrays import slices
from jmllc.errors import InputError
from jmllc.feedback import tables
from jmllc.feedback.connection import backend
from jmllc.feedback.corrections import (
    Answer,
    CheckedLabels,
    Correction,
    Labels,
    Row,
    TooManyLabelsError,
    UnavailableError,
)
from jmllc.feedback.overruling import Check
from jmllc.model.inputs.identity import digest, id_key, id_spellings, stored_key
from jmllc.model.inputs.schema import MOST_LABELS

AT_A_TIME = 500
STORED = tables.corrections.c


@dataclass(frozen=True)
class Snapshot:
    """The database at one moment. One that no service has written to yet has no tables, and no corrections."""

    connection: Connection
    has_tables: bool

    def _rows(self, query: Select[Any]) -> Iterator[Any]:
        if self.has_tables:
            with self.connection.execute(query.execution_options(yield_per=AT_A_TIME)) as found:
                yield from found

    def last_number(self) -> int:
        return self.connection.execute(select(tables.state.c.last_number)).scalar_one() if self.has_tables else 0

    def labels(self) -> Labels:
        found = self.connection.execute(select(tables.labels)).all() if self.has_tables else []
        return Labels({label.name: label.since for label in found}, sorted(one.name for one in found if one.brought))

    def corrections(self) -> Iterator[Correction]:
        """The oldest first."""
        for one in self._rows(select(tables.corrections).order_by(STORED.number)):
            moment = one.time.astimezone(UTC) if one.time.tzinfo else one.time.replace(tzinfo=UTC)  # SQLite keeps none
            when = moment.isoformat(timespec="milliseconds")
            yield Correction(Row(**one.row), CheckedLabels(**one.verdict), Answer(**one.answer), when, one.number)

    def checks(self, newest: int | None = None) -> Iterator[Check]:
        """The corrections without their rows' cells, the oldest first."""
        query = select(STORED.number, STORED.row_key, STORED.verdict, STORED.answer).order_by(STORED.number)
        if newest:
            query = query.where(STORED.number > select(tables.state.c.last_number).scalar_subquery() - newest)
        return (Check(n, key, CheckedLabels(**checked), Answer(**said)) for n, key, checked, said in self._rows(query))


class Database:
    def __init__(self, address: str, patience: float = 30) -> None:
        self.backend, self._prepared = backend(address, patience), False

    def close(self) -> None:
        self.backend.engine.dispose()

    def _has_tables(self, connection: Connection) -> bool:
        if not inspect(connection).has_table(tables.state.name):
            return False
        self._last_number(connection)
        return True

    def _last_number(self, connection: Connection) -> int:
        """Checks the version each time, since a newer release may share the database."""
        version = connection.scalar(select(tables.state.c.schema_version))
        if version != tables.VERSION:
            problem = f"{self.backend.name} has version {version} of the feedback schema, and this jmllc knows"
            raise InputError(f"{problem} version {tables.VERSION}. Upgrade jmllc.")
        return int(connection.execute(select(tables.state.c.last_number)).scalar_one())

    def prepare(self) -> None:
        """Make the tables if there are none. Only once, so that a database that is lost is missed."""
        if not self._prepared:
            self.backend.create()
            with self.backend.transaction(writing=True) as connection:
                if not self._has_tables(connection):
                    tables.metadata.create_all(connection)
                    connection.execute(insert(tables.state).values(schema_version=tables.VERSION, last_number=0))
            self._prepared = True

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        with self.backend.transaction() as connection:
            yield Snapshot(connection, self._has_tables(connection))

    def add(
        self,
        corrections: Sequence[Correction],
        model_labels: Sequence[str],
        request_key: str | None = None,
        deadline: float = math.inf,
    ) -> list[Correction]:
        """Store them all, durably, or none. Gives those that were not there already.

        Past the `deadline`, on the monotonic clock, the caller has been told of a failure, so nothing is committed.
        """
        self.prepare()
        with self.backend.transaction(writing=True) as connection:
            first = self._last_number(connection) + 1
            if request_key and connection.scalar(select(STORED.number).filter_by(request_key=request_key).limit(1)):
                return []
            corrections = _with_stored_ids(connection, corrections)
            digests = _digests(corrections, _register_labels(connection, corrections, model_labels, first))
            new = _without_repeats(connection, corrections, digests)
            shared = {"time": datetime.now(UTC), "request_key": request_key}
            for part in slices(len(new), AT_A_TIME):
                values = [
                    _values(one) | shared | {"number": n, "digest": digests[one.row.key]}
                    for n, one in enumerate(new[part], first + part.start)
                ]
                connection.execute(insert(tables.corrections), values)
            connection.execute(update(tables.state).values(last_number=first - 1 + len(new)))
            if time.monotonic() > deadline:
                raise UnavailableError(f"the feedback database {self.backend.name} is too slow")
        return new

    def forget(self, names: Iterable[str]) -> dict[str, int]:
        """Delete all that is stored of the rows with these ids or keys. Gives each one's number of corrections."""
        counts = dict.fromkeys(names, 0)
        with self.backend.transaction(writing=True) as connection:
            if not self._has_tables(connection):
                return counts
            for name in counts:
                keys = [*map(stored_key, id_spellings(name)), name]
                # The same cells may have been sent without the id too.
                keys += connection.scalars(select(STORED.content_key).where(STORED.row_key.in_(keys)).distinct())
                counts[name] = connection.execute(delete(tables.corrections).where(STORED.row_key.in_(keys))).rowcount
            _drop_unused_labels(Snapshot(connection, True))
        self.backend.scrub()
        return counts


def _values(correction: Correction) -> dict[str, Any]:
    row = correction.row
    return {
        "row_key": row.key,
        "content_key": row.content_key,
        "verdict": vars(correction.checked),
        "answer": vars(correction.answer),
        "row": {part.name: getattr(row, part.name) for part in fields(row)},
    }


def _register_labels(
    connection: Connection, corrections: Sequence[Correction], model_labels: Sequence[str], number: int
) -> int:
    """Gives the number of labels that the database has now met."""
    met, own = Snapshot(connection, True).labels(), set(model_labels)
    brought = {name for correction in corrections for name in correction.checked.known} - own
    counted = own.union(met.brought)
    if brought - counted and len(brought | counted) > MOST_LABELS:
        raise TooManyLabelsError(f"The new labels would make {len(brought | counted):,}; the limit is {MOST_LABELS:,}.")
    if new := (own | brought).difference(met.since):
        values = [{"key": digest(name), "name": name, "since": number, "brought": name in brought} for name in new]
        connection.execute(insert(tables.labels), values)
    if revived := (brought - counted) - new:  # an earlier model's
        keys = [digest(name) for name in revived]
        connection.execute(update(tables.labels).where(tables.labels.c.key.in_(keys)).values(brought=True))
    return len(met.since) + len(new)


def _drop_unused_labels(snapshot: Snapshot) -> None:
    unused = set(snapshot.labels().brought)
    for check in snapshot.checks() if unused else ():
        unused.difference_update(check.checked.known, check.answer.labels)
    snapshot.connection.execute(delete(tables.labels).where(tables.labels.c.key.in_([digest(n) for n in unused])))


def _digests(corrections: Sequence[Correction], labels_met: int) -> dict[str, str]:
    """By row. The same full list sets more labels once there are more labels."""
    said = defaultdict(list)
    for one in corrections:
        whole = one.checked.whole and labels_met
        said[one.row.key].append([one.row.content_key, one.row.others, one.checked.known, whole, one.answer.model_id])
    return {key: digest(words) for key, words in said.items()}


def _latest(connection: Connection, column: Column[str], keys: set[str]) -> dict[str, tuple[int, str]]:
    """The number and the digest of the latest correction under each key that has any."""
    latest: dict[str, tuple[int, str]] = {}
    wanted = list(keys)
    for part in slices(len(wanted), AT_A_TIME):
        numbers = select(func.max(STORED.number)).where(column.in_(wanted[part])).group_by(column)
        found = connection.execute(select(column, STORED.number, STORED.digest).where(STORED.number.in_(numbers)))
        latest |= {key: (number, said) for key, number, said in found}
    return latest


def _with_stored_ids(connection: Connection, corrections: Sequence[Correction]) -> list[Correction]:
    """Each id as it was last stored, or else as it first comes, so that 7 and "7.0" get one key."""
    ids = [one.row.id for one in corrections if one.row.id is not None]
    by_key = {stored_key(spelling): spelling for given in set(ids) for spelling in id_spellings(given)}
    latest = _latest(connection, STORED.row_key, set(by_key))
    stored = [by_key[key] for key in sorted(latest, key=latest.__getitem__)]
    spellings = {id_key(given): given for given in (*ids[::-1], *stored)}
    return [replace(one, row=replace(one.row, id=spellings.get(id_key(one.row.id)))) for one in corrections]


def _without_repeats(
    connection: Connection, corrections: Sequence[Correction], digests: dict[str, str]
) -> list[Correction]:
    """Less those that repeat the latest correction of their row, whether that named it by its id or by its content."""
    rows = [correction.row for correction in corrections]
    by_key = _latest(connection, STORED.row_key, {key for row in rows for key in (row.key, row.content_key)})
    by_key |= _latest(connection, STORED.content_key, {row.key for row in rows if row.id is None})

    def is_repeat(row: Row) -> bool:
        return max(by_key.get(key, (0, "")) for key in (row.key, row.content_key))[1] == digests[row.key]

    return [correction for correction in corrections if not is_repeat(correction.row)]
