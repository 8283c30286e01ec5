"""Which files of a folder are the parts of its table."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

from jmllc.data import tools
from jmllc.errors import InputError, listed

_SPLIT = re.compile(r"(?<![a-z])(train|test|val|dev|eval|holdout)(?:ing|id|idation)?(?![a-z])")


def parts_of(folder: Path, is_data: Callable[[Path], bool]) -> list[Path]:
    if (listed_by_tool := tools.parts(folder)) is not None:
        return listed_by_tool
    parts = sorted((path for path in folder.rglob("*") if _is_part(path, folder) and is_data(path)), key=_natural_order)
    _refuse_splits(folder, parts)
    return parts


def _is_part(path: Path, folder: Path) -> bool:
    """Not what Spark and notebooks leave among the parts: _SUCCESS, .ipynb_checkpoints, empty files."""
    hidden = any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
    return not hidden and path.name not in tools.SIDE_FILES and path.is_file() and path.stat().st_size > 0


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
