"""Argilla keeps each person's response with its status: as objects, or as lists in columns side by side."""

from typing import Any

from jmllc.data.tools.tool import Tool


def _submitted(responses: list[Any]) -> list[Any] | None:
    if not responses or not all(isinstance(one, dict) and {"value", "status"} <= one.keys() for one in responses):
        return None
    statuses = {one["status"] for one in responses if isinstance(one["status"], str)}
    if not statuses <= {"submitted", "discarded", "draft", "pending", "skipped"}:
        return None
    return [one["value"] or [] for one in responses if one["status"] == "submitted"]


TOOL = Tool(
    "Argilla",
    signs=("_server_id",),
    own_columns=("id", "status", "_server_id", "inserted_at", "updated_at", "*.responses*", "*.suggestion*"),
    id_column="id",
    opinions=_submitted,
    answers_ending=".responses",
    status_ending=".status",
)
