"""Which columns the user means: `labels` and the other options that name columns."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

from jmllc.data.files import archives
from jmllc.data.files.source import ENDINGS, ending, is_file
from jmllc.data.formats.nested import inner_values
from jmllc.data.formats.table import Table
from jmllc.errors import InputError, listed, suggestion
from jmllc.model.inputs.lists import names_in
from jmllc.model.inputs.schema import header_key, matched_columns
from jmllc.problems import option, quoted, use

_ENDS = re.compile(r"(first|last):([0-9]{1,9})")


def _matches(names: list[str], name: str) -> list[str]:
    found = list(matched_columns([name], names).values())
    found = found or [column for column in names if fnmatchcase(column, name)]
    return found or [column for column in names if fnmatchcase(header_key(column), name.casefold().replace("_", " "))]


def _items(names: list[str], spec: str) -> list[str]:
    if spec in names or ("*" in spec and "," in spec and _matches(names, spec)):
        return [spec]
    return names_in(spec)


def present_columns(table: Table, spec: str | None) -> list[str]:
    """The columns in a comma-separated list of names or globs, in the file's order. Absent ones are passed over."""
    chosen = {column for name in _items(table.names, spec or "") for column in _matches(table.names, name)}
    return [name for name in table.names if name in chosen]


def _paths_beside(table: Table, path: str) -> list[str]:
    """Those into the objects that a mistyped path starts at."""
    holders = _matches(table.names, path.partition(".")[0]) if "." in path else []
    chunk = next(table.chunks(), None) if holders else None
    return list(inner_values(chunk, holders[0])) if chunk and holders[0] in chunk.columns else []


def named_columns(table: Table, spec: str | None, named_by: str, others: Sequence[Table] = ()) -> list[str]:
    """As `present_columns`, but each must be in this table or one of the `others`."""
    names = list(dict.fromkeys(name for some in (table, *others) for name in some.names)) if spec else []
    for name in _items(names, spec or ""):
        if not _matches(names, name):
            known = _paths_beside(table, name) or names
            hint = suggestion(name, known) or f" The columns are {listed(known, 20)}."
            cures = [use("if it has no header", no_header=True)] if name.startswith("column ") else []
            raise table.error(option(named_by) + f" names {quoted(name)}, which is not a column.{hint}", *cures)
    return present_columns(table, spec) if spec else []


def named_column(table: Table, spec: str | None, named_by: str) -> str | None:
    found = named_columns(table, spec, named_by)
    if len(found) > 1:
        raise table.error(option(named_by) + f" takes one column, not {listed(found)}.")
    return found[0] if found else None


def mulan_elements(path: Path) -> list[ElementTree.Element]:
    """The labels of a Mulan XML file, at any depth."""
    try:
        elements = ElementTree.parse(path).iter()
    except (OSError, LookupError, ValueError, ElementTree.ParseError) as error:
        raise InputError(f"cannot read the label file {path}: {error}") from None
    return [element for element in elements if element.tag.rpartition("}")[2] == "label"]


def _mulan_labels(table: Table, path: Path) -> list[str]:
    names = {element.get("name", "") for element in mulan_elements(path)}
    if absent := sorted(names - set(table.names)):
        raise table.error(f"{path} lists labels that are not columns here: {listed(absent)}.")
    return [name for name in table.names if name in names]


def _xml_beside(table: Table) -> Path | None:
    if table.dialect.format != "arff":
        return None
    path = Path(archives.PACKED_ENDINGS.sub("", table.file.name))
    stems = (
        path.stem,
        re.sub(r"[-_.](train|training|test|dev|valid|validation)\d*$", "", path.stem, flags=re.IGNORECASE),
    )
    return next((xml for stem in stems if (xml := path.with_name(f"{stem}.xml")).is_file()), None)


def is_positional(spec: str | None) -> bool:
    return bool(_ENDS.fullmatch(spec or ""))


def label_file(table: Table, spec: str | None) -> Path | None:
    """The second file that `labels` names, if it does."""
    if not spec or spec.lower().endswith(".xml") or present_columns(table, spec):
        return None
    return Path(spec) if is_file(spec) or ending(spec) in ENDINGS else None


def label_columns(table: Table, spec: str | None, others: Sequence[Table] = ()) -> list[str]:
    """Those that `spec` names, or else that the file does. An XML file outranks `-C`, which is often stale."""
    if spec is None:
        xml = _xml_beside(table)
        return _mulan_labels(table, xml) if xml else table.own_labels
    if spec not in table.names and (ends := _ENDS.fullmatch(spec)):
        count = int(ends[2])
        if not 0 < count < len(table.names):
            raise table.error(
                option("labels", spec) + f" must leave at least one of the {len(table.names)} columns a feature."
            )
        return table.names[:count] if ends[1] == "first" else table.names[-count:]
    if spec not in table.names and spec.lower().endswith(".xml"):
        return _mulan_labels(table, Path(spec))
    return named_columns(table, spec, "labels", others)
