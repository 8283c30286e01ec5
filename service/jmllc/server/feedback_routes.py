"""The routes /feedback, /progress and /catalogue."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from starlette.responses import Response

from jmllc.core.arrays import slices
from jmllc.errors import quoted, suggestion
from jmllc.feedback.agreement import AgreementTally, figures_of
from jmllc.feedback.corrections import NO_ANSWER, Answer, CheckedLabels, Correction, RefusedError, RequestKey, new_label
from jmllc.feedback.stored_rows import answers, stored_row
from jmllc.model.decisions import USUAL_TARGET
from jmllc.model.predictor import Model
from jmllc.model.records import InputSpec
from jmllc.model.schema import MOST_LABELS, digest
from jmllc.options import Option
from jmllc.server.access import (
    SEARCHED_ROWS,
    admitted,
    input_spec_of,
    json_object,
    source_of_key,
)
from jmllc.server.exchange import Exchange, answered_rows, read_body, respond
from jmllc.server.inspection import described
from jmllc.server.instances import Instances, checked_options, from_document
from jmllc.server.json_bodies import parse_json
from jmllc.server.openapi import Interface, JsonBody, query_of, router_for
from jmllc.server.request_options import FEEDBACK_OPTIONS, PRECISION
from jmllc.server.responses import JsonObject, RefusalError, invalid_option, json_response
from jmllc.server.uploads import Body

if TYPE_CHECKING:
    from jmllc.feedback.database import Snapshot

CELL_BYTES = 100  # that Python takes for an entry of a dict
NEWEST = 10_000  # how many corrections GET /feedback counts

LONGEST_DESCRIPTION = 2000
ENTRY_FIELDS = ("label", "description", "parents", "parent", "was", "retired")

router = router_for("feedback")


# The body of POST /feedback: rows as /predict takes them, and the checked labels of each.


def _checked_labels(
    model: InputSpec, field: str, entries: list[list[str] | dict[str, bool]]
) -> Iterator[CheckedLabels]:
    """Yield the checked labels of each row, from its entry in the request's `labels` or `known`.

    The model's own labels pass unchanged. Other names are normalised, and counted before they can fill the memory.
    """
    spellings = {name: name for name in model.label_names}
    every_label = set(spellings)
    for at, entry in enumerate(entries):
        known: dict[str, bool] = {}
        where = "body", field, at
        for text, true in (entry if isinstance(entry, dict) else dict.fromkeys(entry, True)).items():
            # A client that still sends an old name is not overruling the model.
            now = model.reading.catalogue.current(text) if true else ()
            name = now[0] if len(now) == 1 else text
            try:
                label = spellings[name] = spellings.get(name) or new_label(name)
                if known.setdefault(label, true) != true:
                    raise ValueError("one label is both true and false")
            except ValueError as error:
                raise RefusalError(422, "invalid_label", f"row {at}: {error}", where) from None
            every_label.add(label)
            if len(every_label) > MOST_LABELS:
                raise RefusalError(422, "too_many_labels", f"A model may have at most {MOST_LABELS:,} labels.", where)
        yield CheckedLabels(dict(sorted(known.items())), whole=isinstance(entry, list))


def stored_key_of(idempotency_key: bytes) -> str:
    """Return the digest under which a request's Idempotency-Key is stored."""
    return digest(idempotency_key.hex())


def _request_key(given: bytes, body: bytes, document: JsonObject) -> RequestKey:
    payload = hashlib.sha256(given)
    for name, value in sorted(document.items()):
        if value is None:
            continue
        for item in value if isinstance(value, list) else [value]:
            is_set = name == "labels" and isinstance(item, list)
            payload.update(json.dumps([name, sorted(map(str, item)) if is_set else item], sort_keys=True).encode())
    return RequestKey(
        stored_key_of(given), payload.hexdigest()[:32], digest([given.hex(), hashlib.sha256(body).hexdigest()])
    )


def corrected_instances(body: bytes, model: InputSpec, most_rows: int, idempotency_key: bytes | None) -> Instances:
    """Parse and check the body of POST /feedback.

    In the result, `per_row` has each row's stored form under "row" and its checked labels under "checked".
    """
    document = parse_json(body)
    request = _request_key(idempotency_key, body, document) if idempotency_key and isinstance(document, dict) else None
    records = document.get("instances") if isinstance(document, dict) else None
    instances = from_document(document, len(body), model, most_rows, FEEDBACK_OPTIONS)
    if len(instances.per_row) != 1:
        problem = "Send either labels, which settles every label of a row, or known, which settles those that it names."
        raise invalid_option(problem, "body", "labels")
    [(field, entries)] = instances.per_row.items()
    instances.options["request"] = request
    instances.per_row = {
        "checked": list(_checked_labels(model, field, entries)),
        "row": [stored_row(model, record) for record in records or ()],
    }
    return instances


# The body of PUT /catalogue.


def _names(value: Any) -> list[str]:
    if value is None:
        return []
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or len(names) > MOST_LABELS or not all(isinstance(name, str) for name in names):
        raise ValueError("give a name, or a list of names")
    return list(dict.fromkeys(map(new_label, names)))


def _value(name: str, value: Any) -> Any:
    if name not in ENTRY_FIELDS:
        raise ValueError(f"there is no such field.{suggestion(name, ENTRY_FIELDS)}".rstrip("."))
    if name == "description" and not (value is None or (type(value) is str and len(value) <= LONGEST_DESCRIPTION)):
        raise ValueError(f"give a text of up to {LONGEST_DESCRIPTION:,} characters")
    if name == "retired" and type(value) is not bool:
        raise ValueError("give true or false")
    if name == "label":
        return new_label(value if isinstance(value, str) else "")
    return value if name in ("description", "retired") else _names(value)


def _invalid(cause: str, *where: str | int) -> RefusalError:
    return RefusalError(422, "invalid_catalogue", cause, ["body", *where])


def changes_in(document: JsonObject, if_match: str | None) -> tuple[dict[str, JsonObject], int | None]:
    """Return the fields that a body of PUT /catalogue sets for each label, and the revision that the caller saw."""
    entries, seen = document.get("catalogue"), document.get("revision")
    if if_match not in (None, "*"):
        text = str(if_match).removeprefix("W/").strip('"')
        seen = int(text) if text.isdecimal() and len(text) < 20 else text
    if document.keys() - {"catalogue", "revision", "rows", "unanswered"} or not isinstance(entries, list):
        raise _invalid('Send {"catalogue": [{"label": "billing", "description": "…"}]}, as GET /catalogue gives it.')
    if seen is not None and type(seen) is not int:
        raise _invalid("revision: give the number that GET /catalogue gave.", "revision")
    changes: dict[str, JsonObject] = {}
    for at, entry in enumerate(entries):
        fields = {}
        given = {"label": None} | entry if isinstance(entry, dict) else {"label": entry}
        for name, value in given.items():
            try:
                fields["parents" if name == "parent" else name] = _value(name, value)
            except ValueError as error:
                raise _invalid(f"entry {at}, {quoted(name)}: {error}.", "catalogue", at, name[:200]) from None
        if changes.setdefault(fields.pop("label"), fields) is not fields:
            raise _invalid(f"entry {at}: this label is listed twice.", "catalogue", at, "label")
    return changes, seen


# /feedback and /progress.


async def _answers(exchange: Exchange, instances: Instances) -> list[Answer]:
    """Return what the model predicts for each row, which is stored beside its correction."""
    served = exchange.served

    def answer(part: slice) -> list[Answer]:
        rows = instances.rows[part]
        return answers(served.model, served.id, rows, served.model.score(rows))

    said = []
    for part in slices(len(instances), answered_rows(served.model)):  # so that predictions take their turns
        said += await exchange.pool(len(instances)).run(answer, part)
    return said


async def store_corrections(
    exchange: Exchange, body: bytes, usual_source: str | None, group: str | None = None
) -> tuple[int, Model | None]:
    """Store the corrections in a body. The caller's permission must have been checked already.

    Return their number, and the model whose predictions are stored with them, if there is one.
    """
    client = exchange.feedback
    from jmllc.feedback import catalogue_edits, storing

    model, metrics = exchange.model, exchange.service.metrics
    spec, _ = await input_spec_of(exchange, Body(body, exchange.settings, "", {}))
    model = model if spec is model else None
    key = exchange.raw_headers.get(b"idempotency-key")
    instances = await exchange.pool().run(corrected_instances, body, spec, exchange.settings.max_rows, key)
    rows, checks = instances.per_row["row"], instances.per_row["checked"]
    cells = sum(10 + len(row.features) for row in rows) + sum(len(one.known) for one in checks)
    exchange.hold(instances.size_in_bytes + CELL_BYTES * cells)
    client.writing.check_room(exchange.held)
    source = instances.options.get("source") or exchange.query_params.get("source")
    source = checked_options({"source": source}, FEEDBACK_OPTIONS, "query").get("source") or usual_source
    weak = instances.options.get("weak", False)
    checks = (replace(checked, source=source, weak=weak) for checked in checks)
    said = await _answers(exchange, instances) if model and not weak else [NO_ANSWER] * len(instances)
    corrections = list(map(Correction, rows, checks, said))

    def store(snapshot: "Snapshot") -> storing.Added:
        if exchange.query_params.get("database") not in (None, snapshot.note("identity")):
            raise RefusedError("other_database", "These corrections were made for another database.")
        tags = catalogue_edits.loop_catalogue(snapshot, model)
        offered, options = [*spec.label_names, *tags.live], instances.options
        return storing.add(snapshot, corrections, offered, tags, options["request"], group, options.get("seen"))

    def count(added: storing.Added) -> None:
        tally = AgreementTally()
        for new in added.corrections:
            tally.add(new.checked, new.answer)
        if model:
            metrics.checked(model, tally)
        for accepted, checked in added.random_checks:
            metrics.randomly_checked(accepted, checked)

    added = await client.write(store, len(corrections), exchange.held)
    await exchange.pool(len(instances)).resume(count, added)
    return len(corrections), model


@router.post("/feedback")
@Interface(
    "Stored",
    body=JsonBody(
        "FeedbackRequest",
        FEEDBACK_OPTIONS,
        {"description": "As for /predict. A row with no id is known by its content."},
    ),
)
async def store_feedback(exchange: Exchange) -> Response:
    """Store people's corrections. `labels` gives all of a row's labels, and `known` only answers for those it names.

    A 200 means that all of them are on disk and, unless they are `weak`, out of the queue. After any other outcome,
    the same request can safely be sent again.
    """
    admitted(exchange)
    stored, model = await store_corrections(exchange, await read_body(exchange), source_of_key(exchange))
    return json_response({"stored": stored, "model_version": model and model.version})


@router.delete("/feedback")
@Interface(query={"number": Option("A correction's, as /queue/rows gives it.", type=int, least=1, most=2**62)})
async def take_back_feedback(exchange: Exchange) -> Response:
    """Take back the request that had this `Idempotency-Key`, even before it arrives, or retract one correction."""
    client = admitted(exchange)
    from jmllc.feedback.storing import retract_one, take_back

    number = query_of(exchange).get("number")
    key = exchange.raw_headers.get(b"idempotency-key", b"")
    if bool(key) == bool(number):
        problem = "Send either the request's Idempotency-Key, or the correction's number."
        raise invalid_option(problem, "query", "number")

    def withdraw(snapshot: "Snapshot") -> int:
        return retract_one(snapshot, number) if number else take_back(snapshot, stored_key_of(key))

    return json_response({"withdrawn": await client.write(withdraw, NEWEST)})


@router.get("/feedback")
@Interface("Overruling")
async def feedback_figures(exchange: Exchange) -> Response:
    """Report how often people overruled each version, and how far each source agrees.

    The figures cover the newest 10,000 corrections.
    """
    client = exchange.feedback if exchange.settings.api_keys else admitted(exchange)

    def figures(snapshot: "Snapshot") -> JsonObject:
        position = snapshot.position()
        if client.figures[0] != position:
            client.figures = position, figures_of(list(snapshot.checks(NEWEST)), snapshot.labels())
        return client.figures[1]

    return await respond(exchange, exchange.pools.describing, await client.read(figures, NEWEST))


@router.get("/progress")
@Interface("Progress", query={"precision": PRECISION})
async def loop_progress(exchange: Exchange) -> Response:
    """Report the rows checked, waiting and learned, what the model is expected to apply, and the random checks."""
    client = admitted(exchange)
    from jmllc.loop.progress import progress

    precision = query_of(exchange).get("precision", USUAL_TARGET)
    figures = await client.read(lambda snapshot: progress(snapshot, exchange.model, precision, client.database))
    return json_response(figures)


# GET /catalogue and PUT /catalogue: the tags of a running loop.


def _catalogue(snapshot: "Snapshot", model: Model | None) -> JsonObject:
    from jmllc.feedback.catalogue_edits import Edits, listed_entries

    return {"revision": Edits.of(snapshot).revision, "catalogue": described(listed_entries(snapshot, model))}


def _response(content: JsonObject) -> Response:
    return json_response(content, headers={"ETag": f'"{content["revision"]}"', "Cache-Control": "no-cache"})


@router.get("/catalogue")
@Interface(
    "Catalogue",
    query={"counts": Option("Add how many checked `rows` have each label, and how many are `unanswered`.", type=bool)},
)
async def read_catalogue(exchange: Exchange) -> Response:
    """List every label, including the edits that the model has not learned yet."""
    client = admitted(exchange)
    from jmllc.feedback.catalogue_edits import rows_by_label

    with_counts = query_of(exchange).get("counts", False)

    def read(snapshot: "Snapshot") -> JsonObject:
        counts = rows_by_label(snapshot, exchange.model) if with_counts else {}
        return _catalogue(snapshot, exchange.model) | counts

    return _response(await client.read(read, SEARCHED_ROWS if with_counts else 0))


@router.put("/catalogue")
@Interface("Catalogue", body="Catalogue")
async def edit_catalogue(exchange: Exchange) -> Response:
    """Add or change the labels that are sent. Other labels, and fields that are left out, stay as they are.

    With the `revision` that was read, in the body or as `If-Match`, changing what someone has changed since is refused.
    """
    client = admitted(exchange)
    from jmllc.feedback.catalogue_edits import edit

    document = await json_object(exchange)
    changes, seen = await exchange.pool().run(changes_in, document, exchange.headers.get("if-match"))

    def store(snapshot: "Snapshot") -> JsonObject:
        edit(snapshot, exchange.model, changes, seen)
        return _catalogue(snapshot, exchange.model)

    return _response(await client.write(store, len(changes)))
