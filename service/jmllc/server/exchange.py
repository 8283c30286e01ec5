"""Handle one request within the limits: read its body, score its rows and write its response.

Work that takes longer than a few milliseconds runs on a worker pool, a piece at a time. Whatever a request keeps while
it waits for its client counts against the worker's memory budget.
"""

import re
from base64 import b64decode
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope

from jmllc.core.arrays import Array, slices
from jmllc.errors import Problem
from jmllc.model.predictor import Model
from jmllc.model.scorer import Scores
from jmllc.server.batching import ANSWER_CELLS
from jmllc.server.feedback_client import FeedbackClient
from jmllc.server.follower import Served
from jmllc.server.instances import Instances, from_json, from_numbers
from jmllc.server.limits import (
    MEDIUM_BYTES,
    MEDIUM_ROWS,
    SMALL_BYTES,
    SMALL_ROWS,
    STALLED,
    MemoryBudget,
    WorkerPool,
    WorkerPools,
)
from jmllc.server.request_options import Options
from jmllc.server.responses import JSON, JsonObject, RefusalError, dumps, unavailable
from jmllc.server.service import Service
from jmllc.server.settings import Settings

LABEL_STUDIO_PATH = "/label-studio/"
EVENTS_PATH = f"{LABEL_STUDIO_PATH}webhook"

PIECE_BYTES = 2**17
MATRIX_CELLS = 2**13  # that are written at a time
ANSWERED_ROWS = 256  # the most that are scored at a time


def _preferred_type(accept: bytes) -> str:
    best, best_weight = b"", 0.0
    for entry in accept.lower().split(b","):
        stated = re.search(rb";\s*q=(\d(?:\.\d*)?|\.\d+)", entry)  # Java writes 0.2 as .2
        if (weight := float(stated[1]) if stated else 1) > best_weight:
            best, best_weight = entry, weight
    return best.partition(b";")[0].strip().decode("latin-1")


class Exchange(Request):
    """One request, with the state of its response. The middleware makes it, and the routes are given it."""

    def __init__(self, scope: Scope, receive: Receive, service: Service) -> None:
        super().__init__(scope, receive)
        self.service = service
        self.serving = service.follower.served  # one model answers the whole request, whatever is promoted meanwhile
        self.model_name: str | None = None  # as the path has it, where there are several
        self.path: str = scope["path"].removeprefix(scope.get("root_path", ""))
        self.raw_headers: dict[bytes, bytes] = dict(scope["headers"])  # quicker than `headers`
        self.id = b""
        self.admitted = True  # false for a caller without a key, who is told nothing of the model
        self.status = 0  # until the response starts
        self.error: str | None = None
        self.body_bytes = self.held = 0
        self.budget: MemoryBudget | None = None  # that `held` counts against; by default the service's
        self.kept_body: bytes | None = None  # only where it is needed more than once
        self.signing_keys: list[bytes] = []  # those that the body is signed with

    @property
    def served(self) -> Served:
        """The model that answers this request, with its cached data. Raises a 503 error if there is none yet."""
        if self.serving is None:
            problem = "There is no model yet. It comes once some rows are checked, or the tags have names."
            raise unavailable("no_model", problem)
        return self.serving

    @property
    def model(self) -> Model | None:
        """The model that answers this request, or None. It is for the routes that work without a model."""
        return self.serving.model if self.serving else None

    @property
    def preferred_type(self) -> str:
        """The media type that the `Accept` header ranks highest. Of equals, it is the first."""
        return _preferred_type(self.raw_headers.get(b"accept", b""))

    @property
    def settings(self) -> Settings:
        """The settings of the store that the path names."""
        return self.service.settings

    @property
    def pools(self) -> WorkerPools:
        """That store's worker pools."""
        return self.service.pools

    @property
    def feedback(self) -> FeedbackClient:
        """The client of that store's feedback database. Raises a 404 error if feedback is off."""
        if self.service.feedback is None:
            problem = Problem("Feedback is off.", "start the service as `jmllc serve --feedback DATABASE`")
            raise RefusalError(404, "feedback_off", problem, ())
        return self.service.feedback

    def sent_keys(self) -> list[bytes]:
        """Return the possible keys that the caller has shown. Only Label Studio's routes take Basic authentication."""
        scheme, _, token = self.raw_headers.get(b"authorization", b"").partition(b" ")
        sent = [self.raw_headers.get(b"x-api-key", b""), token.strip() if scheme.lower() == b"bearer" else b""]
        if scheme.lower() == b"basic" and self.path.startswith(LABEL_STUDIO_PATH):
            with suppress(ValueError):
                user, _, password = b64decode(token).partition(b":")
                sent += [password, user]
        return sent + self.signing_keys

    def may_use(self, model: str) -> bool:
        """Return whether the caller has an API key for the named model, or needs none."""
        keys = self.service.worker.api_keys
        return not keys.keys or bool(keys.among(self.sent_keys(), model))

    def hold(self, size: int) -> None:
        """Count bytes against the memory budget until the response ends. Raise a 503 error if there is no room."""
        self.budget = self.budget or self.service.memory_budget
        self.budget.take(size, self.held)
        self.held += size

    def pool(self, rows: int = 0) -> WorkerPool:
        """Return the worker pool that suits the size of this request's body and this many rows."""
        pools = self.service.pools
        if self.body_bytes > MEDIUM_BYTES or rows > MEDIUM_ROWS:
            return pools.large
        return pools.medium if self.body_bytes > SMALL_BYTES or rows > SMALL_ROWS else pools.small


def exchange_of(request: Request) -> Exchange:
    """Return the Exchange that the middleware attached to a request."""
    exchange: Exchange = request.scope["jmllc"]
    return exchange


# Read a request's body within the limits, and decode it without blocking other requests.


async def read_body(exchange: Exchange) -> bytes:
    """Return a request's body, and refuse one that is compressed, too large, stalled or cut short."""
    if exchange.kept_body is not None:
        return exchange.kept_body
    settings, headers = exchange.settings, exchange.raw_headers
    if headers.get(b"content-encoding", b"identity").lower() not in (b"identity", b""):
        raise RefusalError(415, "compressed_body", "Send the body uncompressed, with no Content-Encoding.")
    declared = int(headers.get(b"content-length", 0))
    size = 0
    pieces: list[bytes] = []
    while max(size, declared) <= settings.max_body_bytes:
        message = await exchange.receive()
        if message["type"] == "http.disconnect":
            raise RefusalError(400, "incomplete_body", "The connection closed before the body ended.")
        if STALLED in exchange.scope:
            problem = f"The body stopped arriving for {settings.stall_seconds} seconds."
            raise RefusalError(408, "upload_timeout", problem, headers={"Connection": "close"})
        piece = message.get("body", b"")
        pieces.append(piece)
        size += len(piece)
        exchange.hold(len(piece))
        if not message.get("more_body") and size <= settings.max_body_bytes:
            body = b"".join(pieces)
            exchange.body_bytes = size
            if body.startswith(b"\x1f\x8b"):
                raise RefusalError(415, "compressed_body", "The body is gzipped. Send it uncompressed.")
            return body
    raise RefusalError(413, "body_too_large", f"A request body may have at most {settings.max_body_bytes:,} bytes.")


async def read_json_instances(exchange: Exchange, allowed: Options, most_rows: int | None = None) -> Instances:
    """Return the rows of a body of the form {"instances": [...]}, with any `allowed` options beside them."""
    model = exchange.served.model
    body = await read_body(exchange)
    most_rows = most_rows or exchange.settings.max_rows
    if len(body) <= exchange.served.quick.size:
        instances = from_json(body, model, most_rows, allowed)
    else:
        numbers = len(body) <= MEDIUM_BYTES and from_numbers(body, model, most_rows, allowed)
        instances = numbers or await exchange.pool().run(from_json, body, model, most_rows, allowed)
    exchange.hold(instances.size_in_bytes)
    return instances


# Write a response of any size a piece at a time, and no faster than its client reads it.


@dataclass(frozen=True)
class InParts:
    """One JSON list, given as consecutive lists or arrays that are not empty."""

    parts: Iterable[list[Any] | Array]

    @classmethod
    def of_matrix(cls, matrix: Array) -> "InParts":
        """Split a matrix into parts of a few rows each."""
        return cls(matrix[rows].copy() for rows in slices(len(matrix), MATRIX_CELLS // matrix.shape[1]))


def json_pieces(value: Any) -> Iterator[bytes]:
    """Yield a value's JSON in pieces.

    A dict's values may be `InParts`, or iterators, which are written as lists an item at a time.
    """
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
    """Join enough pieces to be worth a write, and return them with whether they are the last."""
    taken, size = [], 0
    for piece in pieces:
        taken.append(piece)
        size += len(piece)
        if size >= PIECE_BYTES:
            return b"".join(taken), False
    return b"".join(taken), True


async def _streamed(pool: WorkerPool, piece: bytes, pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    yield piece
    ended = False
    while not ended:
        piece, ended = await pool.resume(_gathered, pieces)
        yield piece


async def respond(
    exchange: Exchange,
    pool: WorkerPool,
    content: Iterator[bytes] | JsonObject,
    media_type: str = JSON,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Respond with pieces of bytes, or with an object as `json_pieces` takes it. A long response is streamed.

    The pieces are made on the worker pool. A refusal that is raised before the first write still becomes a proper
    error response.
    """
    pieces = json_pieces(content) if isinstance(content, dict) else content
    first, ended = await pool.run(_gathered, pieces)
    if ended:
        return Response(first, 200, headers, media_type)
    exchange.hold(2 * len(first))  # one piece in the connection's buffer, and the next one waiting
    return StreamingResponse(_streamed(pool, first, pieces), 200, headers, media_type)


async def respond_with_document(exchange: Exchange, build: Callable[..., Any], *arguments: Hashable) -> Response:
    """Respond with JSON that depends only on the model and the arguments. It is built once, and then shared."""
    documents = exchange.served.documents

    def pieces() -> Iterator[bytes]:
        key = build, arguments
        if key not in documents:
            documents[key] = dumps(build(exchange, *arguments))
        yield from (documents[key][part] for part in slices(len(documents[key]), PIECE_BYTES))

    return await respond(exchange, exchange.pools.describing, pieces())


# Score a request's rows a part at a time.


def answered_rows(model: Model, kept_columns: int = 0) -> int:
    """Return how many rows to score and write at a time."""
    return min(ANSWERED_ROWS, ANSWER_CELLS // (len(model.label_names) + kept_columns))


def scored_parts(exchange: Exchange, instances: Instances) -> Iterator[Scores]:
    """Return the rows' scores in parts. A part is scored on demand, so iterate on a worker pool."""
    model = exchange.served.model
    return (model.score(instances.rows[part]) for part in slices(len(instances), answered_rows(model)))
