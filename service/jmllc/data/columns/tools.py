"""The columns that a tagging tool adds to its exports. They describe the tagging, so no new row will have them."""

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

from jmllc.data.columns.inference import SetAside


@dataclass(frozen=True)
class Tool:
    name: str
    signs: tuple[str, ...]  # an export has all of these
    id_column: str
    own: tuple[str, ...]  # globs


TOOLS = (
    Tool("Prodigy", ("_input_hash",), "_input_hash", ("_*",)),
    Tool(
        "Label Studio",
        ("annotation_id", "annotator", "lead_time"),
        "id",
        ("id", "annotation_id", "annotator", "lead_time", "created_at", "updated_at", "agreement"),
    ),
)


def tool_columns(names: Collection[str]) -> dict[str, SetAside]:
    return {
        name: SetAside(f"{tool.name}'s own", name == tool.id_column)
        for tool in TOOLS
        if all(sign in names for sign in tool.signs)
        for name in names
        if any(fnmatchcase(name, glob) for glob in tool.own)
    }
