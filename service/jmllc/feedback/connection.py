"""Transactions on SQLite or PostgreSQL. All that differs between the two is here."""

import os
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
from sqlalchemy import Connection, Engine, NullPool, create_engine, func, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError

from jmllc.errors import InputError
from jmllc.feedback.corrections import UnavailableError
from jmllc.problems import option

WRITERS_LOCK = int.from_bytes(b"jmllc")
_ENGINE: dict[str, Any] = {
    "hide_parameters": True,
    "json_serializer": lambda value: orjson.dumps(value).decode(),
    "json_deserializer": orjson.loads,
}


class Backend(ABC):
    name: str  # without any password
    engine: Engine

    @abstractmethod
    def _begin(self, connection: Connection, writing: bool) -> None:
        """Writers take turns, and a commit is on disk when it returns. A reader sees one moment, and blocks nobody."""

    @abstractmethod
    def create(self) -> None:
        """Make the database itself, where that is ours to do."""

    @abstractmethod
    def scrub(self) -> None:
        """Overwrite what has been deleted, where that is ours to do."""

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            kind = UnavailableError if isinstance(error, OperationalError | InterfaceError) else InputError
            cause = str(error.orig).strip().partition("\n")[0]  # the later lines can quote a row
            raise kind(f"cannot use the feedback database {self.name}: {cause}") from None

    @contextmanager
    def transaction(self, writing: bool = False) -> Iterator[Connection]:
        with self._connection() as connection:
            self._begin(connection, writing)
            yield connection
            connection.commit()


class Sqlite(Backend):
    def __init__(self, path: str, patience: float) -> None:
        self.name, self.path = path, Path(path).expanduser().absolute()

        def connect() -> sqlite3.Connection:
            if not os.path.exists(self.path):
                raise sqlite3.OperationalError("there is no such file. `jmllc serve --feedback` makes it.")
            return sqlite3.connect(f"{self.path.as_uri()}?mode=rw", timeout=patience, uri=True, isolation_level=None)

        # A kept connection would go on acknowledging writes to a file that has been deleted or replaced.
        self.engine = create_engine("sqlite://", creator=connect, poolclass=NullPool, **_ENGINE)

    def _begin(self, connection: Connection, writing: bool) -> None:
        steps = ("PRAGMA synchronous = FULL", "PRAGMA fullfsync = ON", "PRAGMA secure_delete = ON", "BEGIN IMMEDIATE")
        for step in steps if writing else ["BEGIN"]:
            connection.exec_driver_sql(step)

    def create(self) -> None:
        try:
            if not self.path.exists():  # closing a file of its own would drop this process's locks on it
                self.path.touch()
        except OSError as error:
            raise UnavailableError(f"cannot create the feedback database {self.name}: {error.strerror}") from None
        with self._connection() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def scrub(self) -> None:
        with self._connection() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


class Postgres(Backend):
    def __init__(self, address: str, patience: float) -> None:
        try:
            url = make_url(address).set(drivername="postgresql+psycopg")
        except (ArgumentError, ValueError):
            raise InputError("write the database's URL as postgresql://USER:PASSWORD@HOST:PORT/NAME.") from None
        if "@" in (url.host or ""):
            raise InputError("write an @ in the database's password as %40.")
        self.name = url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
        self.milliseconds = int(1000 * patience)
        # With these, a server that has vanished is given up in seconds, and not in the kernel's quarter of an hour.
        waits = {"connect_timeout": max(2, int(patience)), "keepalives_idle": 5, "tcp_user_timeout": 10_000}
        url = url.set(query={name: str(value) for name, value in waits.items()} | dict(url.query))
        # No prepared statements, and settings for one transaction only, so that a pooler may stand between.
        driver = {"prepare_threshold": None, "client_encoding": "utf8"}
        try:
            self.engine = create_engine(url, pool_pre_ping=True, connect_args=driver, **_ENGINE)
        except ImportError:
            raise InputError("PostgreSQL needs the postgres extra: pip install '.[postgres]'") from None

    def _begin(self, connection: Connection, writing: bool) -> None:
        if not writing:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = {self.milliseconds}")
            return
        connection.exec_driver_sql(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; "
            f"SET LOCAL lock_timeout = {self.milliseconds}; "
            "SET LOCAL idle_in_transaction_session_timeout = '10s'; "  # or a frozen replica would keep the lock
            "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
        )
        connection.execute(select(func.pg_advisory_xact_lock(WRITERS_LOCK)))

    def create(self) -> None:
        """The server's owner makes it."""

    def scrub(self) -> None:
        """The server's vacuum and backups are its owner's."""


def backend(address: str, patience: float) -> Backend:
    """`patience` is the seconds to wait for another writer."""
    scheme, is_url, _ = address.partition("://")
    if is_url and scheme.partition("+")[0] in ("postgresql", "postgres"):
        return Postgres(address, patience)
    if is_url or not address.strip():
        raise InputError(option("feedback") + " takes the path of a SQLite file, or a postgresql:// URL.")
    return Sqlite(address, patience)
