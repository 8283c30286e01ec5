import csv
import io
from itertools import accumulate
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jmllc.data.files import File
from jmllc.data.formats import open_table
from jmllc.data.table import Chunk, Purpose
from jmllc.model.reading import Dialect
from tests.data.examples import assert_holds, delimited, read, tickets, values
from tests.support import refused

CLEAN = delimited(tickets())
HEADER, BODY = CLEAN.split("\n", 1)


def with_numbers(delimiter, marks):
    def spelt(row):
        amount = "" if row["amount"] is None else f"{row['amount']:,.2f}"
        return row | {"amount": amount.translate(marks), "count": f"{row['count']:,}".translate(marks)}

    return delimited([spelt(row) for row in tickets()], delimiter)


AS_SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip("\n"),
    "pipes": delimited(tickets(), "|"),
    "thousands": with_numbers(",", {}),
    "decimal commas": with_numbers(";", str.maketrans(".", ",", ",")),
    "decimal commas and thousands": with_numbers(";", str.maketrans(".,", ",.")),
    "Excel's hint": "sep=;\n" + delimited(tickets(), ";"),
    "title": "Tickets, 2025\n\n" + CLEAN,
    "padded title": "Tickets,,,,,,,\n,,,,,,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,,,\n"),
    "trailing empty columns": CLEAN.replace("\n", ",,\n"),
    "spaces in the header": HEADER.replace(",", " , ") + "\n" + BODY,
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_as_saved(write, form):
    assert_holds(read(write(AS_SAVED[form]), "tags"), tickets())


@pytest.mark.parametrize("rows", ["1,a\n\n2,b\n,\n", "1,a,,\n2,b,,\n", " 1 , a \r\n2,b", '"1",a\n \n2,"b"\n'])
def test_with_and_without_quotes(write, rows):
    dataset = read(write("x,tags\n" + rows), "tags")
    assert (values(dataset, "x"), dataset.label_names) == ([1, 2], ["a", "b"])


def test_the_header_row_can_be_named(write):
    assert_holds(read(write("a,b,c,d,e,f,g,h\n" + CLEAN), "tags", header_row=2), tickets())


def test_the_delimiter_can_be_named(write):
    assert values(read(write("x:tags\n1:a\n2:b\n"), "tags", delimiter=":"), "x") == [1, 2]


def test_a_point_between_semicolons_is_ambiguous(write):
    with refused(r"'1\.234' is ambiguous.*--decimal"):
        read(write("x;tags\n1.234;a\n2;b\n"), "tags")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,x,tags\n1,2,a\n3,4,b\n", "duplicate column names: 'x'"),
        ("x,tags\n1,a\n2,b,c\n3,a\n", "line 3: this row has 3 cells, but the header has 2"),
        ("x,y,tags\n1,1,a\n\n2,b\n3,3,a\n", "line 4: this row has 2 cells"),
        ('x,tags\n1,a\n2,"b\n3,a\n', "line 3: a quote is left open.*--no-quotes"),
        ("x,tags\n", "a header but no rows"),
        ("1.5,0\n2.5,1\n", "line 1.*header seems to be missing"),
    ],
)
def test_faulty_files(write, text, message):
    with refused(message):
        read(write(text), "tags")


CELLS = st.text(st.sampled_from('ab,"\n é'), max_size=5).map(lambda text: f"<{text}>")


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12), st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
def test_any_quoted_cells_and_their_line_numbers_survive_any_blocks(rows, quoting):
    text = io.StringIO()
    csv.writer(text, quoting=quoting, lineterminator="\n").writerows([("x", "y"), *rows])
    starts = list(accumulate((1 + "".join(row).count("\n") for row in rows), initial=2))[:-1]
    for size in (7, 40, 10_000):
        with mock.patch("jmllc.data.delimited.BLOCK_CHARACTERS", size):
            file = File("data.csv", text.getvalue().encode())
            whole = Chunk.joined(list(open_table(file, Dialect(delimiter=","), Purpose()).chunks()))
        assert list(zip(*(whole.column(name).to_pylist() for name in "xy"), strict=True)) == rows
        assert whole.lines.tolist() == starts


def test_formula_guards_are_removed_from_columns_that_share_a_header(write):
    rows = "".join(f"{at % 3},'@billing,{'login' if at % 2 else ''}\n" for at in range(20))
    assert read(write("size,Labels,Labels\n" + rows), "Labels").label_names == ["@billing", "login"]
