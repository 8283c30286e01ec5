"""Multi-label prediction with jointly learned label correlations."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from jmllc.old_pickles import OldModuleFinder

if TYPE_CHECKING:
    from jmllc.errors import DeclinedError, ReadingWarning
    from jmllc.estimators import JMLLC, JMLLCCV, save
    from jmllc.library import compare, count, evaluate, next_rows, train
    from jmllc.tagger import Tagger as Tagger
    from jmllc.tagger import load

__all__ = [
    "JMLLC",
    "JMLLCCV",
    "DeclinedError",
    "ReadingWarning",
    "compare",
    "count",
    "evaluate",
    "load",
    "next_rows",
    "save",
    "train",
]
__version__ = "0.3.0"

# Tagger is public so that pickles and annotations can name it. It is not in __all__, since only we construct one.
_MODULES = {
    **dict.fromkeys(["DeclinedError", "ReadingWarning"], "jmllc.errors"),
    **dict.fromkeys(["JMLLC", "JMLLCCV", "save"], "jmllc.estimators"),
    **dict.fromkeys(["Tagger", "load"], "jmllc.tagger"),
    **dict.fromkeys(["compare", "count", "evaluate", "next_rows", "train"], "jmllc.library"),
}

# NumPy and SciPy each load an OpenBLAS, whose idle threads would spin for 2²⁸ cycles on the cores that the other needs.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
sys.meta_path.insert(0, OldModuleFinder())


def __getattr__(name: str) -> Any:
    # Imported on first use, so that serving never pays for pandas or scikit-learn.
    if name not in _MODULES:
        raise AttributeError(f"module 'jmllc' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*_MODULES, "__version__"]
