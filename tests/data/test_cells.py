import pytest

from jmllc.model import cells
from tests.data.examples import moment


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("1,234,567.5", ".", 1234567.5),
        ("12,34,567", ".", 1234567),
        ("1'234.5", ".", 1234.5),
        ("1\u202f234,5 €", ",", 1234.5),
        ("−1,5E-2", ",", -0.015),
        ("($1,200.00)", ".", -1200),
        ("1.200,50-", ",", -1200.5),
        ("１２", ".", 12),
    ],
)
def test_numbers(text, decimal, value):
    assert cells.number(text, decimal) == value


@pytest.mark.parametrize("text", ["12,5", "0,123", "1.2.3", "1_000", "--", "()", "(-5)", "(" * 3000 + "1" + ")" * 3000])
def test_not_numbers(text):
    with pytest.raises(ValueError, match="is not a number"):
        cells.number(text)


@pytest.mark.parametrize(
    "text",
    [
        "2025-01-31T14:30:00Z",
        "2025-01-31 15:30:00.000+01:00",
        "2025/1/31 14:30",
        "31.01.25 14:30",
        "31-Jan-2025 2:30 PM",
        "January 31st, 2025 2:30pm",
        "Fri, 31 Jan 2025 14:30:00 GMT",
    ],
)
def test_dates(text):
    assert cells.seconds(text, "dmy") == moment("2025-01-31T14:30")


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("007", "7.0", True),
        ("-1.0", "-1", True),
        ("1.50", "1.5", True),
        ("000", "0.0", True),
        ("PARIS", "paris", True),
        ("10", "1", False),
        ("100", "10.0", False),
        ("-1", "1", False),
    ],
)
def test_loose_spellings(one, other, alike):
    assert (cells.loose_spelling(one) == cells.loose_spelling(other)) is alike


@pytest.mark.parametrize(("cell", "text"), [(7.0, "7"), (True, "true"), (" Ko\u0308ln\u200b", "Köln"), ("a\0", "a")])
def test_strings(cell, text):
    assert cells.string(cell) == text
