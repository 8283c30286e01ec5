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
    with refused(r"row 2, column 'x'.*--decimal"):
        read(workbook(Data=[ROWS[0], [1.234, "a"], ["2,5", "b"], ["3,5", "b"]]), "tags")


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
