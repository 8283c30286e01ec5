"""Edits of the catalogue. They are kept by label, and laid over whichever catalogue a model or a job has."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from math import inf
from typing import Any, Self

from jmllc.errors import InputError, listed, quoted
from jmllc.feedback.corrections import LatestLabels, RefusedError
from jmllc.feedback.database import Snapshot
from jmllc.model.catalogue import NO_CATALOGUE, Catalogue, Entry, checked
from jmllc.model.cells import likeness
from jmllc.model.plain import rebuilt
from jmllc.model.predictor import Model
from jmllc.model.schema import MOST_LABELS

MOST_ENTRIES = 5 * MOST_LABELS  # with the retired ones


@dataclass(frozen=True)
class Edits:
    """The catalogue's entries that people have changed through the service, by label."""

    entries: dict[str, Entry | None]  # None for a name that has become an old one
    revisions: dict[str, int]  # at which each was last changed

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        """Read the edits from the database."""
        saved = snapshot.note("edits", {"entries": {}, "revisions": {}})
        return cls({name: one and Entry(**one) for name, one in saved["entries"].items()}, saved["revisions"])

    @property
    def revision(self) -> int:
        """The revision of the latest edit, or 0 if there is none."""
        return max(self.revisions.values(), default=0)

    def over(self, catalogue: Catalogue) -> Catalogue:
        """Return a catalogue with these edits applied.

        It may have them already, since applying twice changes nothing.
        """
        if not self.entries:
            return catalogue
        entries = {name: entry for name, entry in (catalogue.entries | self.entries).items() if entry}
        former_labels = (name for name, entry in self.entries.items() if entry is None)
        result = checked(replace(catalogue, entries=entries, is_kept=True).with_labels_named(former_labels))
        as_before = {  # a hierarchy's rows must go on having their parents themselves
            name: replace(result.entries[name], implies_parent=entry.implies_parent)
            for name, entry in entries.items()
            if name not in self.entries
        }
        return replace(result, entries=result.entries | as_before)


def given_catalogue(snapshot: Snapshot) -> Catalogue:
    """Return the catalogue that the trainer was given, which holds until there is a model."""
    return rebuilt(Catalogue, snapshot.note("given_catalogue")) or NO_CATALOGUE


def loop_catalogue(snapshot: Snapshot, model: Model | None) -> Catalogue:
    """Return the model's catalogue, with the edits that the model has not learned yet."""
    return Edits.of(snapshot).over(model.catalogue if model else given_catalogue(snapshot))


def loop_labels(snapshot: Snapshot, model: Model | None, catalogue: Catalogue) -> list[str]:
    """Return all the labels that a person can choose from."""
    return catalogue.applied([*(model.label_names if model else ()), *catalogue.live, *snapshot.labels().brought])


def rows_by_label(snapshot: Snapshot, model: Model | None) -> dict[str, dict[str, int]]:
    """Count for each label, under today's names, the checked `rows` that have it and those that are `unanswered`."""
    catalogue = loop_catalogue(snapshot, model)
    rows = defaultdict[str, LatestLabels](LatestLabels)
    for check in snapshot.checks():
        rows[check.row_key].add(check.number, check.checked.by(catalogue))
    since = snapshot.labels().by(catalogue).since
    # A row lacks an answer if its full list is older than the label, unless it says something of that very label.
    lists = sorted(latest.whole_at for latest in rows.values())
    labels = loop_labels(snapshot, model, catalogue)
    unanswered = {name: bisect_left(lists, since.get(name, inf)) for name in labels}
    for latest in rows.values():
        for name in filter(unanswered.__contains__, {*latest.known, *latest.last_asked}):
            unanswered[name] += (latest.truth(name, since) is None) - (latest.whole_at < since.get(name, inf))
    return {"rows": dict(Counter(name for latest in rows.values() for name in latest.true)), "unanswered": unanswered}


def _changed(before: dict[str, Entry], changes: Mapping[str, Mapping[str, Any]]) -> dict[str, Entry | None]:
    """Return the entries that `changes` alter, with None for each name that becomes an old one.

    A label that takes another's name for an old one takes its old names too, and any field that it lacks.
    """
    found: dict[str, Entry | None] = {}
    for name, fields in changes.items():
        entry = replace(before.get(name, Entry()), **fields)
        taken = [old for old in entry.was if old != name and old in before and old not in changes]
        for old in taken:
            was = [*entry.was, *before[old].was, *([name] if name in before else [])]
            description, parents = entry.description or before[old].description, entry.parents or before[old].parents
            entry = replace(entry, description=description, was=list(dict.fromkeys(was)))
            entry = replace(entry, parents=[parent for parent in parents if parent != name])
            found[old] = None
        if name not in before and not taken:  # a text model suggests a label with no rows by any description, even ""
            entry = replace(entry, description=entry.description or "")
        if entry != before.get(name):
            found[name] = entry
    return found


def listed_entries(snapshot: Snapshot, model: Model | None) -> dict[str, Entry]:
    """Return the catalogue's entries, with an empty one for each label that it does not list."""
    catalogue = loop_catalogue(snapshot, model)
    return dict.fromkeys(loop_labels(snapshot, model, catalogue), Entry()) | catalogue.entries


def edit(snapshot: Snapshot, model: Model | None, changes: Mapping[str, Mapping[str, Any]], seen: int | None) -> None:
    """Store changes to some fields of some labels, or raise RefusedError.

    None of those labels may have changed since the revision that the caller has `seen`.
    """
    edits = Edits.of(snapshot)
    before = listed_entries(snapshot, model)
    changed = _changed(before, changes)
    if stale := [name for name in changed if seen is not None and edits.revisions.get(name, 0) > seen]:
        raise RefusedError("edited_meanwhile", f"Someone else has changed {listed(stale)}.", "get the catalogue again")
    if not changed:
        return
    after = {name: entry for name, entry in (before | changed).items() if entry}
    if len(after) > MOST_ENTRIES or sum(not entry.retired for entry in after.values()) > MOST_LABELS:
        raise RefusedError("too_many_labels", f"A model may have at most {MOST_LABELS:,} labels.")
    spellings = {likeness(name): name for name in after if name in before}
    for name in (name for name in after if name not in before):
        if (twin := spellings.setdefault(likeness(name), name)) != name:
            raise RefusedError("invalid_catalogue", f"{quoted(name)} is only another spelling of {quoted(twin)}.")
    try:
        checked(Catalogue(after).with_labels_named([*before, *edits.entries]))
    except InputError as error:
        raise RefusedError("invalid_catalogue", error.problem.cause, *error.problem.hints) from None
    revisions = edits.revisions | dict.fromkeys(changed, snapshot.count_up("revision"))
    snapshot.set_note("edits", asdict(Edits(edits.entries | changed, revisions)))
