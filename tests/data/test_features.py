import pytest

from tests.data.examples import moment, read, tickets, types, values
from tests.support import cli, refused, told


@pytest.fixture
def column(write):
    """Reads these cells as a column, beside a plain number and a label."""

    def read_column(cells, name="v", **options):
        rows = [{name: cell, "other": at % 3, "tags": "a"} for at, cell in enumerate(cells)]
        return read(write(rows), "tags", **options)

    return read_column


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["1.5", "", "NA", " 2 ", "null", "-3e2"], "number", [1.5, None, None, 2, None, -300]),
        (["1,234.5", "2,000"], "number", [1234.5, 2000]),
        (["1.234,5", "2.000"], "number", [1234.5, 2000]),
        (["1,5", "NA", "2,125"], "number", [1.5, None, 2.125]),
        (["1.234", "2.000"], "number", [1.234, 2]),
        (["5%", "$7", "(2)", "3.5-"], "number", [0.05, 7, -2, -3.5]),
        (["05", *["7", "120"] * 10], "number", [5, *[7, 120] * 10]),
        (["Yes", "no", ""], "boolean", [1, 0, None]),
        (["Y", "N"], "boolean", [1, 0]),
        (["N", "S"], "category", ["N", "S"]),
        (["007", "7", ""], "category", ["007", "7", ""]),
        (["02134", *["90210"] * 20], "category", ["02134", *["90210"] * 20]),
        (["[bug]", "[ui]"], "category", ["[bug]", "[ui]"]),
        (["1.2.10", "1.3.11"], "category", ["1.2.10", "1.3.11"]),
        (["2025-01-31", ""], "date", [moment("2025-01-31"), None]),
        (["01/02/2025", "13/02/2025"], "date", [moment("2025-02-01"), moment("2025-02-13")]),
        (["01/02/2025", "02/13/2025"], "date", [moment("2025-01-02"), moment("2025-02-13")]),
    ],
)
def test_kinds_and_values(column, cells, kind, expected):
    dataset = column(cells)
    assert (types(dataset)["v"], values(dataset, "v")) == (kind, expected)


def test_sentences_are_text(column):
    assert types(column([f"the pump number {at} leaks" for at in range(12)]))["v"] == "text"


def test_sorted_dates_are_settled_by_a_late_day(column):
    cells = [f"{day:02}/01/2025 10:{minute:02}" for day in range(1, 20) for minute in range(60)]
    assert values(column(cells, time=""), "v")[60] == moment("2025-01-02T10:00")


@pytest.mark.parametrize(
    ("cells", "option", "choices"),
    [
        (["1,234", "2,500"], "decimal", {".": 1234, ",": 1.234}),
        (["01/02/2025", "03/04/2025"], "date_order", {"dmy": moment("2025-02-01"), "mdy": moment("2025-01-02")}),
    ],
)
def test_an_option_settles_each_ambiguity(column, cells, option, choices):
    with refused(f"line 2, column 'v'.*ambiguous.*--{option.replace('_', '-')}"):
        column(cells)
    for choice, first in choices.items():
        assert values(column(cells, **{option: choice}), "v")[0] == first


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "12,5x", "3"], "line 3, column 'v': '12,5x' is not a number.*--categorical"),
        (["1.5", "12,5", "3.5"], "line 3, column 'v': '12,5' is not a number. Write it with '.' as its decimal mark"),
        (["1.5", "inf", "3"], "line 3, column 'v': 'inf' is not a finite number"),
        (["2025-01-31", "2025-02-30", "2025-03-01"], "line 3.*not a date that exists"),
        (["yes", "maybe", *["no"] * 30], "line 3.*not true or false"),
        ([f"{at} kg" for at in range(30)], "number with a unit"),
    ],
)
def test_cells_that_do_not_fit(column, cells, message):
    with refused(message):
        column(cells)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("v", [f"AB-{7 * at}" for at in range(30)]),
        ("v", [f"user{at}@example.org" for at in range(30)]),
        ("v", range(1, 31)),
        ("", range(0, 60, 2)),
        ("customer_id", [at**2 for at in range(30)]),
    ],
)
def test_identifiers_are_set_aside_with_a_notice(column, name, cells):
    dataset = column(cells, name)
    assert dataset.schema.names == ["other"]
    assert told(dataset.notes)[0].startswith(f"Set aside '{name or 'Unnamed: 0'}'")


def test_options_override_guesses(write):
    dataset = read(write(tickets()), "tags", id="count", ignore="vip,du*", categorical="ticket", numeric="code")
    assert types(dataset) == {"ticket": "category", "city": "category", "code": "number", "amount": "number"}
    assert dataset.schema.id_column == "count"
    assert set(values(dataset, "code")) == {7, 12, 100}


def test_a_row_of_totals_is_refused_unless_it_says_what_it_is(write):
    rows = "site,x,y,tags\n" + "".join(f"s{at % 2},{at}.5,{at % 4},a\n" for at in range(8))
    with refused("line 10: this row holds the totals"):
        read(write(rows + "All sites,32,12,\n"), "tags")
    assert read(write(rows + "Total,32,12,\n"), "tags").size == 8
    assert read(write(rows + "s1,31,13,\n"), "tags").size == 9


def test_retraining_keeps_the_types_the_id_and_the_labels(write, trained):
    rows = [{"site": at % 2, "zone": at % 3, "x": at / 7, "tags": "ab"[at % 2]} for at in range(12)]
    model = trained(write(rows), "--labels", "tags", "--categorical", "zone", "--id", "site")
    again = read(write(rows), previous=model)
    assert (types(again), again.schema.id_column) == ({"zone": "category", "x": "number"}, "site")
    assert types(read(write(rows), previous=model, numeric="zone,site")) == dict.fromkeys(
        ["site", "zone", "x"], "number"
    )
    assert types(read(write([row | {"new": 1} for row in rows]), "tags", previous=model))["zone"] == "category"


def test_train_says_how_it_read_the_columns_and_warns_of_a_leak(write, tmp_path):
    path = write([row | {"leak": int("jazz" in row["tags"])} for row in tickets()])
    outcome = cli(
        "train", path, "--labels", "tags", "--preset", "paper", "--scale", "standard", "--store", tmp_path / "s", code=3
    )
    for line in ["callers must send", "category (2): 'city', 'code'", "date (1): 'due'", "echoed if sent: 'ticket'"]:
        assert line in outcome.out
    assert "'leak' copies the label 'jazz'" in outcome.err


def test_the_sample_shows_a_category_a_gap_and_a_list(pumps):
    dataset = read(pumps, "faults")
    assert types(dataset)["pump"] == "category"
    assert None in values(dataset, "flow")
    assert dataset.reading.labels.separator == ";"


def test_short_dates_versions_clock_times_phones_and_ticket_numbers(write):
    def row(at):
        odd = {"day": f"{1 + at % 28}.3.24", "version": f"{1 + at % 2}.2.1{at % 3}", "clock": f"10:{at:02}"}
        return odd | {"phone": f"+4917451231{at:02}", "Ticket #": 1000 + at**2, "tags": "ab"[at % 2]}

    dataset = read(write([row(at) for at in range(40)]), "tags", ignore="phone", time="")
    assert (types(dataset), dataset.schema.id_column) == ({"day": "date", "version": "category"}, "Ticket #")
    assert "phone" not in types(read(write([row(at) for at in range(40)]), "tags"))


@pytest.mark.parametrize(("option", "problem"), [({"time": "city"}, "holds neither"), ({"group": "tags"}, "label")])
def test_time_and_group_need_fitting_columns(write, option, problem):
    with refused(problem):
        read(write(tickets()), "tags", **option)
