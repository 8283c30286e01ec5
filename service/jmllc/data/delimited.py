"""Read CSV and TSV.

Arrow parses the regular blocks, and the csv module, which is strict and counts lines, the rest. The numbers of a wide
table are read as one matrix, since an array for each column would take far more memory.
"""

import codecs
import csv
import io
import re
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
from jmllc.data.columns import plain_floats
from jmllc.data.table import BEYOND_HEADER, HEAD_ROWS, NAME_OR_CLEAR, Chunk, LaidOutTable
from jmllc.data.values import blank
from jmllc.errors import CellError, InputError, use
from jmllc.model import cells
from jmllc.model.cells import attempt
from jmllc.model.results import unguarded
from jmllc.model.schema import matched_columns
from jmllc.resources import in_threads, processors

WIDE = 2000  # columns
EDGE = 20  # the columns at each end, where ids and labels usually are, are read one by one
PROBED_ROWS = 20

BLOCK_CHARACTERS = 2**23
UPLOAD_BLOCK_CHARACTERS = 2**19  # a service has less memory to spare, and other requests to answer
FEWEST_HEAD_ROWS = 3  # however long they are
NO_DELIMITER = "\x1f"
DELIMITERS = ",;\t|"
MOST_THREADS = 4
NEWLINE = ord("\n")
QUOTE = ord('"')
_SEP_LINE = re.compile(r'"?sep=([^"\n])"*\n?')  # Excel's own way to name the delimiter

csv.field_size_limit(2**24)


@dataclass(frozen=True)
class Block:
    """A run of whole records in UTF-8, not yet parsed."""

    data: Array
    quoted: bool
    before: int  # the lines above it
    lines: int


class Delimited(LaidOutTable):
    """A CSV or TSV file. Its delimiter, quoting and header are inferred unless the dialect gives them."""

    def survey(self) -> None:
        with self.file.text(self.dialect.encoding) as text:
            lines = list(islice(text, self.dialect.header_row or 0)) + text.readlines(self.chunk_bytes // 4)[:HEAD_ROWS]
            lines += islice(text, max(0, FEWEST_HEAD_ROWS - len(lines)))
        first_line = "".join(lines[:1])
        if first_line.count("\0") > 1:  # as between the letters of UTF-16
            raise self.file.wrong_encoding(self.dialect.encoding)
        for number, line in enumerate(lines, 1):
            if "\0" in line:
                raise self.error("it has a NUL byte, which is no character of a text.", "remove it", line=number)
        self.check_width(max(map(first_line.count, DELIMITERS)) + 1)
        sep_line = _SEP_LINE.fullmatch(first_line)
        one_column = not self.dialect.delimiter and self._names_the_only_feature(lines)
        declared = self.dialect.delimiter or (sep_line and sep_line[1])
        delimiter = declared or ("," if one_column else self._likeliest_delimiter(lines))
        self.dialect = replace(self.dialect, delimiter=delimiter)
        self.delimiter = NO_DELIMITER if one_column else delimiter
        try:
            head = self._head(len(lines), bool(sep_line))
        except InputError:
            if not any('\\"' in line for line in lines):
                raise
            self.dialect = replace(self.dialect, backslash_quotes=True)
            head = self._head(len(lines), bool(sep_line))
        below = self.take_header([(first, row) for first, _, row in head])
        _, last_line, header = head[max(0, below - 1)]
        self.header_end = last_line if below else 0
        self.header_width = len(header)
        body = [row for _, _, row in head[below:] if any(map(str.strip, row))]
        self.usual_width = max([len(self.headers), *(width for width, _ in Counter(map(len, body)).most_common(1))])
        self.check_width(self.usual_width)
        self.numbers = self._number_columns(body)
        self.matrix_names = [self.headers[at][0] for at in self.numbers]

    def _head(self, count: int, skips_first: bool) -> list[tuple[int, int, list[str]]]:
        with self.file.text(self.dialect.encoding) as text:
            lines = list(islice(text, count))
            records = self._records(["\n", *lines[1:]] if skips_first else lines, text, 0)
            return [(first, last, list(map(unguarded, row))) for first, last, row in records]

    def _names_the_only_feature(self, lines: list[str]) -> bool:
        """Return whether the header is a model's only feature. A comma is then part of a cell, quoted or not."""
        schema = self.purpose.schema
        header = next(filter(str.strip, lines), "").strip().strip('"')
        return bool(schema and len(schema.features) == 1 and matched_columns(schema.names, [header]))

    def _likeliest_delimiter(self, lines: list[str]) -> str:
        """Return the delimiter under which the largest share of the lines are in records of one width.

        Records are not counted, since a wrong delimiter makes several of one whose cell has several lines.
        """

        def agreement(delimiter: str) -> tuple[float, int]:
            reader = csv.reader([*lines, ""], delimiter=delimiter, skipinitialspace=True)
            widths, done = Counter[int](), 0
            for row in reader:
                if row and reader.line_num <= len(lines):  # A record that takes the extra line has been cut short.
                    widths[len(row)] += reader.line_num - done
                done = reader.line_num
            count, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
            return (count / widths.total(), width) if width > 1 else (0, 0)

        try:
            return max("\t" + DELIMITERS if self.dialect.format == "tsv" else DELIMITERS, key=agreement)
        except csv.Error as error:
            raise self.error(f"this is not a CSV file ({error}).") from None

    def _records(self, lines: list[str], rest: Iterable[str], before: int) -> Iterator[tuple[int, int, list[str]]]:
        """Yield the first line number, last line number and cells of each record that starts in `lines`.

        A record may run on into `rest`. `before` is the number of lines above `lines`.
        """
        quoting: Any = csv.QUOTE_NONE if self.dialect.no_quotes else csv.QUOTE_MINIMAL
        source = map(_with_doubled_quotes, chain(lines, rest)) if self.dialect.backslash_quotes else chain(lines, rest)
        reader = csv.reader(source, delimiter=self.delimiter, quoting=quoting, skipinitialspace=True, strict=True)
        while (done := reader.line_num) < len(lines):
            try:
                row = next(reader)
            except csv.Error as error:
                raise self.error(
                    f"a quote is left open or is followed by more text ({error}).",
                    "double the quotes inside a cell",
                    use("if cells are never quoted", no_quotes=True),
                    use('if they are written \\"', backslash_quotes=True),
                    line=before + done + 1,
                ) from None
            yield before + done + 1, before + reader.line_num, row

    def read(self, start: int) -> Iterator[Chunk]:
        with self.file.text(self.dialect.encoding) as text:
            yield from filter(len, in_threads(self._parsed, self._blocks(text), min(processors(), MOST_THREADS)))

    def _blocks(self, text: TextIO) -> Iterator[Block | Chunk]:
        """Yield the text below the header in blocks, for other threads to parse.

        A block with unusual quotes may end inside a cell, so it is parsed here, where more lines can be read.
        """
        done = sum(1 for _ in islice(text, self.header_end))
        size = min(BLOCK_CHARACTERS, self.chunk_bytes, 2**18 * len(self.names)) // (4 if self.numbers else 1)
        if isinstance(self.file.source, bytes):
            size = min(size, UPLOAD_BLOCK_CHARACTERS)
        while characters := text.read(size) + text.readline():
            data = np.frombuffer(characters.encode(), np.uint8)
            quoted = not self.dialect.no_quotes and '"' in characters
            plain = not quoted or (not self.dialect.backslash_quotes and _quotes_are_plain(data, self.delimiter))
            if plain and len(self.headers) <= WIDE:
                lines = int(np.count_nonzero(data == NEWLINE) + (data[-1] != NEWLINE))
                yield Block(data, quoted, done, lines)
                done += lines
            else:
                chunk, done = self._any_block(characters, text, done)
                yield chunk

    def _parsed(self, block: Block | Chunk) -> Chunk:
        if isinstance(block, Chunk):
            return block
        return self._plain_block(block) or self._any_block(block.data.tobytes().decode(), (), block.before)[0]

    def _plain_block(self, block: Block) -> Chunk | None:
        """Parse a block with Arrow. Return None unless each line is one row of the usual width."""
        if block.data[:3].tobytes() == codecs.BOM_UTF8:  # Arrow would drop it
            return None
        names = [str(at) for at in range(self.usual_width)]
        quoting = {"quote_char": block.quoted and '"', "newlines_in_values": block.quoted}
        try:
            parsed = pyarrow.csv.read_csv(
                pa.BufferReader(block.data.data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=False, **quoting),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except ValueError:
            return None
        columns = [_without_guards(column.combine_chunks()) for column in parsed.columns]
        if len(parsed) != block.lines or not all(blank(column).all() for column in columns[len(self.headers) :]):
            return None
        return self.gathered(columns, block.before + 1 + np.arange(len(parsed)))

    def _any_block(self, block: str, rest: Iterable[str], done: int) -> tuple[Chunk, int]:
        """Parse a block with the csv module, after `done` lines. Return the chunk and the last line number read."""
        rows, lines = [], []
        width = len(self.headers)
        last = done
        for first, last, row in self._records(io.StringIO(block).readlines(), rest, done):  # noqa: B007
            row = row if any(map(str.strip, row)) else [""] * width
            if len(row) == self.header_width and any(map(str.strip, row[width:])):
                raise self.error(BEYOND_HEADER, *NAME_OR_CLEAR, line=first)
            # Spare empty cells are padding only if the header or most rows have them too.
            if len(row) not in (width, self.header_width, self.usual_width) or any(map(str.strip, row[width:])):
                raise self.error(
                    f"this row has {len(row)} cells, but the header has {width}.",
                    f"quote cells that contain {self.dialect.delimiter!r}" if len(row) > width else "add the others",
                    use(delimiter=None),
                    use(header_row=None),
                    line=first,
                )
            rows.append(row + [""] * (width - len(row)))  # without a header, the first row may be short
            lines.append(first)
        columns = {
            at: _without_guards(pa.array([row[at] for row in rows], pa.string()))
            for at, (name, _) in enumerate(self.headers)
            if name not in self.matrix_places
        }
        if not self.numbers:
            return self.gathered(list(columns.values()), lines), last
        matrix = np.empty((len(rows), len(self.numbers)))
        for at, (row, line) in enumerate(zip(rows, lines, strict=True)):
            quick = self._floats([row], self.numbers)
            matrix[at] = [self._matrix_cell(row, place, line) for place in self.numbers] if quick is None else quick
        return self.chunk({self.headers[at][0]: column for at, column in columns.items()}, lines, matrix), last

    # Wide tables.

    def _number_columns(self, body: list[list[str]]) -> list[int]:
        """Return the indices of the columns to read together as a matrix. There are none unless the table is wide."""
        width = len(self.headers)
        rows = [row for row in body[:PROBED_ROWS] if len(row) >= width]
        if width <= WIDE or self.shared or not rows:
            return []

        def numeric(places: list[int]) -> list[int]:
            if self._floats(rows, places) is not None:
                return places
            half = len(places) // 2
            return numeric(places[:half]) + numeric(places[half:]) if half else []

        # Between semicolons, a point may mark thousands.
        if self.delimiter == ";" and not self.dialect.decimal and "," in "".join(rows[0][EDGE:-EDGE]):
            self.dialect = replace(self.dialect, decimal=",")
        return numeric(list(range(EDGE, width - EDGE)))

    def _floats(self, rows: list[list[str]], places: list[int]) -> Array | None:
        """Return the cells at these indices of each row as one flat array, or None unless all are plain numbers."""
        return plain_floats(pa.array([row[at] for row in rows for at in places], pa.string()), self.dialect.decimal)

    def _matrix_cell(self, row: list[str], place: int, line: int) -> float:
        name, header = self.headers[place]
        if row[place] == header:  # a repeated header, which is left out later
            return np.nan
        if (value := attempt(cells.number, row[place], self.dialect.decimal or ".")) is None:
            raise CellError(self.place(line), name, row[place], "is not a number, as those above are.")
        return value


def _without_guards(column: pa.Array) -> pa.Array:
    """Remove the apostrophes that were put before cells to keep a spreadsheet from running them as formulas."""
    marked = pc.starts_with(column, "'")
    if not pc.any(marked).as_py():
        return column
    restored = pa.array(map(unguarded, column.filter(marked).to_pylist()), pa.string())
    return pc.replace_with_mask(column, marked, restored)


def _with_doubled_quotes(line: str) -> str:
    return re.sub(r'\\([\\"])', lambda match: '""' if match[1] == '"' else match[1], line) if '"' in line else line


def _quotes_are_plain(data: Array, delimiter: str) -> bool:
    """Return whether the quotes pair up around whole cells, in which case Arrow and the csv module agree."""
    edges = list(f'{delimiter}\n"'.encode())
    padded = np.pad(data, 1, constant_values=NEWLINE)
    quotes = np.flatnonzero(padded == QUOTE)
    outside = padded[np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]
    return len(edges) == 3 and len(quotes) % 2 == 0 and bool(np.isin(outside, edges).all())
