"""The state of one worker, and the one model that a request is answered from."""

import hashlib

import numpy as np

from jmllc.api.responses import dumps
from jmllc.api.runtime.batching import Batcher, QuickLimits
from jmllc.api.runtime.feedback_client import FeedbackClient
from jmllc.api.runtime.follower import Follower
from jmllc.api.runtime.lanes import Lanes
from jmllc.api.runtime.memory_budget import MemoryBudget
from jmllc.api.runtime.metrics import Metrics
from jmllc.api.settings import Settings
from jmllc.model.model import Model

LARGEST_BODIES = 8  # that a worker has room for at once


def _identity(model: Model) -> str:
    """The same for every copy of a saved model, and different for two that are both called v1."""
    digest = hashlib.sha256(dumps([model.version, model.label_names, model.schema.names, model.card]))
    digest.update(np.ascontiguousarray(model.scorer.coef).data)
    return digest.hexdigest()[:16]


class Served:
    def __init__(self, model: Model) -> None:
        self.model, self.quick, self.id = model, QuickLimits.of(model), _identity(model)
        self.headers = [(b"x-model-version", model.version.encode()), (b"x-model-id", self.id.encode())]
        self.documents: dict[object, bytes] = {}  # by the function that built each


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.metrics = settings, Metrics()
        self.follower = Follower(settings, self.metrics)
        self.batcher = Batcher(self.metrics, settings.max_pending)
        self.lanes = Lanes(settings.max_pending)
        self.memory_budget = MemoryBudget(LARGEST_BODIES * settings.max_body_bytes)
        self.feedback = FeedbackClient(settings.feedback, settings, self.metrics) if settings.feedback else None
        self._served = Served(self.follower.model) if self.follower.model else None

    @property
    def served(self) -> Served | None:
        if (model := self.follower.model) and not (self._served and self._served.model is model):
            self._served = Served(model)
        return self._served
