"""List and search the rows that are checked, waiting or skipped."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from sqlalchemy import func, select

from jmllc.feedback import queue
from jmllc.feedback.corrections import LatestLabels, Row
from jmllc.feedback.database import AT_A_TIME, STORED, Snapshot
from jmllc.model.catalogue import Catalogue

Listed = dict[str, Any]


def _listed(key: str, row: Row, line: queue.Queued | None) -> Listed:
    return {"key": key, "instance": row.instance, "row": line.cells if line else row.instance}


def _checked(snapshot: Snapshot, catalogue: Catalogue) -> Iterator[Listed]:
    """The latest first, whether or not they came through the queue."""
    latest = select(func.max(STORED.number)).group_by(STORED.row_key)
    numbers = iter(sorted(snapshot.connection.scalars(latest), reverse=True))
    while part := list(islice(numbers, AT_A_TIME)):
        found = snapshot.among(select(STORED.number, STORED.row_key, STORED.content_key), STORED.number, part)
        keys = [(key, content_key) for _, key, content_key in sorted(map(tuple, found), reverse=True)]
        lines = queue.with_keys(snapshot, dict(keys))
        for (key, _), history in zip(keys, snapshot.histories(keys), strict=True):
            last = max((one for one in history if one.row.key == key), key=lambda one: one.number)
            labels = LatestLabels.of(history, catalogue)
            said = {"labels": labels.true, "known": None if labels.whole_at else labels.known}
            origin = {"number": last.number, "time": last.time, "source": last.checked.source}
            yield _listed(key, last.row, lines.get(key)) | said | origin


def _unchecked(snapshot: Snapshot, state: queue.State) -> Iterator[Listed]:
    after = 0
    while lines := queue.page(snapshot, after, AT_A_TIME, state):
        yield from (_listed(line.key, line.row, line) for line in lines)
        after = lines[-1].place


def matching(
    snapshot: Snapshot, catalogue: Catalogue, state: queue.State, search: str | None, label: str | None
) -> Iterator[Listed]:
    """Those that have every word of `search` in their cells or their labels, in any letter case."""
    words, wanted = (search or "").casefold().split(), set(catalogue.current(label) if label else ())
    for one in _checked(snapshot, catalogue) if state == "checked" else _unchecked(snapshot, state):
        labels = one.get("labels", [])
        cells = (*one["row"].values(), *one["instance"].values(), *labels) if words else ()
        text = "\n".join(str(cell) for cell in cells if cell is not None).casefold()
        if all(word in text for word in words) and (not label or wanted.intersection(labels)):
            yield one
