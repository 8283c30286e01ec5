import pytest

from jmllc.data.data_checks import lookalike_warning
from tests.data.examples import read, tickets
from tests.support import told


@pytest.mark.parametrize("twin", ["Hip Hop", "hip-hop", "hiphop", "hip hop.", "ｈｉｐ hop"])
def test_a_slip_in_a_label_or_a_category_is_pointed_out(write, twin):
    records = tickets()
    records[0] |= {"tags": [twin], "city": twin}
    records[1]["city"] = "hip hop"
    labels, categories = (text for text in told(read(write(records), "tags").warnings) if "kept apart" in text)
    assert "of 'city'" in categories
    assert all(repr(name) in warning for name in (twin, "hip hop") for warning in (labels, categories))


def test_names_that_really_differ_are_left_in_peace():
    assert lookalike_warning("labels", ["C", "C++", "C#", "1-12", "11-2", "-1", "1", ".net", "net"]) == []
