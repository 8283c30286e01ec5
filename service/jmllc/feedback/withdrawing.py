"""Forget rows for good, or retract some corrections so that earlier ones count again."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import delete, insert, select

from jmllc.feedback import tables
from jmllc.feedback.corrections import Correction, Row
from jmllc.feedback.database import STORED, Snapshot, correction_of
from jmllc.feedback.forgotten import ForgottenRow
from jmllc.feedback.queue import settle
from jmllc.feedback.storing import TAKEN_BACK, register_labels
from jmllc.model.inputs.identity import digest, id_spellings, stored_key


def _labels_changed(snapshot: Snapshot) -> None:
    unused = set(snapshot.labels().brought)
    for check in snapshot.checks() if unused else ():
        unused.difference_update(check.checked.known)
    snapshot.change_among(delete(tables.labels), tables.labels.c.key, map(digest, unused))
    snapshot.count_up("revision")


def forget(snapshot: Snapshot, names: Iterable[str]) -> dict[str, tuple[int, int]]:
    """Delete all that is stored of the rows with these ids or keys. Gives each one's corrections and queued lines.

    Digests of their ids or cells are kept, by which training leaves them out and finds the models that hold them.
    """
    counts, holders = {}, (tables.corrections, tables.retracted, tables.queue)
    forgotten, revision = snapshot.note("forgotten", []), snapshot.note("revision", 0) + 1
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
        _labels_changed(snapshot)
    return counts


@dataclass(frozen=True)
class Selection:
    source: str | None = None  # "" is that of the corrections that name none
    since: datetime | None = None
    until: datetime | None = None

    def has(self, correction: Correction) -> bool:
        time = datetime.fromisoformat(correction.time)
        is_in_time = (not self.since or self.since <= time) and (not self.until or time <= self.until)
        return is_in_time and self.source in (None, correction.checked.source or "")


def selected(snapshot: Snapshot, selection: Selection, retracted: bool = False) -> list[Correction]:
    if retracted and snapshot.version < 2:
        return []
    table = tables.retracted if retracted else tables.corrections
    query = select(*table.c["number", "time", "row", "verdict", "answer"]).order_by(table.c.number)
    return list(filter(selection.has, map(correction_of, snapshot.rows(query))))


def rows_with_others(snapshot: Snapshot, corrections: list[Correction]) -> int:
    """How many of their rows have other corrections too."""
    numbers, keys = {one.number for one in corrections}, {one.row.key: one.row.content_key for one in corrections}
    histories = snapshot.histories(list(keys.items()))
    return sum(any(one.number not in numbers for one in history) for history in histories)


def retract(snapshot: Snapshot, corrections: list[Correction], undo: bool = False) -> None:
    """They are set aside, and not deleted. A queued row that is left with none waits again."""
    origin, target = (tables.retracted, tables.corrections) if undo else (tables.corrections, tables.retracted)
    numbers, columns = [one.number for one in corrections], [origin.c[column.name] for column in tables.retracted.c]
    moved = snapshot.among(select(*columns), origin.c.number, numbers)
    snapshot.for_each(insert(target), [one._asdict() for one in moved])
    snapshot.change_among(delete(origin), origin.c.number, numbers)
    if undo:
        register_labels(snapshot, [one.checked for one in corrections], snapshot.labels().since, min(numbers))
    settle(snapshot, [one.row for one in corrections])
    _labels_changed(snapshot)


def retract_one(snapshot: Snapshot, number: int) -> int:
    if found := list(map(correction_of, snapshot.rows(select(tables.corrections).filter_by(number=number)))):
        retract(snapshot, found)
    return len(found)


def withdraw_requests(snapshot: Snapshot, keys: Collection[str]) -> int:
    """Delete what was stored under these keys, even if it has been retracted since."""
    snapshot.change_among(delete(tables.retracted), tables.retracted.c.request_key, keys)
    if found := list(map(correction_of, snapshot.among(select(tables.corrections), STORED.request_key, keys))):
        snapshot.change_among(delete(tables.corrections), STORED.number, [one.number for one in found])
        settle(snapshot, [one.row for one in found])
        _labels_changed(snapshot)
    return len(found)


def take_back(snapshot: Snapshot, request_key: str) -> int:
    """Delete what a request stored. If it is still on its way, it will store nothing."""
    snapshot.connection.execute(delete(tables.requests).filter_by(key=request_key))
    snapshot.connection.execute(insert(tables.requests).values(key=request_key, payload=TAKEN_BACK))
    return withdraw_requests(snapshot, [request_key])
