"""POST /predict and POST /explain."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response, StreamingResponse

from jmllc.api.decoding.bodies import read_body
from jmllc.api.decoding.instances import Decoded, Rule, from_csv, from_json, query_options, whole_number
from jmllc.api.documents import EXPLAINED_ROWS, MOST_EFFECTS
from jmllc.api.responses import CSV, JSON, RefusalError, dumps, json_response
from jmllc.api.runtime.scheduling import BATCHED_ROWS, Lane
from jmllc.api.runtime.service import Service, context
from jmllc.core.arrays import slices
from jmllc.errors import quoted, suggestion
from jmllc.model.csv_output import prediction_header, prediction_lines
from jmllc.model.decisions import AS_TRAINED, Choice
from jmllc.model.explanation import MEANING, explain
from jmllc.model.inputs.schema import Rows
from jmllc.model.model import Model
from jmllc.model.predictor import with_ids

router = APIRouter(tags=["predictions"])

PREDICT_OPTIONS: dict[str, Rule] = {
    "threshold": ("a probability from 0 to 1", lambda value: type(value) in (int, float) and 0 <= value <= 1),
    "top_k": whole_number(1),
    "min_labels": whole_number(0),
    "include_correlations": ("true or false", lambda value: type(value) is bool),
}
EXPLAIN_OPTIONS: dict[str, Rule] = {
    "labels": ("a list of label names", lambda value: type(value) is list and set(map(type, value)) <= {str}),
    "top": whole_number(1, MOST_EFFECTS),
}
CELLS_AT_A_TIME = 2**14  # rows × labels in each piece of a large response


def _choice(options: dict[str, Any]) -> Choice:
    return Choice(options.get("threshold"), options.get("top_k"), options.get("min_labels")) if options else AS_TRAINED


def _envelope(model: Model, options: dict[str, Any]) -> dict[str, Any]:
    correlations = {"correlations": model.S} if options.get("include_correlations") else {}
    return {"model_version": model.version, "label_names": model.label_names, **correlations}


def _pieces(service: Service, model: Model, decoded: Decoded, options: dict[str, Any], as_csv: bool) -> Iterator[bytes]:
    """A response of any size, scored and written a piece at a time."""
    ids = decoded.ids
    start = (
        prediction_header(model, bool(ids)) if as_csv else dumps(_envelope(model, options))[:-1] + b',"predictions":['
    )
    for part in slices(len(decoded.rows), min(256, CELLS_AT_A_TIME // len(model.label_names))):
        records = service.batcher.records(model, model.score(decoded.rows[part]), _choice(options))
        records = with_ids(records, ids and ids[part])
        end = b"]}" if part.stop == len(decoded.rows) else b","
        yield start + (prediction_lines(records, bool(ids)) if as_csv else dumps(records)[1:-1] + end)
        start = b""


async def _streamed(lane: Lane, pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    with lane.place():
        yield b""  # awaited before the response starts, so that a full lane is still a 503
        while piece := await lane.run(next, pieces, b""):
            yield piece


@router.post("/predict")
async def predict(request: Request) -> Response:
    """The labels, the vector sign(f(x)), the scores and the probabilities of each row.

    The body is JSON, or a table with `Content-Type: text/csv`, whose options go in the query string.
    `Accept: text/csv` gives a table back.
    """
    service, served = context(request)
    model, headers, query = served.model, request.scope["jmllc.headers"], request.scope["query_string"]
    content_type = headers.get(b"content-type", b"")
    is_csv, as_csv = content_type[:8].lower() == b"text/csv", headers.get(b"accept", b"").startswith(b"text/csv")
    options = query_options(query, PREDICT_OPTIONS) if query else {}
    body = await read_body(request, json_rows=not is_csv)
    if is_csv:
        decode = partial(from_csv, body, model, service.settings.max_rows, content_type.decode("latin-1"))
    else:
        decode = partial(from_json, body, model, service.settings.max_rows, PREDICT_OPTIONS)
    quick = len(body) <= served.quick.size and not is_csv
    if quick:
        decoded = decode()
    else:
        with (lane := service.lane(len(body))).place():
            decoded = await lane.run(decode)
    options |= decoded.options
    large_matrix = options.get("include_correlations") and len(model.label_names) > 200
    if quick and len(decoded.rows) <= served.quick.rows and not as_csv and not large_matrix:
        if len(decoded.rows) <= BATCHED_ROWS:
            records = await service.batcher.submit(model, decoded.rows, _choice(options))
        else:  # scoring releases the GIL, so the loop reads and writes other requests meanwhile
            with (lane := service.lane(len(body))).place():
                scores = await lane.run(model.score, decoded.rows)
            records = service.batcher.records(model, scores, _choice(options))
        return json_response(_envelope(model, options) | {"predictions": with_ids(records, decoded.ids)})
    pieces = _streamed(service.lane(len(body), len(decoded.rows)), _pieces(service, model, decoded, options, as_csv))
    await anext(pieces)
    return StreamingResponse(pieces, media_type=CSV if as_csv else JSON)


def _explanations(body: bytes, model: Model) -> bytes:
    decoded = from_json(body, model, EXPLAINED_ROWS, EXPLAIN_OPTIONS)
    labels = decoded.options.get("labels")
    labels = labels and list(dict.fromkeys(labels))
    for name in labels or []:
        check_label(model, name, ["body", "labels"])
    rows: list[Rows] = [decoded.rows[at : at + 1] for at in range(len(decoded.rows))]
    explained = [explain(model, row, labels, int(decoded.options.get("top", 5))) for row in rows]
    return dumps({"model_version": model.version, "meaning": MEANING, "explanations": with_ids(explained, decoded.ids)})


def check_label(model: Model, name: str, where: list[str], status: int = 422) -> None:
    if name not in model.label_names:
        problem = f"The model has no label {quoted(name)}.{suggestion(name, model.label_names)}"
        raise RefusalError(status, "unknown_label", problem, where)


@router.post("/explain")
async def explain_rows(request: Request) -> Response:
    """For up to 10 rows, the features or words that moved each label's score most, and similar training rows."""
    service, served = context(request)
    body = await read_body(request, json_rows=True)
    with service.explaining.place():
        return Response(await service.explaining.run(_explanations, body, served.model), media_type=JSON)
