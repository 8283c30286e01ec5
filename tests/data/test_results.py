"""Predictions come back beside the rows that they are for, from the command and over HTTP."""

import codecs
import csv
import io
import json
import zipfile

import pytest
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

from jmllc.server.responses import XLSX
from tests.data.conftest import QUICK
from tests.support import cli, serving

GAPPED = "\ufeffTicket;size;Agent\r\n-9xK;1,5;Zoë\r\n;;\r\n007;8,25;Bo\r\n".encode()
AS_CSV = {"content-type": "text/csv", "accept": "text/csv"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    rows = "".join(f"{at / 4 + 0.01},{'small' if at < 20 else 'big|a;b'}\n" for at in range(40))
    (folder / "sizes.csv").write_text("size,tags\n" + rows)
    cli(
        "train", folder / "sizes.csv", "--labels", "tags", "--label-separator", "|", *QUICK, "--store", folder / "store"
    )
    return folder / "store"


@pytest.fixture(scope="module")
def client(store):
    with serving(store, "--max-rows", 50) as server:
        yield server.client


def workbook(rows):
    file = io.BytesIO()
    with Workbook(file) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row)
    return file.getvalue()


def cells_of(content):
    return CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_index(0).to_python()


def test_a_csv_comes_back_as_it_went_in(store, client, write, tmp_path):
    options = "--keep", "*", "--fields", "labels,probabilities", "--store", store
    said = cli("predict", write(GAPPED), "-o", tmp_path / "out.csv", *options).err
    content = (tmp_path / "out.csv").read_bytes()
    assert content.startswith(codecs.BOM_UTF8)
    header, first, gap, last = csv.reader(io.StringIO(content.decode("utf-8-sig")), delimiter=";")
    assert header == ["Ticket", "size", "Agent", "labels", "probability:a;b", "probability:big", "probability:small"]
    assert (first[:4], gap, last[:3]) == (["'-9xK", "1,5", "Zoë", "small"], [""] * 7, ["007", "8,25", "Bo"])
    assert float(first[6].replace(",", ".")) > 0.5
    assert "." not in first[6]
    response = client.post("/predict?keep=*&fields=labels,probabilities", content=GAPPED, headers=AS_CSV)
    assert response.content == content
    for warnings in (said, response.headers["x-warnings"]):
        assert "'-9xK' got a leading apostrophe" in " ".join(warnings.split())


def test_a_workbook_keeps_ids_as_text(store, client, write, tmp_path):
    cli(
        "predict",
        write(GAPPED),
        "-o",
        tmp_path / "out.xlsx",
        "--keep",
        "Ticket,size",
        "--fields",
        "labels",
        "--store",
        store,
    )
    response = client.post("/predict?keep=Ticket,size&fields=labels", content=GAPPED, headers=AS_CSV | {"accept": XLSX})
    for content in ((tmp_path / "out.xlsx").read_bytes(), response.content):
        rows = cells_of(content)
        assert rows[:3] == [["Ticket", "size", "labels"], ["-9xK", 1.5, "small"], ["", "", ""]]
        assert rows[3][:2] == ["007", 8.25]


def test_without_keep_a_gap_is_pointed_out(store, client, write):
    assert "--keep '*'" in cli("predict", write(GAPPED), "--store", store).err
    assert "keep=*" in client.post("/predict", content=GAPPED, headers=AS_CSV).headers["x-warnings"]


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_the_users_columns_keep_their_names(store, write, tmp_path, format):
    import pandas as pd

    path = tmp_path / f"out.{format}"
    cli(
        "predict",
        write("size,labels\n1,mine\n"),
        "-o",
        path,
        "--keep",
        "labels",
        "--fields",
        "labels",
        "--store",
        store,
    )
    [row] = (pd.read_parquet(path) if format == "parquet" else pd.read_json(path, lines=True)).to_dict("records")
    assert (row["labels"], list(row["predicted_labels"]), len(row)) == ("mine", ["small"], 2)


def test_an_uploaded_workbook_as_json(client):
    body = workbook([["Report"], ["key", "size"], ["007", 1], [], [8, 2.5]])
    response = client.post("/predict?keep=key&fields=labels&header_row=2", content=body, headers={"content-type": XLSX})
    assert response.json()["predictions"] == [
        {"row": {"key": "007"}, "labels": ["small"]},
        {"row": {"key": None}},
        {"row": {"key": 8}, "labels": ["small"]},
    ]


def test_echoed_rows_get_the_same_answers_as_json(client):
    body, headers = GAPPED + b"x;;Cy\r\n", {"content-type": "text/csv"}
    echoed = client.post("/predict?echo=true&keep=*", content=body, headers=headers).json()["predictions"]
    filled = [one for one in echoed if "instance" in one]
    assert [one["instance"] for one in filled] == [{"size": 1.5}, {"size": 8.25}, {"size": None}]
    again = client.post("/predict", json={"instances": [one["instance"] for one in filled]}).json()["predictions"]
    assert [one["labels"] for one in again] == [one["labels"] for one in filled]


@pytest.mark.parametrize("rows", [1, 50])
def test_fields_trim_json(client, rows):
    answer = client.post("/predict", json={"instances": [[1]] * rows, "fields": ["labels"]}).json()
    assert answer["predictions"] == [{"labels": ["small"]}] * rows
    refused = client.post("/predict", json={"instances": [[1]], "fields": ["lables"]})
    assert refused.status_code == 422
    assert "Did you mean 'labels'" in refused.text


@pytest.mark.parametrize(
    ("body", "option"),
    [
        ("size;name\n1;Zoë\n".encode("cp1252"), "charset=cp1252"),
        (b"size;name\n1.234;a\n", "decimal=,"),
        (b'size,name\n1,"a"b\n', "no_quotes=true"),
    ],
)
def test_a_refusal_names_a_query_option_that_works(client, body, option):
    [detail] = client.post("/predict", content=body, headers=AS_CSV).json()["detail"]
    assert option in detail["msg"]
    assert "--" not in detail["msg"]
    assert client.post(f"/predict?{option}", content=body, headers=AS_CSV).status_code == 200


def test_a_workbook_that_expands_too_far_is_refused(client):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/workbook.xml", b" " * 70_000_000)
    assert "expands to over" in client.post("/predict", content=file.getvalue(), headers={"content-type": XLSX}).text


def test_a_warning_cannot_break_its_header(client):
    response = client.post("/predict?keep=*", content='size,k\n1,"=é\r\nX: 1"\n'.encode(), headers=AS_CSV)
    assert "'=é" in json.loads(response.headers["x-warnings"])[0]
