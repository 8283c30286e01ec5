"""What a project shows of a task: the object that a control is about."""

import re
from dataclasses import dataclass
from typing import Any

from jmllc.model.inputs.paths import value_at

MOST_VARIABLES = 20
_VARIABLE = re.compile(r"\$(\w+(?:\.\w+)*)")


@dataclass(frozen=True)
class Shown:
    tag: str = ""
    template: str = ""  # such as "$subject: $body"
    is_address: bool = False  # whether the data only say where it is

    @property
    def field(self) -> str | None:
        """If it shows one alone."""
        return found[1] if (found := _VARIABLE.fullmatch(self.template)) else None

    def columns(self, data: dict[str, Any]) -> dict[str, Any]:
        """The task's data, with the cells of a table that is shown, and without an address."""
        if self.is_address:
            return {name: cell for name, cell in data.items() if name != self.field}
        cells = data.get(self.field or "") if self.tag == "table" else None
        return cells | data if isinstance(cells, dict) else data

    def text(self, data: dict[str, Any]) -> str | None:
        if (
            self.is_address
            or self.tag not in ("text", "hypertext")
            or not 0 < self.template.count("$") <= MOST_VARIABLES
        ):
            return None
        try:
            parts = {name: value_at(data, name) for name in _VARIABLE.findall(self.template)}
        except KeyError:
            return None
        if not all(isinstance(part, str | int | float) for part in parts.values()):
            return None
        return _VARIABLE.sub(lambda variable: str(parts[variable[1]]), self.template)
