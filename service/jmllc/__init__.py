"""Multi-label prediction with jointly learned label correlations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jmllc.store.versions import load
    from jmllc.workflow.estimators import JMLLC, JMLLCCV, save

__all__ = ["JMLLC", "JMLLCCV", "load", "save"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Imported on first use, so that serving never pays for scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module 'jmllc' has no attribute {name!r}")
    return getattr(import_module("jmllc.store.versions" if name == "load" else "jmllc.workflow.estimators"), name)
