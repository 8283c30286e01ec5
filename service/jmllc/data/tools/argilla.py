"""Argilla keeps each person's response with its status: as objects, or as lists in columns side by side."""

from typing import Any

from jmllc.data.tools.tool import Tool


def _is_response(item: Any) -> bool:
    """Some exports leave out the status. A value that is no list may then be one tag, with who gave it."""
    if not isinstance(item, dict) or "value" not in item:
        return False
    return "status" in item or ("user_id" in item and isinstance(item["value"], list))


def _submitted(responses: list[Any]) -> list[Any] | None:
    if not responses or not all(map(_is_response, responses)):
        return None
    statuses = {one["status"] for one in responses if isinstance(one.get("status"), str)}
    if not statuses <= {"submitted", "discarded", "draft", "pending", "skipped"}:
        return None
    return [one["value"] or [] for one in responses if one.get("status", "submitted") == "submitted"]


ARGILLA = Tool(
    "Argilla",
    signs=("_server_id",),
    own_columns=("id", "status", "_server_id", "inserted_at", "updated_at", "*.responses*", "*.suggestion*"),
    id_column="id",
    opinions=_submitted,
    answers_ending=".responses",
    status_ending=".status",
)
