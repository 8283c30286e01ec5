"""A queue whose thread lives only while there is work, so that idle models cost no threads."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class BackgroundQueue(Generic[Item]):
    """Unlike an executor's, its thread cannot keep the process from ending."""

    def __init__(self, name: str, work: Callable[[deque[Item]], None]) -> None:
        """`work` takes one or more items from the left, and does not raise."""
        self.name, self.work, self.items = name, work, deque[Item]()
        self._lock, self._has_thread = threading.Lock(), False

    def put(self, item: Item) -> None:
        with self._lock:
            self.items.append(item)
            if not self._has_thread:
                threading.Thread(target=self._run, name=self.name, daemon=True).start()
                self._has_thread = True

    def _run(self) -> None:
        while True:
            self.work(self.items)
            with self._lock:
                if not self.items:
                    self._has_thread = False
                    return
