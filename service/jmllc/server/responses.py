"""Ready bytes as responses, and problems and refusals as HTTP words them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import orjson
from starlette.responses import Response

from jmllc.errors import Hint, Message, Phrasing, Place, RowError
from jmllc.server.request_options import QUERY_OPTIONS, UPLOAD_OPTIONS, Options

JSON = "application/json"
CSV = "text/csv"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
MEDIA_TYPES = {"csv": CSV, "xlsx": XLSX, "jsonl": JSON}


# Problems as HTTP words them: with query options for hints, and never with a cell's value.


class _Http(Phrasing):
    def __init__(self, options: Options) -> None:
        self.names = {option.name: name for name, option in options.items()}

    def spelt(self, name: str, value: Any) -> str:
        if name == "Accept":
            return f"Accept: {value}"
        return name if value is None else f"{name}={'true' if value is True else value}"

    def offered(self, hint: Hint) -> Hint | None:
        if media_type := MEDIA_TYPES.get(hint.options.get("output_format", "")):
            return Hint(hint.text, {"Accept": media_type})
        if not self.names.keys() >= hint.options.keys():
            return None
        return Hint(hint.text, {self.names[name]: value for name, value in hint.options.items()})

    def place(self, place: Place) -> Place:
        return replace(place, file=None)  # there is only the body

    def cell(self, cell: str) -> str:
        return "the value"


HTTP, UPLOAD = _Http(QUERY_OPTIONS), _Http(UPLOAD_OPTIONS)  # for /predict and the rest, and for POST /queue


# Ready bytes as responses, and refusals in FastAPI's shape or KServe's.


def dumps(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_response(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(dumps(content), status, headers, JSON)


class RefusalError(Exception):
    """`kind` is stable. Neither it nor the message repeats a value from the request."""

    def __init__(
        self,
        status: int,
        kind: str,
        message: Message,
        where: Sequence[str | int] = ("body",),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(HTTP.sentence(message))
        self.message = message
        self.status, self.kind, self.where, self.headers = status, kind, where, headers

    @classmethod
    def of_row(cls, error: RowError) -> "RefusalError":
        feature = [] if error.feature is None else [error.feature]
        return cls(422, error.kind, error.problem, ["body", "instances", error.row, *feature])

    def response(self, path: str) -> Response:
        if path == "/v2" or path.startswith("/v2/"):
            return json_response({"error": str(self)}, 400 if self.status == 422 else self.status, self.headers)
        phrasing = UPLOAD if path == "/queue" else HTTP
        said = {"msg": phrasing.sentence(self.message), **phrasing.plain(self.message)}
        detail = {"type": self.kind, "loc": list(self.where), **said}
        return json_response({"detail": [detail]}, self.status, self.headers)


def overloaded() -> RefusalError:
    return RefusalError(503, "overloaded", "The service is busy. Try again shortly.", (), {"Retry-After": "1"})


def too_many_rows(limit: int) -> RefusalError:
    return RefusalError(413, "too_many_rows", f"A request may have at most {limit:,} rows.", ["body", "instances"])
