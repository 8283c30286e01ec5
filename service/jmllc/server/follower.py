"""Follow a store's current model. A new one is loaded and tried off the event loop, and then swapped in."""

import asyncio
import hashlib
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from jmllc.errors import InputError, StoreError
from jmllc.model.predictor import Model, breaking_changes
from jmllc.model.sentences import SentenceEncoder
from jmllc.server.batching import QuickLimits
from jmllc.server.metrics import Log, Metrics
from jmllc.server.responses import dumps
from jmllc.server.settings import Settings
from jmllc.store.model_file import content_digest, read_model
from jmllc.store.versions import MODEL_FILE, Store

# Scoring keeps copies of some arrays and an index of the words, and ONNX Runtime a copy of the encoder's weights.
MEMORY_A_FILE_BYTE = 3

RETRY_SECONDS = 30  # for a version that failed to load and has not changed since
NO_FILE: tuple[object, ...] = (None, None)  # what a store with no current version has


def _encoder_bytes(encoder: SentenceEncoder | None) -> int:
    if encoder is None:
        return 0
    return len(encoder.tokenizer) + sum(weights.nbytes for weights in [encoder.onnx, *encoder.external_data.values()])


class ModelMemory:
    """Loads the models that share a worker, and estimates their memory. Identical sentence encoders are shared."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._own_bytes = WeakKeyDictionary[Model, int]()
        self._encoders = WeakValueDictionary[str, SentenceEncoder]()
        self._lock = threading.Lock()

    def taken_by(self, models: list[Model]) -> int:
        """Estimate the bytes that these models take together, counting a shared encoder once."""
        encoders = {id(model.encoder.sentences): model.encoder.sentences for model in models}
        in_files = sum(map(_encoder_bytes, encoders.values())) + sum(self._own_bytes[model] for model in models)
        return MEMORY_A_FILE_BYTE * in_files

    def _with_shared_encoder(self, model: Model) -> Model:
        if not (own := model.encoder.sentences):
            return model
        digest = content_digest(own.__getstate__())
        with self._lock:
            shared = self._encoders.setdefault(digest, own)
            shared.tokens([""])  # which starts its runtime, once
        return replace(model, encoder=model.encoder.reading_with(shared))

    def load(self, store: Store, version: str | None) -> Model:
        """Load a version and score one row with it. Raise InputError if it alone would exceed the limit.

        The file is not memory-mapped, because overwriting a mapped file would end the process.
        """
        version = store.resolve(version)
        path = store.root / version / MODEL_FILE
        size = path.stat().st_size if path.is_file() else 0
        needed = MEMORY_A_FILE_BYTE * size
        if needed > self.limit:
            cause = f"the model needs about {needed / 1e6:,.1f} MB, and all may take {self.limit / 1e6:,.1f} MB."
            raise InputError(cause, "raise `--model-memory`")
        model = self._with_shared_encoder(read_model(path, version, mapped=False))
        self._own_bytes[model] = size - _encoder_bytes(model.encoder.sentences)
        model.predict(model.schema.example())
        return model


def store_to_serve(settings: Settings) -> Store:
    """Return the store, or the fallback store until the first has a model.

    A store that cannot be read may have a model, so that raises StoreError instead of falling back.
    """
    store = Store(settings.store)
    try:
        return Store(settings.fallback_store) if settings.fallback_store and not store.current() else store
    except StoreError as error:
        raise StoreError(f"{error}.", f"run `chmod -R a+rX` on the folder that is served as {store.root}") from None


def ready_model(store: Store, version: str | None) -> Model:
    """Load a version and score one row with it, to prove that it works and so that its first request is not slow."""
    model = store.load(version)
    model.predict(model.schema.example())
    return model


def _stamp(path: str) -> object:
    """Return a file's size and modification time, or None if they cannot be read."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


def _identity(model: Model) -> str:
    """Return an id that is the same for every copy of a saved model, and differs between two that are both v1."""
    digest = hashlib.sha256(dumps([model.version, model.label_names, model.schema.names, model.card]))
    digest.update(np.ascontiguousarray(model.scorer.coef).data)
    return digest.hexdigest()[:16]


class Served:
    """A loaded model, with its id, its response headers and what is cached for it."""

    def __init__(self, model: Model) -> None:
        self.model, self.quick, self.id = model, QuickLimits.of(model), _identity(model)
        self.headers = [(b"x-model-version", model.version.encode()), (b"x-model-id", self.id.encode())]
        self.documents: dict[object, bytes] = {}  # by the function that built each
        # A database revision, and whether the model held a forgotten row then. Until checked, assume that it does.
        self.forgotten: tuple[int | None, bool] = None, True


class Follower:
    """Keeps one store's current model loaded. If a new version fails to load, the old one goes on serving."""

    def __init__(
        self,
        settings: Settings,
        metrics: Metrics,
        load: Callable[[Store, str | None], Model],
        log: Log,
    ) -> None:
        self.settings, self.metrics, self.load, self.log = settings, metrics, load, log
        self.store = Store(settings.store)
        self._file = NO_FILE
        self._stamps: list[object] = []
        self.served: Served | None = None
        self.failure: tuple[object, float] | None = None  # the file that did not load, and when to try it again

    @property
    def model(self) -> Model | None:
        """The model that is being served, or None."""
        return self.served.model if self.served else None

    def start(self) -> None:
        """Load the first model of a server that has one store. Raise InputError if there is none to serve."""
        self.store = store_to_serve(self.settings)
        if self.settings.may_lack_model and not self.store.current():
            return
        try:
            self._serve(self.settings.model or self.store.current())
        except InputError:
            # With several workers, this may be replacing a dead one, so join the others on an earlier version.
            if self.settings.workers == 1 or self.settings.model or not self._serve_last_that_loads():
                raise

    def unload(self) -> None:
        """Drop the model from memory until the next `check`."""
        self.served = None
        self._file = NO_FILE
        self._stamps = []
        self.failure = None
        self.metrics.stale().set(False)

    def _file_of(self, version: str | None) -> tuple[object, ...]:
        """Identify a version by its name and its file's stamp, since a store that is made anew reuses names."""
        return version, _stamp(f"{self.store.root}/{version}/{MODEL_FILE}")

    def _serve(self, version: str | None) -> Model:
        file = self._file_of(version)
        served = Served(self.load(self.store, version))
        self.served, self._file = served, file
        self.metrics.serving(served.model)
        return served.model

    def _serve_last_that_loads(self) -> bool:
        with suppress(StoreError):
            for version in self.store.promoted()[1:]:
                with suppress(InputError):
                    return bool(self._serve(version))
        return False

    def is_due(self) -> bool:
        """Return whether `check` may have work to do since the last call. This is cheap enough for many stores."""
        paths = f"{self.store.root}/CURRENT", f"{self.store.root}/{self._file[0]}/{MODEL_FILE}"
        before, self._stamps = self._stamps, list(map(_stamp, paths))
        return bool(self.failure) or self._stamps != before

    def check(self) -> None:
        """Swap in the store's current model if it has changed. A failure is logged, and tried again later."""
        file: object = None
        try:
            if self.store.root != self.settings.store:  # never back again: a store that vanishes is a fault
                self.store = store_to_serve(self.settings)
            version = self.store.current()
            if not version and self.settings.stores and not self.store.versions():
                return self.unload()  # as if its folder had been seen to go, and come again
            file = self._file_of(version)
            if file != self._file:
                if self.failure and self.failure[0] == file and time.monotonic() < self.failure[1]:
                    return
                self._swap(version)
            elif self.failure:
                self.metrics.stale().set(False)
            self.failure = None
        except Exception as error:  # whatever is wrong with the new model, the old one goes on serving
            if not self.served:
                self._serve_last_that_loads()
            self.metrics.stale().set(True)
            if not self.failure or self.failure[0] != file:
                self.metrics.reloads("failure").inc()
                serving = self.model and self.model.version
                self.log.error("Cannot load the current model", serving=serving, cause=str(error))
            self.failure = file, time.monotonic() + RETRY_SECONDS

    def _swap(self, version: str | None) -> None:
        old = self.model
        new = self._serve(version)
        if old and (changes := breaking_changes(old, new)):
            self.log.warning("The new model breaks existing clients", version=version, changes=changes)
        self.metrics.reloads("success").inc()
        self.log.info("Serving a new model", version=new.version)

    async def follow(self) -> None:
        """Check the store at every reload interval until cancelled. Return at once if a version is pinned."""
        while not self.settings.model:
            await asyncio.sleep(self.settings.reload_interval)
            await asyncio.to_thread(self.check)
