"""Problems as HTTP words them: with query options for cures, and never with a cell's value."""

from dataclasses import replace
from typing import Any

from jmllc.api.options import QUERY_OPTIONS, UPLOAD_OPTIONS, Options
from jmllc.problems import Cure, Phrasing, Place

JSON = "application/json"
CSV = "text/csv"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
MEDIA_TYPES = {"csv": CSV, "xlsx": XLSX, "jsonl": JSON}


class _Http(Phrasing):
    def __init__(self, options: Options) -> None:
        self.names = {option.name: name for name, option in options.items()}

    def spelt(self, name: str, value: Any) -> str:
        if name == "Accept":
            return f"Accept: {value}"
        return name if value is None else f"{name}={'true' if value is True else value}"

    def offered(self, cure: Cure) -> Cure | None:
        if media_type := MEDIA_TYPES.get(cure.options.get("output_format", "")):
            return Cure(cure.text, {"Accept": media_type})
        if not self.names.keys() >= cure.options.keys():
            return None
        return Cure(cure.text, {self.names[name]: value for name, value in cure.options.items()})

    def place(self, place: Place) -> Place:
        return replace(place, file=None)  # there is only the body

    def cell(self, cell: str) -> str:
        return "the value"


HTTP, UPLOAD = _Http(QUERY_OPTIONS), _Http(UPLOAD_OPTIONS)  # for /predict and the rest, and for POST /queue
