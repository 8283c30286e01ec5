"""Multi-label prediction with jointly learned label correlations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jmllc.errors import ReadingWarning

if TYPE_CHECKING:
    from jmllc.workflow.estimators import JMLLC, JMLLCCV, save
    from jmllc.workflow.library.functions import compare, evaluate, next_rows, train
    from jmllc.workflow.library.tagger import load

__all__ = ["JMLLC", "JMLLCCV", "ReadingWarning", "compare", "evaluate", "load", "next_rows", "save", "train"]
__version__ = "0.2.0"

_HOMES = dict.fromkeys(["JMLLC", "JMLLCCV", "save"], "estimators") | {"load": "library.tagger"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that serving never pays for pandas or scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module 'jmllc' has no attribute {name!r}")
    return getattr(import_module(f"jmllc.workflow.{_HOMES.get(name, 'library.functions')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
