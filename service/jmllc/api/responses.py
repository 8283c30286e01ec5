"""Ready bytes as responses, and refusals in FastAPI's shape or KServe's."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from starlette.responses import Response

from jmllc.api.phrasing import HTTP, JSON, UPLOAD
from jmllc.errors import RowError
from jmllc.problems import Message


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
