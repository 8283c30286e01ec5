"""A CSV file or a workbook in a request's body, read as `jmllc predict` reads a file."""

from email.message import Message as EmailMessage
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from jmllc.api.decoding.instances import STRING_BYTES, Instances
from jmllc.api.decoding.table_size import check_length, check_width
from jmllc.api.options import READING_OPTIONS
from jmllc.api.phrasing import CSV, XLSX
from jmllc.api.responses import RefusalError, too_many_rows
from jmllc.api.settings import Settings
from jmllc.errors import InputError
from jmllc.model.inputs.layout import Expecting
from jmllc.model.inputs.reading import Dialect, Format
from jmllc.model.model import Model
from jmllc.problems import Problem, use

if TYPE_CHECKING:
    from jmllc.data.results.kept import KeptInput, Untagged

TABLE_TYPES = (CSV, "text/tab-separated-values", XLSX)
ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
MOST_KEPT_CELLS = 2_000_000
WORKBOOK_EXPANSION = 4  # times the limit on a body


@dataclass(slots=True, kw_only=True)
class Upload(Instances):
    source: "KeptInput"
    lines: "Untagged"
    kept_bytes: int  # counted while the table is read, since it takes too long for the event loop

    @property
    def size_in_bytes(self) -> int:
        return Instances(self.rows).size_in_bytes + self.kept_bytes


def dialect_of(body: bytes, content_type: str, options: dict[str, Any]) -> Dialect:
    header = EmailMessage()
    header["Content-Type"] = content_type
    given = {option.name: options[name] for name, option in READING_OPTIONS.items() if name in options}
    format: Format = "xlsx" if body.startswith((ZIP, OLD_EXCEL)) else "csv"
    return replace(Dialect(format=format, encoding=header.get_content_charset()), **given)


def check_size(body: bytes, dialect: Dialect, model: Expecting, settings: Settings) -> None:
    """Before it is parsed."""
    from jmllc.data.formats.delimited import DELIMITERS
    from jmllc.data.formats.stray_cells import check_upload

    if dialect.format == "xlsx":
        check_upload(body, WORKBOOK_EXPANSION * settings.max_body_bytes)
    else:
        check_length(body, settings)
        check_width(body, model, dialect.delimiter or DELIMITERS)


def from_table(body: bytes, model: Model, settings: Settings, content_type: str, options: dict[str, Any]) -> Upload:
    # Imported here, so that a service that is only sent JSON never loads Arrow.
    from jmllc.data.files.file import File
    from jmllc.data.formats.table import sections_of
    from jmllc.data.reading.later import ModelInput, open_for
    from jmllc.data.results.kept import KeptInput, Untagged

    dialect, parts = dialect_of(body, content_type, options), []
    try:
        check_size(body, dialect, model, settings)
        table = open_for(model, File("the file", body), dialect)
        source, rows, copied = KeptInput(ModelInput.of(model, [table]), options.get("keep")), 0, 0
        for part in source.read(sections_of([table])[0]):
            if (rows := rows + len(part.rows)) > settings.max_rows:
                raise too_many_rows(settings.max_rows)
            if (copied := copied + len(part) * len(source.written_names)) > MOST_KEPT_CELLS:
                cause = f"At most {MOST_KEPT_CELLS:,} cells can be copied beside the predictions."
                problem = Problem(cause, "send fewer rows", use("with fewer columns", keep=None))
                raise RefusalError(413, "too_many_columns", problem, ["query", "keep"])
            parts.append(part)
    except InputError as error:
        raise RefusalError(422, "csv_invalid", error.problem) from None
    if not any(len(part.rows) for part in parts):
        raise RefusalError(422, "empty_instances", "The file has a header but no rows.")
    lines = Untagged.joined(parts)
    kept_bytes = sum(STRING_BYTES + (len(cell) if type(cell) is str else 0) for row in lines.kept for cell in row)
    return Upload(lines.rows, lines.ids, source=source, lines=lines, kept_bytes=kept_bytes)
