"""Single flags that several commands take."""

import re
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

DEFAULT_STORE = Path("model_store")


def byte_size(text: str | int) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", str(text).strip().lower())):
        raise BadParameter("write a size such as 512MiB or 4GB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


StoreOption = Annotated[Path, Option(envvar="JMLLC_STORE", help="The folder of model versions.")]
ModelOption = Annotated[
    str | None, Option(envvar="JMLLC_MODEL", metavar="VERSION", help="A version other than the current one.")
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object.")]
DaskOption = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler, or `local`.")]
