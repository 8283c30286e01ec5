"""The queue's rows as one file, with people's tags where there are some and the model's elsewhere."""

import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

import orjson

from jmllc.data.own_files import DOWNLOAD_FIELDS
from jmllc.feedback import queue
from jmllc.feedback.corrections import Correction, Labels, LatestLabels
from jmllc.feedback.database import Snapshot
from jmllc.feedback.queue import Queued
from jmllc.feedback.rows import Sheet, readable
from jmllc.feedback.suggestions import UNTAGGED, renamed
from jmllc.model.catalogue import Catalogue
from jmllc.model.choice import Choice
from jmllc.model.csv_output import CsvWriter
from jmllc.model.model import Model
from jmllc.model.results import GUESSED, NONE, UNANSWERED, OutputFormat, Piece, Record, ResultColumns


def _with_checked(record: Record, latest: LatestLabels, labels: list[str], since: Mapping[str, int]) -> Record:
    """Put people's answers in place of the model's. A row with answers for only some labels needs review."""
    if not (latest.known or latest.whole_at):
        own = {field: record[field] for field in ("labels", "accepted", "needs_review")}
        return own | {"checked": False, GUESSED: record["labels"] or NONE, UNANSWERED: None}
    unanswered = [name for name in labels if latest.truth(name, since) is None]
    both = {field: [*latest.true, *filter(unanswered.__contains__, record[field])] for field in ("labels", "accepted")}
    guessed = (both["labels"] or NONE) if unanswered else None
    return both | {
        "needs_review": bool(unanswered),
        "checked": not unanswered,
        GUESSED: guessed,
        UNANSWERED: unanswered or None,
    }


def page(snapshot: Snapshot, after: int, count: int) -> tuple[list[Queued], list[list[Correction]]]:
    lines = queue.page(snapshot, after, count)
    return lines, snapshot.histories([(line.key, line.content_key) for line in lines])


def tagged(
    lines: list[Queued],
    histories: list[list[Correction]],
    model: Model | None,
    choice: Choice,
    catalogue: Catalogue,
    met: Labels,
) -> list[Record]:
    """Return the download's fields for each line. `met` are the database's labels, under the catalogue's names."""
    said, labels = {}, catalogue.applied([*(model.label_names if model else ()), *catalogue.live, *met.brought])
    if model and (found := readable(model.schema, (line.row for line in lines)))[0]:
        said = dict(zip(found[0], model.predictions(model.decide(model.score(found[1]), choice)), strict=True))
    return [
        _with_checked(
            renamed(said.get(at, UNTAGGED), catalogue), LatestLabels.of(history, catalogue), labels, met.since
        )
        for at, history in enumerate(histories)
    ]


def _moment(cell: Any) -> Any:
    """The way back from JSON."""
    if isinstance(cell, str):
        with suppress(ValueError):
            moment = (datetime if "T" in cell else time if ":" in cell else date).fromisoformat(cell)
            return moment if moment.isoformat() == cell else cell
    return cell


def written(sheet: Sheet, format: OutputFormat, parts: Iterable[tuple[list[Queued], list[Record]]]) -> Iterator[bytes]:
    columns = ResultColumns([], DOWNLOAD_FIELDS, False, list(sheet.headers.values()))
    moments = set(sheet.moments if format == "xlsx" else ())

    def own(line: Queued) -> list[Any]:
        return [_moment(line.cells.get(key)) if key in moments else line.cells.get(key) for key in sheet.headers]

    pieces = (Piece(records, list(map(own, lines))) for lines, records in parts)
    if format == "xlsx":
        from jmllc.data.results.workbook import write_workbook

        write_workbook(file := io.BytesIO(), columns, pieces)
        yield file.getvalue()
    elif format == "csv":
        writer = CsvWriter(columns, sheet.style)
        yield writer.header()
        yield from map(writer.lines, pieces)
    else:
        yield from (orjson.dumps(row) + b"\n" for piece in pieces for row in columns.objects(piece))
