"""JSON responses, and the errors that refuse a request."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import orjson
from starlette.responses import Response

from jmllc.errors import Hint, InputError, Message, Phrasing, Place
from jmllc.server.request_options import QUERY_OPTIONS, UPLOAD_OPTIONS, Options

JsonObject = dict[str, Any]

JSON = "application/json"
CSV = "text/csv"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
MEDIA_TYPES = {"csv": CSV, "xlsx": XLSX, "jsonl": JSON}


class _Http(Phrasing):
    """Words problems for HTTP callers. Hints name query options, and a cell's value is never quoted."""

    def __init__(self, options: Options) -> None:
        self.names = {option.name or name: name for name, option in options.items()}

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

    def response(self, path: str) -> Response:
        """Return the error's response: in KServe's format for a path under /v2, and otherwise in FastAPI's."""
        if path == "/v2" or path.startswith("/v2/"):
            return json_response({"error": str(self)}, 400 if self.status == 422 else self.status, self.headers)
        phrasing = UPLOAD if path == "/queue" else HTTP
        detail = {"type": self.kind, "loc": self.where, "msg": phrasing.sentence(self.message)}
        return json_response({"detail": [detail | phrasing.plain(self.message)]}, self.status, self.headers)


@contextmanager
def refusing(status: int, kind: str, where: Sequence[str] = ("body",)) -> Iterator[None]:
    """Raise any InputError of the block as a RefusalError of this status and kind."""
    try:
        yield
    except InputError as error:
        raise RefusalError(status, kind, error.problem, where) from None


def invalid_option(problem: Message, *where: str) -> RefusalError:
    """Return the 422 error for an option, which is located as "body" or "query" and its name."""
    return RefusalError(422, "invalid_option", problem, where)


def unavailable(kind: str, problem: str, seconds: int = 2) -> RefusalError:
    """Return a 503 error that asks the caller to try again after some seconds."""
    return RefusalError(503, kind, problem, (), {"Retry-After": str(seconds)})


def overloaded() -> RefusalError:
    """Return the 503 error for a request that there is no room for."""
    return unavailable("overloaded", "The service is busy. Try again shortly.", 1)


def too_many_rows(limit: int) -> RefusalError:
    """Return the 413 error for a request that has more than `limit` rows."""
    return RefusalError(413, "too_many_rows", f"A request may have at most {limit:,} rows.", ["body", "instances"])
