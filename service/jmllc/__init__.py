"""Multi-label prediction with jointly learned label correlations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jmllc.workflow.estimators import JMLLC, JMLLCCV, save
    from jmllc.workflow.library.compare import compare
    from jmllc.workflow.library.evaluate import evaluate
    from jmllc.workflow.library.next_rows import next_rows
    from jmllc.workflow.library.tagger import load
    from jmllc.workflow.library.train import train

__all__ = ["JMLLC", "JMLLCCV", "compare", "evaluate", "load", "next_rows", "save", "train"]
__version__ = "0.2.0"

_HOMES = dict.fromkeys(["JMLLC", "JMLLCCV", "save"], "estimators") | {"load": "library.tagger"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that serving never pays for pandas or scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module 'jmllc' has no attribute {name!r}")
    return getattr(import_module(f"jmllc.workflow.{_HOMES.get(name, f'library.{name}')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
