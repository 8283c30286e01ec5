"""Which files of a folder are the parts of its table."""

import json
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from jmllc.errors import InputError, listed

_SPLIT = re.compile(r"(?<![a-z])(train|test|val|dev|eval|holdout)(?:ing|id|idation)?(?![a-z])")
_DESCRIPTIONS = ("state.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json")  # Hugging Face's
_EXPORT = "Export it as plain Parquet first; in Spark, spark.read.format({!r}).load(TABLE).write.parquet(FOLDER)."


def parts_of(folder: Path, is_data: Callable[[Path], bool]) -> list[Path]:
    for kind, sign in (("hudi", ".hoodie"), ("iceberg", "metadata/*.metadata.json")):
        if any(folder.glob(sign)):
            problem = f"{folder} is a table in the {kind.title()} format, whose files include old rows."
            raise InputError(f"{problem} {_EXPORT.format(kind)}")
    if (folder / "_delta_log").is_dir():
        return _delta_parts(folder)
    parts = sorted((path for path in folder.rglob("*") if _is_part(path, folder) and is_data(path)), key=_natural_order)
    _refuse_splits(folder, parts)
    return parts


def _is_part(path: Path, folder: Path) -> bool:
    """Not what Spark and notebooks leave among the parts: _SUCCESS, .ipynb_checkpoints, empty files."""
    hidden = any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
    return not hidden and path.name not in _DESCRIPTIONS and path.is_file() and path.stat().st_size > 0


def _natural_order(path: Path) -> tuple[str, Path]:
    """part-2 comes before part-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(path)), path


def _refuse_splits(folder: Path, parts: list[Path]) -> None:
    """Test rows that were trained on could no longer test anything."""
    splits: dict[str, list[Path]] = {}
    for part in parts:
        splits.setdefault("-".join(_SPLIT.findall(str(part.relative_to(folder)).lower())), []).append(part)
    if len(splits) > 1 and (len(splits) > 2 or "" not in splits or "train" not in splits):
        wanted = splits.get("train") or splits.get("") or parts[:1]
        raise InputError(
            f"{folder} holds different splits of a data set: {listed([name for name in splits if name])}. "
            f"Name the files that you mean, such as: {shlex.join(map(str, wanted))}"
        )


def _delta_parts(folder: Path) -> list[Path]:
    """A Delta table's log says which of its files still count. Only a log of plain additions and removals is read."""
    logs = sorted((folder / "_delta_log").glob("[0-9]" * 20 + ".json"))
    live: dict[str, None] = {}
    try:
        if not logs or int(logs[-1].stem) != len(logs) - 1:
            raise ValueError("the start of its log has been folded into a checkpoint")
        for action in (json.loads(line) for log in logs for line in log.read_bytes().splitlines() if line.strip()):
            if action.get("protocol", {}).get("minReaderVersion", 1) > 1 or action.get("add", {}).get("deletionVector"):
                raise ValueError("it uses features such as deletion vectors or column mapping")
            if "add" in action:
                live[unquote(action["add"]["path"])] = None
            elif "remove" in action:
                live.pop(unquote(action["remove"]["path"]), None)
        if not all((folder / name).resolve().is_relative_to(folder.resolve()) for name in live):
            raise ValueError("its files lie elsewhere")
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read the Delta table {folder}: {error}. {_EXPORT.format('delta')}") from None
    return [folder / name for name in live]
