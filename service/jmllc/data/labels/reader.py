"""All the label columns of a table, read as one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jmllc.data import tools
from jmllc.data.columns.conversion import converted
from jmllc.data.formats.table import Chunk
from jmllc.data.labels.census import LabelCensus
from jmllc.data.labels.downloads import DownloadColumns
from jmllc.data.labels.flags import FlagColumns, FlagObjects, FlagVector
from jmllc.data.labels.names import NameColumn
from jmllc.data.labels.opinions import OpinionColumn
from jmllc.data.labels.renaming import catalogued
from jmllc.data.labels.statements import Statements
from jmllc.data.labels.values import USUAL_VALUES
from jmllc.data.values import blank
from jmllc.model.catalogue import NO_CATALOGUE, Catalogue
from jmllc.model.inputs import cells
from jmllc.model.inputs.reading import LabelLayout


def answer(cell: Any) -> float:
    text = cells.string(cell).casefold()
    return tools.ANSWERS[text] if text in tools.ANSWERS else USUAL_VALUES.flag(cell)


@dataclass(frozen=True)
class LabelReader:
    layout: LabelLayout  # what a model remembers of it
    lists: Sequence[NameColumn | OpinionColumn] = ()
    flags: Sequence[FlagColumns | FlagVector | FlagObjects] = ()
    asks: bool = False  # whether each line names one label, and the layout's `verdict` column says if it applies
    catalogue: Catalogue = NO_CATALOGUE
    is_to_fill_in: bool = False  # whether the file is a sheet or a download, in which a blank row is unchecked
    download: DownloadColumns | None = None  # these overrule any other label columns

    @property
    def columns(self) -> list[str]:
        statuses = [one.statuses for one in self.lists if isinstance(one, OpinionColumn)]
        return [*self.layout.columns, *filter(None, [self.layout.verdict, *statuses])]

    @property
    def flag_names(self) -> list[str]:
        """The labels that are answered one by one, as far as the header tells."""
        return self.catalogue.applied(name for part in self.flags for name in part.names)

    def with_blank_lists_settled(self) -> Self:
        unknown = self.layout.blank == "unknown"
        lists = [replace(one, blank_is_unknown=unknown) if isinstance(one, NameColumn) else one for one in self.lists]
        return replace(self, lists=lists)

    def read(self, chunk: Chunk, census: LabelCensus) -> Statements:
        """Return what each row says of the labels, under the catalogue's current names."""
        said = self._filled_rows(chunk, census) if self.is_to_fill_in else self._every_row(chunk, census)
        if self.download:
            answers, rows = self.download.read(chunk), np.arange(len(chunk))
            census.in_lists.update(self.catalogue.applied(answers.names))
            said = Statements.joined([said, answers]).combined(np.tile(rows, 2), np.repeat([0, 1], len(rows)))
        census.changed.update(self.catalogue.changed(said.names))
        return catalogued(said, self.catalogue)

    def _filled_rows(self, chunk: Chunk, census: LabelCensus) -> Statements:
        filled = np.zeros(len(chunk), bool)
        for name in self.layout.columns if self.lists or self.flags else ():
            filled |= ~blank(chunk.column(name)) & (not self.download or name != self.download.columns["labels"])
        if not filled.any():
            return Statements.silent(len(chunk))
        return self._every_row(chunk.take(np.flatnonzero(filled)), census).spread(filled)

    def _every_row(self, chunk: Chunk, census: LabelCensus) -> Statements:
        parts = [column.read(chunk, census) for column in self.lists]
        census.in_lists.update(self.catalogue.applied(name for part in parts for name in part.names))
        parts += [columns.read(chunk, census) for columns in self.flags]
        said = parts[0] if parts else Statements.silent(len(chunk))
        if len(parts) > 1:  # a label's own column overrules a list
            turns = np.repeat([at >= len(self.lists) for at in range(len(parts))], len(chunk))
            said = Statements.joined(parts).combined(np.tile(np.arange(len(chunk)), len(parts)), turns)
        if self.layout.blank == "drop" and self.flags:
            said = said.only(np.logical_and.reduce([part.informative for part in parts[len(self.lists) :]]))
        return self._answered(chunk, said, self.layout.verdict) if self.layout.verdict else said

    def _answered(self, chunk: Chunk, said: Statements, column: str) -> Statements:
        answers = converted(chunk, column, answer, float)
        if not self.asks:
            return said.only(answers > 0)
        checked = np.zeros((len(chunk), len(said.names)), bool)
        checked[said.rows, said.labels] = ~np.isnan(answers[said.rows])
        return replace(said.only(answers > 0), checked=checked, listed=np.zeros(len(chunk), bool))
