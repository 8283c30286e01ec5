"""How often people overruled each version: the live check on its promised precision."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jmllc.feedback.corrections import NO_ANSWER, Answer, CheckedLabels, Labels, LatestLabels

OUTCOMES = ("confirmed", "removed", "added")
_OUTCOME = {(True, True): "confirmed", (True, False): "removed", (False, True): "added"}  # by (listed, true)


class Check(NamedTuple):
    number: int
    row_key: str
    checked: CheckedLabels
    answer: Answer
    time: str


@dataclass
class Tally:
    """For one version. A tag that the person did not check counts for nothing, nor does a row that it had learned."""

    rows: int = 0
    overruled: int = 0
    trained_on: int = 0
    tags: Counter[tuple[str, str]] = field(default_factory=Counter)  # by label and outcome
    accepted: Counter[tuple[str, str]] = field(default_factory=Counter)  # by precision and outcome

    def add(self, checked: CheckedLabels, answer: Answer) -> None:
        if answer == NO_ANSWER:
            return
        if answer.trained_on:
            self.trained_on += 1
            return
        asked = (name for name in answer.labels if checked.whole and name not in checked.unasked)
        truths = {**dict.fromkeys(asked, False), **checked.known}
        listed = set(answer.labels)
        tags = [(name, _OUTCOME[name in listed, bool(true)]) for name, true in truths.items() if true or name in listed]
        self.rows += 1
        self.overruled += any(outcome != "confirmed" for _, outcome in tags)
        self.tags.update(tags)
        for precision, names in answer.accepted.items():
            self.accepted.update({(precision, outcome): 0 for outcome in OUTCOMES[:2]})  # so that a zero is shown
            seen = (name for name in names if name in truths)
            self.accepted.update((precision, _OUTCOME[True, bool(truths.get(name))]) for name in seen)

    def figures(self) -> dict[str, Any]:
        labels: list[dict[str, Any]] = [
            {"label": name, **{outcome: self.tags[name, outcome] for outcome in OUTCOMES}}
            for name in sorted({name for name, _ in self.tags})
        ]
        accepted = [
            {"precision": float(target), **{outcome: self.accepted[target, outcome] for outcome in OUTCOMES[:2]}}
            for target in sorted({target for target, _ in self.accepted}, key=float)
        ]
        labels.sort(key=lambda label: -label["removed"] - label["added"])
        counts = {"rows": self.rows, "overruled": self.overruled, "trained_on": self.trained_on}
        return counts | {"labels": labels, "accepted": accepted}


def overruling(checks: Iterable[Check], labels: Labels) -> dict[str, Any]:
    """`checks` come oldest first. A row counts once for a version, by its latest labels while that version served."""
    latest: dict[tuple[str, str], LatestLabels] = defaultdict(LatestLabels)
    answers: dict[tuple[str, str], Answer] = {}
    corrections = 0
    for check in checks:
        corrections += 1
        latest[check.answer.model_id, check.row_key].add(check.number, check.checked)
        answers[check.answer.model_id, check.row_key] = check.answer
    tallies: dict[tuple[str, str], Tally] = defaultdict(Tally)
    for place, answer in answers.items():
        checked = CheckedLabels(latest[place].known, latest[place].whole_at > 0, unasked=list(latest[place].last_asked))
        tallies[answer.model_version, answer.model_id].add(checked, answer)
    versions = [
        {"model_version": version, "model_id": model_id, **tally.figures()}
        for (version, model_id), tally in reversed(tallies.items())
        if model_id
    ]
    rows = len({row_key for _, row_key in answers})
    return {"corrections": corrections, "rows": rows, "new_labels": labels.brought, "versions": versions}
