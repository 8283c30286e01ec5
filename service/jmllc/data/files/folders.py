"""Which files of a folder are the parts of its table."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

from jmllc.data import tools
from jmllc.errors import InputError, listed

_SPLIT = re.compile(r"(?<![a-z])(train|test|val|dev|eval|holdout)(?:ing|id|idation)?(?![a-z])")
_PARTITION = re.compile(r"(?<![^/])(?![^/=]*(?:split|set|part|fold)[^/=]*=)[^/=]+=[^/]*/")  # team=dev/, not split=dev/
LABEL_ENDINGS = (".tsv", ".key", ".lab", ".labels", ".tags")


def parts_of(folder: Path, is_data: Callable[[Path], bool]) -> list[Path]:
    if (listed_by_tool := tools.parts(folder)) is not None:
        return listed_by_tool
    parts = [path for path in visible_files(folder) if is_data(path) and path.stat().st_size > 0]
    refuse_splits(folder, parts)
    return parts


def visible_files(folder: Path) -> list[Path]:
    """Not what Spark and notebooks leave among the parts, such as _SUCCESS and .ipynb_checkpoints."""

    def is_visible(path: Path) -> bool:
        hidden = any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
        return not hidden and path.name not in tools.SIDE_FILES and path.is_file()

    return sorted(filter(is_visible, folder.rglob("*")), key=_natural_order)


def documents_in(folder: Path) -> dict[Path, Path | None]:
    """Each text with the file of its labels, if the folder holds nothing else that could be a table."""
    files = visible_files(folder)
    beside = {path.with_suffix(""): path for path in files if path.suffix.lower() in LABEL_ENDINGS}
    texts = {
        path: beside.get(path.with_suffix("")) or beside.get(path)  # a.tsv, or a.txt.tsv
        for path in files
        if path.suffix.lower() == ".txt"
    }
    return texts if any(texts.values()) or len(texts) == len(files) else {}


def _natural_order(path: Path) -> tuple[str, Path]:
    """part-2 comes before part-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(path)), path


def refuse_splits(folder: Path, parts: list[Path]) -> None:
    """Test rows that were trained on could no longer test anything."""
    splits: dict[str, list[Path]] = {}
    for part in parts:
        name = _PARTITION.sub("", part.relative_to(folder).as_posix().lower())
        splits.setdefault("-".join(_SPLIT.findall(name)), []).append(part)
    if len(splits) > 1 and (len(splits) > 2 or "" not in splits or "train" not in splits):
        wanted = splits.get("train") or splits.get("") or parts[:1]
        raise InputError(
            f"{folder} holds different splits of a data set: {listed([name for name in splits if name])}. "
            f"Name the files that you mean, such as: {shlex.join(map(str, dict.fromkeys(wanted)))}"
        )
