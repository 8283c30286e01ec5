"""What a file's own label columns say is known of its rows, for `predict` with `known`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from jmllc.core.targets import Targets
from jmllc.data.columns.selection import label_columns
from jmllc.data.formats.table import Chunk, first_chunk
from jmllc.data.labels.census import OTHER_COLUMNS, LabelCensus
from jmllc.data.labels.layouts import label_reader
from jmllc.data.labels.reader import LabelReader
from jmllc.data.options import ReadOptions
from jmllc.data.reading.later import ModelInput, own_label_columns
from jmllc.data.reading.remembered import for_later_file
from jmllc.errors import listed, suggestion
from jmllc.model.inputs.layout import Expecting
from jmllc.model.inputs.spelling import likeness
from jmllc.problems import Doubt, Message, option


@dataclass(frozen=True)
class KnownColumns:
    """The file is there to be completed, so a blank is unknown, and a list says nothing of the labels that it omits."""

    reader: LabelReader
    label_names: list[str]

    @classmethod
    def of(cls, model: Expecting, source: ModelInput, options: ReadOptions) -> Self:
        table, before = source.tables[0], model.reading.labels
        columns = label_columns(table, options.labels) if options.labels else own_label_columns(model, table)
        if not columns:
            wanted = listed(before.columns or model.label_names)
            raise table.error(option("known") + f" finds no label column: {wanted}.", OTHER_COLUMNS)
        options = replace(for_later_file(options, model.reading), blank_labels="unknown")
        reader = label_reader(table, first_chunk(source.tables), columns, options, before, model.label_names)
        return cls(reader, model.label_names)

    def _key(self, name: str) -> str:
        """`Billing` is the model's `billing`, unless the model tells such names apart."""
        return likeness(name) if self._spelling_is_free else name

    @cached_property
    def _spelling_is_free(self) -> bool:
        return len(set(map(likeness, self.label_names))) == len(self.label_names)

    def read(self, chunk: Chunk, census: LabelCensus) -> Targets:
        said = self.reader.read(chunk, census)
        census.count(said)
        census.check()
        return said.targets(self.label_names, set(self.label_names), self._key)

    def warnings(self, census: LabelCensus) -> list[Message]:
        own = set(map(self._key, self.label_names))
        if not (strange := [name for name in census.positives if self._key(name) not in own]):
            return []
        hint = suggestion(strange[0], self.label_names)
        return [Doubt(f"The model lacks these known tags, so they are not among its labels: {listed(strange)}.{hint}")]
