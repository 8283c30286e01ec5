"""The corrections as files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import orjson

from jmllc.errors import InputError, listed
from jmllc.feedback.corrections import Correction, Labels, LatestLabels, Row
from jmllc.model.csv_output import csv_text


def history_lines(corrections: Iterable[Correction]) -> Iterator[bytes]:
    """JSON Lines: every correction, with `labels` or `known` as it was sent."""
    for correction in corrections:
        row, checked, answer = correction.row, correction.checked, correction.answer
        record = {
            "time": correction.time,
            "id": row.id,
            "key": row.key,
            "row": row.instance,
            **({"labels": list(checked.known)} if checked.whole else {"known": checked.known}),
            "source": checked.source,
            "model_version": answer.model_version,
            "model_id": answer.model_id,
            "model_said": {"labels": answer.labels, "accepted": answer.accepted},
        }
        yield orjson.dumps(record) + b"\n"


def latest_table(corrections: Iterable[Correction], labels: Labels) -> Iterator[bytes]:
    """CSV: a line for each row, and a column for each label with its latest value: 1, 0, or blank if nobody checked."""
    rows: dict[str, Row] = {}
    latest: dict[str, LatestLabels] = defaultdict(LatestLabels)
    for correction in corrections:
        rows[correction.row.key] = correction.row
        latest[correction.row.key].add(correction.number, correction.checked)
    columns, names = list(dict.fromkeys(name for row in rows.values() for name in row.instance)), sorted(labels.since)
    if clashing := sorted(set(columns).intersection(names)):
        raise InputError(f"labels and columns share the names {listed(clashing)}. Export as JSON Lines.")
    if rows:
        yield csv_text([columns + names]).encode()
    for key, row in rows.items():
        cells, truths = row.instance, (latest[key].truth(name, labels.since) for name in names)
        values = (cells.get(name, 0 if row.sparse else None) for name in columns)
        spelt = (orjson.dumps(value).decode() if isinstance(value, list | bool) else value for value in values)
        yield csv_text([[*spelt, *(None if true is None else int(true) for true in truths)]]).encode()
