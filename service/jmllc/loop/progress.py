"""Suggest labels for the rows that are handed out, and report the progress of the loop and its random checks."""

import time
from bisect import bisect
from typing import Any

import numpy as np

from jmllc.core.measures import wilson_interval
from jmllc.errors import FLAGS
from jmllc.feedback import queue
from jmllc.feedback.agreement import PRECISION_STEPS, accepted_up_to, outcomes, step_of
from jmllc.feedback.catalogue_edits import loop_catalogue
from jmllc.feedback.corrections import LatestLabels, last_learned
from jmllc.feedback.database import Snapshot
from jmllc.feedback.pairing import StoreDatabase
from jmllc.feedback.queue import Queued
from jmllc.feedback.stored_rows import stored_row
from jmllc.model.catalogue import Catalogue
from jmllc.model.predictor import Model
from jmllc.model.results import Record, as_records

UNTAGGED: Record = {"labels": [], "accepted": [], "needs_review": True}

SILENT_SECONDS = 15  # after which a trainer is taken to have gone
LONGEST_HISTORY = 60

# When to advise stopping. `python -m benchmarks.advice` counts how often that comes too soon.
FEWEST_TO_STOP = 300  # checked rows
LEAST_F1_GAIN, LEAST_SHARE_GAIN = 0.01, 0.03
FAR_BELOW_TARGET = 0.2  # in micro-F1
LOWER_TARGETS = 0.9, 0.8  # those that the page offers
WORTH_LOWERING = 0.2  # of the tags


# The model's suggestions for queued rows.


def renamed(record: Record, catalogue: Catalogue) -> Record:
    """Apply to a prediction the catalogue edits that the model has not learned yet.

    The parts of a label that was split are left out, and the row then needs review.
    """
    if not catalogue.changed(record["labels"]):
        return record
    meanings = {name: catalogue.meaning(name) for name in record["labels"]}
    named = {
        field: list(dict.fromkeys(label for name in record[field] for label, sure in meanings[name].items() if sure))
        for field in ("labels", "accepted")
    }
    is_split = not all(all(meaning.values()) for meaning in meanings.values())
    return record | named | {"needs_review": record["needs_review"] or is_split}


def suggested(
    lines: list[Queued], model: Model | None, precision: float, catalogue: Catalogue
) -> tuple[list[Record], dict[int, dict[str, Any]]]:
    """Return a record with the model's suggestions for each queued row, and the changes to make to the queue.

    The changes are keyed by place, and must be stored before the rows are answered.
    """
    found = [
        {"key": line.key, "instance": line.row.instance, "row": line.cells, "random": line.drawn, **UNTAGGED}
        for line in lines
    ]
    changes: dict[int, dict[str, Any]] = {}
    if not model:
        return found, changes
    records, rows = queue.typed(model, lines)
    if not records:
        return found, changes
    decisions = model.decide(model.score(rows), model.postprocessing.usual_choice(precision))
    is_judged = model.postprocessing.promises_overall and any(line.drawn for line in lines)
    levels = accepted_up_to(decisions, model.label_names) if is_judged else [None] * len(rows)
    is_learned = model.recognises(rows)
    predictions = as_records(model.predicted(decisions))
    for at, said, level, was_seen in zip(records, predictions, levels, is_learned, strict=True):
        line, own = lines[at], lines[at].row
        # The model's features may have changed since the row came, and with them the key that its answer will have.
        row = stored_row(model, records[at] | own.others | {model.schema.id_column or "": own.id})
        found[at] = renamed(found[at] | said | {"instance": row.instance}, catalogue)
        change: dict[str, Any] = {"content_key": row.content_key} if row.content_key != line.content_key else {}
        if line.drawn and level is not None and not was_seen:
            change["accepted"] = level
        if change:
            changes[line.place] = change
    return found, changes


# The figures of GET /progress.


def _random_checks(snapshot: Snapshot, model: Model | None, precision: float) -> dict[str, Any]:
    """Measure the precision of accepted tags on the randomly drawn rows that people have checked.

    Each row is judged by what the model of that time accepted, before it had seen the row.
    """
    checks = queue.random_checks(snapshot)
    catalogue = loop_catalogue(snapshot, model)
    histories = zip(snapshot.histories(list(checks)), checks.values(), strict=True)
    answered = {history[0].number: (history, accepted) for history, accepted in histories if history}
    firsts = snapshot.first_numbers() if answered else []
    so_far = []
    right = wrong = true = 0
    for number, (history, accepted) in sorted(answered.items()):
        latest = LatestLabels.of(history, catalogue)
        today = {now[0]: level for name, level in accepted.items() if len(now := catalogue.current(name)) == 1}
        confirmed, removed = outcomes(today, latest, precision)
        right += confirmed
        wrong += removed
        true += len(latest.true)
        so_far.append({"checked": bisect(firsts, number), "accepted": right + wrong, "right": right})
    interval = wilson_interval(right, right + wrong)
    return {
        "rows": len(checks),
        "true_tags": true,
        "accepted": right + wrong,
        "right": right,
        "precision": right / (right + wrong) if interval else None,
        "interval": interval,
        "falls_short": bool(interval and interval[1] < precision),
        "history": so_far[:: -(1 + len(so_far) // LONGEST_HISTORY)][::-1],
    }


def checked_when_trained(snapshot: Snapshot, model: Model | None) -> int:
    """Count the checked rows that had been checked when the model was trained."""
    return bisect(snapshot.first_numbers(), last_learned(model, snapshot.note("identity")))


def advice(history: list[dict[str, Any]], precision: float) -> str:
    """Say whether more tagging helps, from the stored history: too_early, go_on, levelled or stuck.

    The last quarter of the checked rows is compared with the quarter before. The share of tags that are applied can
    stay at zero for hundreds of rows and then leap, so the expected micro-F1, which is smooth, must be level too.
    """
    step = step_of(precision)
    points = [
        (one["checked"], one["micro_f1"], one["tags"][step]) for one in history if one.get("micro_f1") and one["tags"]
    ]
    now = points[-1][0] if points else 0
    earlier = [point for point in points if 0.5 * now <= point[0] < 0.75 * now]
    later = [point for point in points if 0.75 * now <= point[0]]
    if now < FEWEST_TO_STOP or not earlier:
        return "too_early"
    _, f1_gain, share_gain = np.mean(later, axis=0) - np.mean(earlier, axis=0)
    if f1_gain >= LEAST_F1_GAIN or share_gain >= LEAST_SHARE_GAIN:
        return "go_on"
    if all(share for _, _, share in earlier + later):
        return "levelled"
    # A model that is near the target may lack only the evidence for it, which more rows bring.
    return "stuck" if later[-1][1] < precision - FAR_BELOW_TARGET else "go_on"


def lower_target(history: list[dict[str, Any]], precision: float) -> dict[str, float] | None:
    """Return the highest lower target at which far more tags are expected to be applied, with their share."""
    if shares := history and history[-1]["tags"]:
        for target in LOWER_TARGETS:
            if (tags := shares[step_of(target)]) >= shares[step_of(precision)] + WORTH_LOWERING:
                return {"precision": target, "tags": tags}
    return None


def trainer_is_running(snapshot: Snapshot) -> bool:
    """Return whether a trainer has renewed its lease on the database within the last `SILENT_SECONDS`."""
    return bool(time.time() - snapshot.note("lease", {}).get("seen", 0) < SILENT_SECONDS)


def _trainer(snapshot: Snapshot, database: StoreDatabase) -> dict[str, Any]:
    """Return the trainer's state and last outcome, and the command that starts one from any folder."""
    trainer = snapshot.note("trainer", {})
    state = "absent"
    if trainer_is_running(snapshot):
        state = "training" if trainer.get("in_round") else "idle"
    last_round = {name: trainer.get(name) for name in ("outcome", "version", "reason")}
    store = FLAGS.spelt("store", database.store.root.absolute())
    command = f"jmllc learn {store} {FLAGS.spelt('feedback', database.backend.address)}"  # which has no password
    return {"state": state, **last_round, "warnings": trainer.get("warnings", []), "command": command}


def progress(snapshot: Snapshot, model: Model | None, precision: float, database: StoreDatabase) -> dict[str, Any]:
    """Return the body of GET /progress: the counts of rows, the expected figures, the random checks and the trainer."""
    counts = queue.counts(snapshot)
    checked = snapshot.checked_rows()
    step = step_of(precision)
    precision = PRECISION_STEPS[step]
    known = checked_when_trained(snapshot, model)
    # After a rollback, the later entries are of models that are no longer in use.
    stored = [entry for entry in snapshot.note("history", []) if entry["checked"] <= known]
    history = [entry | {name: entry[name] and entry[name][step] for name in ("tags", "rows")} for entry in stored]
    return {
        "checked": checked,
        "waiting": counts["waiting"],
        "skipped": counts["skipped"],
        "learned": checked - snapshot.checked_rows(last_learned(model, snapshot.note("identity"))),
        "model_version": model and model.version,
        "precision": precision,
        "expected": history[-1] if history else None,
        "advice": advice(stored, precision),
        "lower_target": lower_target(stored, precision),
        "random_checks": _random_checks(snapshot, model, precision),
        "trainer": _trainer(snapshot, database),
        "history": history,
    }
