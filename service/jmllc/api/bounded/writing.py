"""Write an answer of any size a piece at a time, and no faster than its client reads it."""

from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response, StreamingResponse

from jmllc.api.exchange import Exchange
from jmllc.api.phrasing import JSON
from jmllc.api.responses import dumps
from jmllc.api.runtime.lanes import Lane
from jmllc.core.arrays import Array, slices

PIECE_BYTES = 2**17
MATRIX_CELLS = 2**13  # at a time


@dataclass(frozen=True)
class InParts:
    """One JSON list, given as consecutive lists or arrays that are not empty."""

    parts: Iterable[list[Any] | Array]

    @classmethod
    def of_matrix(cls, matrix: Array) -> "InParts":
        return cls(matrix[rows].copy() for rows in slices(len(matrix), MATRIX_CELLS // matrix.shape[1]))


def json_pieces(value: Any) -> Iterator[bytes]:
    """JSON in which a dict's values may be `InParts`, or iterators, which are written as lists an item at a time."""
    if isinstance(value, dict):
        yield b"{"
        for at, (name, item) in enumerate(value.items()):
            yield (b"," if at else b"") + dumps(name) + b":"
            yield from json_pieces(item)
        yield b"}"
    elif isinstance(value, InParts):
        yield b"["
        for at, part in enumerate(value.parts):
            yield (b"," if at else b"") + dumps(part)[1:-1]
        yield b"]"
    elif isinstance(value, Iterator):
        yield b"["
        for at, item in enumerate(value):
            yield b"," if at else b""
            yield from json_pieces(item)
        yield b"]"
    else:
        yield dumps(value)


def _gathered(pieces: Iterator[bytes]) -> tuple[bytes, bool]:
    """Enough pieces to be worth a write, and whether they are the last."""
    taken, size = [], 0
    for piece in pieces:
        taken.append(piece)
        size += len(piece)
        if size >= PIECE_BYTES:
            return b"".join(taken), False
    return b"".join(taken), True


async def _streamed(lane: Lane, piece: bytes, pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    yield piece
    ended = False
    while not ended:
        piece, ended = await lane.resume(_gathered, pieces)
        yield piece


async def respond(
    exchange: Exchange,
    lane: Lane,
    pieces: Iterator[bytes],
    media_type: str = JSON,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """`pieces` is advanced on the lane. A refusal that it raises before its first bytes is still a proper error."""
    first, ended = await lane.run(_gathered, pieces)
    if ended:
        return Response(first, 200, headers, media_type)
    exchange.hold(2 * len(first))  # one piece in the connection's buffer, and the next one waiting
    return StreamingResponse(_streamed(lane, first, pieces), 200, headers, media_type)


async def respond_with_document(exchange: Exchange, build: Callable[..., Any], *arguments: Hashable) -> Response:
    """Answer with JSON that depends only on the model and the arguments. All its readers share one copy."""
    documents = exchange.served.documents

    def pieces() -> Iterator[bytes]:
        if (key := (build, arguments)) not in documents:
            documents[key] = dumps(build(exchange, *arguments))
        yield from (documents[key][part] for part in slices(len(documents[key]), PIECE_BYTES))

    return await respond(exchange, exchange.service.lanes.describing, pieces())
