"""The feedback database on SQLite or PostgreSQL: its transactions, its queries and its upgrades."""

import glob
import hashlib
import math
import os
import re
import secrets
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, urlencode

import orjson
from sqlalchemy import (
    ColumnElement,
    Connection,
    Engine,
    Executable,
    NullPool,
    Select,
    Table,
    bindparam,
    create_engine,
    delete,
    func,
    insert,
    inspect,
    select,
    text,
    update,
)
from sqlalchemy.exc import DatabaseError, DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.schema import CreateSchema

from jmllc.core.arrays import slices
from jmllc.errors import InputError, listed, option
from jmllc.feedback import tables
from jmllc.feedback.agreement import Check
from jmllc.feedback.corrections import (
    Answer,
    CheckedLabels,
    Correction,
    CorrectionIndex,
    Labels,
    Row,
    UnavailableError,
    is_postgres,
    split_model,
)

WRITERS_LOCK = int.from_bytes(b"jmllc")
SCRUB_TRIES = 20
MAKES_IT = "`jmllc serve --feedback` makes it."
LONGEST_SCHEMA = 63  # bytes. PostgreSQL cuts a longer name short, and says nothing.
# libpq would take the rest of a password that has a bare @ or / for the host or the database, which messages show.
_STRAY_AT = re.compile(r"\w+://([^/@]*@)?+[^?]*@")
_SECRET = re.compile("password|secret|^scram_")  # of libpq's parameters
_LASTING = re.compile("no such file|authentication|no password|does not exist|readonly|unable to open")
_ENGINE: dict[str, Any] = {
    "hide_parameters": True,
    "json_serializer": lambda value: orjson.dumps(value).decode(),
    "json_deserializer": orjson.loads,
}

AT_A_TIME = 500
STORED = tables.corrections.c

Note = Literal[
    "identity",  # made with the database, so that a model knows which one it learned from
    "store",  # the identity of the store that it belongs to, from when it first holds anything
    "forgotten",  # digests of the rows that have been forgotten
    "undone",  # the keys of the latest rows whose corrections have been taken back
    "revision",  # counts the changes that are not new corrections: forgetting, retracting and editing the catalogue
    "arrivals",  # counts the changes to which rows are in the queue
    "handed_out",  # counts those rows
    "sheet",  # the queue's columns and dialect
    "layout",  # how rows are read until there is a model
    "given_catalogue",  # likewise
    "edits",  # of the catalogue
    "lease",  # which trainer has the database, and when it last said so
    "trainer",  # what it is doing
    "encoder",  # whether someone has asked it to use one
    "history",  # what it expected of its models
]


# Transactions on SQLite or PostgreSQL. All that differs between the two is here.


class Backend(ABC):
    """One kind of database server or file, and how its transactions begin."""

    name: str  # without any password
    address: str  # likewise, but whole, so that it opens the database again from any folder
    engine: Engine

    @abstractmethod
    def _begin(self, connection: Connection, writing: bool) -> None:
        """Begin a transaction. Writers take turns and commit durably. A reader sees one moment, and blocks nobody."""

    @abstractmethod
    def create(self) -> None:
        """Make the database itself, where that is ours to do."""

    def scrub(self) -> bool:
        """Overwrite what has been deleted, and return False if a reader prevents it. A server's owner does that."""
        return True

    def is_absent(self) -> bool:
        """Return whether there is no database here, as opposed to one that does not answer."""
        return False

    def check_unused(self, connection: Connection) -> None:  # noqa: B027
        """Raise InputError if a reader finds no tables here because they are likely to be elsewhere."""

    def close(self) -> None:
        """Close the pool's connections."""
        self.engine.dispose()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            # SQLite gives a bare DatabaseError for a damaged file, as it is while a backup is copied over it.
            is_outage = isinstance(error, OperationalError | InterfaceError)
            kind = UnavailableError if is_outage or type(error) is DatabaseError else InputError
            cause = str(error.orig).strip().partition("\n")[0]  # the later lines can quote a row
            may_pass = is_outage and not _LASTING.search(cause)
            raise kind(f"cannot use the feedback database {self.name}: {cause}").passing(may_pass) from None
        except PoolTimeoutError:
            raise UnavailableError(f"every connection to the feedback database {self.name} is in use") from None

    @contextmanager
    def transaction(self, writing: bool = False) -> Iterator[Connection]:
        """Give a connection in a transaction, which commits if the block ends without an exception."""
        with self._connection() as connection:
            self._begin(connection, writing)
            yield connection
            connection.commit()


class Sqlite(Backend):
    """A database in one SQLite file."""

    def __init__(self, path: str, patience: float) -> None:
        self.name = path
        self.path = Path(path).expanduser().absolute()
        self.address = os.path.abspath(self.path)

        def connect() -> sqlite3.Connection:
            if not os.path.exists(self.path):
                others = sorted(self.path.parent.glob(f"{glob.escape(self.path.stem)}-*{self.path.suffix or '.db'}"))
                hint = f"Name one model's: {listed([one.name for one in others])}."
                raise sqlite3.OperationalError(f"there is no such file. {hint if others else MAKES_IT}")
            return sqlite3.connect(f"{self.path.as_uri()}?mode=rw", timeout=patience, uri=True, isolation_level=None)

        # A kept connection would go on acknowledging writes to a file that has been deleted or replaced.
        self.engine = create_engine("sqlite://", creator=connect, poolclass=NullPool, **_ENGINE)

    def _begin(self, connection: Connection, writing: bool) -> None:
        steps = ("PRAGMA synchronous = FULL", "PRAGMA fullfsync = ON", "PRAGMA secure_delete = ON", "BEGIN IMMEDIATE")
        for step in steps if writing else ["BEGIN"]:
            connection.exec_driver_sql(step)

    def is_absent(self) -> bool:
        return not self.path.exists()

    def create(self) -> None:
        try:
            if not self.path.exists():  # closing a file of its own would drop this process's locks on it
                self.path.touch()
            is_new = not self.path.stat().st_size
        except OSError as error:
            raise UnavailableError(f"cannot create the feedback database {self.name}: {error.strerror}") from None
        # With a write-ahead log, readers block nobody. But they make files beside the database, which are then theirs,
        # and they share memory with the writers, which a virtual machine's mounts do not carry.
        is_shared = os.environ.get("JMLLC_SHARED_FEEDBACK")
        if is_shared or is_new:
            with self._connection() as connection:
                connection.exec_driver_sql(f"PRAGMA journal_mode = {'DELETE' if is_shared else 'WAL'}")

    def scrub(self) -> bool:
        with self._connection() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout = 100")  # writers wait for as long as it does
            for _ in range(SCRUB_TRIES):
                if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    return True
                time.sleep(0.15)
        return False


def _parameters(address: str) -> dict[str, Any]:
    """Parse an address into libpq's parameters. Its own errors are hidden, since they quote the password."""
    try:
        from psycopg import ProgrammingError
        from psycopg.conninfo import conninfo_to_dict
    except ImportError:
        raise InputError("PostgreSQL needs the postgres extra: pip install '.[postgres]'") from None
    address = re.sub(r"^postgres(ql)?\+\w+", "postgresql", address)
    with suppress(ProgrammingError, ValueError):
        given = conninfo_to_dict(address)
        if not _STRAY_AT.match(address) and re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
            return given
    form = "postgresql://USER:PASSWORD@HOST:PORT/NAME, with %40 for an @ in the password, %2F for a / and %25 for a %"
    raise InputError(f"write the database's URL as {form}.")


def _postgres_engine(address: str, patience: float) -> Engine:
    # With these, a server that has vanished is given up in seconds, and not in the kernel's quarter of an hour.
    waits = {"connect_timeout": max(2, int(patience)), "keepalives_idle": 5, "tcp_user_timeout": 10_000}
    # No prepared statements, and settings for one transaction only, so that a pooler may stand between.
    driver = waits | _parameters(address) | {"prepare_threshold": None, "client_encoding": "utf8"}
    return create_engine("postgresql+psycopg://", pool_pre_ping=True, connect_args=driver, **_ENGINE)


_shared_engine = cache(_postgres_engine)  # a pool for each of many models would use up the server's connections


def _schema_of(model: str) -> str:
    name = f"jmllc_{model}".encode()
    return name.decode() if len(name) <= LONGEST_SCHEMA else f"jmllc_{hashlib.sha256(name).hexdigest()[:32]}"


class Postgres(Backend):
    """A PostgreSQL database. An address that ends with a model's name has a schema and a lock of its own."""

    def __init__(self, address: str, patience: float) -> None:
        address, model = split_model(address)
        given = _parameters(address)
        server = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        self.name = f"postgresql://{server}/{given.get('dbname', '')}" + (f"?model={model}" if model else "")
        public = {name: str(value) for name, value in given.items() if not _SECRET.search(name)}
        query = urlencode(public | ({"model": model} if model else {}), quote_via=quote)
        self.address = f"postgresql://?{query}"
        self.milliseconds = int(1000 * patience)
        self.schema = model and _schema_of(model)
        self.engine = (_shared_engine if model else _postgres_engine)(address, patience)
        self.lock = int.from_bytes(hashlib.sha256(model.encode()).digest()[:7]) if model else WRITERS_LOCK

    def _begin(self, connection: Connection, writing: bool) -> None:
        timeout = f"SET LOCAL lock_timeout = {self.milliseconds}"
        if writing:
            connection.exec_driver_sql(
                f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {timeout}; "
                "SET LOCAL idle_in_transaction_session_timeout = '10s'; "  # or a frozen replica would keep the lock
                "SELECT set_config('synchronous_commit', 'on', true)"
                " WHERE current_setting('synchronous_commit') = 'off'"
            )
            connection.execute(select(func.pg_advisory_xact_lock(self.lock)))
        else:
            connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; {timeout}")
        if self.schema:
            connection.execute(select(func.set_config("search_path", func.quote_ident(self.schema), True)))

    def create(self) -> None:
        """Make a model's schema if it is absent. The server's owner makes the database itself."""
        if self.schema:
            with self.transaction(writing=True) as connection:
                if not connection.scalar(select(func.current_schema())):
                    connection.execute(CreateSchema(self.schema))

    def check_unused(self, connection: Connection) -> None:
        query = text(
            "SELECT substr(schemaname, 7) FROM pg_tables WHERE tablename = 'jmllc_feedback'"
            " AND starts_with(schemaname, 'jmllc_')"
        )
        if models := sorted(connection.scalars(query)):
            cause = f"{self.name} has no corrections of its own. It keeps those of {listed(models)} apart."
            raise InputError(cause, "end its address with ?model=NAME")

    def close(self) -> None:
        if not self.schema:
            super().close()


# Open the database, bring its schema up to date, and read it.


def _time_text(moment: datetime) -> str:
    moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)  # SQLite keeps no zone
    return moment.isoformat(timespec="milliseconds")


def correction_of(one: Any) -> Correction:
    """Return the Correction that a row of the corrections' table holds."""
    return Correction(
        Row(**one.row), CheckedLabels(**one.verdict), Answer(**one.answer), _time_text(one.time), one.number
    )


@dataclass(frozen=True)
class Snapshot:
    """The database in one transaction. One that nobody has written to yet has version 0, and no tables."""

    connection: Connection
    version: int

    def rows(self, query: Select[Any]) -> Iterator[Any]:
        """Yield a query's rows, or nothing if the database has no tables yet."""
        if self.version:
            with self.connection.execute(query.execution_options(yield_per=AT_A_TIME)) as found:
                yield from found

    @property
    def in_force(self) -> list[Table]:
        """The tables of corrections and of weak labels, as far as this version has them."""
        return [table for table in self.holders if table is not tables.retracted]

    @property
    def holders(self) -> list[Table]:
        """The tables of corrections, of weak labels and of retracted ones, as far as this version has them."""
        first_versions = {tables.corrections: 1, tables.weak: 4, tables.retracted: 2}
        return [table for table, version in first_versions.items() if self.version >= version]

    def _in_parts(self, statement: Any, column: ColumnElement[Any], values: Iterable[Any]) -> Iterator[Any]:
        wanted = list(values)
        for part in slices(len(wanted), AT_A_TIME):
            yield self.connection.execute(statement.where(column.in_(wanted[part])))

    def among(self, query: Any, column: ColumnElement[Any], values: Iterable[Any]) -> list[Any]:
        """Return the query's rows whose `column` has one of the values, however many those are."""
        return [row for found in self._in_parts(query, column, values) for row in found]

    def change_among(self, change: Any, column: ColumnElement[Any], values: Iterable[Any]) -> int:
        """Update or delete the rows whose `column` has one of the values, and return their number."""
        return sum(changed.rowcount for changed in self._in_parts(change, column, values))

    def for_each(self, statement: Executable, values: Sequence[dict[str, Any]]) -> None:
        """Execute a statement once for each set of values."""
        for part in slices(len(values), AT_A_TIME):
            self.connection.execute(statement, values[part])

    def note(self, name: Note, default: Any = None) -> Any:
        """Return one of the single values that `Note` lists, or `default` if it is not set."""
        query = select(tables.notes.c.value).filter_by(name=name)
        boxed = self.connection.scalar(query) if self.version > 1 else None
        return boxed[0] if boxed else default

    def set_note(self, name: Note, value: Any) -> None:
        """Store one of the single values that `Note` lists."""
        self.connection.execute(delete(tables.notes).filter_by(name=name))
        self.connection.execute(insert(tables.notes).values(name=name, value=[value]))

    def count_up(self, name: Note, by: int = 1) -> int:
        """Add to a counter among the notes, and return its new value."""
        self.set_note(name, count := self.note(name, 0) + by)
        return int(count)

    def last_number(self) -> int:
        """Return the number of the latest correction that was ever stored, or 0."""
        return self.connection.execute(select(tables.state.c.last_number)).scalar_one() if self.version else 0

    def position(self) -> tuple[str | None, int, int]:
        """Return a value that changes whenever anything changes that a model learns from."""
        return self.note("identity"), self.last_number(), self.note("revision", 0)

    def is_used(self) -> bool:
        """Return whether a correction, a queued row or an edit of the catalogue has ever been stored."""
        return bool(self.last_number() or self.note("arrivals") or self.note("edits"))

    def last_time(self) -> str | None:
        """Return when the newest correction was made, whether or not it has been retracted."""
        times = (self.connection.scalar(select(func.max(table.c.time))) for table in self.holders)
        return max(map(_time_text, filter(None, times)), default=None)

    def checked_rows(self, after: int = 0) -> int:
        """Count the rows that have a correction whose number is above `after`."""
        query = select(func.count(STORED.row_key.distinct()))
        if after:
            query = query.where(STORED.number > after)
        return int(self.connection.execute(query).scalar_one())

    def first_numbers(self) -> list[int]:
        """Return the number of each checked row's first correction, in order."""
        return sorted(self.connection.scalars(select(func.min(STORED.number)).group_by(STORED.row_key)))

    def labels(self) -> Labels:
        """Return every label that the database has met."""
        found = list(self.rows(select(tables.labels)))
        brought = sorted(one.name for one in found if one.brought)
        return Labels({label.name: label.since for label in found}, brought, self.note("identity"))

    def corrections(self, table: Table = tables.corrections, **values: Any) -> Iterator[Correction]:
        """Yield the corrections in a table, the oldest first: all, or those whose columns have these `values`."""
        query = select(*table.c["number", "time", "row", "verdict", "answer"]).filter_by(**values)
        return map(correction_of, self.rows(query.order_by(table.c.number)) if table in self.holders else ())

    def checks(self, newest: int | None = None) -> Iterator[Check]:
        """Yield all the corrections, or only the `newest`, without their rows' cells and the oldest first."""
        query = select(STORED.number, STORED.row_key, STORED.verdict, STORED.answer, STORED.time)
        if newest:
            before = select(STORED.number).order_by(STORED.number.desc()).offset(newest).limit(1)
            query = query.where(STORED.number > func.coalesce(before.scalar_subquery(), 0))
        for number, key, checked, said, moment in self.rows(query.order_by(STORED.number)):
            yield Check(number, key, CheckedLabels(**checked), Answer(**said), _time_text(moment))

    def histories(self, keys: Sequence[tuple[str, str]], table: Table = tables.corrections) -> list[list[Correction]]:
        """Return the corrections of each row, the oldest first. A row is given by its key and its content key."""
        found = self.among(select(table), table.c.row_key, {key for pair in keys for key in pair})
        found += self.among(select(table), table.c.content_key, dict(keys))
        stored = [one for _, one in sorted({one.number: one for one in found}.items())]
        index = CorrectionIndex((one.row_key, one.content_key) for one in stored)
        corrections = list(map(correction_of, stored))
        return [[corrections[at] for at in index.of(*pair)] for pair in keys]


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
    elif version == 2:
        connection.exec_driver_sql(f"ALTER TABLE {tables.retracted.name} ADD COLUMN request_key VARCHAR(32)")
        _mark_unasked(snapshot)


class Database:
    """A feedback database, which is read and written in transactions."""

    def __init__(self, address: str, patience: float = 30) -> None:
        """Take a database's address. `patience` is how many seconds to wait for another writer."""
        kind = Postgres if is_postgres(address) else Sqlite
        if kind is Sqlite and ("://" in address or not address.strip()):
            raise InputError(option("feedback") + " takes the path of a SQLite file, or a postgresql:// URL.")
        self.backend = kind(address, patience)
        self._prepared = False

    def close(self) -> None:
        """Close the database's connections."""
        self.backend.close()

    def _version(self, connection: Connection) -> int:
        """Read the schema's version.

        This is done in every transaction, since a newer release may share the database.
        """
        if not inspect(connection).has_table(tables.state.name):
            return 0
        version = int(connection.execute(select(tables.state.c.schema_version)).scalar_one())
        if not 0 < version <= tables.VERSION:
            problem = f"{self.backend.name} has version {version} of the feedback schema, and this jmllc knows"
            raise InputError(f"{problem} version {tables.VERSION}. Upgrade jmllc.")
        return version

    def prepare(self) -> None:
        """Make the database if there is none. This happens only once, so that one that is lost later is missed."""
        if not self._prepared:
            self.backend.create()
            with self.writing():
                pass
            self._prepared = True

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """Give a transaction for reading. An older schema stays as it is, since an older service may still use it."""
        with self.backend.transaction() as connection:
            if not (version := self._version(connection)):
                self.backend.check_unused(connection)
            yield Snapshot(connection, version)

    @contextmanager
    def writing(self, deadline: float = math.inf) -> Iterator[Snapshot]:
        """Give a transaction for writing, which also upgrades an older schema. All of it is stored durably, or none.

        Past the `deadline`, on the monotonic clock, the caller has been told of a failure, so nothing is committed.
        """
        with self.backend.transaction(writing=True) as connection:
            snapshot = Snapshot(connection, tables.VERSION)
            version = self._version(connection)
            if not version and self._prepared:
                raise UnavailableError(f"the feedback database {self.backend.name} has been emptied")
            if version < tables.VERSION:
                _upgrade(snapshot, version)
            yield snapshot
            if time.monotonic() > deadline:
                raise UnavailableError(f"the feedback database {self.backend.name} is too slow")
