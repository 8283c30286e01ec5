"""Iceberg and Hudi keep old rows in the folder too, but their logs are not read, so their tables are refused."""

from functools import partial
from pathlib import Path

from jmllc.data.tools.delta import EXPORT
from jmllc.data.tools.tool import Tool
from jmllc.errors import InputError

SIGNS = {"Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


def _refuse(name: str, folder: Path) -> None:
    if any(folder.glob(SIGNS[name])):
        problem = f"{folder} is a table in the {name} format, whose files include old rows."
        raise InputError(f"{problem} {EXPORT.format(name.lower())}")


UNREAD_LOGS = [Tool(name, parts=partial(_refuse, name)) for name in SIGNS]
