"""A file that comes back with accents that it did not have gets the byte-order mark, which Excel needs."""

import codecs
import io

import pandas as pd
import pytest

from tests.feedback.clients import TICKETS, local_client, ok, send, upload
from tests.support import cli

ASCII = "text\nmy parcel is late\nI was charged twice\nthe courier never came\n"


def workbook():
    pd.read_csv(io.StringIO(ASCII)).to_excel(file := io.BytesIO(), index=False)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "tag", "is_marked"),
    [
        (ASCII.encode, "café", True),
        (workbook, "café", True),
        (ASCII.encode, "cafe", False),
        (ASCII.replace("my", "Zoë's").encode, "café", False),
    ],
)
def test_the_queues_export(tmp_path, content, tag, is_marked):
    with local_client(tmp_path / "store", tmp_path / "feedback.db", may_lack_model=True) as client:
        ok(upload(client, content()))
        send(client, ["I was charged twice"], labels=[[tag]])
        export = client.get("/queue/export", headers={"Accept": "text/csv"})
    assert export.headers["Content-Type"] == "text/csv; charset=utf-8"
    assert (export.content.startswith(codecs.BOM_UTF8), tag in export.text) == (is_marked, True)


def test_predictions_and_sheets(tmp_path):
    tagged, untagged, store = tmp_path / "tagged.csv", tmp_path / "untagged.csv", ("--store", tmp_path / "store")
    pd.read_csv(TICKETS).head(60).replace("billing", "dépenses", regex=True).to_csv(tagged, index=False)
    untagged.write_text(ASCII)
    cli("train", tagged, "--labels", "tags", "--preset", "paper", *store)
    cli("predict", untagged, "--keep", "*", "-o", tmp_path / "predicted.csv", *store)
    cli("next", untagged, "-n", 2, "-o", tmp_path / "sheet.csv", *store)
    for name in ("predicted.csv", "sheet.csv"):
        assert (tmp_path / name).read_bytes().startswith(codecs.BOM_UTF8)
