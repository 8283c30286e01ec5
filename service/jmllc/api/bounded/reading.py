"""Take a request's body within the limits, and decode it without blocking other requests."""

import asyncio
from collections.abc import Callable

from starlette.requests import Request

from jmllc.api.decoding.instances import Instances, from_json, from_numbers
from jmllc.api.decoding.outline import RowCounter
from jmllc.api.exchange import Exchange, exchange_of
from jmllc.api.options import Options
from jmllc.api.responses import RefusalError
from jmllc.api.runtime.lanes import MEDIUM_BYTES
from jmllc.api.runtime.memory_budget import STALLED


async def read_body(request: Request, counter: RowCounter | None = None) -> bytes:
    exchange = exchange_of(request)
    settings, headers = exchange.service.settings, exchange.headers
    if headers.get(b"content-encoding", b"identity").lower() not in (b"identity", b""):
        raise RefusalError(415, "compressed_body", "Send the body uncompressed, with no Content-Encoding.")
    declared, size = int(headers.get(b"content-length", 0)), 0
    pieces: list[bytes] = []
    while max(size, declared) <= settings.max_body_bytes:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise RefusalError(400, "incomplete_body", "The connection closed before the body ended.")
        if STALLED in request.scope:
            problem = f"The body stopped arriving for {settings.stall_seconds} seconds."
            raise RefusalError(408, "upload_timeout", problem, headers={"Connection": "close"})
        pieces.append(piece := message.get("body", b""))
        size += len(piece)
        exchange.hold(len(piece))
        if counter and settings.max_rows < size <= settings.max_body_bytes:
            while counter.catch_up(pieces):
                await asyncio.sleep(0)
        if not message.get("more_body") and size <= settings.max_body_bytes:
            body, exchange.body_bytes = b"".join(pieces), size
            if body.startswith(b"\x1f\x8b"):
                raise RefusalError(415, "compressed_body", "The body is gzipped. Send it uncompressed.")
            exchange.body = None if exchange.body is None else body
            return body
    raise RefusalError(413, "body_too_large", f"A request body may have at most {settings.max_body_bytes:,} bytes.")


def row_counter(exchange: Exchange) -> RowCounter:
    """For a JSON body."""
    one_feature = not exchange.model or len(exchange.model.schema.features) == 1
    return RowCounter(exchange.service.settings.max_rows, rows_may_be_strings=one_feature)


async def read_instances(
    request: Request, decode: Callable[[bytes], Instances], counter: RowCounter | None = None
) -> Instances:
    """A body in any format, which `decode` reads on a lane."""
    exchange, body = exchange_of(request), await read_body(request, counter)
    if body.startswith(b"PK"):  # a workbook is packed, so its size says little of the work
        return _held(exchange, await exchange.service.lanes.large.run(decode, body))
    return await _decoded_on_lane(exchange, body, decode)


async def read_json_instances(request: Request, allowed: Options, most_rows: int | None = None) -> Instances:
    """A body of the form {"instances": [...]}, with the options that are `allowed` beside it."""
    exchange = exchange_of(request)
    model, limit = exchange.served.model, exchange.service.settings.max_rows
    body = await read_body(request, row_counter(exchange))
    most_rows = most_rows or limit
    if len(body) <= exchange.served.quick.size:
        return _held(exchange, from_json(body, model, most_rows, allowed))
    if len(body) <= MEDIUM_BYTES and (instances := from_numbers(body, model, most_rows, allowed)):
        return _held(exchange, instances)
    return await _decoded_on_lane(exchange, body, lambda body: from_json(body, model, most_rows, allowed))


async def _decoded_on_lane(exchange: Exchange, body: bytes, decode: Callable[[bytes], Instances]) -> Instances:
    return _held(exchange, await exchange.lane().run(decode, body))


def _held(exchange: Exchange, instances: Instances) -> Instances:
    exchange.hold(instances.size_in_bytes)
    return instances
