"""The routes /feedback, /progress and /catalogue."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from jmllc.errors import quoted, suggestion
from jmllc.feedback.agreement import AgreementTally, figures_of
from jmllc.feedback.corrections import NO_ANSWER, Answer, CheckedLabels, Correction, RefusedError, RequestKey, new_label
from jmllc.feedback.stored_rows import answers, stored_row
from jmllc.model.decisions import USUAL_TARGET
from jmllc.model.predictor import Model
from jmllc.model.records import InputSpec
from jmllc.model.schema import MOST_LABELS, digest
from jmllc.options import Option
from jmllc.server import documents
from jmllc.server.access import (
    SEARCHED_ROWS,
    admitted,
    body_of_rows,
    client_of,
    input_spec_of,
    json_object,
    source_of_key,
)
from jmllc.server.exchange import Exchange, exchange_of, json_pieces, respond, scored_parts
from jmllc.server.inspection import described
from jmllc.server.instances import Instances, checked_options, from_document
from jmllc.server.json_bodies import parse_json
from jmllc.server.openapi import Interface, JsonBody, query_of
from jmllc.server.request_options import FEEDBACK_OPTIONS, PRECISION
from jmllc.server.responses import RefusalError, json_response
from jmllc.server.uploads import Body

if TYPE_CHECKING:
    from jmllc.feedback.database import Snapshot

CELL_BYTES = 100  # that Python takes for an entry of a dict
NEWEST = 10_000  # how many corrections GET /feedback counts

LONGEST_DESCRIPTION = 2000
ENTRY_FIELDS = ("label", "description", "parents", "parent", "was", "retired")

router = APIRouter(tags=["feedback"])


# The body of POST /feedback: rows as /predict takes them, and the checked labels of each.


class _Names:
    """Normalises the label names of a request.

    The model's own labels pass unchanged. Others are checked, and counted before they can fill the memory.
    """

    def __init__(self, model: InputSpec) -> None:
        self.catalogue = model.reading.catalogue
        self.spellings = {name: name for name in model.label_names}
        self.all = set(model.label_names)

    def of(self, text: str, where: list[str | int]) -> str:
        if text not in self.spellings:
            try:
                self.spellings[text] = new_label(text)
            except ValueError as error:
                raise RefusalError(422, "invalid_label", f"row {where[-1]}: {error}", where) from None
            self.all.add(self.spellings[text])
            if len(self.all) > MOST_LABELS:
                raise RefusalError(422, "too_many_labels", f"A model may have at most {MOST_LABELS:,} labels.", where)
        return self.spellings[text]


def _checked_labels(entry: list[str] | dict[str, bool], names: _Names, where: list[str | int]) -> CheckedLabels:
    known: dict[str, bool] = {}
    for text, true in entry.items() if isinstance(entry, dict) else ((text, True) for text in entry):
        # A client that still sends an old name is not overruling the model.
        now = names.catalogue.current(text) if true else ()
        if known.setdefault(names.of(now[0] if len(now) == 1 else text, where), true) != true:
            raise RefusalError(422, "invalid_label", f"row {where[-1]}: one label is both true and false", where)
    return CheckedLabels(dict(sorted(known.items())), whole=isinstance(entry, list))


def stored_key_of(idempotency_key: bytes) -> str:
    """Return the digest under which a request's Idempotency-Key is stored."""
    return digest(idempotency_key.hex())


def _request_key(given: bytes, body: bytes, document: dict[str, Any]) -> RequestKey:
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
        raise RefusalError(422, "invalid_option", problem, ["body", "labels"])
    [(field, entries)] = instances.per_row.items()
    names = _Names(model)
    instances.options["request"] = request
    instances.per_row = {
        "checked": [_checked_labels(entry, names, ["body", field, at]) for at, entry in enumerate(entries)],
        "row": [stored_row(model, record) for record in records or ()],
    }
    return instances


def size_in_memory(instances: Instances) -> int:
    """Estimate the bytes that `corrected_instances` has put in `per_row`."""
    rows, checks = instances.per_row["row"], instances.per_row["checked"]
    return CELL_BYTES * (sum(10 + len(row.features) for row in rows) + sum(len(one.known) for one in checks))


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


def changes_in(document: dict[str, Any], if_match: str | None) -> tuple[dict[str, dict[str, Any]], int | None]:
    """Return the fields that a body of PUT /catalogue sets for each label, and the revision that the caller saw."""
    entries, seen = document.get("catalogue"), document.get("revision")
    if if_match not in (None, "*"):
        text = str(if_match).removeprefix("W/").strip('"')
        seen = int(text) if text.isdecimal() and len(text) < 20 else text
    if document.keys() - {"catalogue", "revision", "rows", "unanswered"} or not isinstance(entries, list):
        raise _invalid('Send {"catalogue": [{"label": "billing", "description": "…"}]}, as GET /catalogue gives it.')
    if seen is not None and type(seen) is not int:
        raise _invalid("revision: give the number that GET /catalogue gave.", "revision")
    changes: dict[str, dict[str, Any]] = {}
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


def _answers_in_parts(exchange: Exchange, instances: Instances) -> Iterator[list[Answer]]:
    for part, scores in scored_parts(exchange, instances):
        yield answers(exchange.served.model, exchange.served.id, part.rows, scores)


async def _answers(exchange: Exchange, instances: Instances) -> list[Answer]:
    """Return what the model predicts for each row, which is stored beside its correction."""
    pool = exchange.pool(len(instances))
    parts = _answers_in_parts(exchange, instances)
    said: list[Answer] = []
    while len(said) < len(instances):  # a part at a time, so that predictions take their turns
        said += await pool.run(next, parts)
    return said


async def store_corrections(
    request: Request, body: Body, usual_source: str | None, group: str | None = None
) -> tuple[int, Model | None]:
    """Store the corrections in a body. The caller's permission must have been checked already.

    Return their number, and the model whose predictions are stored with them, if there is one.
    """
    exchange = exchange_of(request)
    client = client_of(exchange)
    from jmllc.feedback import catalogue_edits, storing

    model, metrics = exchange.model, exchange.service.metrics
    spec, _ = await input_spec_of(exchange, replace(body, content_type=""))
    model = model if spec is model else None
    most_rows = exchange.service.settings.max_rows
    key = exchange.headers.get(b"idempotency-key")
    instances = await exchange.pool().run(corrected_instances, body.content, spec, most_rows, key)
    exchange.hold(instances.size_in_bytes + size_in_memory(instances))
    client.writing.check_room(exchange.held)
    source = instances.options.get("source") or request.query_params.get("source")
    source = checked_options({"source": source}, FEEDBACK_OPTIONS, "query").get("source") or usual_source
    weak = instances.options.get("weak", False)
    checks = (replace(checked, source=source, weak=weak) for checked in instances.per_row["checked"])
    said = await _answers(exchange, instances) if model and not weak else [NO_ANSWER] * len(instances)
    corrections = list(map(Correction, instances.per_row["row"], checks, said))

    def store(snapshot: "Snapshot") -> storing.Added:
        if request.query_params.get("database") not in (None, snapshot.note("identity")):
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
    documents.Stored,
    body=JsonBody(
        "FeedbackRequest",
        FEEDBACK_OPTIONS,
        {"description": "As for /predict. A row with no id is known by its content."},
    ),
)
async def store_feedback(request: Request) -> Response:
    """Store people's corrections. `labels` gives all of a row's labels, and `known` only answers for those it names.

    A 200 means that all of them are on disk and, unless they are `weak`, out of the queue. After any other outcome,
    the same request can safely be sent again.
    """
    exchange, _ = admitted(request)
    stored, model = await store_corrections(request, await body_of_rows(request, {}), source_of_key(exchange))
    return json_response({"stored": stored, "model_version": model and model.version})


@router.delete("/feedback")
@Interface(query={"number": Option("A correction's, as /queue/rows gives it.", type=int, least=1, most=2**62)})
async def take_back_feedback(request: Request) -> Response:
    """Take back the request that had this `Idempotency-Key`, even before it arrives, or retract one correction."""
    exchange, client = admitted(request)
    from jmllc.feedback.storing import retract_one, take_back

    number = query_of(request).get("number")
    key = exchange.headers.get(b"idempotency-key", b"")
    if bool(key) == bool(number):
        problem = "Send either the request's Idempotency-Key, or the correction's number."
        raise RefusalError(422, "invalid_option", problem, ["query", "number"])

    def withdraw(snapshot: "Snapshot") -> int:
        return retract_one(snapshot, number) if number else take_back(snapshot, stored_key_of(key))

    return json_response({"withdrawn": await client.write(withdraw, NEWEST)})


@router.get("/feedback")
@Interface(documents.Overruling)
async def feedback_figures(request: Request) -> Response:
    """Report how often people overruled each version, and how far each source agrees.

    The figures cover the newest 10,000 corrections.
    """
    exchange = exchange_of(request)
    client = client_of(exchange) if exchange.service.settings.api_keys else admitted(request)[1]

    def figures(snapshot: "Snapshot") -> dict[str, Any]:
        position = snapshot.position()
        if client.figures[0] != position:
            client.figures = position, figures_of(list(snapshot.checks(NEWEST)), snapshot.labels())
        return client.figures[1]

    return await respond(exchange, exchange.service.pools.describing, json_pieces(await client.read(figures, NEWEST)))


@router.get("/progress")
@Interface(documents.Progress, query={"precision": PRECISION})
async def loop_progress(request: Request) -> Response:
    """Report the rows checked, waiting and learned, what the model is expected to apply, and the random checks."""
    exchange, client = admitted(request)
    from jmllc.loop.progress import progress

    precision = query_of(request).get("precision", USUAL_TARGET)
    figures = await client.read(lambda snapshot: progress(snapshot, exchange.model, precision, client.database))
    return json_response(figures)


# GET /catalogue and PUT /catalogue: the tags of a running loop.


def _catalogue(snapshot: "Snapshot", model: Model | None) -> dict[str, Any]:
    from jmllc.feedback.catalogue_edits import Edits, listed_entries

    return {"revision": Edits.of(snapshot).revision, "catalogue": described(listed_entries(snapshot, model))}


def _response(content: dict[str, Any]) -> Response:
    return json_response(content, headers={"ETag": f'"{content["revision"]}"', "Cache-Control": "no-cache"})


@router.get("/catalogue")
@Interface(
    documents.Catalogue,
    query={"counts": Option("Add how many checked `rows` have each label, and how many are `unanswered`.", type=bool)},
)
async def read_catalogue(request: Request) -> Response:
    """List every label, including the edits that the model has not learned yet."""
    exchange, client = admitted(request)
    from jmllc.feedback.catalogue_edits import rows_by_label

    with_counts = query_of(request).get("counts", False)

    def read(snapshot: "Snapshot") -> dict[str, Any]:
        counts = rows_by_label(snapshot, exchange.model) if with_counts else {}
        return _catalogue(snapshot, exchange.model) | counts

    return _response(await client.read(read, SEARCHED_ROWS if with_counts else 0))


@router.put("/catalogue")
@Interface(documents.Catalogue, body=documents.Catalogue)
async def edit_catalogue(request: Request) -> Response:
    """Add or change the labels that are sent. Other labels, and fields that are left out, stay as they are.

    With the `revision` that was read, in the body or as `If-Match`, changing what someone has changed since is refused.
    """
    exchange, client = admitted(request)
    from jmllc.feedback.catalogue_edits import edit

    document = await json_object(request)
    changes, seen = await exchange.pool().run(changes_in, document, request.headers.get("if-match"))

    def store(snapshot: "Snapshot") -> dict[str, Any]:
        edit(snapshot, exchange.model, changes, seen)
        return _catalogue(snapshot, exchange.model)

    return _response(await client.write(store, len(changes)))
