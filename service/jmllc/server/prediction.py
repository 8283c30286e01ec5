"""The routes POST /predict and POST /explain."""

import json
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from starlette.responses import Response

from jmllc.core.arrays import Array, slices
from jmllc.errors import InputError, Message, use
from jmllc.model.decisions import AS_TRAINED, USUAL_TARGET, Choice
from jmllc.model.explanation import MEANING, explain
from jmllc.model.predictor import Model, check_known, with_ids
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
from jmllc.server.access import admitted, body_of_rows, shows_training_rows
from jmllc.server.batching import ANSWER_CELLS, Records, counted
from jmllc.server.exchange import (
    Exchange,
    InParts,
    answered_rows,
    read_body,
    read_json_instances,
    respond,
)
from jmllc.server.instances import (
    Instances,
    attach_weak_labels,
    check_label,
    choice_of,
    known_of,
    query_options,
)
from jmllc.server.limits import SMALL_ROWS
from jmllc.server.openapi import Interface, JsonBody, router_for
from jmllc.server.request_options import (
    EXPLAIN_OPTIONS,
    EXPLAINED_ROWS,
    PREDICT_OPTIONS,
    QUERY_OPTIONS,
    TABLE_OPTIONS,
    USUAL_EFFECTS,
)
from jmllc.server.responses import CSV, HTTP, XLSX, JsonObject, invalid_option, json_response, refusing
from jmllc.server.uploads import TABLE_TYPES, Body, Upload, from_table, from_webhook

WORKBOOK_CELLS = 500_000  # it is written whole, and slowly
LONGEST_WARNINGS = 2000  # proxies refuse long headers

SAMPLED_SHARE = 0.05  # of the rows of /predict?queue=true
KNOWN_BYTES = 64  # in memory, for each label that `known` names
EFFECT_BYTES = 256  # in memory, while a row's explanation waits to be read

router = router_for("predictions")


def asked_fields(options: JsonObject) -> tuple[str, ...]:
    """Return the prediction fields that a request's options ask for, or raise a 422 error if they are invalid."""
    try:
        return chosen_fields(options.get("fields"), "precision" in options)
    except InputError as error:
        raise invalid_option(error.problem, "body", "fields") from None


def trimmed(record: Record, fields: tuple[str, ...], version: str) -> Record:
    """Return a record with only these fields, and with `id` and `instance` if it has them."""
    whole = record | {VERSION_FIELD: version}
    return {name: whole[name] for name in ("id", "instance", *fields) if name in whole}


def is_quick(exchange: Exchange, instances: Instances) -> bool:
    """Return whether the response takes so little time and memory that `quick_records` can make it whole."""
    quick = exchange.served.quick
    has_long_texts = exchange.body_bytes > quick.size and instances.rows.strings.size
    return len(instances) <= quick.rows and not has_long_texts and exchange.service.batcher.has_time(quick)


async def quick_records(exchange: Exchange, instances: Instances, choice: Choice) -> Records:
    """Return the prediction records of a small request. Very small ones are batched with other requests."""
    model = exchange.served.model
    if len(instances) <= SMALL_ROWS and not instances.per_row:  # more rows gain nothing from batching
        return with_ids(await exchange.service.batcher.submit(model, instances.rows, choice), instances.ids)
    # Scoring releases the GIL, so the loop reads and writes other requests meanwhile.
    scores = await exchange.pool(len(instances)).run(model.score, instances.rows)
    predicted = counted(exchange.service.metrics, model, scores, choice, known_of(model, instances))
    return with_ids(as_records(predicted), instances.ids)


class Results:
    """Writes a request's predictions as JSON, CSV or a workbook, with the chosen fields and a table's own columns."""

    def __init__(self, exchange: Exchange, instances: Instances, choice: Choice) -> None:
        self.exchange, self.instances, self.choice = exchange, instances, choice
        self.model = model = exchange.served.model
        self.upload = upload = instances if isinstance(instances, Upload) else None
        self.kept = upload.lines.kept if upload else ()  # the cells that are copied from each line of a table
        fields = asked_fields(instances.options)
        if upload:
            self.columns = upload.source.columns(model.label_names, fields)
        else:
            self.columns = ResultColumns(model.label_names, fields, bool(instances.ids))

    def headers(self, *first: Message) -> dict[str, str]:
        """Return any X-Warnings header: these warnings, and those on how a table was read and which texts were cut.

        It is JSON in ASCII, so that users' text cannot end the header.
        """
        warnings = list(first)
        if upload := self.upload:
            warnings += upload.source.table.notes + self.columns.alignment_warnings(len(upload.lines) - len(upload))
        warnings += cut_text_warnings(self.model.schema.long_texts(self.instances.rows))
        warnings += self.instances.warnings
        worded = list(map(HTTP.plain if self.instances.options.get("warning_details") else HTTP.sentence, warnings))
        while len(json.dumps(worded)) > LONGEST_WARNINGS:
            worded.pop()
        return {"X-Warnings": json.dumps(worded)} if worded else {}

    def _parts(self) -> Iterator[tuple[Instances, Piece]]:
        """Yield the rows in parts, with their predictions and kept cells. Iterate on a worker pool."""
        exchange, model, kept = self.exchange, self.model, self.kept
        filled = self.upload.lines.filled.tolist() if self.upload and kept else [True] * len(self.instances)
        start = 0
        needs_review = []
        for lines in slices(len(filled), answered_rows(model, len(self.columns.kept))):
            part = self.instances[start : start + sum(filled[lines])]
            start += len(part)
            found = {}
            if part:
                scores = model.score(part.rows)
                found = counted(exchange.service.metrics, model, scores, self.choice, known_of(model, part))
                if part.options.get("queue"):
                    needs_review += found["needs_review"]
                    if start == len(self.instances):
                        _queue_for_review(exchange, part.options, needs_review)
            yield part, Piece(found, kept[lines], filled[lines])

    def pieces(self) -> Iterator[Piece]:
        """Yield the predictions in parts, as a file has them."""
        for part, piece in self._parts():
            more = {"id": part.ids or (), VERSION_FIELD: [self.model.version] * len(part)}
            yield replace(piece, predicted=piece.predicted | more)

    def as_json(self) -> Iterator[Records]:
        """Yield the records in parts. Kept cells go under `row`, where no column's name can clash with a field."""
        model, options = self.model, self.instances.options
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

    def _csv_style(self) -> tuple[CsvStyle, dict[str, str]]:
        style = self.upload.source.style(self.columns.label_names) if self.upload else PLAIN
        ids = self.instances.ids if self.columns.with_ids else None
        return style, self.headers(*apostrophe_warnings(chain(ids or (), *self.kept)))

    async def as_csv(self) -> Response:
        """Respond with the predictions as CSV, in the style of the uploaded table if there is one."""
        pool = self.exchange.pool(len(self.instances))
        style, headers = await pool.run(self._csv_style)
        pieces = csv_pieces(self.columns, self.pieces(), style)
        return await respond(self.exchange, pool, pieces, style.media_type, headers)

    def _workbook(self) -> Iterator[bytes]:
        from jmllc.data.writers import encoded

        pieces = map(self.upload.source.with_numbers, self.pieces()) if self.upload else self.pieces()
        yield from encoded("xlsx", self.columns, pieces, PLAIN)

    async def as_workbook(self) -> Response:
        """Respond with the predictions as a workbook, or raise a 413 error if it would be too large."""
        rows = len(self.upload.lines if self.upload and self.columns.kept else self.instances)
        with refusing(413, "workbook_too_large"):
            if rows * len(self.columns.header) > WORKBOOK_CELLS:
                hints = use("with fewer names", fields=None), use(output_format="csv")
                raise InputError(f"A workbook may have at most {WORKBOOK_CELLS:,} cells.", *hints)
            return await respond(self.exchange, self.exchange.pools.large, self._workbook(), XLSX, self.headers())


async def _check_request(exchange: Exchange, instances: Instances, choice: Choice) -> None:
    """Check the options against the model before the response begins, since it cannot become an error half way."""
    model = exchange.served.model
    model.check(choice, "known" in instances.per_row)
    if known := instances.per_row.get("known"):
        await exchange.pool(len(instances)).run(check_known, known, model)
        exchange.hold(KNOWN_BYTES * sum(map(len, filter(None, known))))
    if "weak" in instances.per_row:
        exchange.hold(2 * len(instances) * len(model.label_names))
        await exchange.pool(len(instances)).run(attach_weak_labels, model, instances)


async def _instances(exchange: Exchange) -> Instances:
    """Return the body's rows, whatever its format, with the options. The body's override the query string's."""
    query = exchange.scope["query_string"]
    options = query_options(query, QUERY_OPTIONS) if query else {}
    if options.get("queue"):
        admitted(exchange)
        exchange.kept_body = await read_body(exchange)
        options.setdefault("precision", USUAL_TARGET)
    if exchange.raw_headers.get(b"content-type", b"").decode("latin-1").lower().startswith(TABLE_TYPES):
        if "pick" in options:
            raise invalid_option("pick is for JSON or a form, not a table.", "query", "pick")
        model = exchange.served.model
        body = await body_of_rows(exchange, options)
        # A workbook is compressed, so its size says little about the work.
        pool = exchange.pools.large if body.content.startswith(b"PK") else exchange.pool()
        instances: Instances = await pool.run(from_table, body, model)
        exchange.hold(instances.size_in_bytes)
    elif options and (name := next(filter(TABLE_OPTIONS.__contains__, options), None)):
        raise invalid_option(f"{name} is for a table. Send one with Content-Type: {CSV}.", "query", name)
    elif "pick" in options:
        body = await body_of_rows(exchange, options)
        instances, row = await exchange.pool().run(from_webhook, body, exchange.served.model)
        exchange.kept_body = row  # which is what goes in the queue
    else:
        instances = await read_json_instances(exchange, PREDICT_OPTIONS)
    instances.options = options | instances.options
    return instances


def _queue_for_review(exchange: Exchange, options: JsonObject, needs_review: list[bool]) -> None:
    """Queue the rows that need review, and a random sample of all the rows.

    Checks on the rows that need review alone would say nothing of the rest.
    """
    sampled = [random.random() < SAMPLED_SHARE for _ in needs_review]
    if any(needs_review) or any(sampled):
        body = Body(exchange.kept_body or b"", exchange.settings, exchange.headers.get("content-type", ""), options)
        read = partial(body.chosen, exchange.served.model, needs_review, sampled)
        exchange.feedback.pending.offer(read, sum(needs_review), exchange.body_bytes)


def _answer(model: Model, predictions: Records | InParts, correlations: Array | InParts | None) -> JsonObject:
    matrix = {} if correlations is None else {"correlations": correlations}
    return {"model_version": model.version, "label_names": model.label_names, **matrix, "predictions": predictions}


def _example(model: Model) -> JsonObject:
    return {"instances": [model.schema.example()]}


@router.post("/predict")
@Interface(
    "Predictions",
    query=QUERY_OPTIONS,
    body=JsonBody(
        "PredictRequest", PREDICT_OPTIONS, {"description": "Objects by feature name, or arrays in the model's order."}
    ),
    also_takes=(CSV, XLSX),
    also_gives=(CSV, XLSX),
    example=_example,
)
async def predict(exchange: Exchange) -> Response:
    """Return the labels, the vector sign(f(x)), the scores and the probabilities of each row.

    The body is JSON, or a CSV file or a workbook with its own `Content-Type`, whose options go in the query string.
    `Accept` asks for either of these back.
    """
    instances = await _instances(exchange)
    model = exchange.served.model
    choice = choice_of(instances.options)
    if instances.options or instances.per_row:
        await _check_request(exchange, instances, choice)
    accept = exchange.preferred_type
    fields = asked_fields(instances.options) if "fields" in instances.options else None
    matrix = model.S if instances.options.get("include_correlations") else None
    plain = type(instances) is Instances and not instances.warnings and accept not in (CSV, XLSX)
    quick = plain and is_quick(exchange, instances) and (matrix is None or matrix.size <= ANSWER_CELLS)
    if quick and not (model.schema.textual and model.schema.long_texts(instances.rows)):  # those get a warning
        records = await quick_records(exchange, instances, choice)
        if instances.options.get("queue"):
            _queue_for_review(exchange, instances.options, [record["needs_review"] for record in records])
        if fields:
            records = [trimmed(record, fields, model.version) for record in records]
        return json_response(_answer(model, records, matrix))
    results = Results(exchange, instances, choice)
    if accept == CSV:
        return await results.as_csv()
    if accept == XLSX:
        return await results.as_workbook()
    answer = _answer(model, InParts(results.as_json()), None if matrix is None else InParts.of_matrix(matrix))
    return await respond(exchange, exchange.pool(len(instances)), answer, headers=results.headers())


def _explanations(model: Model, instances: Instances, top: int, shows_rows: bool) -> Iterator[JsonObject]:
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
    "Explanations",
    body=JsonBody("ExplainRequest", EXPLAIN_OPTIONS, {"max_length": EXPLAINED_ROWS}),
    example=_example,
)
async def explain_rows(exchange: Exchange) -> Response:
    """Explain up to 10 rows by the features or words that moved each label's score most, and similar training rows."""
    shows_rows = await shows_training_rows(exchange)
    instances = await read_json_instances(exchange, EXPLAIN_OPTIONS, EXPLAINED_ROWS)
    model = exchange.served.model
    top = instances.options.get("top", USUAL_EFFECTS)
    await _check_request(exchange, instances, AS_TRAINED)
    exchange.hold(EFFECT_BYTES * top * len(model.label_names))
    explanations = _explanations(model, instances, top, shows_rows)
    answer = {"model_version": model.version, "meaning": MEANING, "explanations": explanations}
    return await respond(exchange, exchange.pools.explaining, answer)
