"""A folder of text documents. A file beside each has a label on each line, in its first column, as Annif has them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jmllc.core.arrays import slices
from jmllc.data.files.file import File
from jmllc.data.files.folders import documents_in
from jmllc.data.formats.table import Chunk, Table
from jmllc.data.labels.lists import single_name
from jmllc.data.values import column_of
from jmllc.problems import Doubt, use

ID = "document"


class Documents(Table):
    unit = "row"

    def survey(self) -> None:
        folder = self.file.source
        found = documents_in(folder) if isinstance(folder, Path) and folder.is_dir() else {}
        if not found:
            raise self.error("this is not a folder of .txt documents.")
        assert isinstance(folder, Path)
        self.documents = [
            (text.relative_to(folder).with_suffix("").as_posix(), text, tags) for text, tags in found.items()
        ]
        self.row_bytes = 1 + sum(text.stat().st_size for text in found) // len(found)
        self.own_labels = ["labels"] if any(found.values()) else []
        self.names, self.declared, self.own_id = [ID, "text", *self.own_labels], {"text": "text"}, ID
        if self.own_labels and (bare := sum(tags is None for tags in found.values())):
            cure = use("if nobody has tagged them yet", unlabelled="drop")
            cause = f"{bare:,} documents of {self.file.name} have no file of labels, and so no labels."
            self.notes.append(Doubt(cause, *[cure] * (self.purpose.role == "train")))

    def _read(self, path: Path | None) -> str:
        if path is None:
            return ""
        with File.at(path).text(self.dialect.encoding) as text:
            return text.read()

    def _labels(self, path: Path | None) -> list[str]:
        return [single_name(line.strip().partition("\t")[0]) for line in self._read(path).splitlines() if line.strip()]

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        for part in slices(len(self.documents), self.rows_per_chunk()):
            rows = [(name, self._read(text), self._labels(tags)) for name, text, tags in self.documents[part]]
            columns = dict(zip(self.names, map(column_of, zip(*rows, strict=True)), strict=False))
            yield self.chunk(columns, part.start + 1 + np.arange(len(rows)))
