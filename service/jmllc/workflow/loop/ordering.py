"""Put the queue's most useful rows first, and note what the model is expected to apply of the rest."""

from typing import Any

import numpy as np

from jmllc.feedback import queue
from jmllc.feedback.database import Database
from jmllc.feedback.progress import LONGEST_HISTORY
from jmllc.feedback.random_checks import at_every_step
from jmllc.feedback.rows import readable
from jmllc.model.decisions import Decisions
from jmllc.model.inputs.identity import content_keys
from jmllc.model.model import Model
from jmllc.workflow.choosing import doubts_in, most_useful
from jmllc.workflow.listener import Listener
from jmllc.workflow.outlook import expectation_of
from jmllc.workflow.pretrained.cache import Caches

QUEUE_CANDIDATES = 2000
RANKED = 100
NEW_CANDIDATES = 5  # for each checked row, so that a long queue is all looked at, and most embeddings are cached


def _shares(decisions: Decisions) -> dict[str, list[float]]:
    """At each precision: of the true tags, those that are accepted, and of the rows, those that need no review."""
    chances, tags, rows = decisions.probabilities, [], []
    for promised in at_every_step(decisions):
        tags.append(round(float(chances[promised.accepted].sum() / (chances.sum() or 1)), 3))
        rows.append(round(float(1 - promised.needs_review.mean()), 3))
    return {"tags": tags, "rows": rows}


def _with_entry(history: list[dict[str, Any]], entry: dict[str, Any]) -> list[dict[str, Any]]:
    """If it is too long, the entry that is nearest to its neighbours goes."""
    history = [one for one in history if one["checked"] < entry["checked"]] + [entry]
    if len(history) > LONGEST_HISTORY:
        checked = np.array([one["checked"] for one in history])
        del history[1 + int(np.argmin(checked[2:] - checked[:-2]))]
    return history


def put_in_order(database: Database, model: Model | None, listener: Listener) -> None:
    with database.snapshot() as snapshot:
        expecting, checked = queue.expected(snapshot, model), snapshot.checked_rows()
        start = checked * NEW_CANDIDATES / max(1, queue.counts(snapshot).total()) % 1
        lines = queue.sample(snapshot, QUEUE_CANDIDATES, start)
    if not expecting:
        return
    model = model if expecting is model else None
    records, rows = readable(expecting.schema, (line.row for line in lines))
    keys = content_keys(rows, loose=True)
    useful = np.flatnonzero(~rows.blank & ~(model.was_trained_on(keys) if model else False))
    if len(useful) < 2:
        return
    places, rows = np.array([lines[at].place for at in records])[useful], rows[useful]
    doubts, entry = np.ones(len(rows)), None
    with listener.progress() as progress, Caches(progress, listener.warn) as caches:
        if model := model and caches.given_to_model(model):
            expectation = expectation_of(model)
            decisions = expectation.add(rows)
            doubts, withheld = doubts_in(model, decisions.probabilities), expectation.withheld
            shares = {} if withheld or not expectation.choice.precision else _shares(decisions)
            entry = {"checked": checked, "model_version": model.version, "tags": None, "rows": None, **shares}
            entry["withheld"] = withheld
        best = most_useful(model, expecting.schema, rows, doubts, RANKED)
    with database.writing() as snapshot:
        queue.put_in_order(snapshot, places[best].tolist())
        if entry:
            snapshot.set_note("history", _with_entry(snapshot.note("history", []), entry))
