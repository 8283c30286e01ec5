"""CSV and TSV. Arrow parses the regular blocks; the csv module, which is strict and counts lines, the rest."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jmllc.core.arrays import Array
from jmllc.data.formats.headers import filled_width, find_header
from jmllc.data.table import Chunk, Table
from jmllc.machine import in_threads, processors

BLOCK_CHARACTERS = 2**23
HEAD_LINES = 100
DELIMITERS = ",;\t|"
MOST_THREADS = 4
NEWLINE, QUOTE = b'\n"'
csv.field_size_limit(2**24)


@dataclass(frozen=True)
class Block:
    """Whole records, in UTF-8."""

    data: Array
    quoted: bool
    before: int  # the lines above it
    lines: int


class Delimited(Table):
    def survey(self) -> None:
        with self.file.text(self.dialect.encoding) as text:
            lines = list(islice(text, HEAD_LINES + (self.dialect.header_row or 0)))
            if any("\0" in line for line in lines):
                raise self.file.wrong_encoding(self.dialect.encoding)
            hint = lines[0].strip('"\n').removeprefix("sep=") if lines and "sep=" in lines[0][:5] else ""
            if len(hint) == 1:  # Excel's own way to name the delimiter
                lines[0] = "\n"
            delimiter = self.dialect.delimiter or (hint if len(hint) == 1 else self._likeliest_delimiter(lines))
            self.dialect = replace(self.dialect, delimiter=delimiter)
            head = list(self._records(lines, text, 0))
        at, self.names = find_header(self, [(first, row) for first, _, row in head])
        self.header_end, self.header_width = head[at][1], len(head[at][2])
        widths = Counter(len(row) for _, _, row in head[at + 1 :] if filled_width(row))
        self.usual_width = max(len(self.names), widths.most_common(1)[0][0] if widths else 0)

    def _likeliest_delimiter(self, lines: list[str]) -> str:
        def agreement(delimiter: str) -> tuple[int, int]:
            widths = Counter(len(row) for row in csv.reader(lines, delimiter=delimiter) if row)
            rows, width = max(((rows, width) for width, rows in widths.items()), default=(0, 1))
            return (rows, width) if width > 1 else (0, 0)

        try:
            return max("\t" + DELIMITERS if self.dialect.format == "tsv" else DELIMITERS, key=agreement)
        except csv.Error as error:
            raise self.error(f"this is not a CSV file ({error}).") from None

    def _records(self, lines: list[str], rest: Iterable[str], before: int) -> Iterator[tuple[int, int, list[str]]]:
        """The first line, last line and cells of each record that starts in `lines`."""
        quoting: Any = csv.QUOTE_NONE if self.dialect.no_quotes else csv.QUOTE_MINIMAL
        delimiter = self.dialect.delimiter or ","
        reader = csv.reader(
            chain(lines, rest), delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
        )
        while (done := reader.line_num) < len(lines):
            try:
                row = next(reader)
            except csv.Error as error:
                raise self.error(
                    f"a quote is left open or is followed by more text ({error}). "
                    "Double the quotes inside a cell, or pass --no-quotes if cells are never quoted.",
                    before + done + 1,
                ) from None
            yield before + done + 1, before + reader.line_num, row

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        with self.file.text(self.dialect.encoding) as text:
            yield from filter(len, in_threads(self._parsed, self._blocks(text), min(processors(), MOST_THREADS)))

    def _blocks(self, text: TextIO) -> Iterator[Block | Chunk]:
        """A block with unusual quotes may end inside a cell, so it is parsed here, where it can read on."""
        done = sum(1 for _ in islice(text, self.header_end))
        size = min(BLOCK_CHARACTERS, 2**18 * len(self.names))
        while characters := text.read(size) + text.readline():
            data = np.frombuffer(characters.encode(), np.uint8)
            quoted = not self.dialect.no_quotes and '"' in characters
            if not quoted or _quotes_are_plain(data, self.dialect.delimiter):
                lines = int(np.count_nonzero(data == NEWLINE) + (data[-1] != NEWLINE))
                yield Block(data, quoted, done, lines)
                done += lines
            else:
                chunk, done = self._any_block(characters, text, done)
                yield chunk

    def _parsed(self, block: Block | Chunk) -> Chunk:
        if isinstance(block, Chunk):
            return block
        chunk = self._plain_block(block)
        return self._any_block(block.data.tobytes().decode(), (), block.before)[0] if chunk is None else chunk

    def _plain_block(self, block: Block) -> Chunk | None:
        """None unless each line is a row of the usual width."""
        if block.data[:3].tobytes() == codecs.BOM_UTF8:  # Arrow would drop it
            return None
        names = [str(at) for at in range(self.usual_width)]
        quoting = {"quote_char": block.quoted and '"', "newlines_in_values": block.quoted}
        try:
            parsed = pyarrow.csv.read_csv(
                pa.BufferReader(block.data.data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self.dialect.delimiter, ignore_empty_lines=False, **quoting),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except ValueError:
            return None
        columns = [column.combine_chunks() for column in parsed.columns]
        if len(parsed) != block.lines or not all(_blank(column).all() for column in columns[len(self.names) :]):
            return None
        chunk = self.chunk(dict(zip(self.names, columns, strict=False)), block.before + 1 + np.arange(len(parsed)))
        empty = np.ones(len(chunk), bool)
        for column in columns:
            if not (empty := empty & _blank(column)).any():
                return chunk
        return chunk.take(np.flatnonzero(~empty))

    def _any_block(self, block: str, rest: Iterable[str], done: int) -> tuple[Chunk, int]:
        rows, lines, width, last = [], [], len(self.names), done
        for first, last, row in self._records(io.StringIO(block).readlines(), rest, done):  # noqa: B007
            if not any(map(str.strip, row)):
                continue
            # Spare empty cells are padding only if the header or most rows have them too.
            if len(row) not in (width, self.header_width, self.usual_width) or any(map(str.strip, row[width:])):
                raise self.error(
                    f"this row has {len(row)} cells, but the header has {width}. "
                    f"Quote cells that contain {self.dialect.delimiter!r}, or name the --delimiter or --header-row.",
                    first,
                )
            rows.append(row)
            lines.append(first)
        columns = (pa.array(column, pa.string()) for column in zip(*rows, strict=False))
        return self.chunk(dict(zip(self.names, columns, strict=False)), lines), last


def _blank(column: pa.Array) -> Any:
    return pc.equal(pc.binary_length(pc.utf8_trim_whitespace(column)), 0).to_numpy(zero_copy_only=False)


def _quotes_are_plain(data: Array, delimiter: str | None) -> bool:
    """Whether quotes pair up around whole cells, where the two parsers agree."""
    edges, padded = list(f'{delimiter}\n"'.encode()), np.pad(data, 1, constant_values=NEWLINE)
    quotes = np.flatnonzero(padded == QUOTE)
    outside = padded[np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]
    return len(edges) == 3 and len(quotes) % 2 == 0 and bool(np.isin(outside, edges).all())
