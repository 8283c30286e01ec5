"""Embeddings kept on disk between runs, so that a text is embedded once. The texts are not kept."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from jmllc.commands import Progress
from jmllc.core.arrays import slices
from jmllc.errors import Message, Problem
from jmllc.model.predictor import Model
from jmllc.model.sentences import Embedded, SentenceEncoder
from jmllc.store.model_file import content_digest

TEXTS_AT_A_TIME = 256  # an interrupted run loses no more


def cache_folder() -> Path:
    """Return the folder for cached embeddings: JMLLC_CACHE, or else `jmllc` in the user's cache folder."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jmllc")
    return Path(os.environ.get("JMLLC_CACHE") or usual)


def _packed(text: Embedded) -> tuple[bytes, bytes, bytes]:
    return text.vector.astype("<f4").tobytes(), text.middle.astype("<f4").tobytes(), text.tokens.astype("<f2").tobytes()


def _unpacked(vector: bytes, middle: bytes, tokens: bytes) -> Embedded:
    whole, mean = (np.frombuffer(part, "<f4").astype(np.float64) for part in (vector, middle))
    return Embedded(whole, mean, np.frombuffer(tokens, "<f2").reshape(-1 if middle else 0, len(mean)))


def _checksum(key: bytes, *parts: bytes) -> int:
    """Return a checksum of one entry, since SQLite does not notice damage inside a value."""
    return crc32(b"".join([key, *parts]))


class Cache:
    """The SQLite file of one encoder's embeddings. If it fails, it is given up with a warning, and work goes on."""

    def __init__(self, path: Path, progress: Progress, warn: Callable[[Message], None]) -> None:
        self.path, self.progress, self.warn = path, progress, warn
        self.lock = threading.Lock()
        self.database: sqlite3.Connection | None = None
        with self._given_up_on_failure():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.database = sqlite3.connect(path, timeout=60, check_same_thread=False)
            self.database.execute(
                "CREATE TABLE IF NOT EXISTS texts (key BLOB PRIMARY KEY, checksum, vector, middle, tokens)"
            )

    def close(self) -> None:
        """Close the file. From then on, every text is embedded anew."""
        if self.database:
            self.database.close()
        self.database = None

    @contextmanager
    def _given_up_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, TypeError) as error:
            cause = f"The embedding cache {self.path} cannot be used ({error}), so texts are embedded anew."
            self.warn(Problem(cause, "delete it", "name another folder in JMLLC_CACHE"))
            self.close()

    def _load(self, keys: dict[str, bytes]) -> dict[str, tuple[bytes, ...]]:
        if not self.database:
            return {}
        found = {}
        query = "SELECT checksum, vector, middle, tokens FROM texts WHERE key = ?"
        with self._given_up_on_failure():
            for text, key in keys.items():
                for checksum, *parts in self.database.execute(query, [key]):
                    if checksum != _checksum(key, *parts):
                        raise sqlite3.DatabaseError("it is damaged")
                    found[text] = tuple(parts)
        return found

    def _save(self, made: dict[bytes, tuple[bytes, ...]]) -> None:
        if self.database:
            with self._given_up_on_failure(), self.database:
                rows = [(key, _checksum(key, *parts), *parts) for key, parts in made.items()]
                self.database.executemany("INSERT OR IGNORE INTO texts VALUES (?, ?, ?, ?, ?)", rows)

    def read(self, texts: list[str], read: Callable[[list[str]], list[Embedded]]) -> list[Embedded]:
        """Return each text's embedding. Those that the file lacks are computed by `read`, and saved."""
        keys = {text: hashlib.sha256(text.encode(errors="surrogatepass")).digest() for text in texts}
        with self.lock:
            found = self._load(keys)
            new = sorted((text for text in keys if text not in found), key=len)
            for part in slices(len(new), TEXTS_AT_A_TIME):
                self.progress(f"Embedding: {part.start:,} of {len(new):,} new texts")
                found.update(zip(new[part], map(_packed, read(new[part])), strict=True))
                self._save({keys[text]: found[text] for text in new[part]})
        return [_unpacked(*found[text]) for text in texts]


@dataclass(frozen=True)
class CachingEncoder(SentenceEncoder):
    """A sentence encoder that looks texts up in a cache, for as long as it has one."""

    caches: list[Cache] = field(default_factory=list)  # emptied when the job ends, so that predictions leave no trace

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"caches": []}

    def read(self, texts: list[str]) -> list[Embedded]:
        """Return each text's embedding, through the cache if there still is one."""
        return self.caches[0].read(texts, super().read) if self.caches else super().read(texts)


class Caches(ExitStack):
    """A context that gives encoders caches until it ends. Two that differ in a weight or a setting never share one."""

    def __init__(self, progress: Progress, warn: Callable[[Message], None]) -> None:
        super().__init__()
        self.progress, self.warn = progress, warn

    def given_to(self, encoder: SentenceEncoder) -> SentenceEncoder:
        """Return a copy of the encoder that reads through its cache until this context ends."""
        parts = {part.name: getattr(encoder, part.name) for part in fields(SentenceEncoder)}
        path = cache_folder() / f"embeddings-{content_digest(parts | {'name': ''})[:16]}.sqlite"
        cached = CachingEncoder(**parts, caches=[Cache(path, self.progress, self.warn)])
        self.callback(cached.caches[0].close)
        self.callback(cached.caches.clear)
        return cached

    def given_to_model(self, model: Model) -> Model:
        """Return the model with a cache for its sentence encoder, or unchanged if it has no such encoder."""
        sentences = model.encoder.sentences
        if not sentences:
            return model
        return replace(model, encoder=model.encoder.reading_with(self.given_to(sentences)))
