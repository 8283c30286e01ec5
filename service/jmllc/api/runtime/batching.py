"""Small requests are scored together on the event loop, where a hop to a thread would cost more than they do."""

import asyncio
from dataclasses import dataclass
from typing import Any

from jmllc.api.responses import overloaded
from jmllc.api.runtime.lanes import SMALL_BYTES
from jmllc.api.runtime.metrics import Metrics
from jmllc.core.arrays import is_sparse
from jmllc.core.targets import Targets
from jmllc.model.blocks.sentences import EmbeddingBlock
from jmllc.model.choice import Choice
from jmllc.model.inputs.schema import Rows
from jmllc.model.model import Model
from jmllc.model.scorer import Scores

Records = list[dict[str, Any]]

CELLS_AT_A_TIME = 2**14  # rows × labels whose answer is in memory at once
QUICK_OPERATIONS = 1.5e8  # a few milliseconds
QUICK_TEXT_BYTES = 2**12
QUICK_REQUESTS_A_TURN = 4  # of the largest size; smaller ones count for their share


@dataclass(frozen=True)
class QuickLimits:
    """The largest request that a model answers in a few milliseconds."""

    rows: int
    size: int

    @classmethod
    def of(cls, model: Model) -> "QuickLimits":
        if any(isinstance(block, EmbeddingBlock) for block in model.encoder.blocks):
            return cls(0, 0)
        support, labels = model.scorer.support, len(model.label_names)
        operations = 5000 * labels  # writing a label's numbers takes as long as that many multiplications
        if support is not None:
            slow = is_sparse(support) or model.scorer.kernel.name == "laplacian"
            operations += support.size * (12 if slow else 1) + support.shape[0] * (labels + 100)
        has_text = any(feature.type == "text" for feature in model.schema.features)
        rows = min(int(QUICK_OPERATIONS // operations), CELLS_AT_A_TIME // labels)
        return cls(rows, QUICK_TEXT_BYTES if has_text else SMALL_BYTES)


def counted_records(
    metrics: Metrics, model: Model, scores: Scores, choice: Choice, known: Targets | None = None
) -> Records:
    decisions = model.decide(scores, choice, known)
    metrics.decided(model, decisions)
    return model.predictions(decisions)


class Batcher:
    """Scores together the requests of one turn of the event loop. A request is scored at once, even alone."""

    def __init__(self, metrics: Metrics, capacity: int) -> None:
        self.metrics, self.capacity = metrics, capacity
        self.waiting: dict[tuple[Model, Choice], list[tuple[Rows, asyncio.Future[Records]]]] = {}
        self.requests = self.rows = 0

    def has_time(self, quick: QuickLimits) -> bool:
        """Whether this turn can take another request, and still leave the loop free for health checks."""
        return self.rows < QUICK_REQUESTS_A_TURN * quick.rows

    def submit(self, model: Model, rows: Rows, choice: Choice) -> asyncio.Future[Records]:
        if self.requests >= self.capacity:
            raise overloaded()
        loop = asyncio.get_running_loop()
        if not self.requests:
            loop.call_soon(self._flush)
        future: asyncio.Future[Records] = loop.create_future()
        self.waiting.setdefault((model, choice), []).append((rows, future))
        self.requests += 1
        self.rows += len(rows)
        return future

    def _flush(self) -> None:
        waiting, self.waiting, self.requests, self.rows = self.waiting, {}, 0, 0
        for (model, choice), requests in waiting.items():
            requests = [(rows, future) for rows, future in requests if not future.cancelled()]
            try:
                scores = model.score(Rows.joined([rows for rows, _ in requests]))
                records, start = counted_records(self.metrics, model, scores, choice), 0
            except Exception as error:  # a future that is never resolved would hang its request
                for _, future in requests:
                    future.set_exception(error)
                continue
            for rows, future in requests:
                future.set_result(records[start : (start := start + len(rows))])
