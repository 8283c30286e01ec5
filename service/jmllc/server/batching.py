"""Score small requests together. This runs on the event loop, or on a thread if the model has a sentence encoder."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from jmllc.core.arrays import is_sparse
from jmllc.core.targets import Targets
from jmllc.model.decisions import Choice
from jmllc.model.predictor import Model
from jmllc.model.results import Columns, as_records
from jmllc.model.schema import Rows
from jmllc.model.scorer import Scores
from jmllc.server.limits import SMALL_BYTES, WorkerPool
from jmllc.server.metrics import Metrics
from jmllc.server.responses import overloaded

Records = list[dict[str, Any]]
Requests = list[tuple[Rows, asyncio.Future[Records]]]

ANSWER_CELLS = 2**14  # rows × labels whose answer is in memory at once
QUICK_OPERATIONS = 1.5e8  # a few milliseconds
QUICK_TEXT_BYTES = 2**12
ENCODED_ROWS = 8
QUICK_REQUESTS_A_TURN = 4  # of the largest size; smaller ones count for their share


@dataclass(frozen=True)
class QuickLimits:
    """The most rows and bytes that a batched request may have, so that it takes the event loop a few milliseconds."""

    rows: int
    size: int

    @classmethod
    def of(cls, model: Model) -> "QuickLimits":
        """Estimate the limits for a model from the work that it does for each row."""
        if model.encoder.sentences:
            return cls(ENCODED_ROWS, QUICK_TEXT_BYTES)
        support = model.scorer.support
        labels = len(model.label_names)
        operations = 5000 * labels  # writing a label's numbers takes as long as that many multiplications
        if support is not None:
            slow = is_sparse(support) or model.scorer.kernel.name == "laplacian"
            operations += support.size * (12 if slow else 1) + support.shape[0] * (labels + 100)
        has_text = bool(model.schema.text_columns)
        rows = min(int(QUICK_OPERATIONS // operations), ANSWER_CELLS // labels)
        return cls(rows, QUICK_TEXT_BYTES if has_text else SMALL_BYTES)


def counted(metrics: Metrics, model: Model, scores: Scores, choice: Choice, known: Targets | None = None) -> Columns:
    """Turn scores into predictions, and count the decisions in the metrics."""
    decisions = model.decide(scores, choice, known)
    metrics.decided(model, decisions)
    return model.predicted(decisions)


@contextmanager
def _failing(requests: Requests) -> Iterator[None]:
    """Pass any exception on to these requests' futures, since an unresolved future would hang its request."""
    try:
        yield
    except Exception as error:
        for _, future in requests:
            if not future.done():
                future.set_exception(error)


class Batcher:
    """Scores together the requests that arrive in one turn of the event loop. A lone request waits for no others."""

    def __init__(self, metrics: Metrics, capacity: int) -> None:
        self.metrics, self.capacity = metrics, capacity
        self.waiting: dict[tuple[Model, Choice], Requests] = {}
        self.requests = self.rows = 0
        self.pool = WorkerPool(capacity)
        self.running: set[asyncio.Task[None]] = set()

    def has_time(self, quick: QuickLimits) -> bool:
        """Return whether this turn can take another request and still leave the loop free for health checks."""
        return self.rows < QUICK_REQUESTS_A_TURN * quick.rows

    def submit(self, model: Model, rows: Rows, choice: Choice) -> asyncio.Future[Records]:
        """Add rows to the next batch, and return a future of their records. Raise a 503 error if the batch is full."""
        if self.requests >= self.capacity:
            raise overloaded()
        loop = asyncio.get_running_loop()
        if not self.requests and not self.running:
            loop.call_soon(self._flush)
        future: asyncio.Future[Records] = loop.create_future()
        self.waiting.setdefault((model, choice), []).append((rows, future))
        self.requests += 1
        self.rows += len(rows)
        return future

    def _flush(self) -> None:
        waiting, self.waiting = self.waiting, {}
        self.requests = self.rows = 0
        for (model, choice), requests in waiting.items():
            wanted = [(rows, future) for rows, future in requests if not future.cancelled()]
            if not wanted:
                continue
            if model.encoder.sentences:
                task = asyncio.create_task(self._answer_later(model, choice, wanted))
                self.running.add(task)
                task.add_done_callback(self._finished)
            else:
                with _failing(wanted):
                    self._answer(model, choice, wanted, model.score(Rows.joined([rows for rows, _ in wanted])))

    async def _answer_later(self, model: Model, choice: Choice, requests: Requests) -> None:
        """Score a batch on the worker pool. The requests that arrive meanwhile make the next batch."""
        with _failing(requests):
            scores = await self.pool.resume(model.score, Rows.joined([rows for rows, _ in requests]))
            self._answer(model, choice, requests, scores)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self.running.remove(task)
        if not self.running:
            self._flush()

    def _answer(self, model: Model, choice: Choice, requests: Requests, scores: Scores) -> None:
        records = as_records(counted(self.metrics, model, scores, choice))
        start = 0
        for rows, future in requests:
            stop = start + len(rows)
            if not future.done():
                future.set_result(records[start:stop])
            start = stop
