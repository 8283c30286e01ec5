"""The corrections as files."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import orjson

from jmllc.errors import InputError, listed
from jmllc.feedback.corrections import Correction, Labels, LatestLabels, histories_by_row
from jmllc.model.catalogue import Catalogue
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
            **({"unasked": checked.unasked} if checked.unasked else {}),
            "source": checked.source,
            "model_version": answer.model_version,
            "model_id": answer.model_id,
            "model_said": {"labels": answer.labels, "accepted": answer.accepted},
        }
        yield orjson.dumps(record) + b"\n"


def latest_table(corrections: Iterable[Correction], labels: Labels, catalogue: Catalogue) -> Iterator[bytes]:
    """CSV: a line for each row, and a column for each label with its latest value: 1, 0, or blank if nobody checked.

    Labels have the catalogue's current names. Retired ones stay, since their answers are people's work too.
    """
    catalogue = replace(
        catalogue, entries={name: replace(one, retired=False) for name, one in catalogue.entries.items()}
    )
    histories, labels = histories_by_row(corrections), labels.by(catalogue)
    rows = [next((one.row for one in own[::-1] if one.row.id is not None), own[-1].row) for own in histories]
    columns, names = list(dict.fromkeys(name for row in rows for name in row.instance)), sorted(labels.since)
    if clashing := sorted(set(columns).intersection(names)):
        raise InputError(f"labels and columns share the names {listed(clashing)}. Export as JSON Lines.")
    if rows:
        yield csv_text([columns + names]).encode()
    for row, history in zip(rows, histories, strict=True):
        cells, latest = row.instance, LatestLabels.of(history, catalogue)
        truths = (latest.truth(name, labels.since) for name in names)
        values = (cells.get(name, 0 if row.sparse else None) for name in columns)
        spelt = (orjson.dumps(value).decode() if isinstance(value, list | bool) else value for value in values)
        yield csv_text([[*spelt, *(None if true is None else int(true) for true in truths)]]).encode()
