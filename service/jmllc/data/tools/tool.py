"""The ways in which a tool's exports may differ from a plain table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

Record = dict[str, Any]


@dataclass(frozen=True)
class Tool:
    """A tool fills in those that it needs. A function gives None for what is not its tool's export."""

    name: str

    # Folders
    parts: Callable[[Path], list[Path] | None] | None = None  # the files that hold the rows
    side_files: tuple[str, ...] = ()  # those that hold none

    # Tables
    more_header_rows: Callable[[list[str], list[list[str]]], int | None] | None = None  # from the header and its sequel
    shared_column: Callable[[Sequence[pa.Array]], pa.Array | None] | None = None  # from the columns with one header
    record: Callable[[Record], Record | None] | None = None  # the row in a JSON object
    class_names: Callable[[pa.Schema], dict[str, list[str]] | None] | None = None  # for the whole numbers of a column

    # Columns that describe the tagging, and that no new row will have
    signs: tuple[str, ...] = ()  # an export has all of these
    own_columns: tuple[str, ...] = ()  # globs
    doubtful_columns: tuple[str, ...] = ()  # those that a new row might have after all
    id_column: str | None = None

    # Labels
    labels: Callable[[Any], Any] | None = None  # those inside an object, as a plainer list or object
    opinions: Callable[[list[Any]], list[Any] | None] | None = None  # those that count, in a cell with each person's
    question: Callable[[Any], str | None] | None = None  # that a part of an opinion answers
    answers_ending: str | None = None  # of a column with a list of people's answers, whose statuses are in another
    status_ending: str = ""  # what that one adds to its name
    answer_column: str | None = None  # says whether each line's labels apply
    answers: Mapping[str, float] = field(default_factory=dict)  # its words: 1 for yes, 0 for no, NaN for unknown
    list_column: str | None = None  # holds all of a row's labels, even beside that column
