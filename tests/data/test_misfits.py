"""Files that are not plain tables: closing totals, pictures and web pages, and endless names."""

import io

import pandas as pd
import pytest

from tests.data.examples import read
from tests.feedback.clients import local_client, ok, upload
from tests.support import refused

ROWS = [[f"site {at % 3}", at + 0.5, f"my parcel is {at} days late", "ab"[at % 2]] for at in range(100)]


def table(*last, format="csv", **options):
    frame = pd.DataFrame([*ROWS, *([*row, *[None] * (4 - len(row))] for row in last)], dtype=object)
    write = getattr(frame, f"to_{format}")
    write(file := io.BytesIO(), index=False, header=["site", "amount", "text", "tags"], **options)
    return file.getvalue()


@pytest.fixture
def client(tmp_path):
    with local_client(tmp_path / "store", tmp_path / "feedback.db", may_lack_model=True) as client:
        yield client


@pytest.mark.parametrize(
    "content",
    [
        lambda: table([None, "Total", 100], format="excel"),
        lambda: table(["Grand Total", 5000], [], format="excel"),
        lambda: table([None, "Total:"]),
        lambda: table([None, 5000, "TOTAL"], sep=";"),
        lambda: table(["Summe", "5.000,00 €"], sep=";").replace(b".5;", b",5;"),
    ],
)
def test_closing_totals_are_left_out_with_a_warning(client, content, small_chunks):
    answer = ok(upload(client, content(), "?labels=tags"))
    assert (answer["checked"], ok(client.get("/progress"))["waiting"]) == (100, 0)
    assert "102 of the upload, which holds totals" in str(answer["warnings"])


@pytest.mark.parametrize(
    "last",
    [
        [["Total", 31]],
        [["Total", 5000, "a firm of that name", "a"]],
        [["Total", 5000], ["site 1", 0, "more", "a"]],
    ],
)
def test_a_row_that_only_resembles_totals_is_data(client, last):
    assert ok(upload(client, table(*last), "?dry_run=true"))["preview"]["rows"] == 100 + len(last)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff\xfe", "a picture"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0\1", "a picture"),
        (b"<html><table>\n<tr><td>text</td></tr>\n<tr><td>my parcel is late</td></tr>\n", "a web page"),
        ("\n<TABLE border=1><tr><td>café".encode("utf-16"), "a web page"),
        (b"x" * 2001 + b",tags\nmy parcel is late,a\n", "at most 2,000 characters"),
    ],
)
def test_the_true_cause_is_named(client, write, content, cause):
    assert cause in upload(client, content).json()["detail"][0]["msg"]
    with refused(cause):
        read(write(content, "rows.csv" if content.startswith(b"x") else "rows.xls"), "tags")
