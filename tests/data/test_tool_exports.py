"""The ways in which survey tools, spreadsheets and data platforms wrap a table."""

import json
from datetime import timedelta

import pytest
from openpyxl import Workbook

from jmllc.errors import InputError
from tests.data.examples import assert_holds, delimited, label_sets, read, tickets, types, values

ROWS = tickets()
QUESTIONS = "Response ID,Where?,Which code?,How much?,How many?,When?,Special?,Which apply?\n"
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{at}""}}"' for at in range(8)) + "\n"


@pytest.mark.parametrize("below", [QUESTIONS + IMPORT_IDS, QUESTIONS, f"{QUESTIONS}\n{IMPORT_IDS}"])
def test_qualtrics_rows_under_the_header(write, below):
    header, _, body = delimited(ROWS).partition("\n")
    assert_holds(read(write(f"{header}\n{below}{body}"), "tags"), ROWS)


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_two_exports_pasted_together(write, mark):
    assert_holds(read(write(delimited(ROWS[:25]) + mark + delimited(ROWS[25:])), "tags"), ROWS)


def test_sparks_quotes(write):
    lines = "".join(f'"he said \\"hi\\", to {at} of us",{at % 7},{"ab"[at % 2]}\n' for at in range(30))
    dataset = read(write(f"said,x,tags\n{lines}"), "tags", text="said")
    assert values(dataset, "said") == [f'he said "hi", to {at} of us' for at in range(30)]


def test_a_table_with_times_is_not_libsvm(write):
    lines = "".join(f"{at % 7 / 4}\t{'ab'[at % 2]}\t10:30\n" for at in range(30))
    assert label_sets(read(write(f"x\ttags\tat\n{lines}", "data.txt"), "tags")) == [["a"], ["b"]] * 15


@pytest.mark.parametrize("rows", ["1,0,0.5,\n0,1,2,\n", "1 0 0.5\n0 1 2\n"])
def test_arff_rows_as_weka_accepts_them(write, rows):
    header = "@relation 'r: -C 2'\n@attribute a {0,1}\n@attribute b {0,1}\n@attribute x numeric\n@data\n"
    dataset = read(write(header + rows, "data.arff"))
    assert (values(dataset, "x"), label_sets(dataset)) == ([0.5, 2], [["a"], ["b"]])


def test_a_hidden_sheet_merged_cells_and_durations(tmp_path):
    book = Workbook()
    book.active.append(["lookup", "tags"])
    book.active.append([1, "unused"])
    sheet, book.active.sheet_state = book.create_sheet("data"), "hidden"
    sheet.append(["site", "took", "tags"])
    for at in range(30):
        sheet.append([{0: "north", 15: "south"}.get(at), timedelta(minutes=at % 7), "ab"[at % 2]])
    sheet.merge_cells("A2:A16")
    sheet.merge_cells("A17:A31")
    book.save(tmp_path / "data.xlsx")
    dataset = read(tmp_path / "data.xlsx", "tags")
    assert types(dataset) == {"site": "category", "took": "number"}
    assert values(dataset, "site") == ["north"] * 15 + ["south"] * 15
    assert values(dataset, "took") == [at % 7 * 60 for at in range(30)]


@pytest.mark.parametrize("names", [("train-00000-of-00001", "test-00000-of-00001"), ("train/0", "validation/0")])
def test_splits_in_one_folder_are_not_merged(write, tmp_path, names):
    for name in names:
        write(ROWS, f"set/{name}.parquet")
    with pytest.raises(InputError, match="split"):
        read(tmp_path / "set", "tags")


def test_a_delta_table_has_only_its_live_rows(write, tmp_path):
    write(ROWS[:10], "delta/old.parquet")
    write(ROWS, "delta/new.parquet")
    commits = [
        [{"add": {"path": "old.parquet"}}],
        [{"remove": {"path": "old.parquet"}}, {"add": {"path": "new.parquet"}}],
    ]
    for number, actions in enumerate(commits):
        write("\n".join(map(json.dumps, actions)), f"delta/_delta_log/{number:020}.json")
    assert_holds(read(tmp_path / "delta", "tags"), ROWS)


def test_label_names_from_a_file(write):
    data = write("x,tags\n" + "".join(f'{at % 7},"[{at % 2}, {1 - at % 2}, 0]"\n' for at in range(30)))
    names = write("\ufeffbilling\r\ncrash, hard\r\n\r\nlogin\r\n", "names.txt")
    assert label_sets(read(data, "tags", label_names=str(names)))[:2] == [["crash, hard"], ["billing"]]
    with pytest.raises(InputError, match="is empty"):
        read(data, "tags", label_names=str(write("\n", "none.txt")))
