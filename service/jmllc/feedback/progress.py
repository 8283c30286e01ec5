"""How the loop stands: what is checked and learned, what the model is expected to apply, and the random checks."""

import math
import time
from bisect import bisect
from typing import Any

from jmllc.feedback import queue
from jmllc.feedback.catalogue import loop_catalogue
from jmllc.feedback.corrections import LatestLabels
from jmllc.feedback.database import Snapshot
from jmllc.feedback.random_checks import STEPS, outcomes, step_of
from jmllc.model.model import Model

SILENT_SECONDS = 15  # after which a trainer is taken to have gone
LONGEST_HISTORY = 60
Z = 1.96


def _interval(right: int, count: int) -> list[float]:
    """Wilson's, at 95%."""
    centre, spread = right + Z * Z / 2, Z * math.sqrt(right * (count - right) / count + Z * Z / 4)
    return [max(0, (centre - spread) / (count + Z * Z)), min(1, (centre + spread) / (count + Z * Z))]


def _random_checks(snapshot: Snapshot, model: Model | None, precision: float) -> dict[str, Any]:
    """Each row is judged by what the model of the day accepted, before it had seen the row."""
    checks, catalogue = queue.random_checks(snapshot), loop_catalogue(snapshot, model)
    histories = zip(snapshot.histories([keys for keys, _ in checks]), (accepted for _, accepted in checks), strict=True)
    answered = {min(one.number for one in history): (history, accepted) for history, accepted in histories if history}
    firsts, so_far = snapshot.first_numbers() if answered else [], []
    right = wrong = true = 0
    for number, (history, accepted) in sorted(answered.items()):
        latest = LatestLabels.of(history, catalogue)
        today = {now[0]: level for name, level in accepted.items() if len(now := catalogue.current(name)) == 1}
        confirmed, removed = outcomes(today, latest, precision)
        right, wrong, true = right + confirmed, wrong + removed, true + len(latest.true)
        so_far.append({"checked": bisect(firsts, number), "accepted": right + wrong, "right": right})
    interval = _interval(right, right + wrong) if right + wrong else None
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


def _learned(snapshot: Snapshot, model: Model | None, checked: int) -> int:
    """A row that has been corrected again since is not learned."""
    source = model and model.card["data"].get("feedback")
    if not source or source.get("database") not in (None, snapshot.note("identity")):
        return 0
    return checked - snapshot.checked_rows(source.get("last_number", source["corrections"]))


def trainer_is_running(snapshot: Snapshot) -> bool:
    return bool(time.time() - snapshot.note("lease", {}).get("seen", 0) < SILENT_SECONDS)


def _trainer(snapshot: Snapshot) -> dict[str, Any]:
    trainer = snapshot.note("trainer", {})
    state = ("training" if trainer.get("in_round") else "idle") if trainer_is_running(snapshot) else "absent"
    return {"state": state, **{name: trainer.get(name) for name in ("outcome", "version", "reason")}} | {
        "warnings": trainer.get("warnings", [])
    }


def progress(snapshot: Snapshot, model: Model | None, precision: float) -> dict[str, Any]:
    counts, checked, step = queue.counts(snapshot), snapshot.checked_rows(), step_of(precision)
    history = [
        entry | {name: entry[name] and entry[name][step] for name in ("tags", "rows")}
        for entry in snapshot.note("history", [])
    ]
    return {
        "checked": checked,
        "waiting": counts["waiting"],
        "skipped": counts["skipped"],
        "learned": _learned(snapshot, model, checked),
        "model_version": model and model.version,
        "precision": STEPS[step],
        "expected": history[-1] if history else None,
        "random_checks": _random_checks(snapshot, model, STEPS[step]),
        "trainer": _trainer(snapshot),
        "history": history,
    }
