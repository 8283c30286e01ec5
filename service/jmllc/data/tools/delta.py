"""Delta Lake keeps old rows in the folder. Its log says which files still count."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from jmllc.data.tools.tool import Tool
from jmllc.errors import InputError

EXPORT = "Export it as plain Parquet first; in Spark, spark.read.format({!r}).load(TABLE).write.parquet(FOLDER)."


def _needs_more(protocol: dict[str, Any]) -> bool:
    """From version 3, a table lists the features that a reader needs. Some ask nothing beyond Parquet."""
    version, features = protocol.get("minReaderVersion", 1), protocol.get("readerFeatures", ["unlisted"])
    return bool(version > 1 and (version != 3 or not {"timestampNtz", "vacuumProtocolCheck"}.issuperset(features)))


def _live_parts(folder: Path) -> list[Path] | None:
    """Only a log of plain additions and removals is read."""
    if not (folder / "_delta_log").is_dir():
        return None
    logs = sorted((folder / "_delta_log").glob("[0-9]" * 20 + ".json"))
    live: dict[str, None] = {}
    try:
        if not logs or int(logs[-1].stem) != len(logs) - 1:
            raise ValueError("the start of its log has been folded into a checkpoint")
        for action in (json.loads(line) for log in logs for line in log.read_bytes().splitlines() if line.strip()):
            if _needs_more(action.get("protocol", {})) or action.get("add", {}).get("deletionVector"):
                raise ValueError("it uses features such as deletion vectors or column mapping")
            if "add" in action:
                live[unquote(action["add"]["path"])] = None
            elif "remove" in action:
                live.pop(unquote(action["remove"]["path"]), None)
        if not all((folder / name).resolve().is_relative_to(folder.resolve()) for name in live):
            raise ValueError("its files lie elsewhere")
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read the Delta table {folder}: {error}. {EXPORT.format('delta')}") from None
    return [folder / name for name in live]


DELTA = Tool("Delta Lake", parts=_live_parts)
