"""Where work runs: small requests together on the event loop, and larger ones on threads with bounded queues."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from jmllc.api.responses import overloaded
from jmllc.api.runtime.metrics import Metrics
from jmllc.core.arrays import is_sparse
from jmllc.model.blocks.sentences import EmbeddingBlock
from jmllc.model.decisions import Choice
from jmllc.model.inputs.schema import Rows
from jmllc.model.model import Model
from jmllc.model.scorer import Scores

Result = TypeVar("Result")
Records = list[dict[str, Any]]

QUICK_OPERATIONS = 1.5e8  # a few milliseconds
BATCHED_ROWS = 32  # larger requests gain nothing from company
MEDIUM_BYTES = 2**19
MEDIUM_ROWS = 512


@dataclass(frozen=True)
class Quick:
    """The largest request that a model answers in a few milliseconds, which is not worth a hop to a thread."""

    rows: int
    size: int

    @classmethod
    def of(cls, model: Model) -> "Quick":
        if any(isinstance(block, EmbeddingBlock) for block in model.encoder.blocks):
            return cls(0, 0)
        support, labels = model.scorer.support, len(model.label_names)
        operations = 5000 * labels  # writing a label's numbers takes as long as that many multiplications
        if support is not None:
            slow = is_sparse(support) or model.scorer.kernel.name == "laplacian"
            operations += support.size * (12 if slow else 1) + support.shape[0] * (labels + 100)
        has_text = any(feature.type == "text" for feature in model.schema.features)
        size = MEDIUM_BYTES if model.schema.plain_numbers else 2**12 if has_text else 2**15
        return cls(int(QUICK_OPERATIONS // operations), size)


class Lane:
    """Threads, and a limit on the requests that may wait for them."""

    def __init__(self, capacity: int, threads: int = 1) -> None:
        self.places, self.threads = capacity, ThreadPoolExecutor(threads)

    @contextmanager
    def place(self) -> Iterator[None]:
        if self.places <= 0:
            raise overloaded()
        self.places -= 1
        try:
            yield
        finally:
            self.places += 1

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self.threads, work, *arguments)


class Batcher:
    """Scores together the requests that arrived in one turn of the event loop. Nothing waits for company."""

    def __init__(self, metrics: Metrics, capacity: int) -> None:
        self.metrics, self.capacity = metrics, capacity
        self.waiting: dict[tuple[Model, Choice], list[tuple[Rows, asyncio.Future[Records]]]] = {}
        self.count = 0

    def submit(self, model: Model, rows: Rows, choice: Choice) -> asyncio.Future[Records]:
        if self.count >= self.capacity:
            raise overloaded()
        loop = asyncio.get_running_loop()
        if not self.count:
            loop.call_soon(self._flush)
        future: asyncio.Future[Records] = loop.create_future()
        self.waiting.setdefault((model, choice), []).append((rows, future))
        self.count += 1
        return future

    def _flush(self) -> None:
        waiting, self.waiting, self.count = self.waiting, {}, 0
        for (model, choice), requests in waiting.items():
            requests = [(rows, future) for rows, future in requests if not future.cancelled()]
            try:
                scores = model.score(Rows.joined([rows for rows, _ in requests]))
                records, start = self.records(model, scores, choice), 0
            except Exception as error:  # a future that is never resolved would hang its request
                for _, future in requests:
                    future.set_exception(error)
                continue
            for rows, future in requests:
                future.set_result(records[start : (start := start + len(rows))])

    def records(self, model: Model, scores: Scores, choice: Choice) -> Records:
        self.metrics.scored(model, scores)
        return model.predictions(scores, choice)
