"""The options that name a store, and a version in it."""

from pathlib import Path
from typing import Annotated

from jmllc.options import Option

DEFAULT_STORE = Path("model_store")

StoreOption = Annotated[Path, Option("The folder of model versions.", from_environment=True)]
VersionOption = Annotated[
    str | None, Option("A version other than the current one.", metavar="VERSION", from_environment=True)
]
StoresOption = Annotated[
    Path | None,
    Option("In place of one store: a folder of them, each named by its own.", metavar="DIR", from_environment=True),
]
