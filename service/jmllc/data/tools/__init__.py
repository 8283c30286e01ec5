"""What is particular to one tool's exports. The readers ask here, and name no tool themselves."""

from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from jmllc.data.tools import argilla, delta, hugging_face, iceberg, jira, label_studio, prodigy, qualtrics
from jmllc.data.tools.tool import Tool

T = TypeVar("T")

TOOLS = (
    *iceberg.UNREAD_LOGS,
    argilla.ARGILLA,
    delta.DELTA,
    hugging_face.HUGGING_FACE,
    jira.JIRA,
    label_studio.LABEL_STUDIO,
    prodigy.PRODIGY,
    qualtrics.QUALTRICS,
)


def _first_answer(functions: Iterable[Callable[..., T | None] | None]) -> Callable[..., T | None]:
    present = [function for function in functions if function]

    def ask(*arguments: Any) -> T | None:
        for function in present:
            if (answer := function(*arguments)) is not None:
                return answer
        return None

    return ask


parts = _first_answer(tool.parts for tool in TOOLS)
more_header_rows = _first_answer(tool.more_header_rows for tool in TOOLS)
shared_column = _first_answer(tool.shared_column for tool in TOOLS)
record = _first_answer(tool.record for tool in TOOLS)
class_names = _first_answer(tool.class_names for tool in TOOLS)
opinions = _first_answer(tool.opinions for tool in TOOLS)
question = _first_answer(tool.question for tool in TOOLS)
labels = _first_answer(tool.labels for tool in TOOLS)

SIDE_FILES = {name for tool in TOOLS for name in tool.side_files}
ANSWER_COLUMNS = {tool.answer_column for tool in TOOLS}
ANSWERS = {word: value for tool in TOOLS for word, value in tool.answers.items()}
LIST_COLUMNS = {tool.list_column for tool in TOOLS}


def exporting(names: Collection[str]) -> list[Tool]:
    return [tool for tool in TOOLS if tool.signs and all(sign in names for sign in tool.signs)]


def own_columns(names: Collection[str]) -> dict[str, Tool]:
    """Those that a tool has added of its own, each with that tool."""
    found = ((name, tool) for tool in exporting(names) for name in names)
    return {name: tool for name, tool in found if any(fnmatchcase(name, glob) for glob in tool.own_columns)}


def status_column(column: str, names: Collection[str]) -> str | None:
    """The column with the status of each of the answers in this one."""
    found = (
        column + tool.status_ending for tool in TOOLS if tool.answers_ending and column.endswith(tool.answers_ending)
    )
    return next((name for name in found if name in names), None)
