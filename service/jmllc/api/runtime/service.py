"""The state of one worker, and the one model that a request is answered from."""

from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request

from jmllc.api.runtime.follower import Follower
from jmllc.api.runtime.metrics import Metrics
from jmllc.api.runtime.scheduling import MEDIUM_BYTES, MEDIUM_ROWS, Batcher, Lane, Quick
from jmllc.api.settings import Settings
from jmllc.model.model import Model

LARGE_REQUESTS = 8  # that may be read or waiting at once


@dataclass(frozen=True)
class Served:
    model: Model
    quick: Quick
    documents: dict[Any, bytes] = field(default_factory=dict)  # responses that depend on the model alone


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.metrics = settings, Metrics()
        self.follower = Follower(settings, self.metrics)
        self.batcher = Batcher(self.metrics, settings.max_pending)
        self._medium = Lane(settings.max_pending, threads=2)  # one computes while the other waits for the GIL
        self._large = Lane(min(LARGE_REQUESTS, settings.max_pending))
        self.explaining = Lane(min(LARGE_REQUESTS, settings.max_pending))
        self.spare_bytes = LARGE_REQUESTS * settings.max_body_bytes  # for bodies that are still arriving
        self._served: Served | None = None

    @property
    def served(self) -> Served:
        model = self.follower.model
        if self._served is None or self._served.model is not model:
            self._served = Served(model, Quick.of(model))
        return self._served

    def lane(self, size: int, rows: int = 0) -> Lane:
        """Large requests have a thread of their own, so that they never hold up the others."""
        return self._large if size > MEDIUM_BYTES or rows > MEDIUM_ROWS else self._medium


def context(request: Request) -> tuple[Service, Served]:
    """The gateway pins these as a request arrives."""
    pinned: tuple[Service, Served] = request.scope["jmllc"]
    return pinned
