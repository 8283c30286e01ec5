"""Rows from /predict on their way to the queue. Their answers have gone, so nothing waits for this or fails with it."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING

from jmllc.api.runtime.background import BackgroundQueue
from jmllc.api.runtime.logs import log
from jmllc.api.runtime.metrics import Metrics
from jmllc.api.settings import Settings
from jmllc.feedback.corrections import RefusedError, UnavailableError
from jmllc.feedback.rows import Line, Sheet

if TYPE_CHECKING:
    from jmllc.feedback.database import Database

Reader = Callable[[], tuple[Sheet, list[Line]]]

PAUSE_SECONDS = 0.25  # so that many requests share a transaction
REQUEST_BYTES = 1000  # that one takes in memory beyond its body
ROWS_AT_A_TIME = 2000
FINISH_SECONDS = 3


class Backlog:
    def __init__(self, database: Callable[[], "Database"], settings: Settings, metrics: Metrics) -> None:
        self.database, self.settings, self.metrics = database, settings, metrics
        self._waiting = BackgroundQueue("backlog", self._work)
        self._bytes, self._counting = 0, threading.Lock()
        self._problem: str | None = None

    def offer(self, read: Reader, rows: int, size: int) -> None:
        if self._bytes > self.settings.max_body_bytes:
            self.metrics.queued("dropped", rows)
        else:
            self._count(size + REQUEST_BYTES)
            self._waiting.put((read, rows, size + REQUEST_BYTES))

    def _count(self, size: int) -> None:
        with self._counting:
            self._bytes += size

    @property
    def is_empty(self) -> bool:
        return not self._bytes

    def _work(self, waiting: deque[tuple[Reader, int, int]]) -> None:
        time.sleep(PAUSE_SECONDS)
        while waiting:
            readers, rows, size = list[Reader](), 0, 0
            while waiting and rows < ROWS_AT_A_TIME:
                read, own_rows, own_size = waiting.popleft()
                readers, rows, size = [*readers, read], rows + own_rows, size + own_size
            self.metrics.queued("stored" if self._stored(readers) else "dropped", rows)
            self._count(-size)

    def _stored(self, readers: list[Reader]) -> bool:
        from jmllc.feedback import queue

        while True:
            try:
                sheets, lines = zip(*(read() for read in readers), strict=True)
                sheet, every_line = reduce(Sheet.joined, sheets), [line for some in lines for line in some]
                with self.database().writing() as snapshot:
                    queue.add(snapshot, sheet, every_line, self.settings.queue_limit)
            except Exception as error:
                # Only our own messages are sure to quote no value.
                is_ours = isinstance(error, UnavailableError | RefusedError)
                if (problem := str(error) if is_ours else type(error).__name__) != self._problem:
                    log(logging.ERROR, "Rows that need review cannot be queued", cause=problem)
                self._problem = problem
                if not isinstance(error, UnavailableError):
                    return False
                time.sleep(1)
            else:
                self._problem = None
                return True


def finish(backlogs: list[Backlog]) -> None:
    deadline = time.monotonic() + FINISH_SECONDS
    while not all(backlog.is_empty for backlog in backlogs) and time.monotonic() < deadline:
        time.sleep(0.02)
