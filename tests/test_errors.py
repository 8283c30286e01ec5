import pytest

from jmllc.errors import suggestion

NAMES = [f"{word}_{number}" for word in ("flow", "heat", "load", "wear", "spin") for number in range(10_000)]


@pytest.mark.parametrize("typed", ["haet_4711", "eat_4711", "Heat_4711", "heat4711", "heat_4711 ", "xheat_4711"])
def test_a_slip_is_recognised_among_many_names(typed):
    assert suggestion(typed, NAMES) == " Did you mean 'heat_4711'?"


def test_nothing_is_suggested_for_an_unrelated_name():
    assert suggestion("colour", NAMES) == suggestion("colour", []) == ""
