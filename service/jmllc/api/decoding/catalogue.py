"""The body of PUT /catalogue."""

from typing import Any

from jmllc.api.responses import RefusalError
from jmllc.errors import suggestion
from jmllc.feedback.corrections import new_label
from jmllc.model.inputs.schema import MOST_LABELS
from jmllc.problems import quoted

LONGEST_DESCRIPTION = 2000
FIELDS = ("label", "description", "parents", "parent", "was", "retired")


def _names(value: Any) -> list[str]:
    names = [] if value is None else [value] if isinstance(value, str) else value
    if not isinstance(names, list) or len(names) > MOST_LABELS or not all(isinstance(name, str) for name in names):
        raise ValueError("give a name, or a list of names")
    return list(dict.fromkeys(map(new_label, names)))


def _value(name: str, value: Any) -> Any:
    if name not in FIELDS:
        raise ValueError(f"there is no such field.{suggestion(name, FIELDS)}".rstrip("."))
    if name == "description" and not (value is None or (type(value) is str and len(value) <= LONGEST_DESCRIPTION)):
        raise ValueError(f"give a text of up to {LONGEST_DESCRIPTION:,} characters")
    if name == "retired" and type(value) is not bool:
        raise ValueError("give true or false")
    if name == "label":
        return new_label(value if isinstance(value, str) else "")
    return value if name in ("description", "retired") else _names(value)


def _invalid(cause: str, *where: str | int) -> RefusalError:
    return RefusalError(422, "invalid_catalogue", cause, ["body", *where])


def changes_in(document: dict[str, Any], if_match: str | None) -> tuple[dict[str, dict[str, Any]], int | None]:
    """Some fields of some labels, and the revision that the caller had seen."""
    entries, seen = document.get("catalogue"), document.get("revision")
    if if_match not in (None, "*"):
        text = str(if_match).removeprefix("W/").strip('"')
        seen = int(text) if text.isdecimal() and len(text) < 20 else text
    if document.keys() - {"catalogue", "revision", "rows"} or not isinstance(entries, list):
        raise _invalid('Send {"catalogue": [{"label": "billing", "description": "…"}]}, as GET /catalogue gives it.')
    if seen is not None and type(seen) is not int:
        raise _invalid("revision: give the number that GET /catalogue gave.", "revision")
    changes: dict[str, dict[str, Any]] = {}
    for at, entry in enumerate(entries):
        fields = {}
        for name, value in ({"label": None} | entry if isinstance(entry, dict) else {"label": entry}).items():
            try:
                fields["parents" if name == "parent" else name] = _value(name, value)
            except ValueError as error:
                raise _invalid(f"entry {at}, {quoted(name)}: {error}.", "catalogue", at, name[:200]) from None
        if changes.setdefault(fields.pop("label"), fields) is not fields:
            raise _invalid(f"entry {at}: this label is listed twice.", "catalogue", at, "label")
    return changes, seen
