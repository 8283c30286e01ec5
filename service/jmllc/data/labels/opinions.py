"""A layout in which one cell holds each person's opinion of its row."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jmllc.data import tools
from jmllc.data.columns.conversion import string_column
from jmllc.data.formats.table import Chunk, Table
from jmllc.data.labels.census import LabelCensus
from jmllc.data.labels.lists import names_of
from jmllc.data.labels.renaming import catalogued
from jmllc.data.labels.statements import Statements
from jmllc.data.labels.votes import voted
from jmllc.data.values import literal
from jmllc.errors import listed
from jmllc.model.catalogue import Catalogue
from jmllc.problems import Doubt

CELLS_CONSULTED = 20


def _items(text: str) -> list[Any]:
    if not text:
        return []
    if not isinstance(items := literal(text), list):
        raise ValueError("is not a list of people's answers")
    return items


def _shared_answer_warning(opinions: list[Any]) -> list[Doubt]:
    """A `Yes` to one question is not a `Yes` to another, and yet only the answer names a label."""
    questions = defaultdict(set)
    for item in (item for opinion in opinions if isinstance(opinion, list) for item in opinion):
        if question := tools.question(item):
            with suppress(ValueError, RecursionError):  # reading the cell will say where it is
                for name in names_of(item):
                    questions[name].add(question)
    shared = [name for name, some in questions.items() if len(some) > 1]
    cause = f"Several questions have the answers {listed(shared)}, and each of those is taken as one label."
    cure = "if they differ, export the tasks as CSV, which has a label column for each question"
    return [Doubt(cause, cure)] if shared else []


@dataclass(frozen=True)
class OpinionColumn:
    """A row with no opinion that counts says nothing of its labels."""

    column: str
    statuses: str | None  # the column with each answer's status, if the answers do not hold their own
    catalogue: Catalogue

    @classmethod
    def of(cls, table: Table, chunk: Chunk, column: str, catalogue: Catalogue) -> Self | None:
        if statuses := tools.status_column(column, table.names):
            return cls(column, statuses, catalogue)
        texts = chunk.column(column).unique()[:CELLS_CONSULTED].to_pylist()
        lists = (literal(text) for text in texts if isinstance(text, str) and text.startswith("[{"))
        found = [some for items in lists if isinstance(items, list) and (some := tools.opinions(items)) is not None]
        table.notes += _shared_answer_warning([opinion for some in found for opinion in some])
        return cls(column, None, catalogue) if found else None

    def _opinions(self, text: str, statuses: str | None) -> list[list[str]]:
        items = _items(text)
        if statuses is not None:
            if len(_items(statuses)) != len(items):
                raise ValueError("has another number of answers than of statuses")
            items = [{"value": item, "status": status} for item, status in zip(items, _items(statuses), strict=True)]
        opinions = tools.opinions(items)
        return [names_of(one) for one in ([items] * bool(items) if opinions is None else opinions)]

    def read(self, chunk: Chunk, census: LabelCensus) -> Statements:
        statuses = string_column(chunk, self.statuses) if self.statuses else [None] * len(chunk)
        lists, owners = [], []
        for row, pair in enumerate(zip(string_column(chunk, self.column), statuses, strict=True)):
            try:
                opinions = self._opinions(*pair)
            except (ValueError, RecursionError) as error:
                raise chunk.error(row, self.column, f"{error}.") from None
            lists += opinions
            owners += [row] * len(opinions)
        said = Statements.of_lists(lists, np.arange(len(lists)))
        census.changed.update(self.catalogue.changed(said.names))
        said, agreement = voted(catalogued(said, self.catalogue), np.array(owners, int), len(chunk))
        census.agreement += agreement
        return said
