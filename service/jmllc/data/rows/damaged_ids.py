"""Ids that a spreadsheet took for numbers, and that therefore no longer say which lines are one row."""

import re
from collections.abc import Iterator

from jmllc.data.columns.conversion import converted
from jmllc.data.formats.table import first_chunk
from jmllc.data.rows.labelled import LabelledSource
from jmllc.errors import InputError
from jmllc.model.inputs.identity import id_key
from jmllc.options import spec_of
from jmllc.problems import Cure, Doubt, quoted, use

IDS_CONSULTED = 2000
_PADDED = re.compile(r"0\d+")
_SCIENTIFIC = re.compile(r"\d([.,]\d{1,14})?[eE]\+\d\d")
_CUT = re.compile(r"\d{15}0+")  # A spreadsheet keeps 15 digits.
EXPORT_AGAIN = "export it again without a spreadsheet, or with that column as text"


def _first_ids(source: LabelledSource) -> list[str]:
    if not source.id_column:
        return []
    return list(
        filter(None, converted(first_chunk(source.tables).head(IDS_CONSULTED), source.id_column, id_key, object))
    )


def _all_ids(source: LabelledSource) -> Iterator[str]:
    for section in source.sections:
        for chunk, _ in section.chunks():
            yield from converted(chunk, source.id_column, id_key, object) if source.id_column else ()


def _rounded_example(ids: list[str]) -> str | None:
    long = [one for one in ids if len(one) > 15 and one.isdigit()]
    if len(set(long)) < len(long) and len(set(long)) > 1 and all(map(_CUT.fullmatch, long)):
        return long[0]
    return next(filter(_SCIENTIFIC.fullmatch, ids), None)


def rounded_ids(sources: list[LabelledSource]) -> Doubt | None:
    """Return a warning if the ids have lost their last digits, and refuse if rows would be matched by them."""
    for source in sources:
        if example := _rounded_example(_first_ids(source)):
            cause = (
                f"A spreadsheet has rounded the ids in {quoted(source.id_column)} of {source.name}, as in {example}."
            )
            if len(sources) > 1 or source.repeated not in (None, "keep"):
                raise InputError(f"{cause} Different rows would be taken for one.", EXPORT_AGAIN, _dropping_ids(source))
            return Doubt(f"{cause} Each line is kept as a row of its own.", EXPORT_AGAIN, _dropping_ids(source))
    return None


def _dropping_ids(source: LabelledSource, when: str = "to go without ids") -> Cure:
    return use(when, id="", ignore=spec_of([source.id_column or ""]))


def check_padding(sources: list[LabelledSource]) -> None:
    """Refuse files whose ids match only without their leading zeros. One file may well have both 007 and 7."""
    if len(sources) == 1 or not any(_PADDED.fullmatch(one) for source in sources for one in _first_ids(source)):
        return
    exact, by_number = set[str](), dict[str, tuple[str, str]]()
    for source in sources:
        ids = sorted(one for one in set(_all_ids(source)) - exact if one.isdigit())
        if later := next((one for one in ids if one.lstrip("0") in by_number), None):
            earlier, file = by_number[later.lstrip("0")]
            raise InputError(
                f"the ids {earlier} of {file} and {later} of {source.name} differ only by leading zeros, "
                "which a spreadsheet drops.",
                "write them alike if they are one row",
                _dropping_ids(source, "if they are different rows"),
            )
        exact.update(ids)
        by_number |= {one.lstrip("0"): (one, source.name) for one in ids}
