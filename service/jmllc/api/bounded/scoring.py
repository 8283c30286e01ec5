"""Score a request's rows: a few of them at once, and more a part at a time."""

from collections.abc import Iterator

from jmllc.api.decoding.instances import Instances
from jmllc.api.decoding.known import known_of
from jmllc.api.exchange import Exchange
from jmllc.api.runtime.batching import CELLS_AT_A_TIME, Records, counted_records
from jmllc.api.runtime.lanes import SMALL_ROWS
from jmllc.core.arrays import slices
from jmllc.model.choice import Choice
from jmllc.model.predictor import with_ids
from jmllc.model.scorer import Scores

ROWS_AT_A_TIME = 256


def scored_parts(exchange: Exchange, instances: Instances) -> Iterator[tuple[Instances, Scores]]:
    """For a lane. Each part is scored only when it is asked for."""
    model = exchange.served.model
    for rows in slices(len(instances), min(ROWS_AT_A_TIME, CELLS_AT_A_TIME // len(model.label_names))):
        part = instances[rows]
        yield part, model.score(part.rows)


def records_in_parts(exchange: Exchange, instances: Instances, choice: Choice) -> Iterator[Records]:
    """For a lane."""
    return (_records(exchange, part, scores, choice) for part, scores in scored_parts(exchange, instances))


def is_quick(exchange: Exchange, instances: Instances) -> bool:
    """Whether the answer takes so little time and memory that it can be made whole, by `quick_records`."""
    quick = exchange.served.quick
    has_long_texts = exchange.body_bytes > quick.size and instances.rows.strings.size
    return len(instances) <= quick.rows and not has_long_texts and exchange.service.batcher.has_time(quick)


async def quick_records(exchange: Exchange, instances: Instances, choice: Choice) -> Records:
    model = exchange.served.model
    if len(instances) <= SMALL_ROWS and not instances.per_row:  # more rows gain nothing from batching
        return with_ids(await exchange.service.batcher.submit(model, instances.rows, choice), instances.ids)
    # Scoring releases the GIL, so the loop reads and writes other requests meanwhile.
    scores = await exchange.lane(len(instances)).run(model.score, instances.rows)
    return _records(exchange, instances, scores, choice)


def _records(exchange: Exchange, instances: Instances, scores: Scores, choice: Choice) -> Records:
    model = exchange.served.model
    records = counted_records(exchange.service.metrics, model, scores, choice, known_of(model, instances))
    return with_ids(records, instances.ids)
