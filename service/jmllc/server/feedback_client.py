"""One worker's access to the feedback database. A slow or absent database does not affect predictions."""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

from jmllc.errors import InputError
from jmllc.feedback.corrections import RefusedError, UnavailableError
from jmllc.feedback.stored_rows import Line, Sheet
from jmllc.server.follower import Follower
from jmllc.server.limits import NEVER_REFUSED_BYTES, DaemonThread, WorkerPool
from jmllc.server.metrics import Metrics, log
from jmllc.server.responses import RefusalError, overloaded, unavailable
from jmllc.server.settings import Settings
from jmllc.store.versions import Store

if TYPE_CHECKING:
    from jmllc.feedback.database import Database, Snapshot
    from jmllc.feedback.pairing import StoreDatabase

Reader = Callable[[], tuple[Sheet, list[Line]]]
Result = TypeVar("Result")

PAUSE_SECONDS = 0.25  # so that many requests share a transaction
REQUEST_BYTES = 1000  # the memory that a pending request takes beyond its body
TRANSACTION_ROWS = 2000

TIMEOUT = 2.0  # seconds
ROWS_A_SECOND = 2000  # more time is allowed for storing many rows
CONFLICTS = ("edited_meanwhile", "already_checked", "other_database", "other_store")
STATUSES = {"queue_full": 413, "too_many_rows": 413} | dict.fromkeys(CONFLICTS, 409)


class PendingRows:
    """Rows from /predict that a background thread will add to the queue.

    Their responses do not wait for this, and do not fail if it fails.
    """

    def __init__(self, database: Callable[[], "Database"], settings: Settings, metrics: Metrics) -> None:
        self.database, self.settings, self.metrics = database, settings, metrics
        self._waiting = deque[tuple[Reader, int, int]]()  # each with its rows and its bytes
        self._thread = DaemonThread()
        self._bytes = 0
        self._counting = threading.Lock()
        self._problem: str | None = None

    def offer(self, read: Reader, rows: int, size: int) -> None:
        """Schedule the rows that `read` returns for the queue, or drop them if too many bytes are pending."""
        if self._bytes > self.settings.max_body_bytes:
            self.metrics.queued("dropped").inc(rows)
        else:
            self._count(size + REQUEST_BYTES)
            self._waiting.append((read, rows, size + REQUEST_BYTES))
            self.flush()

    def _count(self, size: int) -> None:
        with self._counting:
            self._bytes += size

    def flush(self) -> Future[None]:
        """Return a future that is done once every row offered so far has been stored or dropped."""
        return self._thread.submit(self._store_waiting)

    def _store_waiting(self) -> None:
        if self._waiting:  # An earlier job may have taken them all.
            time.sleep(PAUSE_SECONDS)
        while self._waiting:
            readers: list[Reader] = []
            rows = size = 0
            while self._waiting and rows < TRANSACTION_ROWS:
                read, own_rows, own_size = self._waiting.popleft()
                readers.append(read)
                rows += own_rows
                size += own_size
            self.metrics.queued("stored" if self._stored(readers) else "dropped").inc(rows)
            self._count(-size)

    def _stored(self, readers: list[Reader]) -> bool:
        """Queue the rows in one transaction, and return whether that worked. Retry while the database is away."""
        from jmllc.feedback import queue

        while True:
            try:
                sheets, lines = zip(*(read() for read in readers), strict=True)
                sheet = reduce(Sheet.joined, sheets)
                every_line = [line for some in lines for line in some]
                with self.database().writing() as snapshot:
                    queue.add(snapshot, sheet, every_line, self.settings.queue_limit)
            except Exception as error:
                # Only our own messages are sure to quote no value.
                is_ours = isinstance(error, UnavailableError | RefusedError)
                problem = str(error) if is_ours else type(error).__name__
                if problem != self._problem:
                    log.error("Rows that need review cannot be queued", cause=problem)
                self._problem = problem
                if not isinstance(error, UnavailableError):
                    return False
                time.sleep(1)
            else:
                self._problem = None
                return True


def open_database(address: str, store: Store, settings: Settings) -> "StoreDatabase":
    """Return the database of a served store. It does not connect yet."""
    from jmllc.feedback.pairing import StoreDatabase

    return StoreDatabase(
        address, store, TIMEOUT, is_by_name=bool(settings.stores), may_take_over=settings.other_feedback
    )


def check_database(address: str, store: Store, settings: Settings) -> None:
    """At start-up, refuse another store's database. Any other failure is only logged, so that predictions go on."""
    with closing(open_database(address, store, settings)) as database:
        try:
            database.prepare()
        except RefusedError:
            raise
        except InputError as error:
            log.warning("Feedback is refused until its database answers", cause=str(error))


def _failure(cause: str) -> RefusalError:
    log.error("The feedback database failed", cause=cause)
    problem = "The feedback database is slow, full or absent. Send the same request again later."
    return unavailable("feedback_unavailable", problem)


def refusal(error: RefusedError) -> RefusalError:
    """Convert a refusal by the database into an HTTP error."""
    return RefusalError(STATUSES.get(error.kind, 422), error.kind, error.problem)


class DatabasePool(WorkerPool):
    """A worker pool of one thread, whose jobs are transactions that each have a deadline."""

    def __init__(self, settings: Settings, begin: Callable[[float], AbstractContextManager["Snapshot"]]) -> None:
        """`begin` starts a transaction, given its deadline on the monotonic clock."""
        super().__init__(settings.max_pending, threads=DaemonThread())
        self.begin = begin
        self.most_bytes = settings.max_body_bytes
        self.bytes = 0
        self._running_until = math.inf

    def check_room(self, size: int) -> None:
        """Raise a 503 error if a job that holds `size` bytes cannot be taken now.

        Waiting requests must not use up the memory that predictions need, nor queue behind a call that hangs.
        """
        if time.monotonic() > self._running_until:
            raise _failure("an earlier call has not returned")
        if self.jobs >= self.capacity or (size > NEVER_REFUSED_BYTES and self.bytes >= self.most_bytes):
            raise overloaded()

    async def transact(self, work: Callable[["Snapshot"], Result], rows: int = 0, size: int = 0) -> Result:
        """Call `work` in a transaction, and return its result. It holds `size` bytes while it waits.

        More `rows` allow it more time. A timeout or a database error is raised as an HTTP error.
        """
        self.check_room(size)
        seconds = TIMEOUT + rows / ROWS_A_SECOND
        self.bytes += size
        try:
            async with asyncio.timeout(seconds):
                return await self.resume(self._watched, work, time.monotonic() + seconds)
        except TimeoutError:
            raise _failure(f"no answer in {seconds:.1f} seconds") from None
        except RefusedError as error:
            raise refusal(error) from None
        except InputError as error:
            raise _failure(str(error)) from None
        finally:
            self.bytes -= size

    def _watched(self, work: Callable[["Snapshot"], Result], deadline: float) -> Result:
        self._running_until = deadline
        try:
            with self.begin(deadline) as snapshot:
                return work(snapshot)
        finally:
            self._running_until = math.inf


class FeedbackClient:
    """Runs transactions on one store's feedback database, off the event loop."""

    def __init__(self, address: str, settings: Settings, metrics: Metrics, follower: Follower) -> None:
        self.database = open_database(address, follower.store, settings)
        self.follower = follower
        self.writing = DatabasePool(settings, lambda deadline: self._prepared().writing(deadline))
        self.reading, self.scanning = (DatabasePool(settings, lambda _: self._prepared().snapshot()) for _ in range(2))
        self.write = self.writing.transact
        self.pending = PendingRows(self._prepared, settings, metrics)
        self.figures: tuple[object, dict[str, Any]] = None, {}  # GET /feedback's cache: a position and its figures

    def _prepared(self) -> "StoreDatabase":
        self.database.store = self.follower.store  # which may have taken over from the fallback
        self.database.prepare()
        return self.database

    async def read(self, work: Callable[["Snapshot"], Result], rows: int = 0) -> Result:
        """Call `work` on a snapshot, and return its result. Calls that may scan many `rows` have their own thread."""
        return await (self.scanning if rows else self.reading).transact(work, rows)
