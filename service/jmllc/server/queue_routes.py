"""The routes under /queue, which holds the rows for people to check."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

from starlette.responses import Response

from jmllc.commands import BY_HELP
from jmllc.errors import InputError, quoted, suggestion, use, without_repeats
from jmllc.feedback.corrections import Correction, Labels, RefusedError, new_label
from jmllc.feedback.stored_rows import Sheet
from jmllc.model.catalogue import Catalogue
from jmllc.model.cells import names_in
from jmllc.model.decisions import USUAL_TARGET, Choice
from jmllc.model.predictor import Model
from jmllc.model.records import Layout
from jmllc.model.results import OutputFormat, Record
from jmllc.options import Option
from jmllc.server.access import SEARCHED_ROWS, admitted, body_of_rows, input_spec_of
from jmllc.server.batching import ANSWER_CELLS
from jmllc.server.exchange import Exchange, respond
from jmllc.server.feedback_client import FeedbackClient
from jmllc.server.inspection import about_files
from jmllc.server.openapi import Interface, JsonBody, options_of, query_of, router_for
from jmllc.server.request_options import KEYS, PRECISION, UPLOAD_OPTIONS
from jmllc.server.responses import (
    CSV,
    HTTP,
    UPLOAD,
    XLSX,
    JsonObject,
    RefusalError,
    invalid_option,
    json_response,
    refusing,
)

if TYPE_CHECKING:
    from jmllc.feedback.database import Snapshot
    from jmllc.feedback.queue import Queued, State
    from jmllc.loop.intake import Intake, Taken

router = router_for("queue")

JSON_LINES = "application/x-ndjson"
FORMATS: dict[str, OutputFormat] = {CSV: "csv", XLSX: "xlsx", JSON_LINES: "jsonl"}
KEYS_BODY = JsonBody("KeysRequest", {"keys": KEYS})
USUALLY_LISTED = 50
PAUSE_SECONDS = 0.05  # between the parts of a large upload, for the writers of other processes
EXPORTED_AT_A_TIME = 500
WORKBOOK_EXPORT_CELLS = 2_000_000
CAN_ENCODE = find_spec("onnxruntime") is not None


@router.get("/queue")
@Interface("QueueDescription")
async def describe_queue(exchange: Exchange) -> Response:
    """Report which database holds the queue, and how its rows are read."""
    client = admitted(exchange)
    from jmllc.feedback import queue

    def outline(snapshot: "Snapshot") -> JsonObject:
        spec = queue.expected(snapshot, exchange.model)
        identity, *position = snapshot.position()
        schema, sheet = spec and spec.schema, queue.sheet_of(snapshot)
        has_encoder = exchange.model and exchange.model.encoder.sentences
        return {
            "database": identity,
            "changes": sum(position),
            "provisional": queue.is_open(snapshot, exchange.model),
            "columns": list(sheet.headers),
            "files": sheet.names,
            "weak_columns": names_in(sheet.weak_labels),
            "lease_seconds": exchange.settings.lease_seconds,
            "texts": schema and [feature.name for feature in schema.textual if feature.type == "text"],
            "id_column": schema and schema.id_column,
            "encoder": {"wanted": snapshot.note("encoder", False), "used": bool(has_encoder), "installed": CAN_ENCODE},
        }

    return json_response(await client.read(outline) | about_files(exchange.settings))


@router.put("/queue/trainer")
@Interface(
    body=JsonBody(
        "TrainerRequest", {"encoder": Option("Whether it reads texts with a sentence encoder too.", type=bool)}
    )
)
async def instruct_trainer(exchange: Exchange) -> Response:
    """Ask `jmllc learn` to use a sentence encoder. A model that has one keeps it."""
    client = admitted(exchange)
    wanted = bool((await options_of(exchange)).get("encoder"))

    def store(snapshot: "Snapshot") -> None:
        snapshot.count_up("revision", wanted != snapshot.note("encoder", False))
        snapshot.set_note("encoder", wanted)

    await client.write(store)
    return json_response({"encoder": wanted})


@router.post("/queue")
@Interface(
    "Queued",
    query=UPLOAD_OPTIONS,
    body=JsonBody("QueueRequest", rows={"description": "As for /predict, with any other columns of their own."}),
    also_takes=(CSV, XLSX),
)
async def add_rows(exchange: Exchange) -> Response:
    """Add rows: JSON as for /predict, with any other columns too, or a table. A row that is there already stays once.

    A table's tags count as checked if `labels` names their columns, and as weak if `weak_labels` does.
    """
    client = admitted(exchange)
    from jmllc.feedback import queue

    body = await body_of_rows(exchange, query_of(exchange))
    if body.options and not body.is_table:
        name = next(iter(body.options))
        raise invalid_option(f"{name} is for a table. Send one as {CSV}.", "query", name)
    model, limit, replaces = exchange.model, exchange.settings.queue_limit, body.options.get("replace", False)
    pool = exchange.pools.large if body.is_table else exchange.pool()
    starts_over = replaces and await client.read(partial(queue.is_open, model=model))
    spec, notes = await (pool.run(body.guessed_layout) if starts_over else input_spec_of(exchange, body))
    intake = await pool.run(body.intake, spec, {})
    exchange.hold(4 * exchange.body_bytes)
    if intake.guesses_ids or intake.shown is not None:
        intake = await client.read(partial(intake.for_database, replaces=replaces), len(intake.lines))
    notes = without_repeats([*notes, *intake.notes])
    if body.options.get("dry_run"):
        preview = await pool.resume(intake.preview) | {"warnings": list(map(UPLOAD.plain, notes))}
        return json_response({"queued": 0, "preview": preview})

    def store(part: "Intake", snapshot: "Snapshot") -> "Taken":
        if replaces:
            queue.clear(snapshot)
        if starts_over and isinstance(spec, Layout):
            snapshot.set_note("layout", asdict(spec))
        return part.store(snapshot, model, limit)

    queued = checked = 0
    parts = [intake] if replaces else await client.read(partial(intake.in_parts, limit=limit), len(intake.lines))
    for part in parts:
        taken = await client.write(partial(store, part), len([*part.lines, *part.tags, *part.weak]), exchange.held)
        queued, checked, notes = queued + taken.queued, checked + taken.checked, notes + taken.notes
        if part is not parts[-1]:
            await asyncio.sleep(PAUSE_SECONDS)
    more = {"checked": checked, "warnings": UPLOAD.sentences(notes)}
    return json_response({"queued": queued, **{name: value for name, value in more.items() if value}})


@router.delete("/queue")
async def empty_queue(exchange: Exchange) -> Response:
    """Remove every row from the queue, and so from its export. Their corrections stay."""
    client = admitted(exchange)
    from jmllc.feedback import queue

    return json_response({"removed": await client.write(queue.clear, SEARCHED_ROWS)})


def _label(given: Any) -> str:
    return new_label(given if isinstance(given, str) else "")


@router.post("/queue/next")
@Interface(
    "NextRows",
    body=JsonBody(
        "NextRequest",
        {
            "precision": PRECISION,
            "rows": Option("How many to take; 1 by default.", type=int, least=1, most=500),
            "random": Option("Hand out only random rows, which narrow the counts' intervals.", type=bool),
            "label": Option(
                "Give the checked rows that have no answer for this label, the likeliest first.", type=str, parse=_label
            ),
        },
    ),
)
async def next_rows(exchange: Exchange) -> Response:
    """Take the rows that teach most, with the current suggestions. Nobody else gets them for some minutes.

    Answer each by sending its `instance` to /feedback. The rows for a `label` are not leased, and are answered with
    `known`.
    """
    client = admitted(exchange)
    from jmllc.feedback import queue
    from jmllc.feedback.catalogue_edits import loop_catalogue, loop_labels
    from jmllc.loop.progress import suggested

    options = await options_of(exchange)
    model = exchange.model
    count = options.get("rows", 1)
    seconds = exchange.settings.lease_seconds

    label = options.get("label")

    def take(snapshot: "Snapshot") -> tuple[list["Queued"], Catalogue, list[str], bool]:
        catalogue = loop_catalogue(snapshot, model)
        labels, fits = loop_labels(snapshot, model, catalogue), queue.expected(snapshot, model) is model
        if not label:
            lines = queue.lease(snapshot, count, seconds, options.get("random", False))
        elif label in labels:
            lines = queue.unanswered(snapshot, model if fits else None, catalogue, label, count)
        else:
            raise RefusedError("unknown_label", f"There is no label {quoted(label)}.{suggestion(label, labels)}")
        return queue.with_weak_labels(snapshot, lines), catalogue, labels, fits

    lines, catalogue, labels, fits = await (client.read(take, SEARCHED_ROWS) if label else client.write(take, count))
    model = model if fits else None
    exchange.hold(100 * len(lines) * len(labels))
    pool = exchange.pool(len(lines))
    precision = options.get("precision", USUAL_TARGET)
    rows, changes = await pool.resume(suggested, lines, model, precision, catalogue)
    if changes and not label:
        await client.write(lambda snapshot: queue.amend(snapshot, changes))
    answer = {"model_version": model and model.version, "label_names": model.label_names if model else []}
    return await respond(exchange, pool, answer | {"offered": labels, "rows": iter(rows)})


async def _on_keys(exchange: Exchange, change: Callable[["Snapshot", list[str]], Any]) -> Any:
    client = admitted(exchange)
    keys = (await options_of(exchange)).get("keys")
    if not keys:
        raise invalid_option('Name the rows as {"keys": [key, ...]}.', "body", "keys")
    return await client.write(lambda snapshot: change(snapshot, keys))


async def _set_aside(exchange: Exchange, state: "State") -> int:
    from jmllc.feedback import queue

    return int(await _on_keys(exchange, partial(queue.set_aside, state=state)))


@router.post("/queue/renew")
@Interface(body=KEYS_BODY)
async def renew_rows(exchange: Exchange) -> Response:
    """Keep these rows for the length of another lease. `checked` names those that have been answered meanwhile."""
    from jmllc.feedback import queue

    seconds = exchange.settings.lease_seconds
    return json_response({"checked": await _on_keys(exchange, partial(queue.renew, seconds=seconds))})


@router.post("/queue/skip")
@Interface(body=KEYS_BODY)
async def skip_rows(exchange: Exchange) -> Response:
    """Skip these rows, so that they are not handed out again. The model tags them in the export."""
    return json_response({"skipped": await _set_aside(exchange, "skipped")})


@router.post("/queue/release")
@Interface(body=KEYS_BODY)
async def release_rows(exchange: Exchange) -> Response:
    """Put rows that were taken or skipped back among the waiting rows at once."""
    return json_response({"released": await _set_aside(exchange, "waiting")})


@router.get("/queue/rows")
@Interface(
    "ListedRows",
    query={
        "state": Option("Which rows; checked by default.", type=Literal["checked", "waiting", "skipped"]),
        "search": Option("Words that a row must all have, in its cells or its labels.", type=str),
        "label": Option("A label that a checked row must have.", type=str),
        "offset": Option("How many to pass over.", type=int, least=0),
        "limit": Option(f"How many to give; {USUALLY_LISTED} by default.", type=int, least=1, most=1000),
    },
)
async def list_rows(exchange: Exchange) -> Response:
    """List the checked rows, latest first, or the waiting or skipped rows.

    To change a row's labels, send it to /feedback again.
    """
    client = admitted(exchange)
    from jmllc.feedback.catalogue_edits import loop_catalogue
    from jmllc.feedback.queue import matching

    options = query_of(exchange)
    start, count = options.get("offset", 0), options.get("limit", USUALLY_LISTED)

    def find(snapshot: "Snapshot") -> list[JsonObject]:
        catalogue = loop_catalogue(snapshot, exchange.model)
        state = options.get("state", "checked")
        found = matching(snapshot, catalogue, state, options.get("search"), options.get("label"))
        return list(islice(found, start, start + count + 1))

    rows = await client.read(find, SEARCHED_ROWS)
    answer = {"rows": iter(rows[:count]), "more": len(rows) > count}
    return await respond(exchange, exchange.pools.describing, answer)


def _pages(
    client: FeedbackClient, model: Model | None, loop: asyncio.AbstractEventLoop
) -> Iterator[tuple[list["Queued"], list[list[Correction]]]]:
    """Yield all the queue's rows in pages, with their corrections. Iterate on a worker pool.

    Each page has a short transaction of its own, so that no writer waits for a slow client.
    """
    from jmllc.loop import download

    count = min(EXPORTED_AT_A_TIME, 16 * ANSWER_CELLS // (len(model.label_names) if model else 1))
    after = 0
    while True:
        reading = client.read(partial(download.page, after=after, count=count), count)
        lines, histories = asyncio.run_coroutine_threadsafe(reading, loop).result()
        if not lines:
            return
        yield lines, histories
        after = lines[-1].place


@router.get("/queue/counts")
@Interface("Counts", query={"by": Option(BY_HELP, type=str)})
async def count_labels(exchange: Exchange) -> Response:
    """Estimate how many of the queue's rows have each label, with 95% intervals. Checked rows count as they are."""
    client = admitted(exchange)
    from jmllc.feedback import queue
    from jmllc.judge.counts import Counts, Grouping, count_page

    by = query_of(exchange).get("by")
    grouping = Grouping.of(by) if by else None
    model = exchange.served.model
    loop = asyncio.get_running_loop()

    sheet, stored_labels = await client.read(lambda snapshot: (queue.sheet_of(snapshot), snapshot.labels()))

    def report() -> JsonObject:
        if grouping and grouping.column not in sheet.headers:
            name = grouping.column
            raise InputError(f"The queue has no column {quoted(name)}.{suggestion(name, sheet.headers)}")
        counts = Counts(model)
        for lines, histories in _pages(client, model, loop):
            count_page(counts, grouping, lines, histories, stored_labels)
        return counts.report() | {"warnings": HTTP.sentences(counts.warnings())}

    pool = exchange.pools.exporting
    with refusing(422, "invalid_option", ["query", "by"]):
        answer = await pool.run(report)
    return await respond(exchange, pool, answer | {"counts": iter(answer["counts"])})


@router.get("/queue/export")
@Interface(None, query={"precision": PRECISION}, also_gives=tuple(FORMATS))
async def export_rows(exchange: Exchange) -> Response:
    """Download every row of the queue with its tags.

    A row has its own columns, then `labels`, `accepted`, `needs_review`, `checked` and two columns for reading the file
    back. It is written as the first file was, unless `Accept` asks for CSV, a workbook or JSON Lines, or a workbook
    cannot hold it.
    """
    client = admitted(exchange)
    from jmllc.feedback import queue
    from jmllc.feedback.catalogue_edits import loop_catalogue, loop_labels
    from jmllc.loop import download

    precision = query_of(exchange).get("precision", USUAL_TARGET)
    model = exchange.model
    choice = Choice(precision=precision)
    loop = asyncio.get_running_loop()
    if model:
        model.check(choice)

    def outline(snapshot: "Snapshot") -> tuple[Sheet, Catalogue, Labels, int]:
        catalogue = loop_catalogue(snapshot, model)
        sheet = queue.sheet_of(snapshot).with_room_for(loop_labels(snapshot, model, catalogue))
        return sheet, catalogue, snapshot.labels().by(catalogue), queue.counts(snapshot).total()

    sheet, catalogue, stored_labels, total = await client.read(outline)
    asked = FORMATS.get(exchange.preferred_type)

    def parts() -> Iterator[tuple[list["Queued"], list[Record]]]:
        for lines, histories in _pages(client, model, loop):
            yield lines, download.tagged(lines, histories, model, choice, catalogue, stored_labels)

    async def written_as(format: OutputFormat) -> Response:
        if format == "xlsx" and total * len(sheet.headers) > WORKBOOK_EXPORT_CELLS:
            raise InputError(f"A workbook may have at most {WORKBOOK_EXPORT_CELLS:,} cells.", use(output_format="csv"))
        media_type = {"xlsx": XLSX, "jsonl": JSON_LINES}.get(format, sheet.style.media_type)
        headers = {"Content-Disposition": f'attachment; filename="tagged.{format}"', "Cache-Control": "no-store"}
        pieces = download.written(sheet, format, parts())
        return await respond(exchange, exchange.pools.exporting, pieces, media_type, headers)

    format = asked or sheet.format or "csv"
    if format != "xlsx":
        return await written_as(format)
    try:
        return await written_as(format)
    except InputError as error:
        if asked:
            raise RefusalError(413, "workbook_too_large", error.problem, ()) from None
    return await written_as("csv")
