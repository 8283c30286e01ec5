"""POST /feedback, the one route that changes anything, and GET /feedback."""

import hashlib
from collections.abc import Iterator
from functools import partial
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from jmllc.api.bounded.reading import read_instances, row_counter
from jmllc.api.bounded.scoring import scored_parts
from jmllc.api.bounded.writing import json_pieces, respond
from jmllc.api.decoding.corrections import corrected_instances, size_in_memory
from jmllc.api.decoding.instances import Instances
from jmllc.api.exchange import Exchange, exchange_of
from jmllc.api.middleware.writers import check_writer
from jmllc.api.responses import RefusalError, json_response
from jmllc.api.runtime.feedback_client import FeedbackClient
from jmllc.feedback.corrections import Correction
from jmllc.feedback.overruling import Tally, overruling
from jmllc.feedback.rows import answers
from jmllc.model.inputs.identity import digest
from jmllc.problems import Problem

router = APIRouter(tags=["feedback"])

NEWEST = 10_000  # corrections, that GET /feedback counts


def _client(exchange: Exchange) -> FeedbackClient:
    if exchange.service.feedback is None:
        problem = Problem("Feedback is off.", "start the service as `jmllc serve --feedback DATABASE`")
        raise RefusalError(404, "feedback_off", problem, ())
    return exchange.service.feedback


def _decoded(exchange: Exchange, body: bytes) -> Instances:
    instances = corrected_instances(body, exchange.served.model, exchange.service.settings.max_rows)
    if given := exchange.headers.get(b"idempotency-key"):  # a key that is used again for another body loses nothing
        instances.options["request_key"] = digest([given.hex(), hashlib.sha256(body).hexdigest()])
    return instances


def _corrections(exchange: Exchange, instances: Instances) -> Iterator[list[Correction]]:
    for part, scores in scored_parts(exchange, instances):
        said = answers(exchange.served.model, exchange.served.id, part.rows, scores)
        yield list(map(Correction, part.per_row["row"], part.per_row["checked"], said))


@router.post("/feedback")
async def store_feedback(request: Request) -> Response:
    """Store people's corrections: `labels` settles every label of a row, and `known` those that it names.

    A 200 means that all of them are on disk. After any other outcome, the same request can safely be sent again.
    """
    exchange = exchange_of(request)
    client, model = _client(exchange), exchange.served.model
    check_writer(request)
    instances = await read_instances(request, partial(_decoded, exchange), row_counter(exchange))
    exchange.hold(size_in_memory(instances))
    client.writing.check_room(exchange.held)
    lane, parts = exchange.lane(len(instances)), _corrections(exchange, instances)
    corrections: list[Correction] = []
    while len(corrections) < len(instances):  # a part at a time, so that predictions take their turns
        corrections += await lane.run(next, parts)

    def store(deadline: float) -> None:
        tally = Tally()
        for new in client.database.add(corrections, model.label_names, instances.options.get("request_key"), deadline):
            tally.add(new.checked, new.answer)
        exchange.service.metrics.checked(model, tally)

    await client.writing.run(store, len(corrections), exchange.held)
    return json_response({"stored": len(corrections), "model_version": model.version})


@router.get("/feedback")
async def feedback_figures(request: Request) -> Response:
    """How often people overruled each version, in the newest 10,000 corrections."""
    exchange = exchange_of(request)
    client = _client(exchange)

    def figures(deadline: float) -> dict[str, Any]:
        with client.database.snapshot() as snapshot:
            return overruling(snapshot.checks(NEWEST), snapshot.labels())

    return await respond(exchange, exchange.service.lanes.describing, json_pieces(await client.reading.run(figures)))
