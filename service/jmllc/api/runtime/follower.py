"""Follow the store's CURRENT. A new model is loaded and tried off the event loop, then swapped in whole."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import cache

from jmllc.api.runtime.logs import log
from jmllc.api.runtime.metrics import Metrics
from jmllc.api.settings import Settings
from jmllc.errors import InputError, StoreError
from jmllc.model.compatibility import breaking_changes
from jmllc.model.model import Model
from jmllc.store.versions import MODEL_FILE, Store

RETRY_SECONDS = 30  # for a version that failed to load and has not changed since


@cache  # so that it is said once
def _warn_of_fallback(cause: str) -> None:
    log(logging.WARNING, "The store cannot be read, so the fallback is served. Try `chmod -R a+rX`.", cause=cause)


def store_to_serve(settings: Settings) -> Store:
    store = Store(settings.store)
    if not settings.fallback_store:
        return store
    try:
        return store if store.current() else Store(settings.fallback_store)
    except StoreError as error:
        _warn_of_fallback(str(error))
        return Store(settings.fallback_store)


def ready_model(store: Store, version: str | None) -> Model:
    """A model that has scored a row, so that it works and its first request is not slow."""
    model = store.load(version)
    model.predict(model.schema.example())
    return model


class Follower:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.settings, self.metrics, self.store = settings, metrics, store_to_serve(settings)
        self.model = self._first_model()
        self._identity = self._identify(self.model.version if self.model else None)
        self._failure: tuple[object, float] | None = None
        if self.model:
            metrics.serving(self.model)

    def _first_model(self) -> Model | None:
        if self.settings.may_lack_model and not self.store.current():
            return None
        try:
            return ready_model(self.store, self.settings.model)
        except InputError:
            # A worker that replaces a dead one joins the others on the last version that loads.
            for version in self.store.promoted() if self.settings.workers > 1 and not self.settings.model else []:
                with suppress(InputError):
                    return ready_model(self.store, version)
            raise

    def _identify(self, version: str | None) -> object:
        """Names are not enough: a store that is made anew uses them again."""
        try:
            status = (self.store.root / str(version) / MODEL_FILE).stat()
        except OSError:
            return version, None
        return version, status.st_size, status.st_mtime_ns

    def check(self) -> None:
        identity: object = None
        try:
            if self.store.root != self.settings.store:  # never back again: a store that vanishes is a fault
                self.store = store_to_serve(self.settings)
            version = self.store.current()
            identity = self._identify(version)
            if identity != self._identity:
                if self._failure and self._failure[0] == identity and time.monotonic() < self._failure[1]:
                    return
                self._swap(ready_model(self.store, version), identity)
            elif self._failure:
                self.metrics.stale(False)
            self._failure = None
        except Exception as error:  # whatever is wrong with the new model, the old one goes on serving
            if not self._failure or self._failure[0] != identity:
                self.metrics.reloaded(False)
                self.metrics.stale(True)
                serving = self.model and self.model.version
                log(logging.ERROR, "Cannot load the current model", serving=serving, cause=str(error))
            self._failure = identity, time.monotonic() + RETRY_SECONDS

    def _swap(self, model: Model, identity: object) -> None:
        if self.model and (changes := breaking_changes(self.model, model)):
            log(logging.WARNING, "The new model breaks existing clients", version=model.version, changes=changes)
        self.model, self._identity = model, identity
        self.metrics.serving(model)
        self.metrics.reloaded(True)
        log(logging.INFO, "Serving a new model", version=model.version)

    async def follow(self) -> None:
        while not self.settings.model:
            await asyncio.sleep(self.settings.reload_interval)
            await asyncio.to_thread(self.check)
