"""Store corrections, each once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Column, func, insert, select, update

from jmllc.feedback import tables
from jmllc.feedback.corrections import CheckedLabels, Correction, RefusedError, RequestKey, Row
from jmllc.feedback.database import STORED, Snapshot
from jmllc.feedback.queue import settle, with_stored_ids
from jmllc.model.catalogue import Catalogue
from jmllc.model.inputs.identity import digest
from jmllc.model.inputs.schema import MOST_LABELS

TAKEN_BACK = ""  # as a request's payload


@dataclass(frozen=True)
class Added:
    corrections: list[Correction] = field(default_factory=list)  # those that were not there already
    random_checks: list[tuple[dict[str, float], CheckedLabels]] = field(default_factory=list)  # with what was accepted


def add(
    snapshot: Snapshot,
    corrections: Sequence[Correction],
    offered: Sequence[str],
    catalogue: Catalogue,
    request: RequestKey | None = None,
    group: str | None = None,
) -> Added:
    """`offered` are the labels that the person could choose from, unless the catalogue has retired them.

    The rows leave the queue.

    A `group` is a key under which several requests' corrections can be withdrawn together.
    """
    if request and _is_retry(snapshot, request):
        return Added()
    first, rows = snapshot.last_number() + 1, with_stored_ids(snapshot, [one.row for one in corrections])
    retired = sorted(name for name in {*offered, *snapshot.labels().since} if not catalogue.current(name))
    corrections = [
        replace(one, row=row, checked=replace(one.checked, unasked=retired if one.checked.whole else ()))
        for one, row in zip(corrections, rows, strict=True)
    ]
    digests = _digests(corrections, register_labels(snapshot, [one.checked for one in corrections], offered, first))
    new, now = _without_repeats(snapshot, corrections, digests), datetime.now(UTC)
    sent_with = {"request_key": group or (request and request.key)}
    values = [
        _values(one) | {"time": now, "number": number, "digest": digests[one.row.key]} | sent_with
        for number, one in enumerate(new, first)
    ]
    snapshot.for_each(insert(tables.corrections), values)
    snapshot.connection.execute(update(tables.state).values(last_number=first - 1 + len(new)))
    drawn, latest = settle(snapshot, rows), {one.row.key: one.checked for one in new}
    return Added(new, [(accepted, latest[key]) for key, accepted in drawn.items() if key in latest])


def _is_retry(snapshot: Snapshot, request: RequestKey) -> bool:
    """The key is kept even if its request stores nothing, or a late retry would undo a newer correction."""
    connection = snapshot.connection
    payload = connection.scalar(select(tables.requests.c.payload).filter_by(key=request.key))
    if payload is None:
        connection.execute(insert(tables.requests).values(key=request.key, payload=request.payload))
        return bool(connection.scalar(select(STORED.number).filter_by(request_key=request.in_schema_1).limit(1)))
    if payload not in (request.payload, TAKEN_BACK):
        cause = "This Idempotency-Key has been used for another request."
        raise RefusedError("idempotency_key_reused", cause, "send a new key with each new request")
    return True


def _values(correction: Correction) -> dict[str, Any]:
    row = correction.row
    return {
        "row_key": row.key,
        "content_key": row.content_key,
        "verdict": vars(correction.checked),
        "answer": vars(correction.answer),
        "row": row.plain(),
    }


def register_labels(snapshot: Snapshot, checks: Sequence[CheckedLabels], offered: Iterable[str], number: int) -> int:
    """Gives the number of labels that the database has now met."""
    met, own = snapshot.labels(), set(offered)
    brought = {name for checked in checks for name in checked.known} - own
    counted = own.union(met.brought)
    if brought - counted and (total := len(brought | counted)) > MOST_LABELS:
        raise RefusedError("too_many_labels", f"The new labels would make {total:,}; the limit is {MOST_LABELS:,}.")
    new = (own | brought).difference(met.since)
    values = [{"key": digest(name), "name": name, "since": number, "brought": name in brought} for name in new]
    snapshot.for_each(insert(tables.labels), values)
    revived = (brought - counted) - new  # an earlier model's
    snapshot.change_among(update(tables.labels).values(brought=True), tables.labels.c.key, map(digest, revived))
    return len(met.since) + len(new)


def _digests(corrections: Sequence[Correction], labels_met: int) -> dict[str, str]:
    """By row. The same full list sets more labels once there are more labels.

    Another source's agreement is no repeat, since it must stand if the first is retracted.
    """
    said = defaultdict(list)
    for one in corrections:
        row, checked = one.row, one.checked
        words = [row.content_key, row.others, checked.known, checked.whole and labels_met, one.answer.model_id]
        said[row.key].append(words + [part for part in (checked.source, checked.unasked) if part])
    return {key: digest(words) for key, words in said.items()}


def _latest(snapshot: Snapshot, column: Column[str], keys: set[str]) -> dict[str, tuple[int, str]]:
    """The number and the digest of the latest correction under each key that has any."""
    numbers = [number for [number] in snapshot.among(select(func.max(STORED.number)).group_by(column), column, keys)]
    found = snapshot.among(select(column, STORED.number, STORED.digest), STORED.number, numbers)
    return {key: (number, said) for key, number, said in found}


def _without_repeats(
    snapshot: Snapshot, corrections: Sequence[Correction], digests: dict[str, str]
) -> list[Correction]:
    """Less those that repeat the latest correction of their row, whether that named it by its id or by its content."""
    rows = [correction.row for correction in corrections]
    by_key = _latest(snapshot, STORED.row_key, {key for row in rows for key in (row.key, row.content_key)})
    by_key |= _latest(snapshot, STORED.content_key, {row.key for row in rows if row.id is None})

    def is_repeat(row: Row) -> bool:
        return max(by_key.get(key, (0, "")) for key in (row.key, row.content_key))[1] == digests[row.key]

    return [correction for correction in corrections if not is_repeat(correction.row)]
