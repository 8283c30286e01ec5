"""/feedback and /progress."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from jmllc.api.bounded.scoring import scored_parts
from jmllc.api.bounded.writing import json_pieces, respond
from jmllc.api.decoding.corrections import corrected_instances, size_in_memory, stored_key_of
from jmllc.api.decoding.instances import Instances
from jmllc.api.decoding.options import checked_options, query_options
from jmllc.api.decoding.queued import Body
from jmllc.api.exchange import Exchange, exchange_of
from jmllc.api.middleware.writers import source_of_key
from jmllc.api.options import PRECISION_OPTIONS, SOURCE_OPTIONS, TAKING_BACK_OPTIONS
from jmllc.api.responses import RefusalError, json_response
from jmllc.api.routes.loop import admitted, body_of_rows, client_of, expecting_of
from jmllc.feedback.corrections import NO_ANSWER, Answer, Correction, RefusedError
from jmllc.feedback.overruling import Tally
from jmllc.feedback.rows import answers
from jmllc.feedback.sources import figures_of
from jmllc.model.model import Model
from jmllc.model.promise import USUAL_TARGET

if TYPE_CHECKING:
    from jmllc.feedback.database import Snapshot

router = APIRouter(tags=["feedback"])

NEWEST = 10_000  # corrections, that GET /feedback counts


def _answers_in_parts(exchange: Exchange, instances: Instances) -> Iterator[list[Answer]]:
    for part, scores in scored_parts(exchange, instances):
        yield answers(exchange.served.model, exchange.served.id, part.rows, scores)


async def _answers(exchange: Exchange, instances: Instances) -> list[Answer]:
    lane, parts, said = exchange.lane(len(instances)), _answers_in_parts(exchange, instances), list[Answer]()
    while len(said) < len(instances):  # a part at a time, so that predictions take their turns
        said += await lane.run(next, parts)
    return said


async def store_corrections(
    request: Request, body: Body, usual_source: str | None, group: str | None = None
) -> tuple[int, Model | None]:
    """For a caller who has been admitted. Gives their number, and the model whose answers are stored with them."""
    client = client_of(exchange := exchange_of(request))
    from jmllc.feedback import catalogue, storing

    model, metrics = exchange.model, exchange.service.metrics
    expecting, _ = await expecting_of(exchange, replace(body, content_type=""))
    model = model if expecting is model else None
    most_rows, key = exchange.service.settings.max_rows, exchange.headers.get(b"idempotency-key")
    instances = await exchange.lane().run(corrected_instances, body.content, expecting, most_rows, key)
    exchange.hold(instances.size_in_bytes + size_in_memory(instances))
    client.writing.check_room(exchange.held)
    source = instances.options.get("source") or request.query_params.get("source")
    source = checked_options({"source": source}, SOURCE_OPTIONS, "query").get("source") or usual_source
    checks = (replace(checked, source=source) for checked in instances.per_row["checked"])
    said = await _answers(exchange, instances) if model else [NO_ANSWER] * len(instances)
    corrections = list(map(Correction, instances.per_row["row"], checks, said))

    def store(snapshot: "Snapshot") -> storing.Added:
        if request.query_params.get("database") not in (None, snapshot.note("identity")):
            raise RefusedError("other_database", "These corrections were made for another database.")
        tags = catalogue.loop_catalogue(snapshot, model)
        return storing.add(
            snapshot, corrections, [*expecting.label_names, *tags.live], tags, instances.options["request"], group
        )

    def count(added: storing.Added) -> None:
        tally = Tally()
        for new in added.corrections:
            tally.add(new.checked, new.answer)
        if model:
            metrics.checked(model, tally)
        for accepted, checked in added.random_checks:
            metrics.randomly_checked(accepted, checked)

    added = await client.write(store, len(corrections), exchange.held)
    await exchange.lane(len(instances)).resume(count, added)
    return len(corrections), model


@router.post("/feedback")
async def store_feedback(request: Request) -> Response:
    """Store people's corrections: `labels` settles every label of a row, and `known` those that it names.

    A 200 means that all of them are on disk, and out of the queue. After any other outcome, the same request can safely
    be sent again.
    """
    exchange, _ = admitted(request)
    stored, model = await store_corrections(request, await body_of_rows(request, {}), source_of_key(exchange))
    return json_response({"stored": stored, "model_version": model and model.version})


@router.delete("/feedback")
async def take_back_feedback(request: Request) -> Response:
    """Take back the request that had this `Idempotency-Key`, even before it arrives, or retract one correction."""
    exchange, client = admitted(request)
    from jmllc.feedback.withdrawing import retract_one, take_back

    number = query_options(request.scope["query_string"], TAKING_BACK_OPTIONS).get("number")
    if bool(key := exchange.headers.get(b"idempotency-key", b"")) == bool(number):
        problem = "Send either the request's Idempotency-Key, or the correction's number."
        raise RefusalError(422, "invalid_option", problem, ["query", "number"])

    def withdraw(snapshot: "Snapshot") -> int:
        return retract_one(snapshot, number) if number else take_back(snapshot, stored_key_of(key))

    return json_response({"withdrawn": await client.write(withdraw, NEWEST)})


@router.get("/feedback")
async def feedback_figures(request: Request) -> Response:
    """How often people overruled each version, and how far each source agrees, in the newest 10,000 corrections."""
    exchange = exchange_of(request)
    client = client_of(exchange) if exchange.service.settings.api_keys else admitted(request)[1]

    def figures(snapshot: "Snapshot") -> dict[str, Any]:
        if client.figures[0] != (position := snapshot.position()):
            client.figures = position, figures_of(list(snapshot.checks(NEWEST)), snapshot.labels())
        return client.figures[1]

    return await respond(exchange, exchange.service.lanes.describing, json_pieces(await client.read(figures, NEWEST)))


@router.get("/progress")
async def loop_progress(request: Request) -> Response:
    """What is checked, waiting and learned, what the model is expected to apply, and how the random checks went."""
    exchange, client = admitted(request)
    from jmllc.feedback.progress import progress

    precision = query_options(request.scope["query_string"], PRECISION_OPTIONS).get("precision", USUAL_TARGET)
    return json_response(await client.read(lambda snapshot: progress(snapshot, exchange.model, precision)))
