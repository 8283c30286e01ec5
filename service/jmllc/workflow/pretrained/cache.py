"""Embeddings kept on disk between runs, so that retraining pays only for new texts. The texts are not kept."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from jmllc.core.arrays import Array, slices
from jmllc.model.blocks.sentences import SentenceEncoder
from jmllc.store.files import content_digest
from jmllc.training.options import Progress

TEXTS_AT_A_TIME = 256  # an interrupted run loses no more


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jmllc")
    return Path(os.environ.get("JMLLC_CACHE") or usual)


def _connect(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=60, check_same_thread=False)
    database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
    database.execute("DELETE FROM vectors WHERE 0")  # finds out now whether it can be written
    database.commit()
    return database


class Cache:
    def __init__(self, database: sqlite3.Connection, progress: Progress) -> None:
        self.database, self.progress, self.lock = database, progress, threading.Lock()

    def vectors(self, texts: list[str], embed: Callable[[list[str]], Array]) -> Array:
        keys = {text: hashlib.sha256(text.encode(errors="surrogatepass")).digest() for text in texts}
        with self.lock:
            found = {
                text: vector
                for text, key in keys.items()
                for (vector,) in self.database.execute("SELECT vector FROM vectors WHERE key = ?", [key])
            }
            new = sorted((text for text in keys if text not in found), key=len)
            for part in slices(len(new), TEXTS_AT_A_TIME):
                self.progress(f"Embedding: {part.start:,} of {len(new):,} new texts")
                made = {
                    text: row.astype("<f4").tobytes() for text, row in zip(new[part], embed(new[part]), strict=True)
                }
                with self.database:
                    self.database.executemany(
                        "INSERT OR IGNORE INTO vectors VALUES (?, ?)", [(keys[text], made[text]) for text in made]
                    )
                found |= made
        return np.frombuffer(b"".join(found[text] for text in texts), "<f4").reshape(len(texts), -1).astype(np.float64)


@dataclass(frozen=True)
class CachingEncoder(SentenceEncoder):
    caches: list[Cache] = field(default_factory=list)  # emptied when the job ends, so that predictions leave no trace

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"caches": []}

    def embed(self, texts: list[str]) -> Array:
        return self.caches[0].vectors(texts, super().embed) if self.caches else super().embed(texts)


@contextmanager
def caching(encoder: SentenceEncoder, progress: Progress, note: Callable[[str], None]) -> Iterator[SentenceEncoder]:
    parts = {part.name: getattr(encoder, part.name) for part in fields(SentenceEncoder)}
    path = cache_folder() / f"embeddings-{content_digest(parts | {'name': ''})[:16]}.sqlite"
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        database = _connect(path)
    except (OSError, sqlite3.Error) as error:
        note(f"Embeddings cannot be kept for the next run in {path} ({error}). JMLLC_CACHE names another folder.")
        database = _connect("")  # a temporary file
    cached = CachingEncoder(**parts, caches=[Cache(database, progress)])
    with closing(database):
        try:
            yield cached
        finally:
            cached.caches.clear()
