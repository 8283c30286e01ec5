"""The queue's rows as one file, with people's tags where there are some and the model's elsewhere."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

import orjson

from jmllc.feedback import queue
from jmllc.feedback.corrections import Correction, LatestLabels
from jmllc.feedback.database import Snapshot
from jmllc.feedback.queue import Queued
from jmllc.feedback.rows import Sheet, readable
from jmllc.feedback.suggestions import UNTAGGED, renamed
from jmllc.model.catalogue import Catalogue
from jmllc.model.choice import Choice
from jmllc.model.csv_output import CsvWriter
from jmllc.model.model import Model
from jmllc.model.results import OutputFormat, Piece, Record, ResultColumns

ADDED_COLUMNS = ("labels", "accepted", "needs_review", "checked")


def _with_checked(record: Record, latest: LatestLabels, labels: list[str]) -> Record:
    def is_open(name: str) -> bool:
        return latest.known.get(name, False if latest.whole_at else None) is None

    is_whole = bool(latest.known or latest.whole_at) and not any(map(is_open, labels))
    both = {field: [*latest.true, *filter(is_open, record[field])] for field in ("labels", "accepted")}
    return both | {"needs_review": record["needs_review"] and not is_whole, "checked": is_whole}


def page(snapshot: Snapshot, after: int, count: int) -> tuple[list[Queued], list[list[Correction]]]:
    lines = queue.page(snapshot, after, count)
    return lines, snapshot.histories([(line.key, line.content_key) for line in lines])


def tagged(
    lines: list[Queued], histories: list[list[Correction]], model: Model | None, choice: Choice, catalogue: Catalogue
) -> list[Record]:
    said, labels = {}, catalogue.applied([*(model.label_names if model else ()), *catalogue.live])
    if model and (found := readable(model.schema, (line.row for line in lines)))[0]:
        said = dict(zip(found[0], model.predictions(model.decide(model.score(found[1]), choice)), strict=True))
    return [
        _with_checked(renamed(said.get(at, UNTAGGED), catalogue), LatestLabels.of(history, catalogue), labels)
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
    columns = ResultColumns([], ADDED_COLUMNS, False, list(sheet.headers.values()))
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
