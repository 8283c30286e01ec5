"""JSON responses, and the errors that refuse a request."""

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


class _Http(Phrasing):
    """Words problems for HTTP callers. Hints name query options, and a cell's value is never quoted."""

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


HTTP = _Http(QUERY_OPTIONS)  # for /predict and most other routes
UPLOAD = _Http(UPLOAD_OPTIONS)  # for POST /queue


def dumps(content: Any) -> bytes:
    """Serialise a value, which may hold NumPy arrays, as JSON."""
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_response(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Return a response whose body is this content as JSON."""
    return Response(dumps(content), status, headers, JSON)


class RefusalError(Exception):
    """An error that becomes an HTTP error response.

    `kind` is a stable code for programs. Neither it nor the message repeats a value from the request.
    """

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
        """Return the 422 error for an invalid row, located at that row and feature."""
        feature = [] if error.feature is None else [error.feature]
        return cls(422, error.kind, error.problem, ["body", "instances", error.row, *feature])

    def response(self, path: str) -> Response:
        """Return the error's response: in KServe's format for a path under /v2, and otherwise in FastAPI's."""
        if path == "/v2" or path.startswith("/v2/"):
            return json_response({"error": str(self)}, 400 if self.status == 422 else self.status, self.headers)
        phrasing = UPLOAD if path == "/queue" else HTTP
        said = {"msg": phrasing.sentence(self.message), **phrasing.plain(self.message)}
        detail = {"type": self.kind, "loc": list(self.where), **said}
        return json_response({"detail": [detail]}, self.status, self.headers)


def overloaded() -> RefusalError:
    """Return the 503 error that asks a caller to try again shortly."""
    return RefusalError(503, "overloaded", "The service is busy. Try again shortly.", (), {"Retry-After": "1"})


def too_many_rows(limit: int) -> RefusalError:
    """Return the 413 error for a request that has more than `limit` rows."""
    return RefusalError(413, "too_many_rows", f"A request may have at most {limit:,} rows.", ["body", "instances"])
