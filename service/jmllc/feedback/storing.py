"""Store, retract and forget corrections."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime

from sqlalchemy import Column, Table, delete, func, insert, select, update

from jmllc.errors import listed
from jmllc.feedback import tables
from jmllc.feedback.corrections import CheckedLabels, Correction, LatestLabels, RefusedError, RequestKey, Row
from jmllc.feedback.database import STORED, Snapshot, correction_of
from jmllc.feedback.queue import mark_checked, with_stored_ids
from jmllc.feedback.stored_rows import ForgottenRow
from jmllc.model.catalogue import Catalogue
from jmllc.model.schema import MOST_LABELS, digest, id_spellings, stored_key

TAKEN_BACK = ""  # as a request's payload
MOST_UNDONE = 10_000  # rows that are remembered, so that an old download does not bring their answers back


# Store corrections, each once.


@dataclass(frozen=True)
class Added:
    """What storing some corrections has changed."""

    corrections: list[Correction] = field(default_factory=list)  # those that were not there already
    random_checks: list[tuple[dict[str, float], CheckedLabels]] = field(default_factory=list)  # with what was accepted


def add(
    snapshot: Snapshot,
    corrections: Sequence[Correction],
    offered: Sequence[str],
    catalogue: Catalogue,
    request: RequestKey | None = None,
    group: str | None = None,
    seen: int | None = None,
) -> Added:
    """Store the corrections that are no repeats, and mark their rows in the queue as checked, unless they are weak.

    `offered` are the labels that the person could choose from, unless the catalogue has retired them. A `group` is a
    key under which several requests' corrections can be withdrawn together.
    """
    if request and _is_retry(snapshot, request):
        return Added()
    first = snapshot.last_number() + 1
    rows = with_stored_ids(snapshot, [one.row for one in corrections])
    retired = sorted(name for name in {*offered, *snapshot.labels().since} if not catalogue.current(name))
    corrections = [
        replace(one, row=row, checked=replace(one.checked, unasked=retired if one.checked.whole else ()))
        for one, row in zip(corrections, rows, strict=True)
    ]
    if seen is not None:
        _check_agreement(snapshot, corrections, catalogue, seen)
    table = _table_of(corrections[0])
    is_weak = table is tables.weak  # Such names are not offered to people, and such rows still wait for them.
    met = 1 if is_weak else _register_labels(snapshot, corrections, offered, first)
    digests = _digests(corrections, met)
    new = _without_repeats(snapshot, table, corrections, digests)
    now = datetime.now(UTC)
    values = [
        {
            "number": number,
            "time": now,
            "row_key": one.row.key,
            "content_key": one.row.content_key,
            "digest": digests[one.row.key],
            "verdict": vars(one.checked),
            "answer": vars(one.answer),
            "row": one.row.plain(),
            "request_key": group or (request and request.key),
        }
        for number, one in enumerate(new, first)
    ]
    snapshot.for_each(insert(table), values)
    snapshot.connection.execute(update(tables.state).values(last_number=first - 1 + len(new)))
    drawn = {} if is_weak else mark_checked(snapshot, rows)
    latest = {one.row.key: one.checked for one in new}
    return Added(new, [(accepted, latest[key]) for key, accepted in drawn.items() if key in latest])


def _check_agreement(snapshot: Snapshot, corrections: Sequence[Correction], catalogue: Catalogue, seen: int) -> None:
    """Raise RefusedError if a correction would change an answer that its row got after the number `seen`."""
    since = snapshot.labels().by(catalogue).since
    histories = snapshot.histories([(one.row.key, one.row.content_key) for one in corrections])
    for correction, history in zip(corrections, histories, strict=True):
        before = LatestLabels.of((one for one in history if one.number > seen), catalogue)
        said = correction.checked.by(catalogue)
        truths = {**dict.fromkeys(before.true if said.whole else (), False), **said.known}
        if any(before.truth(name, since) not in (None, true) for name, true in truths.items()):
            theirs = listed(before.true) if before.true else "no tags"
            raise RefusedError("already_checked", f"Someone else has checked this row, and gave it {theirs}.")


def _table_of(correction: Correction) -> Table:
    return tables.weak if correction.checked.weak else tables.corrections


def _is_retry(snapshot: Snapshot, request: RequestKey) -> bool:
    """Return whether this request has come before, and record it.

    The key is kept even if its request stores nothing, or a late retry would undo a newer correction.
    """
    connection = snapshot.connection
    payload = connection.scalar(select(tables.requests.c.payload).filter_by(key=request.key))
    if payload is None:
        connection.execute(insert(tables.requests).values(key=request.key, payload=request.payload))
        return bool(connection.scalar(select(STORED.number).filter_by(request_key=request.in_schema_1).limit(1)))
    if payload not in (request.payload, TAKEN_BACK):
        cause = "This Idempotency-Key has been used for another request."
        raise RefusedError("idempotency_key_reused", cause, "send a new key with each new request")
    return True


def _register_labels(snapshot: Snapshot, checks: Sequence[Correction], offered: Iterable[str], number: int) -> int:
    """Record the labels that are new as of correction `number`, and return how many the database has now met."""
    met = snapshot.labels()
    own = set(offered)
    brought = {name for one in checks for name in one.checked.known} - own
    counted = own.union(met.brought)
    total = len(brought | counted)
    if brought - counted and total > MOST_LABELS:
        raise RefusedError("too_many_labels", f"The new labels would make {total:,}; the limit is {MOST_LABELS:,}.")
    new = (own | brought).difference(met.since)
    values = [{"key": digest(name), "name": name, "since": number, "brought": name in brought} for name in new]
    snapshot.for_each(insert(tables.labels), values)
    revived = (brought - counted) - new  # an earlier model's
    snapshot.change_among(update(tables.labels).values(brought=True), tables.labels.c.key, map(digest, revived))
    return len(met.since) + len(new)


def _digests(corrections: Sequence[Correction], labels_met: int) -> dict[str, str]:
    """Return a digest of what is said of each row, by which a repeat is known.

    The same full list is no repeat once there are more labels. Nor is another source's agreement, which must stand if
    the first is retracted.
    """
    said = defaultdict(list)
    for one in corrections:
        row, checked = one.row, one.checked
        words = [row.content_key, row.others, checked.known, checked.whole and labels_met, one.answer.model_id]
        said[row.key].append(words + [part for part in (checked.source, checked.unasked) if part])
    return {key: digest(words) for key, words in said.items()}


def _latest(snapshot: Snapshot, column: Column[str], keys: set[str]) -> dict[str, tuple[int, str]]:
    """Return the number and the digest of the latest correction under each key that has any."""
    stored = column.table.c
    numbers = [number for [number] in snapshot.among(select(func.max(stored.number)).group_by(column), column, keys)]
    found = snapshot.among(select(column, stored.number, stored.digest), stored.number, numbers)
    return {key: (number, said) for key, number, said in found}


def _without_repeats(
    snapshot: Snapshot, table: Table, corrections: Sequence[Correction], digests: dict[str, str]
) -> list[Correction]:
    """Leave out the corrections that repeat their row's latest, whether that named it by id or by content."""
    rows = [correction.row for correction in corrections]
    by_key = _latest(snapshot, table.c.row_key, {key for row in rows for key in (row.key, row.content_key)})
    by_key |= _latest(snapshot, table.c.content_key, {row.key for row in rows if row.id is None})

    def is_repeat(row: Row) -> bool:
        return max(by_key.get(key, (0, "")) for key in (row.key, row.content_key))[1] == digests[row.key]

    return [correction for correction in corrections if not is_repeat(correction.row)]


# Forget rows for good, or retract some corrections so that earlier ones count again.


def _after_change(snapshot: Snapshot, corrections: Sequence[Correction] = ()) -> None:
    """Bring the queue and the labels into line, after these corrections have gone or come back."""
    mark_checked(snapshot, [one.row for one in corrections])
    unused = set(snapshot.labels().brought)
    for check in snapshot.checks() if unused else ():
        unused.difference_update(check.checked.known)
    snapshot.change_among(delete(tables.labels), tables.labels.c.key, map(digest, unused))
    snapshot.count_up("revision")


def forget(snapshot: Snapshot, names: Iterable[str]) -> dict[str, tuple[int, int]]:
    """Delete all that is stored of the rows with these ids or keys, and count each one's corrections and queued lines.

    Digests of their ids or cells are kept, by which training leaves them out and finds the models that hold them.
    """
    counts = {}
    holders = *snapshot.holders, tables.queue
    forgotten = snapshot.note("forgotten", [])
    revision = snapshot.note("revision", 0) + 1
    for name in dict.fromkeys(names):
        keys = [*map(stored_key, id_spellings(name)), name]
        # The same cells may have been sent without the id too.
        keys += {key for of in holders for [key] in snapshot.among(select(of.c.content_key), of.c.row_key, keys)}
        *corrected, lines = (snapshot.among(select(of), of.c.row_key, keys) for of in holders)
        corrections = [correction_of(one) for some in corrected for one in some]
        if rows := [*(one.row for one in corrections), *(Row(**line.row) for line in lines)]:
            forgotten.append(asdict(ForgottenRow.of(rows, corrections, revision)))
        for table in holders:
            snapshot.change_among(delete(table), table.c.row_key, keys)
        counts[name] = len(corrections), len(lines)
    if any(map(any, counts.values())):
        snapshot.set_note("forgotten", forgotten)
        _after_change(snapshot)
    return counts


def selected(
    snapshot: Snapshot,
    source: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    retracted: bool = False,
) -> list[Correction]:
    """Return the corrections and weak labels, or else the `retracted` ones, of a source and a time, the oldest first.

    None allows any, and "" is the source of those that name none.
    """

    def is_selected(correction: Correction) -> bool:
        time = datetime.fromisoformat(correction.time)
        return (since or time) <= time <= (until or time) and source in (None, correction.checked.source or "")

    holders = [tables.retracted] if retracted else snapshot.in_force
    found = (one for table in holders for one in snapshot.corrections(table) if is_selected(one))
    return sorted(found, key=lambda one: one.number)


def rows_with_others(snapshot: Snapshot, corrections: list[Correction]) -> int:
    """Count the rows of these corrections that have other corrections too."""
    numbers = {one.number for one in corrections}
    keys = {one.row.key: one.row.content_key for one in corrections}
    histories = snapshot.histories(list(keys.items()))
    return sum(any(one.number not in numbers for one in history) for history in histories)


def retract(snapshot: Snapshot, corrections: list[Correction], undo: bool = False) -> None:
    """Set corrections aside or, with `undo`, bring them back. A queued row that is left with none waits again."""
    for table in snapshot.in_force:
        origin, target = (tables.retracted, table) if undo else (table, tables.retracted)
        numbers = [one.number for one in corrections if _table_of(one) is table]
        moved = snapshot.among(select(*origin.c[tuple(tables.retracted.c.keys())]), origin.c.number, numbers)
        snapshot.for_each(insert(target), [one._asdict() for one in moved])
        snapshot.change_among(delete(origin), origin.c.number, numbers)
    if undo and (checks := [one for one in corrections if not one.checked.weak]):
        _register_labels(snapshot, checks, snapshot.labels().since, checks[0].number)
    _after_change(snapshot, corrections)


def retract_one(snapshot: Snapshot, number: int) -> int:
    """Retract the correction that has this number, and return how many were found: 1 or 0."""
    if found := list(snapshot.corrections(number=number)):
        retract(snapshot, found)
    return len(found)


def withdraw_requests(snapshot: Snapshot, keys: Collection[str]) -> int:
    """Delete what was stored under these keys, even if it has been retracted since."""
    snapshot.change_among(delete(tables.retracted), tables.retracted.c.request_key, keys)
    found = list[Correction]()
    for table in snapshot.in_force:
        found += map(correction_of, snapshot.among(select(table), table.c.request_key, keys))
        snapshot.change_among(delete(table), table.c.request_key, keys)
    if found:
        snapshot.set_note("undone", [*snapshot.note("undone", []), *(one.row.key for one in found)][-MOST_UNDONE:])
        _after_change(snapshot, found)
    return len(found)


def take_back(snapshot: Snapshot, request_key: str) -> int:
    """Delete what a request stored. If it is still on its way, it will store nothing."""
    snapshot.connection.execute(delete(tables.requests).filter_by(key=request_key))
    snapshot.connection.execute(insert(tables.requests).values(key=request_key, payload=TAKEN_BACK))
    return withdraw_requests(snapshot, [request_key])
