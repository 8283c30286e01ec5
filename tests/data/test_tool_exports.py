"""The ways in which survey tools, spreadsheets and data platforms wrap a table."""

import json
import zipfile
from datetime import timedelta

import pytest
from openpyxl import Workbook

from tests.data.conftest import QUICK
from tests.data.examples import assert_holds, delimited, label_sets, read, tickets, types, values
from tests.support import cli, refused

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


@pytest.mark.parametrize(
    ("header", "first", "rest"),
    [
        ("ref,Email,Phone,a,tags", "R0,email,phone,0.5,x", "R{0},none,none,{0}.25,y"),
        ("ref,Email,Phone,tags", "R0,email,phone,x", "R{0},none,none,y"),
        ("Email,Phone,tags", "email,phone,x", "none,none,y"),
        ("ref,HomePhone,WorkPhone,tags", "R0,Home Phone,Work Phone,x", "R{0},Home Phone,,y"),
    ],
)
def test_a_first_row_that_resembles_the_header_is_a_row(write, trained, tmp_path, header, first, rest):
    path = write("\n".join([header, first, *map(rest.format, range(1, 20))]))
    assert label_sets(read(path, "tags")) == [["x"], *[["y"]] * 19]
    assert len(trained(path, "--labels", "tags").tag(path)) == 20


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("TicketText,ItemSize,tags\nTicket Text,Item Size,Which?\n{rows}", "Took the row below the header"),
        ("TicketText,ItemSize,tags\ntickettext,itemsize,TAGS\n{rows}", "Took the row below the header"),
        ("StartDate,x,tags\nStart Date,How much?,Which?\n{rows}", "Took the row below the header"),
        ("v,x,tags\n{rows}v,x,tags\n", "that repeat its header"),
        ("Report\nv,x,tags\n{rows}", "Took line 2"),
    ],
)
def test_no_line_that_holds_something_is_left_out_without_a_word(write, small_chunks, tmp_path, text, words):
    path = write(text.format(rows="".join(f"{'pqr'[at % 3]},{at % 7}.5,{'ab'[at % 2]}\n" for at in range(400))))
    trained = cli("train", path, "--labels", "tags", *QUICK, "--store", tmp_path / "store", "--json")
    assert json.loads(trained.out)["data"]["rows"] == 400
    assert words in trained.err
    for command in ("predict", "evaluate"):
        assert words in cli(command, path, "--store", tmp_path / "store").err


def test_a_guessed_second_header_can_be_made_a_row(write):
    path = write("TicketText,ItemSize,tags\nTicket Text,Item Size,a\np,big,b\nq,small,a\n")
    assert (read(path, "tags").size, read(path, "tags", header_row=1).size) == (2, 3)


@pytest.mark.parametrize(
    "names",
    [
        ["licenses.csv"],
        ["licenses.csv", "README.md", "LICENSE"],
        ["readme_scores.csv", "__MACOSX/._readme_scores.csv"],
        ["licence data/rows.csv", ".DS_Store"],
        ["./rows.csv", "LICENSE.txt"],
        ["rows.txt", "readme.txt"],
    ],
)
def test_a_zip_gives_its_one_table_whatever_that_is_called(tmp_path, names):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in names:
            archive.writestr(name, delimited(ROWS) if name == names[0] else "Read me.")
    assert_holds(read(tmp_path / "a.zip", "tags"), ROWS)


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
    with refused("split"):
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
    with refused("is empty"):
        read(data, "tags", label_names=str(write("\n", "none.txt")))
