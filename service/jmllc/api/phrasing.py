"""Problems as HTTP words them: with query options for cures, and never with a cell's value."""

from dataclasses import replace
from typing import Any

from jmllc.api.options import QUERY_OPTIONS
from jmllc.problems import Cure, Phrasing, Place

JSON = "application/json"
CSV = "text/csv"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
MEDIA_TYPES = {"csv": CSV, "xlsx": XLSX, "jsonl": JSON}
QUERY_NAMES = {option.name: name for name, option in QUERY_OPTIONS.items()}


class _Http(Phrasing):
    def spelt(self, name: str, value: Any) -> str:
        if name == "Accept":
            return f"Accept: {value}"
        return name if value is None else f"{name}={'true' if value is True else value}"

    def offered(self, cure: Cure) -> Cure | None:
        if media_type := MEDIA_TYPES.get(cure.options.get("output_format", "")):
            return Cure(cure.text, {"Accept": media_type})
        if not QUERY_NAMES.keys() >= cure.options.keys():
            return None
        return Cure(cure.text, {QUERY_NAMES[name]: value for name, value in cure.options.items()})

    def place(self, place: Place) -> Place:
        return replace(place, file=None)  # there is only the body

    def cell(self, cell: str) -> str:
        return "the value"


HTTP = _Http()
