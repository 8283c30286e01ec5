"""Write the corrections and the queue's rows as files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time
from math import inf
from typing import Any

import orjson

from jmllc.data.read_options import DOWNLOAD_FIELDS
from jmllc.errors import InputError, listed
from jmllc.feedback import queue
from jmllc.feedback.corrections import Correction, Labels, LatestLabels, histories_by_row, last_learned
from jmllc.feedback.database import Snapshot
from jmllc.feedback.queue import Queued
from jmllc.feedback.stored_rows import Sheet
from jmllc.loop.progress import UNTAGGED, renamed
from jmllc.model.catalogue import Catalogue
from jmllc.model.decisions import Choice
from jmllc.model.predictor import Model
from jmllc.model.results import (
    GUESSED,
    NONE,
    UNANSWERED,
    OutputFormat,
    Piece,
    Record,
    ResultColumns,
    as_records,
    csv_text,
)

# Export the corrections.


def history_lines(corrections: Iterable[Correction]) -> Iterator[bytes]:
    """Yield a line of JSON for each correction, with `labels` or `known` as it was sent."""
    for correction in corrections:
        row, checked, answer = correction.row, correction.checked, correction.answer
        record = {
            "time": correction.time,
            "id": row.id,
            "key": row.key,
            "row": row.instance,
            **({"labels": list(checked.known)} if checked.whole else {"known": checked.known}),
            **({"unasked": checked.unasked} if checked.unasked else {}),
            **({"weak": True} if checked.weak else {}),
            "source": checked.source,
            "model_version": answer.model_version,
            "model_id": answer.model_id,
            "model_said": {"labels": answer.labels, "accepted": answer.accepted},
        }
        yield orjson.dumps(record) + b"\n"


def latest_table(corrections: Sequence[Correction], labels: Labels, catalogue: Catalogue) -> Iterator[bytes]:
    """Yield CSV with a line for each row, and each label's latest value as 1, 0, or blank if nobody checked it.

    Labels have the catalogue's current names. Retired ones stay, since their answers are people's work too.
    """
    catalogue = replace(
        catalogue, entries={name: replace(one, retired=False) for name, one in catalogue.entries.items()}
    )
    histories = histories_by_row(corrections)
    labels = labels.by(catalogue)
    rows = [next((one.row for one in own[::-1] if one.row.id is not None), own[-1].row) for own in histories]
    columns = list(dict.fromkeys(name for row in rows for name in row.instance))
    names = sorted(labels.since)
    if clashing := sorted(set(columns).intersection(names)):
        raise InputError(f"labels and columns share the names {listed(clashing)}. Export as JSON Lines.")
    if rows:
        yield csv_text([columns + names]).encode()
    for row, history in zip(rows, histories, strict=True):
        cells = row.instance
        latest = LatestLabels.of(history, catalogue)
        truths = (latest.truth(name, labels.since) for name in names)
        values = (cells.get(name, 0 if row.sparse else None) for name in columns)
        spelt = (orjson.dumps(value).decode() if isinstance(value, list | bool) else value for value in values)
        yield csv_text([[*spelt, *(None if true is None else int(true) for true in truths)]]).encode()


# Export the queue's rows as one file, with people's tags where there are some and the model's elsewhere.


def _with_checked(record: Record, latest: LatestLabels | None, labels: list[str], since: Mapping[str, int]) -> Record:
    """Put people's answers in place of the model's. A row with answers for only some labels needs review."""
    if not (latest and (latest.known or latest.whole_at)):
        return record | {"checked": False, GUESSED: record["labels"] or NONE, UNANSWERED: None}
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
    """Return up to `count` queued rows that follow the place `after`, and the corrections of each."""
    lines = queue.with_weak_labels(snapshot, queue.page(snapshot, after, count))
    histories = iter(snapshot.histories([(line.key, line.content_key) for line in lines if line.has_correction]))
    return lines, [next(histories) if line.has_correction else [] for line in lines]


def tagged(
    lines: list[Queued],
    histories: list[list[Correction]],
    model: Model | None,
    choice: Choice,
    catalogue: Catalogue,
    met: Labels,
) -> list[Record]:
    """Return the download's fields for each line. `met` are the database's labels, under the catalogue's names."""
    # A label that training has seen and left out, such as a slip of the keyboard, reopens no row.
    learned = last_learned(model, met.database)
    coming = (name for name in catalogue.applied(met.brought) if met.since.get(name, inf) > learned)
    labels = catalogue.applied([*(model.label_names if model else ()), *catalogue.live, *coming])
    said = {}
    if model:
        records, rows = queue.typed(model, lines)
        if records:
            predicted = model.predicted(model.decide(model.score(rows), choice))
            said = dict(zip(records, as_records({name: predicted[name] for name in UNTAGGED}), strict=True))
        if catalogue.changed(model.label_names):
            said = {at: renamed(record, catalogue) for at, record in said.items()}
    latest = (LatestLabels.of(history, catalogue) if history else None for history in histories)
    return [_with_checked(said.get(at, UNTAGGED), one, labels, met.since) for at, one in enumerate(latest)]


def _moment(cell: Any) -> Any:
    """Turn an ISO string back into the date or time that it was stored for. Return any other cell unchanged."""
    for kind in (date, datetime, time) if isinstance(cell, str) else ():
        with suppress(ValueError):
            if (moment := kind.fromisoformat(cell)).isoformat() == cell:
                return moment
    return cell


def written(sheet: Sheet, format: OutputFormat, parts: Iterable[tuple[list[Queued], list[Record]]]) -> Iterator[bytes]:
    """Return the bytes of a file in this format, which has each queued row's own columns and then its tags."""
    columns = ResultColumns([], DOWNLOAD_FIELDS, False, list(sheet.headers.values()))
    moments = [at for at, key in enumerate(sheet.headers) if format == "xlsx" and key in sheet.moments]

    def own(line: Queued) -> list[Any]:
        cells = list(map(line.cells.get, sheet.headers))
        for at in moments:
            cells[at] = _moment(cells[at])
        return cells

    from jmllc.data.writers import encoded  # here, so that the commands start without Arrow

    pieces = (
        Piece({name: [record[name] for record in records] for name in DOWNLOAD_FIELDS}, list(map(own, lines)))
        for lines, records in parts
    )
    return encoded(format, columns, pieces, sheet.style)
