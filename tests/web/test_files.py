"""Tagging a file on the page."""

import codecs
import io

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.support import cli
from tests.web.browsing import Held, downloaded, drop, enter, table_in

HEADER = "pump,temperature,vibration,pressure,flow,hours_since_service\n"
HOT = "B,90,2.5,5.5,120,900\n"


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def test_a_chosen_file_comes_back_as_predict_keep_gives_it(visit, pump_server, pump_store, pumps, tmp_path):
    page = visit(pump_server.url)
    ours = downloaded(page, lambda: page.locator("input[type=file]").set_input_files(pumps), tmp_path)
    cli("predict", pumps, "--store", pump_store, "--keep", "*", "-o", theirs := tmp_path / "theirs.csv")
    first_cells = [[list(row.items())[:9] for row in table_in(path)] for path in (ours, theirs)]
    assert first_cells[0] == first_cells[1]


def test_a_european_export_keeps_its_rows_its_keys_and_its_form(visit, ticket_server, tmp_path):
    page = visit(ticket_server.url)
    lines = "\ufeffKey;text;Agent\r\n101;my parcel;Zoë\r\n;;\r\n102;a refund;Bo\r\n103;my password;Cy\r\n"
    tagged = downloaded(page, lambda: drop(page, lines, "gap.csv"), tmp_path)
    rows = table_in(tagged, ";")
    assert (tagged.name, tagged.read_bytes()[:3]) == ("gap-tagged.csv", codecs.BOM_UTF8)
    assert [(row["Key"], row["Agent"], row["labels"].split(";")[0]) for row in rows] == [
        ("101", "Zoë", "shipping"),
        ("", "", ""),
        ("102", "Bo", "billing"),
        ("103", "Cy", "login"),
    ]
    assert "," in rows[0]["probability:billing"]
    brief = downloaded(page, page.get_by_label("Labels only").check, tmp_path)
    assert list(table_in(brief, ";")[0]) == ["Key", "text", "Agent", "labels"]


def test_a_workbook_comes_back_as_one_from_the_sheet_that_is_chosen(visit, ticket_server, tmp_path):
    def first_row(action):
        header, row = openpyxl.load_workbook(downloaded(page, action, tmp_path)).active.values
        return row[0], row[header.index("labels")].split(";")[0]

    page = visit(ticket_server.url)
    book = workbook(May=[["Key", "text"], [7, "my parcel"]], June=[["Key", "text"], [8, "a refund"]])
    assert first_row(lambda: drop(page, book, "tickets.xlsx")) == (7, "shipping")
    expect(page.locator("#tagging")).to_contain_text("title rows, other sheets, formulas and number formats are not")
    expect(page.get_by_text("Choose the sheet below to read another of 'May', 'June'")).to_be_visible()
    page.get_by_text("How the file is read").click()
    page.get_by_label("Sheet").fill("June")
    assert first_row(lambda: page.keyboard.press("Enter")) == (8, "billing")


@pytest.mark.parametrize(
    ("content", "control", "choice", "form"),
    [
        (("note," + HEADER + "Zoë," + HOT).encode("cp1252"), "Character set", "cp1252", (",", "cp1252")),
        (("note," + HEADER + "Zoë," + HOT).encode("utf-16"), "Character set", "utf-16", (",", "utf-16")),
        (("note," + HEADER).replace(",", "\t") + "Zoë\tB\t90,125\t2\t5\t120\t900\n", "Decimal mark", ",", ("\t",)),
        ("note," + HEADER.replace("\n", ",size\n") + "Zoë," + HOT.replace("\n", ',"5 inch\n'), "Quotes", "true", ()),
    ],
    ids=["cp1252", "utf-16", "decimal", "quotes"],
)
def test_a_doubt_is_settled_by_a_choice_on_the_page(visit, pump_server, tmp_path, content, control, choice, form):
    page = visit(pump_server.url)
    drop(page, content)
    asked = page.get_by_label(control, exact=True)
    expect(asked).to_be_focused()
    message = page.locator("#tagging").inner_text()
    assert "below" in message
    assert not any(jargon in message for jargon in ("body", "--", "=", "_"))
    [row] = table_in(downloaded(page, lambda: asked.select_option(choice), tmp_path), *form)
    assert row["note"] == "Zoë"
    assert "overheating" in row["labels"]
    drop(page, HEADER + HOT)
    expect(asked).to_have_value("")  # the choice was for that file alone


def test_refusals_are_in_the_pages_own_terms(visit, pump_server):
    page = visit(pump_server.url)
    refusals = [
        (
            "a.csv",
            HEADER.replace("temperature", "temprature") + HOT,
            "'temprature' is meant, rename it to 'temperature'",
        ),
        ("b.csv", HEADER + HOT + HOT.replace("\n", ",1,2\n"), "choose the delimiter or the header row below"),
        (
            "c.csv",
            HEADER + HOT.replace("90,", "hot,"),
            "Line 2, column 'temperature': the value is not a number. Correct it",
        ),
        ("d.csv", HEADER, "no rows"),
        ("e.csv", "", "empty"),
        ("f.csv", HEADER + "B,1,1,1,1,1\n" * 10_001, "over the limit of 10,000 rows"),
        ("g.xlsx", b"PK\x03\x04 cut short", "Save it as .xlsx or CSV"),
        ("picture.xlsx", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff\xfe", "is a picture"),
        ("picture.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff\xfe", "is a picture"),
        ("text.xls", (HEADER + "é" + HOT).encode("cp1252"), "this is not a workbook"),
        ("h.parquet", b"PAR1\x00\xff", "only CSV files and workbooks"),
    ]
    for name, content, words in refusals:
        drop(page, content, name)
        expect(page.locator("#tagging .error")).to_contain_text(f"{name}: ")
        message = page.locator("#tagging").inner_text()
        assert words in message
        assert not any(jargon in message for jargon in ("body", "--", "=", "header_row"))


def test_the_header_row_can_be_chosen(visit, pump_server, tmp_path):
    page = visit(pump_server.url)
    two_tables = HEADER + HOT.replace("90,", "60,") + HEADER.replace("pump", "Pump") + HOT
    drop(page, two_tables)
    expect(page.locator("#tagging .error")).to_be_visible()
    page.get_by_text("How the file is read").click()
    page.get_by_label("Header row").fill("3")
    [row] = table_in(downloaded(page, lambda: page.keyboard.press("Enter"), tmp_path))
    assert row["temperature"] == "90"


def test_a_file_outlives_a_change_of_model_and_a_second_one_is_not_passed_over(visit, desk, tmp_path):
    page = visit(desk.url)
    slow = Held(page, "predict")
    drop(page, "text\nmy parcel\n", "first.csv", others=["second.csv"])
    slow.wait()
    desk.store.promote(desk.store.add(desk.store.load()))
    expect(page.locator("#notice")).to_contain_text("from v1 to v2")
    assert downloaded(page, slow.release, tmp_path).name == "first-tagged.csv"
    expect(page.locator("#tagging")).to_have_text("Ready: first-tagged.csv")
    expect(page.get_by_text("Drop the rest afterwards: second.csv")).to_be_visible()
    desk.store.promote("v1")
    expect(page.locator("#tagging")).to_contain_text("The model has changed since it made first-tagged.csv")
    expect(page.locator("#tagging a")).to_have_count(0)
    downloaded(page, page.get_by_role("button", name="Tag it again").click, tmp_path)
    expect(page.locator("#tagging")).to_have_text("Ready: first-tagged.csv")


def test_a_file_that_was_refused_for_its_key_is_sent_again_with_the_new_one(visit, ticket_server, tmp_path):
    page = visit(ticket_server.url)
    page.route("**/predict?*", lambda route: route.fulfill(status=401), times=1)
    drop(page, "text\nmy parcel\n")
    assert downloaded(page, lambda: enter(page, **{"API key": "new"}), tmp_path).name == "rows-tagged.csv"


def test_advice_fits_the_file(visit, ticket_server, tmp_path):
    page = visit(ticket_server.url)
    drop(page, "Ticket;Description\n101;my parcel is late\n102;a refund please\n")
    expect(page.locator("#tagging")).to_contain_text("the column 'Description' is meant")
    padded = "Key,text\n" + "1,my parcel\n" * 50 + ",\n" * 12_000
    rows = table_in(downloaded(page, lambda: drop(page, padded), tmp_path))
    assert sum(bool(row["labels"]) for row in rows) == 50
    drop(page, "my parcel is late\na refund please\n")
    asked = page.get_by_label("Column names")
    expect(asked).to_be_focused()
    assert len(table_in(downloaded(page, lambda: asked.select_option("true"), tmp_path))) == 2
