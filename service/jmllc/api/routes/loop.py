"""What the routes of the feedback database share.

They import that package's modules inside their functions, so that a service without feedback never loads SQLAlchemy.
"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from fastapi import Request

from jmllc.api.bounded.reading import read_body, row_counter
from jmllc.api.decoding.json_bodies import parse_json
from jmllc.api.decoding.options import checked_options, query_options
from jmllc.api.decoding.queued import Body
from jmllc.api.decoding.tables import TABLE_TYPES
from jmllc.api.exchange import Exchange, exchange_of
from jmllc.api.middleware.writers import check_writer, may_see_training_rows
from jmllc.api.options import Options
from jmllc.api.responses import RefusalError
from jmllc.api.runtime.feedback_client import FeedbackClient
from jmllc.feedback.forgotten import Forgotten
from jmllc.model.inputs.layout import Expecting
from jmllc.problems import Message, Problem

if TYPE_CHECKING:
    from jmllc.feedback.database import Snapshot

SEARCHED_ROWS = 20_000  # for which a search is given time


def client_of(exchange: Exchange) -> FeedbackClient:
    if exchange.service.feedback is None:
        problem = Problem("Feedback is off.", "start the service as `jmllc serve --feedback DATABASE`")
        raise RefusalError(404, "feedback_off", problem, ())
    return exchange.service.feedback


def admitted(request: Request) -> tuple[Exchange, FeedbackClient]:
    """Reading users' rows takes what writing them takes."""
    client = client_of(exchange := exchange_of(request))
    check_writer(request)
    return exchange, client


async def shows_training_rows(request: Request) -> bool:
    """Return whether an answer may show ids or categories of the model's rows, of which none must be forgotten."""
    if not may_see_training_rows(request):
        return False
    exchange = exchange_of(request)
    if not (client := exchange.service.feedback) or not (served := exchange.serving):
        return True

    def holds_forgotten(snapshot: "Snapshot") -> bool:
        if served.forgotten[0] != (revision := snapshot.note("revision", 0)):
            served.forgotten = revision, Forgotten.of(snapshot).are_in(served.model)
        return served.forgotten[1]

    try:
        return not await client.read(holds_forgotten)
    except RefusalError:  # The database does not answer, so the last that it said must do.
        return not served.forgotten[1]


async def json_object(request: Request) -> dict[str, Any]:
    body = await read_body(request)
    document = await exchange_of(request).lane().run(parse_json, body) if body else {}
    if not isinstance(document, dict):
        raise RefusalError(422, "invalid_option", "The body must be a JSON object.")
    return document


async def options_of(request: Request, allowed: Options) -> dict[str, Any]:
    """From the query string, and then from the body."""
    query = query_options(request.scope["query_string"], allowed)
    return query | checked_options(await json_object(request), allowed, "body")


async def body_of_rows(request: Request, options: dict[str, Any]) -> Body:
    exchange, content_type = exchange_of(request), request.headers.get("content-type", "")
    content = await read_body(request, None if content_type.lower().startswith(TABLE_TYPES) else row_counter(exchange))
    return Body(content, content_type, options, exchange.service.settings)


async def settled_reading(exchange: Exchange) -> Expecting | None:
    """The model. Until there is one, the first rows to be stored say how all are read."""
    from jmllc.feedback import queue

    if exchange.model and not queue.is_provisional(exchange.model):
        return exchange.model
    return await client_of(exchange).read(lambda snapshot: queue.expected(snapshot, exchange.model))


async def expecting_of(exchange: Exchange, body: Body) -> tuple[Expecting, list[Message]]:
    """With these rows as the first, if nothing is settled yet."""
    if settled := await settled_reading(exchange):
        return settled, []
    layout, notes = await exchange.service.lanes.large.run(body.guessed_layout)
    if not body.options.get("dry_run"):
        await client_of(exchange).write(lambda snapshot: snapshot.set_note("layout", asdict(layout)))
    return layout, notes
