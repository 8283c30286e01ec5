"""The state of one worker, and that of each model in it."""

import asyncio
from collections.abc import Callable

from jmllc.model.predictor import Model
from jmllc.server.batching import Batcher
from jmllc.server.feedback_client import FeedbackClient
from jmllc.server.follower import Follower, ready_model
from jmllc.server.limits import MODEST_RESERVE, MemoryBudget, TurnLimit, WorkerPools
from jmllc.server.metrics import Log, MetricFamilies, Metrics
from jmllc.server.settings import Keys, Settings
from jmllc.store.versions import Store

LARGEST_BODIES = 8  # that a model has room for at once
FULL_BUDGETS = 3  # of models, that a worker has room for at once


class Worker:
    """The keys, metrics and memory budget that all the models in one process share."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        has_several = bool(settings.stores)
        self.api_keys = Keys(settings.api_keys, name_models=has_several)
        self.feedback_keys = Keys(settings.feedback_keys, name_models=has_several)
        self.metrics = MetricFamilies(by_model=has_several)
        self.memory_budget = MemoryBudget(FULL_BUDGETS * (LARGEST_BODIES * settings.max_body_bytes + MODEST_RESERVE))


class Service:
    """The state of one served store. Its limits are its own, so that a flood on it leaves room for the others.

    The name is empty if the server has one store. With several, a Service with no name answers the server's own routes.
    """

    def __init__(
        self, worker: Worker, name: str = "", load: Callable[[Store, str | None], Model] = ready_model
    ) -> None:
        self.worker, self.name = worker, name
        self.last_used = 0.0  # on the monotonic clock, where there are several
        self.log = Log(model=name) if name else Log()
        self.settings = settings = worker.settings.for_model(name) if name else worker.settings
        self.metrics = Metrics(worker.metrics, name)
        self.follower = Follower(settings, self.metrics, load, self.log)
        self.batcher = Batcher(self.metrics, settings.max_pending)
        self.pools = WorkerPools(settings.max_pending)
        self.events_in_order = asyncio.Lock()
        self.turn_limit = TurnLimit(settings.max_pending)
        self.memory_budget = MemoryBudget(LARGEST_BODIES * settings.max_body_bytes, within=worker.memory_budget)
        self.feedback = (
            FeedbackClient(settings.feedback, settings, self.metrics, self.follower) if settings.feedback else None
        )
