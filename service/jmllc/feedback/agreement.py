"""How far people's corrections agree with what the model said, and with each other."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from jmllc.errors import FLAGS, Problem, quoted
from jmllc.feedback.corrections import NO_ANSWER, Answer, CheckedLabels, Labels, LatestLabels
from jmllc.model.decisions import HIGHEST_TARGET, LOWEST_TARGET, Decisions

PRECISION_STEPS = [percent / 100 for percent in range(round(100 * LOWEST_TARGET), round(100 * HIGHEST_TARGET) + 1)]

OUTCOMES = ("confirmed", "removed", "added")
_OUTCOME = {(True, True): "confirmed", (True, False): "removed", (False, True): "added"}  # by (listed, true)

FEWEST_TAGS = 40  # of the model's and a source's together, before the source is doubted
LEAST_SOURCE_SHARE = 0.4  # of the model's own micro-F1
COMPARED_SOURCES = 5  # the latest of each row


# The live check on the promise: what was accepted of a random row, at every precision, against what a person said.


def step_of(precision: float) -> int:
    """Return a precision's place among PRECISION_STEPS. One between two steps takes the higher."""
    return bisect_left(PRECISION_STEPS, precision - 1e-9)


def at_every_step(decisions: Decisions) -> Iterator[Decisions]:
    """Yield the same rows' decisions at each of PRECISION_STEPS."""
    return (decisions.at_precision(precision) for precision in PRECISION_STEPS)


def accepted_up_to(decisions: Decisions, names: list[str]) -> list[dict[str, float]]:
    """Return, for each row, the highest precision at which each of its tags is accepted."""
    highest = np.zeros(decisions.listed.shape)
    for precision, promised in zip(PRECISION_STEPS, at_every_step(decisions), strict=True):
        highest[promised.accepted] = precision
    return [{names[at]: float(row[at]) for at in np.flatnonzero(row)} for row in highest]


def outcomes(accepted: Mapping[str, float], latest: LatestLabels, precision: float) -> tuple[int, int]:
    """Count how many of a row's tags that were accepted at this precision were confirmed, and how many removed."""
    others = False if latest.whole_at else None
    truths = [latest.known.get(name, others) for name, highest in accepted.items() if highest >= precision]
    return truths.count(True), truths.count(False)


# How often people overruled each version: the live check on its promised precision.


class Check(NamedTuple):
    """A stored correction without its row's cells."""

    number: int
    row_key: str
    checked: CheckedLabels
    answer: Answer
    time: str


@dataclass
class AgreementTally:
    """Counts how people's answers compare with one version's. Unchecked tags and training rows are left out."""

    rows: int = 0
    overruled: int = 0
    trained_on: int = 0
    tags: Counter[tuple[str, str]] = field(default_factory=Counter)  # by label and outcome
    accepted: Counter[tuple[str, str]] = field(default_factory=Counter)  # by precision and outcome

    def add(self, checked: CheckedLabels, answer: Answer) -> None:
        """Count one row, from what a person said and what the model had said."""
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
        """Return the counts of rows, of each label's tags with the most overruled first, and of accepted tags."""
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


def _by_version(checks: Iterable[Check]) -> list[dict[str, Any]]:
    """Report how often people overruled each version, the newest first, from `checks` in the order of their arrival.

    A row counts once for a version, by its latest labels while that version served.
    """
    latest: dict[tuple[str, str], LatestLabels] = defaultdict(LatestLabels)
    answers: dict[tuple[str, str], Answer] = {}
    for check in checks:
        place = check.answer.model_id, check.row_key
        latest[place].add(check.number, check.checked)
        answers[place] = check.answer
    tallies: dict[tuple[str, str], AgreementTally] = defaultdict(AgreementTally)
    for place, answer in answers.items():
        row = latest[place]
        checked = CheckedLabels(row.known, row.whole_at > 0, unasked=list(row.last_asked))
        tallies[answer.model_version, answer.model_id].add(checked, answer)
    return [
        {"model_version": version, "model_id": model_id, **tally.figures()}
        for (version, model_id), tally in reversed(tallies.items())
        if model_id
    ]


# Who sent the corrections, and how far each source agrees with the model and with the others.


@dataclass
class _Source:
    source: str | None
    first: str
    last: str = ""
    corrections: int = 0
    rows: int = 0
    shared_rows: int = 0
    disputed_rows: int = 0
    tags: int = 0  # that the model listed, and that the source gave
    agreed: int = 0  # of those, that the other has too

    def add(self, check: Check) -> None:
        self.corrections += 1
        self.last = check.time
        if check.answer != NO_ANSWER:
            true = check.checked.true
            listed = {name for name in check.answer.labels if check.checked.whole or name in check.checked.known}
            self.tags += len(true) + len(listed)
            self.agreed += 2 * len(true & listed)

    def figures(self) -> dict[str, Any]:
        """Return the counts, and as `agreement` the served model's micro-F1 against this source."""
        counts = dict(vars(self))
        tags, agreed = counts.pop("tags"), counts.pop("agreed")
        return counts | {"agreement": agreed / tags if tags else None}


def _contradicts(one: LatestLabels, other: LatestLabels) -> bool:
    return any(not other.known.get(name, not other.whole_at) for name in one.true)


def _tallied(checks: Iterable[Check]) -> Iterable[_Source]:
    sources: dict[str | None, _Source] = {}
    rows = defaultdict[str, dict[str | None, LatestLabels]](lambda: defaultdict(LatestLabels))
    for check in checks:
        checked = check.checked
        sources.setdefault(checked.source, _Source(checked.source, check.time)).add(check)
        rows[check.row_key][checked.source].add(check.number, checked)
    for opinions in rows.values():
        latest = list(opinions.values())[-COMPARED_SOURCES:]
        for name, own in opinions.items():
            others = [other for other in latest if other is not own]
            sources[name].rows += 1
            sources[name].shared_rows += bool(others)
            sources[name].disputed_rows += any(_contradicts(own, one) or _contradicts(one, own) for one in others)
    return sources.values()


def disagreeing_sources(checks: Iterable[Check], micro_f1: float) -> list[Problem]:
    """Return a warning for each source that agrees with the model far less than its held-out rows do."""
    return [
        Problem(
            f"The {one.corrections:,} corrections "
            f"{'from ' + quoted(one.source) if one.source else 'that name no source'} agree "
            f"with the model on {one.agreed / one.tags:.0%} of their tags, where {micro_f1:.0%} is usual.",
            f"if they are wrong, run `jmllc feedback retract {FLAGS.spelt('source', one.source or '')}`",
        )
        for one in _tallied(checks)
        if one.tags >= FEWEST_TAGS and one.agreed < LEAST_SOURCE_SHARE * micro_f1 * one.tags
    ][:COMPARED_SOURCES]


def figures_of(checks: list[Check], labels: Labels) -> dict[str, Any]:
    """Return the figures of GET /feedback and `jmllc feedback stats`. The source that agrees least comes first."""
    sources = sorted(_tallied(checks), key=lambda one: one.agreed / one.tags if one.tags else 2)
    return {
        "corrections": len(checks),
        "rows": len({check.row_key for check in checks}),
        "new_labels": labels.brought,
        "versions": _by_version(checks),
        "sources": [source.figures() for source in sources],
    }
