"""One request and its response, as the middlewares and the routes share it."""

from starlette.requests import Request
from starlette.types import Scope

from jmllc.api.runtime.lanes import Lane
from jmllc.api.runtime.service import Service


class Exchange:
    def __init__(self, service: Service, scope: Scope) -> None:
        self.service = service
        self.served = service.served  # one model answers the whole request, whatever is promoted meanwhile
        self.path: str = scope["path"].removeprefix(scope.get("root_path", ""))
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.id = b""
        self.admitted = True  # false for a caller without a key, who is told nothing of the model
        self.status = 0  # until the response starts
        self.error: str | None = None
        self.body_bytes = self.held = 0

    def hold(self, size: int) -> None:
        """Count these bytes against the worker's memory budget until the response ends. A 503 if there is no room."""
        self.service.memory_budget.take(size, self.held)
        self.held += size

    def lane(self, rows: int = 0) -> Lane:
        return self.service.lanes.for_size(self.body_bytes, rows)


def exchange_of(request: Request) -> Exchange:
    exchange: Exchange = request.scope["jmllc"]
    return exchange
