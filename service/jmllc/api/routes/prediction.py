"""POST /predict and POST /explain."""

import random
from collections.abc import Iterator
from functools import partial
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from jmllc.api.bounded.reading import read_body, read_instances, read_json_instances
from jmllc.api.bounded.scoring import is_quick, quick_records, records_in_parts
from jmllc.api.bounded.writing import InParts, json_pieces, respond
from jmllc.api.decoding.instances import Instances
from jmllc.api.decoding.known import check_label, checked_size, known_of
from jmllc.api.decoding.options import choice_of, query_options
from jmllc.api.decoding.picked import from_webhook
from jmllc.api.decoding.queued import Body
from jmllc.api.decoding.tables import TABLE_TYPES, from_table
from jmllc.api.exchange import Exchange, exchange_of
from jmllc.api.options import (
    EXPLAIN_OPTIONS,
    EXPLAINED_ROWS,
    PREDICT_OPTIONS,
    QUERY_OPTIONS,
    TABLE_OPTIONS,
    USUAL_EFFECTS,
)
from jmllc.api.phrasing import CSV, XLSX
from jmllc.api.responses import RefusalError, json_response
from jmllc.api.routes.loop import admitted, client_of, shows_training_rows
from jmllc.api.routes.results import Results, asked_fields, trimmed
from jmllc.api.runtime.batching import CELLS_AT_A_TIME, Records
from jmllc.core.arrays import Array
from jmllc.errors import UnknownLabelError
from jmllc.model.choice import AS_TRAINED, Choice
from jmllc.model.explanation import MEANING, explain
from jmllc.model.model import Model
from jmllc.model.predictor import with_ids
from jmllc.model.promise import USUAL_TARGET

SAMPLED_SHARE = 0.05  # of the rows of /predict?queue=true

router = APIRouter(tags=["predictions"])

EFFECT_BYTES = 256  # in memory, while a row's explanation waits to be read


async def _check_request(exchange: Exchange, instances: Instances, choice: Choice) -> None:
    """Before the answer begins, since it cannot turn into an error half way."""
    model = exchange.served.model
    try:
        model.check(choice, "known" in instances.per_row)
    except UnknownLabelError as error:
        raise RefusalError(422, "unknown_label", error.problem, ["body"]) from None
    if "known" in instances.per_row:
        exchange.hold(await exchange.lane(len(instances)).run(checked_size, model, instances))


async def _instances(request: Request) -> Instances:
    """The rows in the body, whatever its format, with the options of the query string and then of the body."""
    exchange, query = exchange_of(request), request.scope["query_string"]
    options = query_options(query, QUERY_OPTIONS) if query else {}
    content_type = exchange.headers.get(b"content-type", b"").decode("latin-1")
    if options.get("queue"):
        admitted(request)
        exchange.body = b""
    is_table = content_type.lower().startswith(TABLE_TYPES)
    if is_table and "pick" in options:
        raise RefusalError(422, "invalid_option", "pick is for JSON or a form, not a table.", ["query", "pick"])
    if is_table:
        model, settings = exchange.served.model, exchange.service.settings
        decode = partial(from_table, model=model, settings=settings, content_type=content_type, options=options)
        instances = await read_instances(request, decode)
    elif options and (name := next(filter(TABLE_OPTIONS.__contains__, options), None)):
        problem = f"{name} is for a table. Send one with Content-Type: {CSV}."
        raise RefusalError(422, "invalid_option", problem, ["query", name])
    elif "pick" in options:
        body = await read_body(request)
        instances, row = await exchange.lane().run(
            from_webhook, body, content_type, exchange.served.model, options["pick"]
        )
        exchange.body = exchange.body and row
    else:
        instances = await read_json_instances(request, PREDICT_OPTIONS)
    instances.options = options | instances.options
    if options.get("queue"):
        instances.options.setdefault("precision", USUAL_TARGET)
    return instances


def _queue_doubtful(exchange: Exchange, options: dict[str, Any], needs_review: list[bool]) -> None:
    """Also a sample of all the rows, since checks on the doubtful ones alone would say nothing of the rest."""
    sampled = [random.random() < SAMPLED_SHARE for _ in needs_review]
    if any(needs_review) or any(sampled):
        content_type = exchange.headers.get(b"content-type", b"").decode("latin-1")
        body = Body(exchange.body or b"", content_type, options, exchange.service.settings)
        read = partial(body.chosen, exchange.served.model, needs_review, sampled)
        client_of(exchange).backlog.offer(read, sum(needs_review), exchange.body_bytes)


def _queueing(exchange: Exchange, instances: Instances, parts: Iterator[Records]) -> Iterator[Records]:
    needs_review: list[bool] = []
    for part in parts:
        needs_review += (record["needs_review"] for record in part)
        if len(needs_review) == len(instances):
            _queue_doubtful(exchange, instances.options, needs_review)
        yield part


def _answer(model: Model, predictions: Records | InParts, correlations: Array | InParts | None) -> dict[str, Any]:
    matrix = {} if correlations is None else {"correlations": correlations}
    return {"model_version": model.version, "label_names": model.label_names, **matrix, "predictions": predictions}


@router.post("/predict")
async def predict(request: Request) -> Response:
    """The labels, the vector sign(f(x)), the scores and the probabilities of each row.

    The body is JSON, or a CSV file or a workbook with its own `Content-Type`, whose options go in the query string.
    `Accept` asks for either of these back.
    """
    exchange, instances = exchange_of(request), await _instances(request)
    model, choice = exchange.served.model, choice_of(instances.options)
    if instances.options or instances.per_row:
        await _check_request(exchange, instances, choice)
    accept = exchange.headers.get(b"accept", b"").decode("latin-1")
    fields = asked_fields(instances.options) if "fields" in instances.options else None
    matrix = model.S if instances.options.get("include_correlations") else None
    plain = type(instances) is Instances and not accept.startswith((CSV, XLSX))
    quick = plain and is_quick(exchange, instances) and (matrix is None or matrix.size <= CELLS_AT_A_TIME)
    if quick and not (model.schema.textual and model.schema.long_texts(instances.rows)):  # those get a warning
        records = await quick_records(exchange, instances, choice)
        if exchange.body:
            _queue_doubtful(exchange, instances.options, [record["needs_review"] for record in records])
        return json_response(_answer(model, trimmed(records, fields) if fields else records, matrix))
    parts = records_in_parts(exchange, instances, choice)
    results = Results(exchange, instances, _queueing(exchange, instances, parts) if exchange.body else parts)
    if accept.startswith((CSV, XLSX)):
        return await (results.as_csv() if accept.startswith(CSV) else results.as_workbook())
    answer = _answer(model, InParts(results.as_json()), None if matrix is None else InParts.of_matrix(matrix))
    return await respond(exchange, exchange.lane(len(instances)), json_pieces(answer), headers=results.headers)


def _explanations(model: Model, instances: Instances, top: int, shows_rows: bool) -> Iterator[dict[str, Any]]:
    labels, words = instances.options.get("labels"), instances.options.get("words", ())
    labels = labels and list(dict.fromkeys(labels))
    for name in labels or []:
        check_label(model, name, ["body", "labels"])
    for at in range(len(instances)):
        one = instances[at : at + 1]
        [explanation] = with_ids([explain(model, one.rows, labels, top, known_of(model, one), words)], one.ids)
        if explanation["similar"] and not shows_rows:
            explanation["similar"] = []
        yield explanation | {"labels": InParts([label] for label in explanation["labels"])}


@router.post("/explain")
async def explain_rows(request: Request) -> Response:
    """For up to 10 rows, the features or words that moved each label's score most, and similar training rows."""
    shows_rows = await shows_training_rows(request)
    exchange, instances = exchange_of(request), await read_json_instances(request, EXPLAIN_OPTIONS, EXPLAINED_ROWS)
    model, top = exchange.served.model, instances.options.get("top", USUAL_EFFECTS)
    await _check_request(exchange, instances, AS_TRAINED)
    exchange.hold(EFFECT_BYTES * top * len(model.label_names))
    explanations = _explanations(model, instances, top, shows_rows)
    answer = {"model_version": model.version, "meaning": MEANING, "explanations": explanations}
    return await respond(exchange, exchange.service.lanes.explaining, json_pieces(answer))
