"""Predictions as a caller wants them back: some of their fields, beside a table's own columns, in any format."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from starlette.responses import Response

from jmllc.api.bounded.writing import PIECE_BYTES, respond
from jmllc.api.decoding.instances import Instances
from jmllc.api.decoding.tables import Upload
from jmllc.api.exchange import Exchange
from jmllc.api.phrasing import CSV, HTTP, XLSX
from jmllc.api.responses import RefusalError
from jmllc.api.runtime.batching import CELLS_AT_A_TIME, Records
from jmllc.core.arrays import slices
from jmllc.errors import InputError
from jmllc.model.csv_output import PLAIN, CsvWriter, apostrophe_warnings
from jmllc.model.inputs.instances import as_instances
from jmllc.model.inputs.schema import cut_text_warnings
from jmllc.model.results import Piece, ResultColumns, chosen_fields
from jmllc.problems import Message, Problem, use

WORKBOOK_CELLS = 500_000  # it is written whole, and slowly
LONGEST_WARNINGS = 2000  # proxies refuse long headers


def asked_fields(options: dict[str, Any]) -> tuple[str, ...]:
    try:
        return chosen_fields(options.get("fields"), "precision" in options)
    except InputError as error:
        raise RefusalError(422, "invalid_option", error.problem, ["body", "fields"]) from None


def trimmed(records: Records, fields: tuple[str, ...]) -> Records:
    return [{name: record[name] for name in ("id", "instance", *fields) if name in record} for record in records]


@dataclass
class Results:
    exchange: Exchange
    instances: Instances
    parts: Iterator[Records]  # advanced on a lane

    @cached_property
    def upload(self) -> Upload | None:
        return self.instances if isinstance(self.instances, Upload) else None

    @cached_property
    def columns(self) -> ResultColumns:
        names, fields = self.exchange.served.model.label_names, asked_fields(self.instances.options)
        if self.upload:
            return self.upload.source.columns(names, fields)
        return ResultColumns(names, fields, bool(self.instances.ids))

    @property
    def warnings(self) -> list[Message]:
        cut: list[Message] = [*cut_text_warnings(self.exchange.served.model.schema.long_texts(self.instances.rows))]
        if not self.upload:
            return cut
        source, empty = self.upload.source, len(self.upload.lines) - len(self.upload)
        return source.table.notes + self.columns.alignment_warnings(empty) + cut

    def _header(self, warnings: list[Message]) -> dict[str, str]:
        """As JSON in ASCII, so that users' text cannot end the header."""
        worded = list(map(HTTP.plain if self.instances.options.get("warning_details") else HTTP.sentence, warnings))
        while len(json.dumps(worded)) > LONGEST_WARNINGS:
            worded.pop()
        return {"X-Warnings": json.dumps(worded)} if worded else {}

    @property
    def headers(self) -> dict[str, str]:
        return self._header(self.warnings)

    def pieces(self) -> Iterator[Piece]:
        if not self.upload or not self.columns.kept:
            return map(Piece, self.parts)
        records, lines = chain.from_iterable(self.parts), self.upload.lines
        step = CELLS_AT_A_TIME // len(self.columns.header)
        return (lines[part].beside(records) for part in slices(len(lines), step))

    def _echoed(self, parts: Iterator[Records]) -> Iterator[Records]:
        """Each record with its row as it was read, in the form that /predict and /feedback take."""
        schema, start = self.exchange.served.model.schema, 0
        for part in parts:
            rows = self.instances.rows[start : start + len(part)]
            for record, instance in zip(part, as_instances(schema, rows), strict=True):
                record["instance"] = {schema.id_column: record["id"], **instance} if "id" in record else instance
            start += len(part)
            yield part

    def as_json(self) -> Iterator[Records]:
        """Kept cells go under `row`, where no name of the user's can clash with a field."""
        if self.instances.options.get("echo"):
            self.parts = self._echoed(self.parts)
        fields, keys = self.columns.fields, self.columns.kept_keys
        if not keys:
            return (trimmed(part, fields) for part in self.parts) if "fields" in self.instances.options else self.parts
        from jmllc.data.values import json_cell

        return (
            [
                {"row": dict(zip(keys, map(json_cell, cells), strict=True)), **trimmed([record or {}], fields)[0]}
                for cells, record in piece
            ]
            for piece in self.pieces()
        )

    def _csv(self) -> tuple[CsvWriter, list[Message]]:
        writer = CsvWriter(self.columns, self.upload.source.style(self.columns.label_names) if self.upload else PLAIN)
        ids = self.instances.ids if self.columns.with_ids else None
        changed = apostrophe_warnings(chain(ids or (), *(self.upload.lines.kept if self.upload else ())))
        return writer, changed + self.warnings

    async def as_csv(self) -> Response:
        lane = self.exchange.lane(len(self.instances))
        writer, warnings = await lane.run(self._csv)
        pieces = chain([writer.header()], map(writer.lines, self.pieces()))
        media_type = f"{CSV}; charset={writer.style.encoding.removesuffix('-sig')}"
        return await respond(self.exchange, lane, pieces, media_type, self._header(warnings))

    def _workbook(self) -> tuple[bytes, list[Message]]:
        from jmllc.data.results.workbook import write_workbook

        file = io.BytesIO()
        pieces = map(self.upload.source.with_numbers, self.pieces()) if self.upload else self.pieces()
        try:
            write_workbook(file, self.columns, pieces)
        except InputError as error:
            raise RefusalError(413, "workbook_too_large", error.problem) from None
        return file.getvalue(), self.warnings

    async def as_workbook(self) -> Response:
        rows = len(self.upload.lines if self.upload and self.columns.kept else self.instances)
        if rows * len(self.columns.header) > WORKBOOK_CELLS:
            cures = use("with fewer names", fields=None), use(output_format="csv")
            problem = Problem(f"A workbook may have at most {WORKBOOK_CELLS:,} cells.", *cures)
            raise RefusalError(413, "workbook_too_large", problem)
        lane = self.exchange.lane(WORKBOOK_CELLS)
        content, warnings = await lane.run(self._workbook)
        self.exchange.hold(len(content))
        pieces = (content[part] for part in slices(len(content), PIECE_BYTES))
        return await respond(self.exchange, lane, pieces, XLSX, self._header(warnings))
