"""A CSV file or a workbook in a request's body, read as `jmllc predict` reads a file."""

import re
from dataclasses import dataclass, fields
from email.message import Message
from typing import TYPE_CHECKING, Any, get_args

from jmllc.api.decoding.instances import STRING_BYTES, Instances
from jmllc.api.decoding.options import Rule, Rules, one_of, whole_number
from jmllc.api.decoding.table_size import check_length, check_width
from jmllc.api.responses import CSV, XLSX, RefusalError, too_many_rows
from jmllc.api.settings import Settings
from jmllc.errors import InputError
from jmllc.model.inputs.reading import DateOrder, DecimalMark, Dialect
from jmllc.model.model import Model

if TYPE_CHECKING:
    from jmllc.data.results.kept import KeptInput, Untagged

TABLE_TYPES = (CSV, "text/tab-separated-values", XLSX)
ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
MOST_KEPT_CELLS = 2_000_000
WORKBOOK_EXPANSION = 4  # times the limit on a body
_TEXT = Rule("a name", bool, verbatim=True)
_SWITCH = Rule("true or false", lambda value: type(value) is bool)
TABLE_OPTIONS: Rules = {
    "keep": Rule("column names or globs, or * for all", bool, verbatim=True),
    "echo": _SWITCH,
    "charset": _TEXT,
    "sheet": _TEXT,
    "delimiter": Rule("one character", lambda text: len(text) == 1 and text not in '"\r\n', verbatim=True),
    "decimal": one_of(*get_args(DecimalMark)),
    "date_order": one_of(*get_args(DateOrder)),
    "header_row": whole_number(1, 10**6),
    "no_header": _SWITCH,
    "no_quotes": _SWITCH,
    "backslash_quotes": _SWITCH,
}
_SPELLINGS = {
    r"--encoding (?=cp|utf)": "charset=",
    r"--(decimal|date-order|keep) '?(\*|[.,]|dmy)'?(?= )": lambda flag: f"{flag[1].replace('-', '_')}={flag[2]}",
    r"--(no-header|no-quotes|backslash-quotes)": lambda flag: f"{flag[1].replace('-', '_')}=true",
    r"--(decimal|delimiter|header-row|sheet|keep|fields|precision)": lambda flag: flag[1].replace("-", "_"),
    r"--output-format xlsx or jsonl": "a workbook or JSON",
    r"--output-format \w+( or \w+)?": "JSON",
    r"^the file: ": "",
}


def in_http_terms(message: str) -> str:
    """A reader's message, with each flag as the query option that does its job."""
    for flag, option in _SPELLINGS.items():
        message = re.sub(flag, option, message)  # type: ignore[call-overload]
    return message


@dataclass(slots=True, kw_only=True)
class Upload(Instances):
    source: "KeptInput"
    lines: "Untagged"
    kept_bytes: int  # counted while the table is read, since it takes too long for the event loop

    @property
    def size_in_bytes(self) -> int:
        return Instances(self.rows).size_in_bytes + self.kept_bytes


def _dialect(body: bytes, content_type: str, options: dict[str, Any]) -> Dialect:
    header = Message()
    header["Content-Type"] = content_type
    given: dict[str, Any] = {field.name: options.get(field.name) for field in fields(Dialect)} | {
        "format": "xlsx" if body.startswith((ZIP, OLD_EXCEL)) else "csv",
        "encoding": options.get("charset") or header.get_content_charset(),
        "header_row": options.get("header_row") and int(options["header_row"]),
    }
    return Dialect(**given)


def from_table(body: bytes, model: Model, settings: Settings, content_type: str, options: dict[str, Any]) -> Upload:
    # Imported here, so that a service that is only sent JSON never loads Arrow.
    from jmllc.data.files.file import File
    from jmllc.data.formats.delimited import DELIMITERS
    from jmllc.data.formats.stray_cells import check_upload
    from jmllc.data.formats.table import sections_of
    from jmllc.data.reading.later import ModelInput, open_for
    from jmllc.data.results.kept import KeptInput, Untagged

    dialect, parts = _dialect(body, content_type, options), []
    try:
        if dialect.format == "xlsx":
            check_upload(body, WORKBOOK_EXPANSION * settings.max_body_bytes)
        else:
            check_length(body, settings)
            check_width(body, model, dialect.delimiter or DELIMITERS)
        table = open_for(model, File("the file", body), dialect)
        source, rows = KeptInput(ModelInput.of(model, [table]), options.get("keep")), 0
        for part in source.read(sections_of([table])[0]):
            if (rows := rows + len(part if source.names else part.rows)) > settings.max_rows:
                raise too_many_rows(settings.max_rows)
            if rows * len(source.written_names) > MOST_KEPT_CELLS:
                problem = f"keep may copy at most {MOST_KEPT_CELLS:,} cells. Name fewer columns, or send fewer rows."
                raise RefusalError(413, "too_many_columns", problem, ["query", "keep"])
            parts.append(part)
    except InputError as error:
        raise RefusalError(422, "csv_invalid", in_http_terms(getattr(error, "discreet", str(error)))) from None
    if not any(len(part.rows) for part in parts):
        raise RefusalError(422, "empty_instances", "The file has a header but no rows.")
    lines = Untagged.joined(parts)
    kept_bytes = sum(STRING_BYTES + (len(cell) if type(cell) is str else 0) for row in lines.kept for cell in row)
    return Upload(lines.rows, lines.ids, source=source, lines=lines, kept_bytes=kept_bytes)
