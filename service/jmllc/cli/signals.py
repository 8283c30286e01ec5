"""End a trainer on SIGTERM by way of an exception, so that it gives up its lease."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

AGAIN_SECONDS = 0.05


@contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """Python ignores an exception that is raised in a finaliser, so a signal that lands in one is sent again."""

    def on_ignored(ignored: Any) -> None:
        if ignored.exc_type is SystemExit:
            threading.Timer(AGAIN_SECONDS, signal.raise_signal, [signal.SIGTERM]).start()
        else:
            hook(ignored)

    hook, sys.unraisablehook = sys.unraisablehook, on_ignored
    handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
        sys.unraisablehook = hook
