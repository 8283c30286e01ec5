"""Read Arrow, Parquet, JSON and folders of documents, and choose the reader for any file."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from jmllc.core.arrays import slices
from jmllc.data import tools
from jmllc.data.delimited import Delimited
from jmllc.data.files import ENDINGS, OTHER_ENDINGS, UNPACK_ALL, File, Source, documents_in, ending, files_of, path_of
from jmllc.data.label_cells import single_name
from jmllc.data.research_formats import Arff, FastText, Libsvm, Matlab
from jmllc.data.spreadsheet import Spreadsheet
from jmllc.data.table import Chunk, LaidOutTable, Purpose, Table
from jmllc.data.values import column_of, typed_column
from jmllc.errors import listed, quoted, use
from jmllc.model import cells
from jmllc.model.cells import paths_in
from jmllc.model.reading import Dialect, Format

SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

SECTION_ROWS = 2**16  # the least that is worth sending to a worker

PARSED_EXPANSION = 10  # from the text of a document to Python's objects

ID = "document"

# Comments, a header of three counts and rows of labels alone may come before the first `labels index:value`.
_LIBSVM_START = re.compile(r"(?:(?:#.*|[\d, \t]*)\r?\n)*[ \t]*(?:[-+]?[\w.]+(?:, ?[-+]?[\w.]+)*[ \t]+)?\d+:[-+.\d]")
_FASTTEXT_START = re.compile(r'(?a)(?:__label__[^\s,;"]+[ \t].*\n){2}')
_PICTURE_START = re.compile(r"\x89PNG|Ø.{1,8}(JFIF|Exif)|ØÿÛ|GIF8[79]a|RIFF.{,4}WEBP|.ftyp(hei|avif)|%PDF-", re.DOTALL)
_MARKUP_START = re.compile(r"(?i)\s*(<(!doctype|\?xml|html|head|meta|body|style|table)[\s>]|mime-version:)")


# Arrow and Parquet.


class ArrowTable(Table):
    """A file whose columns have Arrow's types."""

    unit = "row"

    def adopt(self, schema: pa.Schema) -> None:
        """Take the columns' names, types and class names from an Arrow schema."""
        self.names = [cells.string(name) for name in schema.names]
        self.arrow_types = dict(zip(self.names, schema.types, strict=True))
        self.class_names = tools.class_names(schema)

    def chunk_of(self, batch: pa.RecordBatch, start: int) -> Chunk:
        """Convert a record batch to a chunk. `start` is the number of rows before it in the file."""
        columns, originals = {}, {}
        for (name, _), column in zip(self.headers, batch.columns, strict=True):
            columns[name], originals[name] = _simple(column), [column]
        return replace(self.chunk(columns, start + 1 + np.arange(len(batch))), originals=originals)


class Arrow(ArrowTable):
    """A Feather file, or an Arrow stream such as Hugging Face saves."""

    @contextmanager
    def _opened(self) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        with self.binary("Arrow file", pa.ArrowException, OSError) as stream:
            is_feather = stream.read(6) == b"ARROW1"
            stream.seek(0)
            if is_feather:
                file = pa.ipc.open_file(stream)
                yield file.schema, map(file.get_batch, range(file.num_record_batches))
            else:
                batches = pa.ipc.open_stream(stream)
                yield batches.schema, batches

    def survey(self) -> None:
        with self._opened() as (schema, _):
            self.adopt(schema)

    def read(self, start: int) -> Iterator[Chunk]:
        with self._opened() as (_, batches):
            for batch in batches:
                self.row_bytes = 1 + batch.nbytes // max(1, len(batch))
                for part in slices(len(batch), self.rows_per_chunk()):
                    yield self.chunk_of(batch[part], start + part.start)
                start += len(batch)


def _simple(column: pa.Array) -> pa.Array:
    """Convert a column to the types that the other formats give: numbers, booleans, strings or lists of floats."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _simple(column.dictionary).take(column.indices)
    if pa.types.is_float16(kind) or (pa.types.is_decimal(kind) and kind.scale > 0):
        return column.cast(pa.float64())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return column
    if pa.types.is_duration(kind):
        return pa.array(np.asarray(column.cast(pa.int64())) * SECONDS[kind.unit], from_pandas=True)
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    if is_list and pa.types.is_floating(kind.value_type):
        return column.cast(pa.list_(kind.value_type))
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return column_of(column.to_pylist())
    if not pa.types.is_fixed_size_binary(kind):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.string())  # whole decimals too: warehouses keep ids in them, too long for a float
    return column_of([value.hex() if isinstance(value, bytes) else value for value in column.to_pylist()])


class Parquet(ArrowTable):
    """A Parquet file, whose sections are runs of row groups."""

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with self.binary("Parquet file", pa.ArrowException, OSError) as stream:
            # Buffered reads keep memory flat even if the file is one huge row group.
            yield pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)

    def survey(self) -> None:
        with self._opened() as file:
            self.adopt(file.schema_arrow)
            self.groups: dict[int, list[int]] = {}
            start = rows = 0
            for group in range(file.num_row_groups):
                if rows - start >= SECTION_ROWS:
                    start = rows
                self.groups.setdefault(start, []).append(group)
                metadata = file.metadata.row_group(group)
                rows += metadata.num_rows
                self.row_bytes = max(self.row_bytes, metadata.total_byte_size // max(1, metadata.num_rows))

    def sections(self) -> list[int]:
        return list(self.groups)

    def read(self, start: int) -> Iterator[Chunk]:
        with self._opened() as file:
            for batch in file.iter_batches(self.rows_per_chunk(), self.groups[start], use_threads=False):
                yield self.chunk_of(batch, start)
                start += len(batch)


# JSON.


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {cells.string(key): value for key, value in pairs}
    if len(record) < len(pairs):
        keys = [cells.string(key) for key, _ in pairs]
        raise ValueError(f"duplicate key {quoted(max(keys, key=keys.count))}")
    return tools.record(record)


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


class JsonLines(Table):
    """A file with a JSON object on each line. Its columns are all the keys that any object has."""

    def _parsed(self, text: str, line: int | None) -> Any:
        try:
            return _DECODER.decode(text)
        except json.JSONDecodeError as error:
            hints = []
            if not line and error.msg == "Extra data":
                hints.append(use("for one object a line", format="jsonl"))
            if line and text.lstrip()[0] == "[":
                hints.append(use("for one array of objects", format="json"))
            problem = f"invalid JSON at line {line or error.lineno}, column {error.colno}: {error.msg}."
            raise self.error(problem, *hints) from None
        except (ValueError, RecursionError) as error:
            raise self.error(f"invalid JSON: {error}.", line=line) from None

    def _values(self) -> Iterator[tuple[int, Any]]:
        with self.file.text(self.dialect.encoding) as text:
            for at, line in enumerate(text, 1):
                if line.strip():
                    self.row_bytes = max(self.row_bytes, len(line))
                    yield at, self._parsed(line, at)

    def survey(self) -> None:
        keys: dict[str, Any] = {}
        for at, record in self._values():
            if not isinstance(record, dict):
                raise self.error("each row must be a JSON object, with column names as its keys.", line=at)
            keys |= dict.fromkeys(record)
            self.check_width(len(keys))
        if not keys:
            raise self.error("the file is empty.")
        self.names = list(keys)

    def read(self, start: int) -> Iterator[Chunk]:
        schema = self.purpose.schema
        absent = {feature.name: 0 for feature in schema.features if schema.may_omit(feature)} if schema else {}
        values = self._values()
        while part := list(islice(values, self.rows_per_chunk())):
            written = {name: [[row.get(name, absent.get(name)) for _, row in part]] for name, _ in self.headers}
            try:
                columns = {name: typed_column(column) for name, [column] in written.items()}
            except UnicodeError:
                raise self.error("a string holds half of a surrogate pair, which is not text.") from None
            yield replace(self.chunk(columns, [at for at, _ in part]), originals=written)


class JsonArray(JsonLines):
    """A JSON array of objects, alone or inside another object. It is read into memory whole."""

    unit = "row"

    def survey(self) -> None:
        with self.file.binary(seekable=True) as stream:
            size = stream.seek(0, os.SEEK_END)
        self.require_memory(PARSED_EXPANSION * size, "save it as JSON Lines")
        with self.file.text(self.dialect.encoding) as text:
            document = self._parsed(text.read().strip() or "[]", None)
        if isinstance(document, dict):  # such as a page from an API, or a saved request
            lists = ((path, value) for path, value in paths_in(document) if value and isinstance(value, list))
            found = {path: value for path, value in lists if isinstance(value[0], dict)}
            if len(found) > 1:
                raise self.error(
                    f"it has several lists of records: {listed(list(found))}.", "save the one with the rows alone"
                )
            if found:
                [document] = found.values()
            elif list(document.values()) == [[]]:
                document = []
        if not isinstance(document, list):
            raise self.error("expected an array of objects, one for each row, as pandas' orient='records' writes.")
        self.records = document
        self.row_bytes = 1 + size // max(1, len(document))
        super().survey()

    def _values(self) -> Iterator[tuple[int, Any]]:
        return enumerate(self.records, 1)


# Folders of documents.


class Documents(Table):
    """A folder of .txt documents. As in Annif, a file beside each lists its labels in the first column."""

    unit = "row"

    def survey(self) -> None:
        folder = self.file.source
        if not isinstance(folder, Path) or not folder.is_dir() or not (found := documents_in(folder)):
            raise self.error("this is not a folder of .txt documents.")
        self.documents = [
            (text.relative_to(folder).with_suffix("").as_posix(), text, tags) for text, tags in found.items()
        ]
        self.row_bytes = 1 + sum(text.stat().st_size for text in found) // len(found)
        self.own_labels = ["labels"] if any(found.values()) else []
        self.names = [ID, "text", *self.own_labels]
        self.declared = {"text": "text"}
        self.own_id = ID
        untagged = sum(tags is None for tags in found.values())
        if self.own_labels and untagged:
            hints = [use("if nobody has tagged them yet", unlabelled="drop")] if self.purpose.role == "train" else []
            self.warn(f"{untagged:,} documents of {self.file.name} have no file of labels, and so no labels.", *hints)

    def _text(self, path: Path) -> str:
        with File.at(path).text(self.dialect.encoding) as text:
            return text.read()

    def _labels(self, path: Path | None) -> list[str]:
        lines = self._text(path).splitlines() if path else []
        return [single_name(line.partition("\t")[0]) for line in map(str.strip, lines) if line]

    def read(self, start: int) -> Iterator[Chunk]:
        for part in slices(len(self.documents), self.rows_per_chunk()):
            names, texts, tags = zip(*self.documents[part], strict=True)
            columns = {ID: column_of(names), "text": column_of(list(map(self._text, texts)))}
            if self.own_labels:
                columns["labels"] = column_of(list(map(self._labels, tags)))
            yield self.chunk(columns, np.arange(part.start, part.stop) + 1)


# Choosing the reader.


READERS: dict[Format, type[Table]] = {
    "csv": Delimited,
    "tsv": Delimited,
    "xlsx": Spreadsheet,
    "parquet": Parquet,
    "arrow": Arrow,
    "jsonl": JsonLines,
    "json": JsonArray,
    "arff": Arff,
    "libsvm": Libsvm,
    "fasttext": FastText,
    "mat": Matlab,
    "documents": Documents,
}


def _start(file: File) -> str:
    """Return a file's first bytes as characters, without a byte-order mark or the NULs of UTF-16."""
    with file.binary() as stream:
        return stream.read(2**14).decode("latin-1").replace("\0", "").lstrip("ï»¿ÿþ")


def _format(file: File, dialect: Dialect) -> Format:
    """Infer a file's format from its name and, where that is not enough, from its first bytes."""
    named = ending(file.inner_name)
    if named == "json":  # Spark, BigQuery and MongoDB give JSON Lines this ending too
        with file.text(dialect.encoding) as text:
            return "jsonl" if re.match(r"\s*\{.*\}\s*\n\s*\{", text.read(2**20)) else "json"
    if named in ("csv", "tsv") and _FASTTEXT_START.match(_start(file)):
        return "fasttext"
    if named in ENDINGS:
        return ENDINGS[named]
    if OTHER_ENDINGS.search(file.inner_name):
        raise file.error("this kind of archive cannot be read.", UNPACK_ALL)
    start = _start(file)
    if re.search(r"(?<!\S)__label__\S", start.lstrip().partition("\n")[0]):
        return "fasttext"
    if named == "txt":  # used both for delimited exports and for Extreme Classification sets
        return "libsvm" if _LIBSVM_START.match(start) else "csv"
    raise file.error("this is in an unknown format.", use(f"with one of {', '.join(get_args(Format))}", format=None))


def open_table(file: File, dialect: Dialect, purpose: Purpose) -> Table:
    """Open a file with the reader for its format, which is inferred unless the file or the dialect gives it."""
    format = file.format or dialect.format or _format(file, dialect)
    if issubclass(READERS[format], LaidOutTable):
        start = _start(file)
        if _PICTURE_START.match(start):
            raise file.error("this is a picture or a PDF document, not a table.")
        if _MARKUP_START.match(start) and not dialect.no_header:  # Without a header, the first cell may hold HTML.
            raise file.error("this is a web page or XML.", "open it in a spreadsheet, and save it as .xlsx or CSV")
    return READERS[format](file, replace(dialect, format=format), purpose)


def open_tables(source: Source, open_one: Callable[[File], Table]) -> list[Table]:
    """Open each file of a source with `open_one`. Raise an error unless they all have the same columns."""
    tables = [open_one(file) for file in files_of(source)]
    first, *rest = tables
    for table in rest:
        if different := sorted(set(table.names) ^ set(first.names)):
            raise table.error(f"its columns differ from those of {first.file.name}: {listed(different)}.")
    path = path_of(source)
    if path and path.is_dir() and "=" in str(Path(first.file.name).relative_to(path).parent):
        first.warn("Values in folder names, such as year=2025, are not read as columns.")
    return tables
