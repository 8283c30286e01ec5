"""Jira writes a field with several values as several columns under one header. They are read as one column of lists."""

import json
from collections.abc import Sequence

import pyarrow as pa

from jmllc.data.tools.tool import Tool
from jmllc.model.inputs import cells


def _as_lists(columns: Sequence[pa.Array]) -> pa.Array:
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    lists = ([text for text in map(cells.string, row) if text] for row in rows)
    return pa.array([json.dumps(names, ensure_ascii=False) if names else "" for names in lists], pa.string())


JIRA = Tool("Jira", shared_column=_as_lists)
