"""The models of a folder of stores, by name. Each is loaded when it is first used, and followed from then on."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from jmllc.errors import StoreError
from jmllc.resources import spare_memory
from jmllc.server.follower import ModelMemory, Served
from jmllc.server.limits import WorkerPool, trim_heap
from jmllc.server.metrics import log
from jmllc.server.responses import RefusalError
from jmllc.server.service import Service, Worker
from jmllc.store.versions import NAMING_RULE, Store, store_names

Result = TypeVar("Result")

LOADING_THREADS = 4  # a store whose disk hangs takes one
LOADING_SECONDS = 30  # that a request waits
LISTING = ""  # among the tasks, which otherwise go by their models' names


def unknown_model() -> RefusalError:
    return RefusalError(404, "unknown_model", "There is no such model. /models lists them.", ())


def _unavailable(kind: str, problem: str) -> RefusalError:
    return RefusalError(503, kind, problem, (), {"Retry-After": "2"})


class Registry:
    """A name from a request is only ever looked up in the folder's listing."""

    def __init__(self, worker: Worker) -> None:
        """Raises StoreError if the folder cannot be listed."""
        assert worker.settings.stores
        self.worker, self.settings, self.folder = worker, worker.settings, worker.settings.stores
        limit = self.settings.model_memory
        self.memory = ModelMemory(spare_memory() // 2 // self.settings.workers if limit is None else limit)
        self.services: dict[str, Service] = {}  # those that have been asked for
        self._last_used: dict[Service, float] = {}
        self._tasks: dict[str, asyncio.Task[Any]] = {}
        self._loading, self._warned = WorkerPool(0, LOADING_THREADS), set[str]()
        self.names = self._listed()

    def _warn_once(self, message: str, **fields: str) -> None:
        if (said := f"{message}{fields}") not in self._warned:
            self._warned.add(said)
            log(logging.WARNING, message, **fields)

    def _listed(self) -> set[str]:
        names, others = store_names(self.folder)
        for name in others:
            self._warn_once(f"A folder is not served. {NAMING_RULE}", folder=ascii(name)[1:-1])
        return set(names)

    def _task(self, name: str, work: Callable[[], Awaitable[Result]]) -> asyncio.Task[Result]:
        """Whoever asks while it runs joins it."""

        async def run() -> Result:
            try:
                return await work()
            finally:
                del self._tasks[name]

        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(run())
        return self._tasks[name]

    async def _list(self) -> None:
        try:
            self.names = await asyncio.to_thread(self._listed)
        except StoreError as error:
            self._warn_once("The stores that were last seen go on being served", cause=str(error))
        for name in self.services.keys() - self.names:
            self._forget(name)

    def _forget(self, name: str) -> None:
        self._last_used.pop(self.services.pop(name), None)
        log(logging.INFO, "A store has gone", model=name)

    async def list_again(self) -> None:
        await asyncio.shield(self._task(LISTING, self._list))

    async def service(self, name: str) -> Service:
        if name not in self.names:
            await self.list_again()  # so that a store answers as soon as it is there
            if name not in self.names:
                raise unknown_model()
        if name not in self.services:
            self.services[name] = Service(self.worker, name, self.memory.load)
        return self.services[name]

    async def served(self, service: Service) -> Served | None:
        """None for a store that has no model yet, if it can be taught one."""
        if self.services.get(service.name) is not service:  # its folder went while the request waited
            raise unknown_model()
        self._last_used[service] = time.monotonic()
        if served := service.follower.served:
            return served
        try:
            served = await asyncio.wait_for(asyncio.shield(self._checking(service)), LOADING_SECONDS)
        except TimeoutError:
            raise _unavailable("model_loading", "The model is still loading.") from None
        if not served and service.follower.failure:
            raise _unavailable("model_unavailable", "The model cannot be loaded. The service's log says why.")
        if not served and not service.feedback:
            raise _unavailable("model_unavailable", "This store has no current model. Train or promote one.")
        return served

    def _checking(self, service: Service) -> asyncio.Task[Served | None]:
        return self._task(service.name, partial(self._check, service))

    async def _check(self, service: Service) -> Served | None:
        before = service.follower.served
        await self._loading.resume(service.follower.check)
        if before and not service.follower.served and self.services.get(service.name) is service:
            self._forget(service.name)  # its database may have gone with it
        elif service.follower.served is not before:
            self._make_room()
            self._loading.threads.submit(trim_heap)
        return service.follower.served

    def _make_room(self) -> None:
        """The models that were used longest ago go first. Requests that have one keep it until they end."""
        loaded = {service: model for service in self._last_used if (model := service.follower.model)}
        for service in sorted(loaded, key=self._last_used.__getitem__):
            if self.memory.taken_by(list(loaded.values())) <= self.memory.limit:
                return
            if service.name not in self._tasks:
                del loaded[service]
                service.follower.unload()
                log(logging.INFO, "Unloaded a model, to make room", model=service.name)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(self.settings.reload_interval)
            await self.list_again()
            idle = [one for one in self.services.values() if _is_followed(one) and one.name not in self._tasks]
            for service in filter(_is_followed, await asyncio.to_thread(_due, idle)):
                self._checking(service)

    def describe(self, name: str) -> dict[str, Any]:
        """Without loading it."""
        follower, version = self.services[name].follower if name in self.services else None, None
        is_broken = True
        with suppress(StoreError):
            version, is_broken = Store(self.folder / name).current(), bool(follower and follower.failure)
        if follower and (model := follower.model):
            return {"name": name, "model_version": model.version, "state": "loaded"}
        state = "broken" if is_broken else "stored" if version else "empty"
        return {"name": name, "model_version": version if state == "stored" else None, "state": state}


def _is_followed(service: Service) -> bool:
    return bool(service.follower.served or service.follower.failure)


def _due(services: list[Service]) -> list[Service]:
    return [service for service in services if service.follower.is_due()]
