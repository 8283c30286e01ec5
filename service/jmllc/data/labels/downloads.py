"""The labels in the queue's download, where people's answers stand among the model's guesses."""

import re
from dataclasses import dataclass, replace

import numpy as np

from jmllc.data.columns.conversion import converted, string_column
from jmllc.data.formats.table import Chunk
from jmllc.data.labels.statements import Statements
from jmllc.model.inputs import cells
from jmllc.model.results import GUESSED, UNANSWERED, says_none, split_names

TICKS = ("x", "✓", "✔", "ok")  # that a person may type into `checked`


def _is_true(cell: object) -> bool:
    return cells.string(cell).casefold() in TICKS or cells.boolean(cell) == 1


@dataclass(frozen=True)
class DownloadColumns:
    """A row counts if it is `checked`, or if its `labels` are no longer those that the model guessed."""

    columns: dict[str, str]  # by field
    known: frozenset[str]  # names of labels, which are never split

    def _names(self, chunk: Chunk, field: str) -> list[list[str]]:
        if field not in self.columns:
            return [[] for _ in range(len(chunk))]
        return list(map(split_names, string_column(chunk, self.columns[field])))

    def _flags(self, chunk: Chunk, field: str) -> list[bool]:
        if field not in self.columns:
            return [False] * len(chunk)
        return list(converted(chunk, self.columns[field], _is_true, bool))

    def _filled(self, chunk: Chunk, field: str) -> list[bool]:
        return list(string_column(chunk, self.columns[field]) != "")

    def _typed(self, names: list[str], known: set[str]) -> list[str]:
        """A person may type commas, bars or new lines between names, where jmllc writes semicolons."""
        pieces = (piece for name in names for piece in ([name] if name in known else re.split("[,|\n，、]", name)))
        return list(filter(None, map(cells.string, pieces)))

    def _is_edited(self, chunk: Chunk, labels: list[list[str]], accepted: list[list[str]]) -> list[bool]:
        if GUESSED in self.columns:
            return [set(now) != set(then) for now, then in zip(labels, self._names(chunk, GUESSED), strict=True)]
        # An older download has no guesses, but its labels held every accepted tag, and others only if it needed review.
        if "accepted" not in self.columns:
            return [False] * len(chunk)
        rows = zip(labels, accepted, self._flags(chunk, "needs_review"), strict=True)
        return [not set(safe) <= set(now) or (set(now) != set(safe) and not is_open) for now, safe, is_open in rows]

    def read(self, chunk: Chunk) -> Statements:
        """Return people's answers. A row that is checked only in part leaves its other labels unknown."""
        accepted, unanswered = self._names(chunk, "accepted"), self._names(chunk, UNANSWERED)
        written = (
            name for lists in (accepted, unanswered, self._names(chunk, GUESSED)) for one in lists for name in one
        )
        known = {*self.known, *written}
        labels = [self._typed(names, known) for names in self._names(chunk, "labels")]
        # A blank over a guess may be a row that was cleared to be filled in, so only `none` says that it has no labels.
        is_typed = np.logical_and(self._is_edited(chunk, labels, accepted), self._filled(chunk, "labels"))
        is_typed |= list(map(says_none, string_column(chunk, self.columns["labels"])))
        has_flags = "checked" in self.columns
        is_whole = is_typed | (
            self._flags(chunk, "checked") if has_flags else np.logical_not(self._filled(chunk, GUESSED))
        )
        open_labels = [[] if whole else names for whole, names in zip(is_whole, unanswered, strict=True)]
        rows = zip(labels, open_labels, is_whole, strict=True)
        said = Statements.of_lists(
            [[*names, *rest] if whole or rest else None for names, rest, whole in rows], np.arange(len(chunk))
        )
        pairs = zip(said.rows.tolist(), said.labels.tolist(), strict=True)
        open_sets = list(map(set, open_labels))
        return replace(said, true=np.array([said.names[label] not in open_sets[row] for row, label in pairs], bool))
