"""One request and its response, as the middlewares and the routes share it."""

from starlette.requests import Request
from starlette.types import Scope

from jmllc.api.keys import sent_keys
from jmllc.api.responses import RefusalError
from jmllc.api.runtime.follower import Served
from jmllc.api.runtime.lanes import Lane
from jmllc.api.runtime.service import Service
from jmllc.model.model import Model

LABEL_STUDIO = "/label-studio/"


class Exchange:
    def __init__(self, service: Service, scope: Scope) -> None:
        self.service = service
        self.serving = service.follower.served  # one model answers the whole request, whatever is promoted meanwhile
        self.model_name: str | None = None  # as the path has it, where there are several
        self.path: str = scope["path"].removeprefix(scope.get("root_path", ""))
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.id = b""
        self.admitted = True  # false for a caller without a key, who is told nothing of the model
        self.status = 0  # until the response starts
        self.error: str | None = None
        self.body_bytes = self.held = 0
        self.body: bytes | None = None  # kept only if a route has set this to b"" before it is read

    @property
    def served(self) -> Served:
        if self.serving is None:
            problem = "There is no model yet. It comes once some rows are checked, or the tags have names."
            raise RefusalError(503, "no_model", problem, (), {"Retry-After": "2"})
        return self.serving

    @property
    def model(self) -> Model | None:
        """For the routes that work without one."""
        return self.serving.model if self.serving else None

    def sent_keys(self) -> list[bytes]:
        return sent_keys(self.headers, takes_basic=self.path.startswith(LABEL_STUDIO))

    def may_use(self, model: str) -> bool:
        keys = self.service.worker.api_keys
        return not keys.keys or bool(keys.among(self.sent_keys(), model))

    def hold(self, size: int) -> None:
        """Count these bytes against the worker's memory budget until the response ends. A 503 if there is no room."""
        self.service.memory_budget.take(size, self.held)
        self.held += size

    def lane(self, rows: int = 0) -> Lane:
        return self.service.lanes.for_size(self.body_bytes, rows)


def exchange_of(request: Request) -> Exchange:
    exchange: Exchange = request.scope["jmllc"]
    return exchange
