"""The rows that wait for a person: take them in, lease them out, and list them."""

import random
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Select, Text, bindparam, case, cast, delete, exists, func, insert, select, update

from jmllc.core.targets import Targets
from jmllc.feedback import tables
from jmllc.feedback.corrections import Correction, LatestLabels, RefusedError, Row, histories_by_row
from jmllc.feedback.database import AT_A_TIME, STORED, Snapshot
from jmllc.feedback.stored_rows import Line, Sheet, readable
from jmllc.model import card
from jmllc.model.catalogue import Catalogue
from jmllc.model.plain import rebuilt
from jmllc.model.predictor import Model, weak_targets
from jmllc.model.reading import LONGEST_COLUMN_NAME
from jmllc.model.records import InputSpec, Layout
from jmllc.model.schema import Rows, id_key, id_spellings, stored_key

State = Literal["waiting", "skipped", "checked", "repeat"]

QUEUED = tables.queue.c
RANDOM_EVERY = 10
SPARE_CHECKS = 20  # sampled rows that may wait, beyond one for every RANDOM_EVERY others
HANDED_OUT = -1  # as a rank, so that a row that is not answered comes back first
MOST_QUEUE_COLUMNS = 10_000
MOST_SCORED = 5000  # of the rows that have no answer for a label: the newest

Listed = dict[str, Any]


# As an expression, the state cannot lead the planner to its indexes, which are slow for queries that have a better one.
_STATE = QUEUED.state + ""
# CorrectionIndex's rule in SQL, so that no correction need be loaded.
_HAS_CORRECTION = (
    exists().where(STORED.row_key.in_([QUEUED.row_key, QUEUED.content_key]))
    | exists().where(STORED.content_key == QUEUED.row_key)
).label("has_correction")
_LINES = select(
    *QUEUED["row", "cells", "place", "row_key", "content_key", "drawn"],
    QUEUED.draw >= 1,
    _HAS_CORRECTION,
    QUEUED.repeat,
)


class Queued(NamedTuple):
    """One line of the queue, as it is stored."""

    row: Row
    cells: dict[str, Any]
    place: int
    key: str
    content_key: str
    drawn: bool = False
    is_for_review: bool = False  # whether it came from traffic only because it needed review
    has_correction: bool = False
    repeat: int = 0  # how many earlier lines of its file have its key
    weak: Sequence[Correction] = ()  # its weak labels, once `with_weak_labels` has found them


def _queued(found: Iterable[Any]) -> list[Queued]:
    return [Queued(Row(**row), *rest) for row, *rest in found]


def _lines(snapshot: Snapshot, query: Select[Any]) -> list[Queued]:
    return _queued(snapshot.connection.execute(query).all())


def with_weak_labels(snapshot: Snapshot, lines: list[Queued]) -> list[Queued]:
    """Return the lines with the weak labels that are stored for their rows."""
    if tables.weak not in snapshot.in_force or not snapshot.connection.scalar(select(func.max(tables.weak.c.number))):
        return lines
    histories = snapshot.histories([(line.key, line.content_key) for line in lines], tables.weak)
    return [line._replace(weak=history) for line, history in zip(lines, histories, strict=True)]


def typed(model: Model, lines: Sequence[Queued], remembered: bool = True) -> tuple[dict[int, dict[str, Any]], Rows]:
    """Return the lines that fit a model, as `readable` does, with their weak labels or else the `remembered` ones."""
    records, rows = readable(model.schema, (line.row for line in lines))
    if not model.uses_weak_labels:
        return records, rows
    latest = [LatestLabels.of(lines[at].weak, model.catalogue) for at in records]
    said, denied = (
        weak_targets([[name for name, value in one.known.items() if value is wanted] for one in latest], model)[0]
        for wanted in (True, False)
    )
    is_whole = np.array([bool(one.whole_at) for one in latest], bool)
    rows = replace(rows, weak=Targets(said.positive, said.positive | denied.positive | is_whole[:, None]))
    return records, model.with_remembered(rows) if remembered else rows


def counts(snapshot: Snapshot) -> Counter[State]:
    """Count the queue's lines in each state."""
    return Counter(dict(snapshot.connection.execute(select(QUEUED.state, func.count()).group_by(QUEUED.state)).all()))


def _last_place(snapshot: Snapshot) -> int:
    return snapshot.connection.scalar(select(func.max(QUEUED.place))) or 0


def sheet_of(snapshot: Snapshot) -> Sheet:
    """Return the columns and the dialect in which the queue's rows are written back."""
    return rebuilt(Sheet, saved) if (saved := snapshot.note("sheet")) else Sheet()


def is_provisional(model: Model | None) -> bool:
    """Return whether nothing has been learned yet that depends on how rows are read."""
    return not model or card.is_provisional(model.card)


def is_open(snapshot: Snapshot, model: Model | None) -> bool:
    """Return whether other rows could replace the queue's and be read another way, since nothing rests on these."""
    return is_provisional(model) and not snapshot.checked_rows()


def expected(snapshot: Snapshot, model: Model | None) -> InputSpec | None:
    """Return how the loop reads rows: as the model does or, until it has learned any, as the first rows were read.

    Return None while that is open, as it is again if the queue is emptied before any row is checked.
    """
    if not is_provisional(model) or not (saved := snapshot.note("layout")):
        return model
    last_numbers = (snapshot.connection.scalar(select(func.max(table.c.number))) for table in snapshot.in_force)
    if not (_last_place(snapshot) or any(last_numbers)):
        return None
    layout = rebuilt(Layout, saved)
    fits = model and (model.schema.kinds, model.schema.id_column) == (layout.schema.kinds, layout.schema.id_column)
    return model if fits else layout


def with_stored_ids(snapshot: Snapshot, rows: Sequence[Row]) -> list[Row]:
    """Return the rows with each id spelt as it is stored, or else as it first comes, so 7 and "7.0" get one key.

    A new id is also a stored one with other leading zeros, if their cells are the same.
    """
    ids = [row.id for row in rows if row.id is not None]
    by_key = {stored_key(spelling): spelling for given in set(ids) for spelling in id_spellings(given)}
    stored = []
    holders = [(table.c.row_key, table.c.number) for table in reversed(snapshot.in_force)]
    for key, order in ((QUEUED.row_key, QUEUED.place), *holders):
        found = snapshot.among(select(func.max(order), key).group_by(key), key, by_key)
        stored += [by_key[key] for _, key in sorted(map(tuple, found))]
    spellings = {id_key(given): given for given in (*ids[::-1], *stored)}
    new = {given for given in map(id_key, ids) if given.isdigit()}.difference(map(id_key, stored))
    contents = {row.content_key for row in rows if id_key(row.id) in new}
    twins = {
        (id_key(row["id"]).lstrip("0"), content): row["id"]
        for table in (tables.queue, *snapshot.in_force)
        for content, row in snapshot.among(select(table.c.content_key, table.c.row), table.c.content_key, contents)
    }

    def respelt(row: Row) -> Row:
        key = id_key(row.id)
        own = (key in new and twins.get((key.lstrip("0"), row.content_key))) or spellings[key]
        return row if own == row.id else replace(row, id=own)

    return [row if row.id is None else respelt(row) for row in rows]


def mark_checked(snapshot: Snapshot, rows: Sequence[Row]) -> dict[str, dict[str, float]]:
    """Mark these rows' lines as checked if they have a correction, and as waiting if they have none any more.

    Return what was accepted of the random checks that are now answered, by their keys.
    """
    query = select(*QUEUED["place", "row_key", "state", "accepted"], _HAS_CORRECTION)
    found = snapshot.among(query, QUEUED.row_key, {key for row in rows for key in (row.key, row.content_key)})
    found += snapshot.among(query, QUEUED.content_key, {row.key for row in rows if row.id is None})
    answered = [one for one in found if one.has_correction and one.state in ("waiting", "skipped")]
    reopened = [one for one in found if not one.has_correction and one.state == "checked"]
    # A row that is reopened stays with whoever has renewed its lease, so as to answer it again.
    for some, state, until in ((answered, "checked", 0), (reopened, "waiting", QUEUED.lease_until)):
        change = update(tables.queue).values(state=state, rank=None, lease_until=until)
        snapshot.change_among(change, QUEUED.place, {one.place for one in some})
    return {one.row_key: one.accepted for one in answered if one.accepted is not None}


def _with_sample_in_bounds(snapshot: Snapshot, lines: Sequence[Line]) -> Sequence[Line]:
    """Drop some of traffic's random rows, at random, so that they do not crowd out those that need review."""
    if not (sampled := [at for at, line in enumerate(lines) if line.is_sampled]):
        return lines
    unanswered = snapshot.connection.scalar(select(func.count()).where(QUEUED.drawn, QUEUED.state == "waiting")) or 0
    others = counts(snapshot)["waiting"] + len(lines) - len(sampled)
    random.shuffle(sampled)
    surplus = set(sampled[max(0, SPARE_CHECKS + others // RANDOM_EVERY - unanswered) :])
    return [
        replace(line, is_sampled=False) if at in surplus else line
        for at, line in enumerate(lines)
        if line.needs_review or at not in surplus
    ]


def add(snapshot: Snapshot, sheet: Sheet, lines: Sequence[Line], limit: int, seen: Counter[str] | None = None) -> int:
    """Queue these lines, and return how many more rows now wait.

    A row that is there already only gets its new cells. The parts of one file share `seen`, a count of its keys.
    """
    earlier = sheet_of(snapshot)
    sheet, lines = sheet.spelt_as(earlier, _with_sample_in_bounds(snapshot, lines))
    rows = with_stored_ids(snapshot, [line.row for line in lines])
    seen = Counter() if seen is None else seen
    query = select(*QUEUED["row_key", "repeat", "place", "cells"])
    found = snapshot.among(query, QUEUED.row_key, {row.key for row in rows})
    stored = {(one.row_key, one.repeat): one for one in found}
    first_place = _last_place(snapshot) + 1
    changed = []
    new: dict[tuple[str, int], dict[str, Any]] = {}
    for row, line in zip(rows, lines, strict=True):
        repeat = seen[row.key]
        seen[row.key] += line.is_of_file
        values = {"content_key": row.content_key, "row": row.plain(), "cells": line.cells}
        if old := stored.get((row.key, repeat)):
            changed.append(values | {"at": old.place, "cells": old.cells | line.cells})
            continue
        arrival = {
            "place": first_place + len(new),
            "row_key": row.key,
            "repeat": repeat,
            "state": "repeat" if repeat else "waiting",
            "lease_until": 0,
            "draw": random.random() + (line.needs_review and not line.is_sampled),
            "drawn": line.is_sampled,
        }
        new.setdefault((row.key, repeat), arrival).update(values)
    before = counts(snapshot)
    snapshot.for_each(update(tables.queue).where(QUEUED.place == bindparam("at")), changed)
    snapshot.for_each(insert(tables.queue), list(new.values()))
    mark_checked(snapshot, rows if snapshot.last_number() else [])
    after = counts(snapshot)
    if any(len(name) > LONGEST_COLUMN_NAME for name in sheet.headers.values()):
        raise RefusedError("queue_full", f"A column's name may have at most {LONGEST_COLUMN_NAME:,} characters.")
    sheet = earlier.joined(sheet)
    sheet = sheet.with_room_for([sheet.headers, *(line.cells for line in lines)])
    if new and after.total() - after["checked"] > limit:
        cause = f"The queue holds at most {limit:,} unchecked rows, and has {before.total() - before['checked']:,}."
        raise RefusedError("queue_full", cause, "send fewer", "replace or empty the queue", "raise its limit")
    if len(sheet.headers) > MOST_QUEUE_COLUMNS:
        raise RefusedError("queue_full", f"The queue may have at most {MOST_QUEUE_COLUMNS:,} columns in all.")
    snapshot.set_note("sheet", asdict(sheet))
    snapshot.count_up("arrivals", bool(new))
    if not before and snapshot.note("layout"):  # these rows may be read another way than the last
        snapshot.count_up("revision")
    return max(0, after["waiting"] - before["waiting"])


def clear(snapshot: Snapshot) -> int:
    """Remove every line from the queue, and return their number. The corrections stay."""
    snapshot.set_note("sheet", asdict(Sheet()))
    snapshot.count_up("arrivals")
    return snapshot.connection.execute(delete(tables.queue)).rowcount


def sample(snapshot: Snapshot, count: int, start: float, *conditions: ColumnElement[bool]) -> list[Queued]:
    """Return waiting rows at random, among those that meet the `conditions`: the ones whose draws follow `start`."""
    query = _LINES.where(QUEUED.state == "waiting", *conditions).order_by(QUEUED.draw)
    found = _lines(snapshot, query.where(QUEUED.draw >= start).limit(count))
    return found + _lines(snapshot, query.where(QUEUED.draw < start).limit(count - len(found)))


def lease(snapshot: Snapshot, count: int, seconds: float, only_random: bool = False) -> list[Queued]:
    """Hand out waiting rows that nobody holds. Each lease expires after `seconds`, and its row is then offered first.

    Rows come in the trainer's order, and at random once that has run out. Every tenth row is random in any case.
    """
    now = time.time()
    so_far = snapshot.note("handed_out", 0)

    def leased(lines: list[Queued], **values: Any) -> list[Queued]:
        change = update(tables.queue).values(lease_until=now + seconds, rank=HANDED_OUT, **values)
        snapshot.change_among(change, QUEUED.place, [line.place for line in lines])
        return [line._replace(**values) for line in lines]

    checks = count if only_random else (so_far + count) // RANDOM_EVERY - so_far // RANDOM_EVERY
    is_free = QUEUED.lease_until < now
    drawn = leased(sample(snapshot, checks, random.random(), is_free, QUEUED.draw < 1), drawn=True) if checks else []
    if only_random:
        return drawn
    ranked = _LINES.where(QUEUED.state == "waiting", QUEUED.rank >= HANDED_OUT, is_free)
    lines = leased(_lines(snapshot, ranked.order_by(QUEUED.rank).limit(count - len(drawn))))
    for kind in (~QUEUED.drawn, QUEUED.drawn):  # Rows that need review go before further checks.
        if lacking := count - len(drawn) - len(lines):
            lines += leased(sample(snapshot, lacking, random.random(), is_free, kind))
    snapshot.count_up("handed_out", len(lines) + len(drawn))
    return lines + drawn


def renew(snapshot: Snapshot, keys: Sequence[str], seconds: float) -> list[str]:
    """Renew the leases of the rows that have these keys, and return the keys of those that have been checked."""
    snapshot.change_among(update(tables.queue).values(lease_until=time.time() + seconds), QUEUED.row_key, keys)
    return [key for [key] in snapshot.among(select(QUEUED.row_key).filter_by(state="checked"), QUEUED.row_key, keys)]


def amend(snapshot: Snapshot, changes: dict[int, dict[str, Any]]) -> None:
    """Change some columns of the lines at these places."""
    for place, values in changes.items():
        snapshot.connection.execute(update(tables.queue).filter_by(place=place).values(values))


def set_aside(snapshot: Snapshot, keys: Iterable[str], state: State) -> int:
    """Skip unchecked rows or let them wait again, end their leases, and return their number."""
    until = case((QUEUED.state == "skipped", QUEUED.lease_until), else_=0)  # as for a row that is reopened
    change = update(tables.queue).where(_STATE.in_(["waiting", "skipped"])).values(state=state, lease_until=until)
    return snapshot.change_among(change, QUEUED.row_key, set(keys))


def put_in_order(snapshot: Snapshot, places: Sequence[int]) -> None:
    """Rank the lines at these places first, in this order, in place of the last ranking."""
    ranked = update(tables.queue).where(QUEUED.state == "waiting", QUEUED.rank > HANDED_OUT)
    snapshot.connection.execute(ranked.values(rank=None))
    # A random check that came sooner for being uncertain would no longer be random.
    chosen = update(tables.queue).where(QUEUED.place == bindparam("at"), QUEUED.rank.is_(None), ~QUEUED.drawn)
    snapshot.for_each(chosen, [{"at": place, "rank": rank} for rank, place in enumerate(places)])


def _following(query: Any, after: int, count: int, state: State | None) -> Any:
    query = query.where(QUEUED.place > after).order_by(QUEUED.place).limit(count)
    return query.where(state == _STATE) if state else query


def page(snapshot: Snapshot, after: int, count: int, state: State | None = None) -> list[Queued]:
    """Return up to `count` lines that follow the place `after`, in the order of their arrival."""
    return _lines(snapshot, _following(_LINES, after, count, state))


def with_keys(snapshot: Snapshot, keys: Iterable[str]) -> dict[str, Queued]:
    """Return the queued rows that have these keys, by key."""
    found = snapshot.among(_LINES.where(QUEUED.repeat == 0), QUEUED.row_key, keys)
    return {line.key: line for line in _queued(found)}


def random_checks(snapshot: Snapshot) -> dict[tuple[str, str], dict[str, float]]:
    """Return what the model had accepted of each random check that has been answered, by its key and content key."""
    query = select(*QUEUED["row_key", "content_key", "state", "accepted"]).filter_by(drawn=True)
    return {
        (key, content_key): accepted
        for key, content_key, state, accepted in snapshot.connection.execute(query)
        if state == "checked" and accepted is not None
    }


# List and search the rows that are checked, waiting or skipped.


def _listed(key: str, row: Row, line: Queued | None) -> Listed:
    return {"key": key, "instance": row.instance, "row": line.cells if line else row.instance}


def _checked(snapshot: Snapshot, catalogue: Catalogue) -> Iterator[Listed]:
    """Yield the checked rows, the latest first, whether or not they came through the queue."""
    latest = select(func.max(STORED.number)).group_by(STORED.row_key)
    numbers = iter(sorted(snapshot.connection.scalars(latest), reverse=True))
    while part := list(islice(numbers, AT_A_TIME)):
        found = snapshot.among(select(STORED.number, STORED.row_key, STORED.content_key), STORED.number, part)
        keys = [(key, content_key) for _, key, content_key in sorted(map(tuple, found), reverse=True)]
        lines = with_keys(snapshot, dict(keys))
        for (key, _), history in zip(keys, snapshot.histories(keys), strict=True):
            last = next(one for one in reversed(history) if one.row.key == key)
            labels = LatestLabels.of(history, catalogue)
            said = {"labels": labels.true, "known": None if labels.whole_at else labels.known}
            origin = {"number": last.number, "time": last.time, "source": last.checked.source}
            yield _listed(key, last.row, lines.get(key)) | said | origin


def _unchecked(snapshot: Snapshot, state: State, words: list[str]) -> Iterator[Listed]:
    """Yield the rows in a state that may have all the words. The others are told by their JSON, without parsing it."""
    runs = re.findall(r"[^\W\d]+|[1-9]\d*", " ".join(words))  # JSON spells signs and leading zeros in its own way
    query = select(QUEUED.place, cast(QUEUED.cells, Text) + cast(QUEUED.row, Text))
    after = 0
    while texts := dict(snapshot.connection.execute(_following(query, after, AT_A_TIME, state)).all()):
        after = max(texts)
        for run in runs:
            texts = {place: text for place, text in texts.items() if run in text.casefold()}
        lines = _queued(snapshot.among(_LINES.order_by(QUEUED.place), QUEUED.place, texts))
        yield from (_listed(line.key, line.row, line) for line in lines)


def matching(
    snapshot: Snapshot, catalogue: Catalogue, state: State, search: str | None, label: str | None
) -> Iterator[Listed]:
    """Yield the rows in a state that have `label`, and every word of `search` in their cells or labels, in any case."""
    words = (search or "").casefold().split()
    wanted = set(catalogue.current(label) if label else ())
    for one in _checked(snapshot, catalogue) if state == "checked" else _unchecked(snapshot, state, words):
        labels = one.get("labels", [])
        cells = (*one["row"].values(), *one["instance"].values(), *labels) if words else ()
        text = "\n".join(str(cell) for cell in cells if cell is not None).casefold()
        if all(word in text for word in words) and (not label or wanted.intersection(labels)):
            yield one


def unanswered(snapshot: Snapshot, model: Model | None, catalogue: Catalogue, label: str, count: int) -> list[Queued]:
    """Return up to `count` checked rows that have no answer for a label, which came later or was retired at the time.

    The likeliest come first if the model has the label, and otherwise the newest.
    """
    since = snapshot.labels().by(catalogue).since
    histories = reversed(histories_by_row(list(snapshot.corrections())))
    rows = [own[-1].row for own in histories if LatestLabels.of(own, catalogue).truth(label, since) is None]
    if model and label in model.label_places and rows:
        records, fitting = readable(model.schema, rows[:MOST_SCORED])
        scores = model.score(fitting).values[:, model.label_places[label]] if records else np.zeros(0)
        rows = [rows[at] for at in np.array(list(records), int)[np.argsort(-scores, kind="stable")]]
    rows = rows[:count]
    cells = {key: line.cells for key, line in with_keys(snapshot, [row.key for row in rows]).items()}
    return [Queued(row, cells.get(row.key, row.instance), 0, row.key, row.content_key) for row in rows]
