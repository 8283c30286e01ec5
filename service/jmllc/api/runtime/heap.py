"""Keep freed memory for the next small request, but give back what a very large one has left. Both need glibc."""

import ctypes
import os
import sys

import numpy as np


def prepare_heap() -> None:
    # Once glibc has freed a block this large it keeps smaller ones, and spares each request its page faults.
    np.empty(2**24, np.uint8)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # or Arrow would keep a second heap


def trim_heap() -> None:
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
