"""The routes POST /predict and POST /explain."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from jmllc.core.arrays import Array, slices
from jmllc.errors import InputError, Message, UnknownLabelError, use
from jmllc.model.decisions import AS_TRAINED, USUAL_TARGET, Choice
from jmllc.model.explanation import MEANING, explain
from jmllc.model.predictor import Model, with_ids
from jmllc.model.records import as_instances
from jmllc.model.results import (
    PLAIN,
    VERSION_FIELD,
    CsvStyle,
    Piece,
    Record,
    ResultColumns,
    apostrophe_warnings,
    as_records,
    chosen_fields,
    csv_pieces,
)
from jmllc.model.schema import cut_text_warnings
from jmllc.server import documents
from jmllc.server.access import admitted, client_of, shows_training_rows
from jmllc.server.batching import ANSWER_CELLS, Records
from jmllc.server.exchange import (
    Exchange,
    InParts,
    answered_rows,
    exchange_of,
    is_quick,
    json_pieces,
    predicted,
    quick_records,
    read_body,
    read_instances,
    read_json_instances,
    respond,
)
from jmllc.server.instances import (
    Instances,
    attach_weak_labels,
    check_label,
    checked_size,
    choice_of,
    known_of,
    query_options,
)
from jmllc.server.openapi import Interface, JsonBody
from jmllc.server.request_options import (
    EXPLAIN_OPTIONS,
    EXPLAINED_ROWS,
    PREDICT_OPTIONS,
    QUERY_OPTIONS,
    TABLE_OPTIONS,
    USUAL_EFFECTS,
)
from jmllc.server.responses import CSV, HTTP, XLSX, RefusalError, json_response
from jmllc.server.uploads import TABLE_TYPES, Body, Upload, from_table, from_webhook

WORKBOOK_CELLS = 500_000  # it is written whole, and slowly
LONGEST_WARNINGS = 2000  # proxies refuse long headers

SAMPLED_SHARE = 0.05  # of the rows of /predict?queue=true
EFFECT_BYTES = 256  # in memory, while a row's explanation waits to be read

router = APIRouter(tags=["predictions"])


def asked_fields(options: dict[str, Any]) -> tuple[str, ...]:
    """Return the prediction fields that a request's options ask for, or raise a 422 error if they are invalid."""
    try:
        return chosen_fields(options.get("fields"), "precision" in options)
    except InputError as error:
        raise RefusalError(422, "invalid_option", error.problem, ["body", "fields"]) from None


def trimmed(record: Record, fields: tuple[str, ...], version: str) -> Record:
    """Return a record with only these fields, and with `id` and `instance` if it has them."""
    whole = record | {VERSION_FIELD: version}
    return {name: whole[name] for name in ("id", "instance", *fields) if name in whole}


@dataclass
class Results:
    """Writes a request's predictions as JSON, CSV or a workbook, with the chosen fields and a table's own columns."""

    exchange: Exchange
    instances: Instances
    choice: Choice

    @cached_property
    def upload(self) -> Upload | None:
        """The request's table, or None if its body was not a table."""
        return self.instances if isinstance(self.instances, Upload) else None

    @cached_property
    def columns(self) -> ResultColumns:
        """The columns of the response: the chosen fields, with the ids or the table's own columns."""
        names, fields = self.exchange.served.model.label_names, asked_fields(self.instances.options)
        if self.upload:
            return self.upload.source.columns(names, fields)
        return ResultColumns(names, fields, bool(self.instances.ids))

    @property
    def warnings(self) -> list[Message]:
        """The warnings about how a table was read, and about texts that were cut short."""
        cut: list[Message] = [*cut_text_warnings(self.exchange.served.model.schema.long_texts(self.instances.rows))]
        cut += self.instances.warnings
        if not self.upload:
            return cut
        empty = len(self.upload.lines) - len(self.upload)
        return self.upload.source.table.notes + self.columns.alignment_warnings(empty) + cut

    def _header(self, warnings: list[Message]) -> dict[str, str]:
        """Return the X-Warnings header, if any. It is JSON in ASCII, so that users' text cannot end the header."""
        worded = list(map(HTTP.plain if self.instances.options.get("warning_details") else HTTP.sentence, warnings))
        while len(json.dumps(worded)) > LONGEST_WARNINGS:
            worded.pop()
        return {"X-Warnings": json.dumps(worded)} if worded else {}

    @property
    def headers(self) -> dict[str, str]:
        """The response headers that carry the warnings."""
        return self._header(self.warnings)

    def _parts(self) -> Iterator[tuple[Instances, Piece]]:
        """Yield the rows in parts, with their predictions and kept cells. Iterate on a worker pool."""
        exchange, model = self.exchange, self.exchange.served.model
        kept = self.upload.lines.kept if self.upload else ()
        filled = self.upload.lines.filled.tolist() if self.upload and kept else [True] * len(self.instances)
        start = 0
        needs_review = []
        for lines in slices(len(filled), answered_rows(model, len(self.columns.kept))):
            part = self.instances[start : start + sum(filled[lines])]
            start += len(part)
            found = predicted(exchange, part, model.score(part.rows), self.choice) if len(part) else {}
            if exchange.body and len(part):
                needs_review += found["needs_review"]
                if start == len(self.instances):
                    _queue_for_review(exchange, self.instances.options, needs_review)
            yield part, Piece(found, kept[lines], filled[lines])

    def pieces(self) -> Iterator[Piece]:
        """Yield the predictions in parts, as a file has them."""
        version = self.exchange.served.model.version
        for part, piece in self._parts():
            more = {"id": part.ids or (), VERSION_FIELD: [version] * len(part)}
            yield replace(piece, predicted=piece.predicted | more)

    def as_json(self) -> Iterator[Records]:
        """Yield the records in parts. Kept cells go under `row`, where no column's name can clash with a field."""
        model, options = self.exchange.served.model, self.instances.options
        for part, piece in self._parts():
            records = with_ids(as_records(piece.predicted), part.ids)
            if options.get("echo"):  # each row as it was read, in the form that /predict and /feedback take
                for record, instance in zip(records, as_instances(model.schema, part.rows), strict=True):
                    record["instance"] = ({model.schema.id_column: record["id"]} if "id" in record else {}) | instance
            if "fields" in options:
                records = [trimmed(record, self.columns.fields, model.version) for record in records]
            if piece.kept:
                from jmllc.data.values import json_cell

                rows = (dict(zip(self.columns.kept_keys, map(json_cell, cells), strict=True)) for cells in piece.kept)
                records = [{"row": row} | record for row, record in zip(rows, piece.lined_up(records, {}), strict=True)]
            yield records

    def _csv_style(self) -> tuple[CsvStyle, list[Message]]:
        style = self.upload.source.style(self.columns.label_names) if self.upload else PLAIN
        ids = self.instances.ids if self.columns.with_ids else None
        changed = apostrophe_warnings(chain(ids or (), *(self.upload.lines.kept if self.upload else ())))
        return style, changed + self.warnings

    async def as_csv(self) -> Response:
        """Respond with the predictions as CSV, in the style of the uploaded table if there is one."""
        pool = self.exchange.pool(len(self.instances))
        style, warnings = await pool.run(self._csv_style)
        pieces = csv_pieces(self.columns, self.pieces(), style)
        return await respond(self.exchange, pool, pieces, style.media_type, self._header(warnings))

    def _workbook(self) -> Iterator[bytes]:
        from jmllc.data.writers import encoded

        pieces = map(self.upload.source.with_numbers, self.pieces()) if self.upload else self.pieces()
        yield from encoded("xlsx", self.columns, pieces, PLAIN)

    async def as_workbook(self) -> Response:
        """Respond with the predictions as a workbook, or raise a 413 error if it would be too large."""
        rows = len(self.upload.lines if self.upload and self.columns.kept else self.instances)
        try:
            if rows * len(self.columns.header) > WORKBOOK_CELLS:
                hints = use("with fewer names", fields=None), use(output_format="csv")
                raise InputError(f"A workbook may have at most {WORKBOOK_CELLS:,} cells.", *hints)
            return await respond(
                self.exchange, self.exchange.pool(WORKBOOK_CELLS), self._workbook(), XLSX, self.headers
            )
        except InputError as error:
            raise RefusalError(413, "workbook_too_large", error.problem) from None


async def _check_request(exchange: Exchange, instances: Instances, choice: Choice) -> None:
    """Check the options against the model before the response begins, since it cannot become an error half way."""
    model = exchange.served.model
    try:
        model.check(choice, "known" in instances.per_row)
    except UnknownLabelError as error:
        raise RefusalError(422, "unknown_label", error.problem, ["body"]) from None
    if "known" in instances.per_row:
        exchange.hold(await exchange.pool(len(instances)).run(checked_size, model, instances))
    if "weak" in instances.per_row:
        exchange.hold(2 * len(instances) * len(model.label_names))
        await exchange.pool(len(instances)).run(attach_weak_labels, model, instances)


async def _instances(request: Request) -> Instances:
    """Return the body's rows, whatever its format, with the options. The body's override the query string's."""
    exchange = exchange_of(request)
    query = request.scope["query_string"]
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
        instances, row = await exchange.pool().run(
            from_webhook, body, content_type, exchange.served.model, options["pick"]
        )
        exchange.body = exchange.body and row
    else:
        instances = await read_json_instances(request, PREDICT_OPTIONS)
    instances.options = options | instances.options
    if options.get("queue"):
        instances.options.setdefault("precision", USUAL_TARGET)
    return instances


def _queue_for_review(exchange: Exchange, options: dict[str, Any], needs_review: list[bool]) -> None:
    """Queue the rows that need review, and a random sample of all the rows.

    Checks on the rows that need review alone would say nothing of the rest.
    """
    sampled = [random.random() < SAMPLED_SHARE for _ in needs_review]
    if any(needs_review) or any(sampled):
        content_type = exchange.headers.get(b"content-type", b"").decode("latin-1")
        body = Body(exchange.body or b"", content_type, options, exchange.service.settings)
        read = partial(body.chosen, exchange.served.model, needs_review, sampled)
        client_of(exchange).pending.offer(read, sum(needs_review), exchange.body_bytes)


def _answer(model: Model, predictions: Records | InParts, correlations: Array | InParts | None) -> dict[str, Any]:
    matrix = {} if correlations is None else {"correlations": correlations}
    return {"model_version": model.version, "label_names": model.label_names, **matrix, "predictions": predictions}


def _example(model: Model) -> dict[str, Any]:
    return {"instances": [model.schema.example()]}


@router.post("/predict")
@Interface(
    documents.Predictions,
    query=QUERY_OPTIONS,
    body=JsonBody(
        "PredictRequest", PREDICT_OPTIONS, {"description": "Objects by feature name, or arrays in the model's order."}
    ),
    also_takes=(CSV, XLSX),
    also_gives=(CSV, XLSX),
    example=_example,
)
async def predict(request: Request) -> Response:
    """Return the labels, the vector sign(f(x)), the scores and the probabilities of each row.

    The body is JSON, or a CSV file or a workbook with its own `Content-Type`, whose options go in the query string.
    `Accept` asks for either of these back.
    """
    exchange = exchange_of(request)
    instances = await _instances(request)
    model = exchange.served.model
    choice = choice_of(instances.options)
    if instances.options or instances.per_row:
        await _check_request(exchange, instances, choice)
    accept = exchange.headers.get(b"accept", b"").decode("latin-1")
    fields = asked_fields(instances.options) if "fields" in instances.options else None
    matrix = model.S if instances.options.get("include_correlations") else None
    plain = type(instances) is Instances and not instances.warnings and not accept.startswith((CSV, XLSX))
    quick = plain and is_quick(exchange, instances) and (matrix is None or matrix.size <= ANSWER_CELLS)
    if quick and not (model.schema.textual and model.schema.long_texts(instances.rows)):  # those get a warning
        records = await quick_records(exchange, instances, choice)
        if exchange.body:
            _queue_for_review(exchange, instances.options, [record["needs_review"] for record in records])
        if fields:
            records = [trimmed(record, fields, model.version) for record in records]
        return json_response(_answer(model, records, matrix))
    results = Results(exchange, instances, choice)
    if accept.startswith((CSV, XLSX)):
        return await (results.as_csv() if accept.startswith(CSV) else results.as_workbook())
    answer = _answer(model, InParts(results.as_json()), None if matrix is None else InParts.of_matrix(matrix))
    return await respond(exchange, exchange.pool(len(instances)), json_pieces(answer), headers=results.headers)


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
@Interface(
    documents.Explanations,
    body=JsonBody("ExplainRequest", EXPLAIN_OPTIONS, {"max_length": EXPLAINED_ROWS}),
    example=_example,
)
async def explain_rows(request: Request) -> Response:
    """Explain up to 10 rows by the features or words that moved each label's score most, and similar training rows."""
    shows_rows = await shows_training_rows(request)
    exchange = exchange_of(request)
    instances = await read_json_instances(request, EXPLAIN_OPTIONS, EXPLAINED_ROWS)
    model = exchange.served.model
    top = instances.options.get("top", USUAL_EFFECTS)
    await _check_request(exchange, instances, AS_TRAINED)
    exchange.hold(EFFECT_BYTES * top * len(model.label_names))
    explanations = _explanations(model, instances, top, shows_rows)
    answer = {"model_version": model.version, "meaning": MEANING, "explanations": explanations}
    return await respond(exchange, exchange.service.pools.explaining, json_pieces(answer))
