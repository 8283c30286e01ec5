"""Which columns the user means: `--labels` and the other options that name columns."""

import re
import shlex
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

from jmllc.data import archives
from jmllc.data.labels.reader import SEPARATORS, holds_flags
from jmllc.data.table import Chunk, Table
from jmllc.errors import InputError, listed, quoted, suggestion
from jmllc.model.inputs import cells
from jmllc.model.inputs.schema import header_key, matched_columns

LABEL_WORDS = re.compile(r"label|tag|categor|class|topic|genre|target|fault|emotion", re.IGNORECASE)


def named_columns(table: Table, spec: str | None, option: str) -> list[str]:
    """The columns in a comma-separated list of names or globs, in the file's order."""
    if spec is None:
        return []
    chosen: set[str] = set()
    for name in [spec] if spec in table.names else filter(None, map(cells.string, spec.split(","))):
        found = list(matched_columns([name], table.names).values())
        found = found or [column for column in table.names if fnmatchcase(column, name)]
        found = found or [
            column for column in table.names if fnmatchcase(header_key(column), name.casefold().replace("_", " "))
        ]
        if not found:
            hint = suggestion(name, table.names) or f" The columns are {listed(table.names, 20)}."
            raise table.error(f"{option} names {quoted(name)}, which is not a column.{hint}")
        chosen.update(found)
    return [name for name in table.names if name in chosen]


def named_column(table: Table, spec: str | None, option: str) -> str | None:
    found = named_columns(table, spec, option)
    if len(found) > 1:
        raise table.error(f"{option} takes one column, not {listed(found)}.")
    return found[0] if found else None


def _mulan_labels(table: Table, path: Path) -> list[str]:
    try:
        elements = ElementTree.parse(path).iter()
    except (OSError, LookupError, ValueError, ElementTree.ParseError) as error:
        raise InputError(f"cannot read the label file {path}: {error}") from None
    names = {element.get("name", "") for element in elements if element.tag.rpartition("}")[2] == "label"}
    if absent := sorted(names - set(table.names)):
        raise table.error(f"{path} lists labels that are not columns here: {listed(absent)}.")
    return [name for name in table.names if name in names]


def _xml_beside(table: Table) -> Path | None:
    if table.dialect.format != "arff":
        return None
    path = Path(archives.ENDINGS.sub("", table.file.name))
    stems = (
        path.stem,
        re.sub(r"[-_.](train|training|test|dev|valid|validation)\d*$", "", path.stem, flags=re.IGNORECASE),
    )
    return next((xml for stem in stems if (xml := path.with_name(f"{stem}.xml")).is_file()), None)


def label_columns(table: Table, spec: str | None) -> list[str]:
    """Those that `spec` names, or else that the file does. An XML file outranks `-C`, which is often stale."""
    if spec is None:
        xml = _xml_beside(table)
        return _mulan_labels(table, xml) if xml else table.own_labels
    if spec not in table.names and (ends := re.fullmatch(r"(first|last):([0-9]{1,9})", spec)):
        count = int(ends[2])
        if not 0 < count < len(table.names):
            raise table.error(f"--labels {spec} must leave at least one of the {len(table.names)} columns a feature.")
        return table.names[:count] if ends[1] == "first" else table.names[-count:]
    if spec not in table.names and spec.lower().endswith(".xml"):
        return _mulan_labels(table, Path(spec))
    return named_columns(table, spec, "--labels")


def _holds_lists(chunk: Chunk, name: str) -> bool:
    texts = [value for value in chunk.columns[name].unique()[:500].to_pylist() if isinstance(value, str)]
    pieces = [piece.strip() for text in texts for piece in re.split(f"[{SEPARATORS}]", text.strip("[]"))]
    if sum(len(piece.split()) > 3 for piece in pieces) > len(pieces) / 10:  # prose has commas too
        return False
    return len(pieces) > max(len(texts), 1.5 * len(set(pieces))) and not all(piece[-1:].isdigit() for piece in pieces)


def unnamed_labels(table: Table, chunk: Chunk) -> InputError:
    """The error for a file that does not say which columns are labels, with the commands that are likely right."""
    flags = [name for name in table.names[-2000:] if holds_flags(chunk, name)]
    likely = [
        name for name in chunk.columns if name not in flags and (LABEL_WORDS.search(name) or _holds_lists(chunk, name))
    ]
    if flags:
        at_end = len(flags) > 8 and flags == table.names[-len(flags) :] and len(flags) < len(table.names)
        likely.append(f"last:{len(flags)}" if at_end else ",".join(flags[-30:]))
    commands = "".join(
        f"\n  jmllc train {shlex.quote(table.file.name)} --labels {shlex.quote(spec)}" for spec in likely or ["COLUMN"]
    )
    hint = "These look likely:" if likely else f"The columns are {listed(table.names, 20)}."
    return table.error(f"say which columns hold the labels. {hint}{commands}")
