"""fastText's lines: a text, and each of its labels as a word that starts with `__label__`."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from jmllc.core.arrays import Array
from jmllc.data.formats.table import Chunk, Table
from jmllc.data.values import blank, column_of

# Some data sets put a comma after each, or between them.
LABEL = re.compile(r"(?<![^\s,])__label__((?:(?!,__label__)\S)*[^\s,]),?(?: ,(?!\S))?")
LINES_AT_A_TIME = 4096


class FastText(Table):
    def survey(self) -> None:
        self.names, self.own_labels, self.declared = ["text", "labels"], ["labels"], {"text": "text"}

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        with self.file.text(self.dialect.encoding) as text:
            while lines := list(islice(text, LINES_AT_A_TIME)):
                texts = pa.array([LABEL.sub("", line).strip() for line in lines], pa.string())
                labels = column_of([LABEL.findall(line) or None for line in lines])
                yield self.chunk({"text": texts, "labels": labels}, start + 1 + np.arange(len(lines)))
                start += len(lines)

    def fillers(self, chunk: Chunk) -> Array:
        return np.asarray(blank(chunk.columns["text"]) & blank(chunk.columns["labels"]))
