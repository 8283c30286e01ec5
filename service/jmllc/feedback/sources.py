"""Who sent the corrections, and how far each source agrees with the model and with the others."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from jmllc.feedback.corrections import NO_ANSWER, Labels, LatestLabels
from jmllc.feedback.overruling import Check, overruling
from jmllc.problems import FLAGS, Problem, quoted

FEWEST_TAGS = 40  # of the model's and a source's together, before the source is doubted
LEAST_SHARE = 0.4  # of the model's own micro-F1
COMPARED_SOURCES = 5  # the latest of each row


@dataclass
class _Source:
    first: str
    last: str = ""
    corrections: int = 0
    rows: int = 0
    tags: int = 0  # that the model listed, and that the source gave
    agreed: int = 0  # of those, that the other has too
    shared_rows: int = 0
    disputed_rows: int = 0

    def add(self, check: Check) -> None:
        self.corrections, self.last = self.corrections + 1, check.time
        if check.answer != NO_ANSWER:
            true = {name for name, is_true in check.checked.known.items() if is_true}
            listed = {name for name in check.answer.labels if check.checked.whole or name in check.checked.known}
            self.tags, self.agreed = self.tags + len(true) + len(listed), self.agreed + 2 * len(true & listed)


def _contradicts(one: LatestLabels, other: LatestLabels) -> bool:
    return any(not other.known.get(name, not other.whole_at) for name in one.true)


def _tallied(checks: Iterable[Check]) -> dict[str | None, _Source]:
    sources: dict[str | None, _Source] = {}
    rows = defaultdict[str, dict[str | None, LatestLabels]](lambda: defaultdict(LatestLabels))
    for check in checks:
        checked = check.checked
        sources.setdefault(checked.source, _Source(check.time)).add(check)
        rows[check.row_key][checked.source].add(check.number, checked)
    for opinions in rows.values():
        latest = list(opinions.values())[-COMPARED_SOURCES:]
        for name, own in opinions.items():
            others = [other for other in latest if other is not own]
            sources[name].rows += 1
            sources[name].shared_rows += bool(others)
            sources[name].disputed_rows += any(_contradicts(own, one) or _contradicts(one, own) for one in others)
    return sources


def by_source(checks: Iterable[Check]) -> list[dict[str, Any]]:
    """`agreement` is the micro-F1 of the serving model against that source. The least agreeing come first."""
    found: list[dict[str, Any]] = [
        {
            "source": name,
            **{key: value for key, value in vars(one).items() if key not in ("tags", "agreed")},
            "agreement": one.agreed / one.tags if one.tags else None,
        }
        for name, one in _tallied(checks).items()
    ]
    return sorted(found, key=lambda one: 2 if one["agreement"] is None else one["agreement"])


def doubtful_sources(checks: Iterable[Check], micro_f1: float) -> list[Problem]:
    """Those that agree with the model far less than its held-out rows do."""
    return [
        Problem(
            f"The {one.corrections:,} corrections {'from ' + quoted(name) if name else 'that name no source'} agree "
            f"with the model on {one.agreed / one.tags:.0%} of their tags, where {micro_f1:.0%} is usual.",
            f"if they are wrong, run `jmllc feedback retract {FLAGS.spelt('source', name or '')}`",
        )
        for name, one in _tallied(checks).items()
        if one.tags >= FEWEST_TAGS and one.agreed < LEAST_SHARE * micro_f1 * one.tags
    ][:COMPARED_SOURCES]


def figures_of(checks: list[Check], labels: Labels) -> dict[str, Any]:
    return overruling(checks, labels) | {"sources": by_source(checks)}
