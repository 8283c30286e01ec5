"""Transactions on SQLite or PostgreSQL. All that differs between the two is here."""

import glob
import hashlib
import os
import re
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import orjson
from sqlalchemy import Connection, Engine, NullPool, create_engine, func, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.schema import CreateSchema

from jmllc.errors import InputError, listed
from jmllc.feedback.addresses import is_postgres, is_url, split_model
from jmllc.feedback.corrections import UnavailableError
from jmllc.problems import option

WRITERS_LOCK = int.from_bytes(b"jmllc")
SCRUB_TRIES = 20
MAKES_IT = "`jmllc serve --feedback` makes it."
LONGEST_SCHEMA = 63  # bytes. PostgreSQL cuts a longer name short, and says nothing.
# A form of libpq's that SQLAlchemy does not read.
_SEVERAL_HOSTS = re.compile(r"://(?:[^/]*@)?[^/?@]*,[^/?@]*(?:[/?][^@]*)?$")
_SECRET = re.compile("password|secret|^scram_")  # of libpq's parameters
_LASTING = re.compile("no such file|authentication|no password|does not exist|readonly|unable to open")
_ENGINE: dict[str, Any] = {
    "hide_parameters": True,
    "json_serializer": lambda value: orjson.dumps(value).decode(),
    "json_deserializer": orjson.loads,
}


def _may_pass(cause: str, error: DBAPIError) -> bool:
    return isinstance(error, OperationalError | InterfaceError) and not _LASTING.search(cause)


class Backend(ABC):
    name: str  # without any password
    address: str  # likewise, but whole, so that it opens the database again from any folder
    engine: Engine

    @abstractmethod
    def _begin(self, connection: Connection, writing: bool) -> None:
        """Writers take turns, and a commit is on disk when it returns. A reader sees one moment, and blocks nobody."""

    @abstractmethod
    def create(self) -> None:
        """Make the database itself, where that is ours to do."""

    @abstractmethod
    def scrub(self) -> bool:
        """Overwrite what has been deleted, where that is ours to do. False if a reader prevents it."""

    def is_absent(self) -> bool:
        """Return whether there is no database here, as opposed to one that does not answer."""
        return False

    def check_unused(self, connection: Connection) -> None:  # noqa: B027
        """For a reader who finds no tables. Raises if they are likely to be elsewhere."""

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            kind = UnavailableError if isinstance(error, OperationalError | InterfaceError) else InputError
            cause = str(error.orig).strip().partition("\n")[0]  # the later lines can quote a row
            raise kind(f"cannot use the feedback database {self.name}: {cause}").passing(
                _may_pass(cause, error)
            ) from None
        except PoolTimeoutError:
            raise UnavailableError(f"every connection to the feedback database {self.name} is in use") from None

    @contextmanager
    def transaction(self, writing: bool = False) -> Iterator[Connection]:
        with self._connection() as connection:
            self._begin(connection, writing)
            yield connection
            connection.commit()


class Sqlite(Backend):
    def __init__(self, path: str, patience: float) -> None:
        self.name, self.path = path, Path(path).expanduser().absolute()
        self.address = os.path.abspath(self.path)

        def connect() -> sqlite3.Connection:
            if not os.path.exists(self.path):
                others = sorted(self.path.parent.glob(f"{glob.escape(self.path.stem)}-*{self.path.suffix or '.db'}"))
                cure = f"Name one model's: {listed([one.name for one in others])}."
                raise sqlite3.OperationalError(f"there is no such file. {cure if others else MAKES_IT}")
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
        if (is_shared := os.environ.get("JMLLC_SHARED_FEEDBACK")) or is_new:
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
    """For libpq. The parsers' own errors would quote the password."""
    try:
        from psycopg import ProgrammingError
        from psycopg.conninfo import conninfo_to_dict
    except ImportError:
        raise InputError("PostgreSQL needs the postgres extra: pip install '.[postgres]'") from None
    try:
        if not is_url(address) or _SEVERAL_HOSTS.search(address):
            return dict(conninfo_to_dict(re.sub(r"^postgres(ql)?\+\w+", "postgresql", address)))
        url = make_url(address).set(drivername="postgresql+psycopg")
        if "@" not in (url.host or ""):
            return dict(url.get_dialect()().create_connect_args(url)[1])
    except (ArgumentError, ProgrammingError, ValueError):
        raise InputError("write the database's URL as postgresql://USER:PASSWORD@HOST:PORT/NAME.") from None
    raise InputError("write an @ in the database's password as %40.")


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
    """An address that ends with a model has a schema of its own, and a lock of its own."""

    def __init__(self, address: str, patience: float) -> None:
        address, model = split_model(address)
        given = _parameters(address)
        server = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        self.name = f"postgresql://{server}/{given.get('dbname', '')}" + (f"?model={model}" if model else "")
        public = {name: str(value) for name, value in given.items() if not _SECRET.search(name)}
        query = urlencode(public | ({"model": model} if model else {}), quote_via=quote)
        self.address = f"postgresql://?{query}"
        self.milliseconds, self.schema = int(1000 * patience), model and _schema_of(model)
        self.engine = (_shared_engine if model else _postgres_engine)(address, patience)
        self.lock = int.from_bytes(hashlib.sha256(model.encode()).digest()[:7]) if model else WRITERS_LOCK

    def _begin(self, connection: Connection, writing: bool) -> None:
        self._set_isolation(connection, writing)
        if self.schema:
            connection.execute(select(func.set_config("search_path", func.quote_ident(self.schema), True)))

    def _set_isolation(self, connection: Connection, writing: bool) -> None:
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
        connection.execute(select(func.pg_advisory_xact_lock(self.lock)))

    def create(self) -> None:
        """The server's owner makes the database, and may make a model's schema too."""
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

    def scrub(self) -> bool:
        """The server's vacuum and backups are its owner's."""
        return True


def backend(address: str, patience: float) -> Backend:
    """`patience` is the seconds to wait for another writer."""
    if is_postgres(address):
        return Postgres(address, patience)
    if "://" in address or not address.strip():
        raise InputError(option("feedback") + " takes the path of a SQLite file, or a postgresql:// URL.")
    return Sqlite(address, patience)
