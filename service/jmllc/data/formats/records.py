"""JSON Lines, and JSON arrays of objects."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from jmllc.data import tools
from jmllc.data.formats.table import Chunk, Table
from jmllc.data.values import typed_column
from jmllc.errors import listed
from jmllc.model.inputs import cells
from jmllc.model.inputs.paths import paths_in
from jmllc.problems import quoted, use

PARSED_EXPANSION = 10  # from the text of a document to Python's objects


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {cells.string(key): value for key, value in pairs}
    if len(record) < len(pairs):
        keys = [cells.string(key) for key, _ in pairs]
        raise ValueError(f"duplicate key {quoted(max(keys, key=keys.count))}")
    return tools.record(record) or record


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


class JsonLines(Table):
    def _parsed(self, text: str, line: int | None) -> Any:
        try:
            return _DECODER.decode(text)
        except json.JSONDecodeError as error:
            cures = [use("for one object a line", format="jsonl")] if error.msg == "Extra data" and not line else []
            cures += [use("for one array of objects", format="json")] if line and text.lstrip()[0] == "[" else []
            problem = f"invalid JSON at line {line or error.lineno}, column {error.colno}: {error.msg}."
            raise self.error(problem, *cures) from None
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

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        schema = self.purpose.schema
        absent = {feature.name: 0 for feature in schema.features if schema.may_omit(feature)} if schema else {}
        values = self._values()
        while part := list(islice(values, self.rows_per_chunk())):
            written = {name: [[row.get(name, absent.get(name)) for _, row in part]] for name in self.names}
            try:
                columns = {name: typed_column(column) for name, [column] in written.items()}
            except UnicodeError:
                raise self.error("a string holds half of a surrogate pair, which is not text.") from None
            yield replace(self.chunk(columns, [at for at, _ in part]), originals=written)


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


class JsonArray(JsonLines):
    unit = "row"

    def survey(self) -> None:
        self.require_memory(PARSED_EXPANSION * (size := self.file.unpacked_size()), "save it as JSON Lines")
        with self.file.text(self.dialect.encoding) as text:
            document = self._parsed(text.read().strip() or "[]", None)
        if isinstance(document, dict):  # such as a page from an API, or a saved request
            found = {path: value for path, value in paths_in(document) if _are_records(value)}
            if len(found) > 1:
                raise self.error(
                    f"it has several lists of records: {listed(list(found))}.", "save the one with the rows alone"
                )
            document = next(iter(found.values()), [] if list(document.values()) == [[]] else None)
        if not isinstance(document, list):
            raise self.error("expected an array of objects, one for each row, as pandas' orient='records' writes.")
        self.records, self.row_bytes = document, 1 + size // max(1, len(document))
        super().survey()

    def _values(self) -> Iterator[tuple[int, Any]]:
        return enumerate(self.records, 1)
