"""Find the checked rows that have no answer for a label, because it came later or was retired at the time."""

import numpy as np

from jmllc.feedback import queue
from jmllc.feedback.corrections import LatestLabels, histories_by_row
from jmllc.feedback.database import Snapshot
from jmllc.feedback.queue import Queued
from jmllc.feedback.stored_rows import readable
from jmllc.model.catalogue import Catalogue
from jmllc.model.predictor import Model

MOST_SCORED = 5000  # the newest


def unanswered(snapshot: Snapshot, model: Model | None, catalogue: Catalogue, label: str, count: int) -> list[Queued]:
    """Return up to `count` such rows: the likeliest first if the model has the label, and otherwise the newest."""
    since = snapshot.labels().by(catalogue).since
    histories = reversed(histories_by_row(list(snapshot.corrections())))
    rows = [own[-1].row for own in histories if LatestLabels.of(own, catalogue).truth(label, since) is None]
    if model and label in model.label_places and rows:
        records, typed = readable(model.schema, rows[:MOST_SCORED])
        scores = model.score(typed).values[:, model.label_places[label]] if records else np.zeros(0)
        rows = [rows[at] for at in np.array(list(records), int)[np.argsort(-scores, kind="stable")]]
    lines = queue.with_keys(snapshot, [row.key for row in rows[:count]])
    cells = {key: line.cells for key, line in lines.items()}
    return [Queued(row, cells.get(row.key, row.instance), 0, row.key, row.content_key) for row in rows[:count]]
