"""One trainer to a database. It says every few seconds that it is there, which also tells the service."""

import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from jmllc.errors import InputError
from jmllc.feedback.database import Database, Snapshot
from jmllc.feedback.progress import trainer_is_running


class TakenError(InputError):
    """Another trainer has the database."""


def _has_died(holder: dict[str, Any]) -> bool:
    """On this machine there is no need to wait for its silence."""
    try:
        is_here = holder["host"] == socket.gethostname()
        return bool(is_here and psutil.Process(holder["pid"]).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


class Lease:
    def __init__(self, database: Database, beat_seconds: float) -> None:
        self.database, self.beat_seconds = database, beat_seconds
        self.own = {"token": secrets.token_hex(8), "host": socket.gethostname(), "pid": os.getpid()}

    def _other(self, snapshot: Snapshot) -> dict[str, Any] | None:
        holder: dict[str, Any] = snapshot.note("lease", {})
        is_other = trainer_is_running(snapshot) and holder["token"] != self.own["token"] and not _has_died(holder)
        return holder if is_other else None

    def _taken(self, holder: dict[str, Any]) -> TakenError:
        where = f"process {holder['pid']} on {holder['host']}"
        return TakenError(f"`jmllc learn` is already running on {self.database.backend.name}, as {where}.")

    def _claim(self) -> dict[str, Any] | None:
        """Gives the other holder, if there is one."""
        with self.database.writing() as snapshot:
            if not (other := self._other(snapshot)):
                snapshot.set_note("lease", self.own | {"seen": time.time()})
        return other

    def check(self, snapshot: Snapshot) -> None:
        if other := self._other(snapshot):
            raise self._taken(other)

    def _beat(self, ended: threading.Event) -> None:
        while not ended.wait(self.beat_seconds):
            with suppress(InputError):
                self._claim()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Waits for the lease of a trainer that was killed to run out, and refuses if that one is heard from."""
        first = other = self._claim()
        while first and other:
            if other != first:
                raise self._taken(other)
            time.sleep(0.25)
            other = self._claim()
        beating = threading.Thread(target=self._beat, args=[ended := threading.Event()], daemon=True)
        beating.start()
        try:
            yield
        finally:
            ended.set()
            beating.join(self.beat_seconds)
            with suppress(InputError), self.database.writing() as snapshot:
                self.check(snapshot)
                snapshot.set_note("lease", {})
