"""Multi-label prediction with jointly learned label correlations."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from jmllc.old_pickles import OldModuleFinder

if TYPE_CHECKING:
    from jmllc.workflow.estimators import JMLLC, JMLLCCV, save
    from jmllc.workflow.library.compare import compare
    from jmllc.workflow.library.evaluate import evaluate
    from jmllc.workflow.library.next_rows import next_rows
    from jmllc.workflow.library.tagger import Tagger as Tagger
    from jmllc.workflow.library.tagger import load
    from jmllc.workflow.library.train import train

__all__ = ["JMLLC", "JMLLCCV", "compare", "evaluate", "load", "next_rows", "save", "train"]
__version__ = "0.2.0"

# Tagger is public so that pickles and annotations can name it. It is not in __all__, since only we construct one.
_MODULES = {
    **dict.fromkeys(["JMLLC", "JMLLCCV", "save"], "estimators"),
    **dict.fromkeys(["Tagger", "load"], "library.tagger"),
    **{name: f"library.{name}" for name in ("compare", "evaluate", "next_rows", "train")},
}

sys.meta_path.insert(0, OldModuleFinder())


def __getattr__(name: str) -> Any:
    # Imported on first use, so that serving never pays for pandas or scikit-learn.
    if name not in _MODULES:
        raise AttributeError(f"module 'jmllc' has no attribute {name!r}")
    return getattr(import_module(f"jmllc.workflow.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*_MODULES, "__version__"]
