"""Read a request's body within the limits, and parse it as JSON."""

import asyncio
import json
import math
import re
from typing import Any

import numpy as np
import orjson
from starlette.requests import Request

from jmllc.api.decoding.number_rows import containers
from jmllc.api.responses import RefusalError, overloaded, too_many_rows
from jmllc.api.runtime.service import context

UPLOAD_SECONDS = 60
LISTS_PER_ROW = 50  # passed-over columns may hold lists, but millions of empty ones would fill the memory
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def _too_deep() -> RefusalError:
    return RefusalError(422, "json_too_deep", "The JSON is nested too deeply: a row is a flat object or array.")


class RowGuard:
    """Counts the rows of a JSON body as it arrives, without parsing it."""

    def __init__(self, limit: int, rows_may_be_strings: bool) -> None:
        self.limit, self.strings = limit, rows_may_be_strings
        self.openings, self.next_look = 0, limit + 2

    def watch(self, pieces: list[bytes]) -> None:
        piece = pieces[-1]
        self.openings += containers(piece) + (piece.count(b'"') // 2 if self.strings else 0)
        if self.openings <= self.next_look:  # too few for there to be too many rows
            return
        self.next_look = 2 * self.openings
        marks = np.frombuffer(_STRING.sub(b'"', b"".join(pieces)).translate(None, _NOT_STRUCTURE), np.uint8)
        opens, strings = (marks == ord("[")) | (marks == ord("{")), marks == ord('"')
        depth = np.cumsum(np.where(strings, 0, 2 * opens.astype(np.int8) - 1), dtype=np.int32)
        if np.sum(opens & (depth == 3) | strings & (depth == 2)) > self.limit:
            raise too_many_rows(self.limit)
        if opens.sum() > LISTS_PER_ROW * self.limit:
            raise _too_deep()


async def read_body(request: Request, json_rows: bool) -> bytes:
    service, served = context(request)
    limit, headers = service.settings.max_body_bytes, request.scope["jmllc.headers"]
    if headers.get(b"content-encoding", b"identity").lower() not in (b"identity", b""):
        raise RefusalError(415, "compressed_body", "Send the body uncompressed, with no Content-Encoding.")
    size = 0
    pieces: list[bytes] = []
    guard = RowGuard(service.settings.max_rows, len(served.model.schema.features) == 1)
    try:
        while max(size, int(headers.get(b"content-length", 0))) <= limit:
            message = await (_in_time(request) if pieces else request.receive())
            pieces.append(message.get("body", b""))
            size += len(pieces[-1])
            service.spare_bytes -= len(pieces[-1])
            if json_rows and service.settings.max_rows < size <= limit:
                guard.watch(pieces)
            if not message.get("more_body") and size <= limit:
                if pieces[0].startswith(b"\x1f\x8b"):
                    raise RefusalError(415, "compressed_body", "The body is gzipped. Send it uncompressed.")
                if message["type"] == "http.disconnect":
                    raise RefusalError(400, "incomplete_body", "The connection closed before the body ended.")
                return b"".join(pieces)
            if service.spare_bytes < 0:
                raise overloaded()
    finally:
        service.spare_bytes += size
    raise RefusalError(413, "body_too_large", f"A request body may have at most {limit:,} bytes.")


async def _in_time(request: Request) -> Any:
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            return await request.receive()
    except TimeoutError:
        raise RefusalError(408, "upload_timeout", f"The body stopped arriving for {UPLOAD_SECONDS} seconds.") from None


def parse_json(body: bytes) -> Any:
    """NaN and numbers that overflow come back as infinity, so that the error can name their row and feature."""
    body = body.removeprefix(b"\xef\xbb\xbf")
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise _too_deep() from None
        if (
            re.match(r"[-+]?(NaN|Infinity|[0-9.eE+-]+)", error.doc[error.pos : error.pos + 9])
            and b"\\ud" not in body.lower()
        ):
            try:
                return json.loads(body, parse_constant=lambda _: math.inf, parse_int=_whole_number)
            except (ValueError, RecursionError):
                pass
        problem = f"The body is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})."
        raise RefusalError(
            422, "json_invalid", f"{problem} Only /predict takes CSV, with Content-Type: text/csv."
        ) from None


def _whole_number(digits: str) -> float:
    return int(digits) if len(digits) < 19 else float(digits)
