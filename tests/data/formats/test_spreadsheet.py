import pytest
from openpyxl import Workbook

from tests.data.examples import label_sets, read, values
from tests.support import refused

ROWS = [["x", "tags"], [1.5, "a"], [2, "b"]]


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return save


def test_a_title_a_margin_and_empty_rows(workbook):
    dataset = read(workbook(Data=[["Report"], [], [None, "x", "tags"], [None, 1.5, "a"], [], [None, 2, 7]]), "tags")
    assert (dataset.schema.names, values(dataset, "x"), label_sets(dataset)) == (["x"], [1.5, 2], [["a"], ["7"]])


def test_real_numbers_among_typed_decimal_commas_are_not_thousands(workbook):
    rows = [ROWS[0], [1.234, "a"], ["2,5", "b"], ["3,5", "b"], [-0.05, "a"]]
    assert values(read(workbook(Data=rows), "tags"), "x") == [1.234, 2.5, 3.5, -0.05]


def test_real_numbers_with_gaps_stand_beside_a_column_of_decimal_commas(workbook):
    rows = [["x", "y", "tags"], [3.1, "62,0", "a"], ["n/a", "61,8", "b"], [2.125, "55,5", "b"]]
    found = read(workbook(Data=rows), "tags")
    assert (values(found, "x")[::2], values(found, "y")) == ([3.1, 2.125], [62, 61.8, 55.5])


def test_sheets(workbook):
    path = workbook(Notes=[["Read me"], ["first"]], Data=ROWS)
    with refused("--sheet to read another of 'Notes', 'Data'"):
        read(path, "tags")
    with refused("no sheet 'Other'"):
        read(path, "tags", sheet="Other")
    assert values(read(path, "tags", sheet="Data"), "x") == [1.5, 2]


def test_a_cell_beyond_the_header(workbook):
    with refused("row 4: a cell lies beyond"):
        read(workbook(Data=[*ROWS, [3, "a", "stray"]]), "tags")
