"""The queue's download and the sheet from `next` read back as people's answers, and never as the model's guesses."""

import csv
import io
import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jmllc
from jmllc.server.responses import CSV, XLSX
from tests.data.examples import read
from tests.feedback.clients import (
    INBOX,
    TICKETS,
    exported,
    local_client,
    ok,
    refusal,
    review,
    send,
    tagged_file,
    upload,
)
from tests.support import cli

FORMATS = {"csv": CSV, "xlsx": XLSX, "jsonl": "application/x-ndjson"}
PIECES = st.sampled_from(["=", "+", "-", "@", "'", '"', ";", ",", "|", "[", "]", "a", "é", "1", "none", " x", "\\"])
WORDS = st.lists(PIECES, min_size=1, max_size=4).map("".join).map(str.strip)


def as_csv(rows):
    return pd.DataFrame(rows).to_csv(index=False)


def answers_in(path, labels=None, **options):
    """Each row's text, with its true labels and its unknown ones, as training reads them."""
    dataset = read(path, labels, **options)
    names, targets = pd.Index(dataset.label_names), dataset.sample.targets
    assert dataset.schema.names in (["text"], ["Text"])
    rows = zip(dataset.sample.rows.strings[:, 0], targets.positive, targets.known, strict=True)
    return {text: (set(names[true]), set(names[~known])) for text, true, known in rows}


@settings(max_examples=20)
@given(starts=st.lists(WORDS, min_size=5, max_size=5), names=st.lists(WORDS, min_size=3, max_size=3, unique=True))
def test_every_export_reads_back_as_what_it_was(trained_tickets, starts, names):
    texts = [f"{start} my parcel number {at} is late" for at, start in enumerate(starts)]
    tags = [names[:1], names[1:], [], names[2:]]
    expected = {text: (set(own), set()) for text, own in zip(texts, tags, strict=False)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with local_client(shutil.copytree(trained_tickets, folder / "store"), folder / "f.db") as client:
            ok(client.post("/queue", json={"instances": [{"text": text, "note": starts[0]} for text in texts]}))
            send(client, texts[:4], labels=tags)
            before = client.get("/queue/export").content
            for ending, media_type in FORMATS.items():
                content = client.get("/queue/export", headers={"Accept": media_type}).content
                (file := folder / f"tagged.{ending}").write_bytes(content)
                assert answers_in(file, text="text", ignore="note") == expected
                if ending != "jsonl":
                    assert ok(upload(client, content, "?labels=labels", media_type)) == {"queued": 0}
                    assert client.get("/queue/export").content == before
        cli("feedback", "export", "--feedback", folder / "f.db", "-o", file := folder / "corrections.csv")
        found = read(file, f"last:{len(names) + 4}", text="text")
        assert list(found.sample.rows.strings[:, 0]) == texts[:4]
        assert [set(pd.Index(found.label_names)[row]) for row in found.sample.Y] == list(map(set, tags))


@pytest.mark.parametrize("is_older", [False, True])
def test_training_and_judging_take_only_checked_rows_and_tags_that_were_typed_over(client, store, tmp_path, is_older):
    upload(client, INBOX.read_bytes())
    review(client, 12)
    rows = tagged_file(client)
    expected = {row["text"]: set(filter(None, row["labels"].split(";"))) for row in rows if row["checked"] == "true"}
    unchecked = [row for row in rows if row["checked"] == "false" and row["accepted"] and row["text"] not in expected]
    first, second, third, cleared = list({row["text"]: row for row in unchecked}.values())[:4]
    first["labels"], second["labels"], third["checked"], cleared["labels"] = "praise, bug", "None", "TRUE", ""
    expected |= {
        first["text"]: {"praise", "bug"},
        second["text"]: set(),
        third["text"]: set(third["labels"].split(";")),
    }
    table = pd.DataFrame(rows).rename(columns=str.title)
    table.iloc[:, : -2 if is_older else None].to_csv(file := tmp_path / "tagged.csv", index=False)
    for labels in (None, "labels"):
        assert {text: true for text, (true, _) in answers_in(file, labels, text="text").items()} == expected
    assert json.loads(cli("evaluate", file, "--store", store, "--json").out)["rows"] == 15
    assert json.loads(cli("train", TICKETS, file, "--store", store, "--json").out)["data"]["rows"] == 165
    assert ok(upload(client, file.read_bytes())) == {"queued": 0, "checked": 3}
    assert list(tagged_file(client)[0]) == list(rows[0])


def test_the_users_own_columns_are_not_taken_for_the_downloads(client, tmp_path):
    own = pd.read_csv(INBOX)[:40].assign(checked="true", accepted="yes", tags=["bug"] * 3 + [""] * 37)
    upload(client, own.to_csv(index=False), "?labels=tags")
    send(client, own[5:7][["ticket_id", "text"]].to_dict("records"), labels=[["login"]] * 2)
    (file := tmp_path / "tagged.csv").write_bytes(client.get("/queue/export").content)
    for labels in (None, "tags"):
        assert len(answers_in(file, labels, text="text", ignore="checked,accepted")) == 5


def test_a_later_file_in_another_letter_case_fills_the_same_columns_and_blanks_none(client):
    upload(client, "ticket_id,text,town\nA1,my parcel is late,Köln\nA2,I cannot sign in,Bonn\n")
    upload(client, "Ticket ID,TEXT\nA2,I cannot log in\nA3,the app crashes\n")
    assert [list(row.items())[:3] for row in tagged_file(client)][1:] == [
        [("ticket_id", "A2"), ("text", "I cannot log in"), ("town", "Bonn")],
        [("ticket_id", "A3"), ("text", "the app crashes"), ("town", "")],
    ]


@pytest.mark.parametrize("text", ["late " * 7000 + "parcel", "late " + "📦" * 16_382], ids=["letters", "emoji"])
def test_a_cell_that_excel_cannot_hold_is_never_cut(client, store, tmp_path, text):
    pd.read_csv(INBOX)[:2].to_excel(book := io.BytesIO(), index=False)
    upload(client, book.getvalue(), content_type=XLSX)
    ok(client.post("/queue", json={"instances": [text]}))
    assert refusal(client.get("/queue/export", headers={"Accept": XLSX})) == (413, "workbook_too_large")
    assert tagged_file(client)[-1]["text"] == text
    (tmp_path / "long.csv").write_text(f"text\n{text}\n", "utf-8")
    predict = "predict", tmp_path / "long.csv", "--keep", "*", "--store", store, "-o", tmp_path / "out.xlsx"
    assert "at most 32,767 characters" in cli(*predict, code=2).err


def test_a_workbook_may_pass_the_size_of_a_plain_zip_file_and_fill_a_cell(store, tmp_path, monkeypatch):
    monkeypatch.setattr("zipfile.ZIP64_LIMIT", 10_000)  # in place of 2 GiB
    (tmp_path / "long.csv").write_text("text\n" + (text := "late " + "📦" * 16_381), "utf-8")
    cli("predict", tmp_path / "long.csv", "--keep", "*", "--store", store, "-o", tmp_path / "out.xlsx")
    assert pd.read_excel(tmp_path / "out.xlsx", engine="openpyxl")["text"].tolist() == [text]


def test_a_row_that_was_checked_before_a_tag_existed_needs_review_and_leaves_it_unknown(client, tmp_path):
    texts = [f"my parcel number {at} is late" for at in range(3)]
    ok(client.post("/queue", json={"instances": texts}))
    send(client, texts[:2], labels=[["shipping"]] * 2)
    send(client, texts[2:], labels=[["praise"]])
    rows = tagged_file(client)
    assert [(row["checked"], row["needs_review"]) for row in rows] == [("false", "true")] * 2 + [("true", "false")]
    (file := tmp_path / "tagged.csv").write_text(as_csv(rows))
    assert list(answers_in(file, text="text").values()) == [({"shipping"}, {"praise"})] * 2 + [({"praise"}, set())]
    assert ok(upload(client, as_csv(rows))) == {"queued": 0}
    rows[0]["checked"] = "true"
    assert ok(upload(client, as_csv(rows))) == {"queued": 0, "checked": 1}
    assert [row["checked"] for row in tagged_file(client)] == ["true", "false", "true"]


def test_the_table_of_corrections_has_one_line_for_a_row_and_todays_names(client, database):
    send(client, [{"ticket_id": "A1", "text": "my parcel is late"}], labels=[["shipping"]])
    send(client, ["my parcel is late"], known=[{"bug": True}])
    ok(client.put("/catalogue", json={"catalogue": [{"label": "delivery", "was": ["shipping"]}]}))
    printed = cli("feedback", "export", "--feedback", database, "--output-format", "csv").out
    [row] = csv.DictReader(io.StringIO(printed))
    assert row == {
        "ticket_id": "A1",
        "text": "my parcel is late",
        "billing": "0",
        "bug": "1",
        "delivery": "1",
        "login": "0",
    }


def test_a_retracted_correction_can_still_be_taken_back_by_its_key(client, database):
    retract = "feedback", "retract", "--source", "desk", "--feedback", database
    for key, steps in (("one", [(), ("--undo",)]), ("two", [()])):
        send(client, [f"parcel {key}"], {"Idempotency-Key": key}, labels=[["shipping"]], source="desk")
        for options in steps:
            cli(*retract, *options)
        ok(client.delete("/feedback", headers={"Idempotency-Key": key}))
    cli(*retract, "--undo", code=2)
    assert exported(database) == []


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("tags", ["a", "", "None", "?", " ", "-", "[]", "b"], [{"a"}, None, set(), None, None, set(), set(), {"b"}]),
        ("a,b", ["1,0", ",", "0,0", ",", "0,1"], [{"a"}, None, set(), None, {"b"}]),
    ],
)
def test_a_blank_row_of_a_sheet_is_unchecked(header, cells, expected, tmp_path):
    lines = (f"row number {at} of it,a,{cell}\n" for at, cell in enumerate(cells))
    (file := tmp_path / "sheet.csv").write_text(f"text,jmllc_suggested,{header}\n{''.join(lines)}")
    found = answers_in(file, text="text", unlabelled="keep", blank_labels="no")
    assert [found.get(f"row number {at} of it", [None])[0] for at in range(len(cells))] == expected


def test_a_sheet_is_not_written_over(ticket_store, tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text("an afternoon's work")
    command = "next", INBOX, "-n", 3, "-o", sheet, "--store", ticket_store
    assert "--overwrite" in cli(*command, code=2).err
    with pytest.raises(ValueError, match="`overwrite=True`"):
        jmllc.next_rows(ticket_store, INBOX, output=sheet)
    cli("compare", "v1", "v1", INBOX, "--changes", sheet, "--store", ticket_store, code=2)
    assert sheet.read_text() == "an afternoon's work"
    cli(*command, "--overwrite")
    assert len(pd.read_csv(sheet)) == 3


def retyped(rows, labels):
    return as_csv([rows[0] | {"labels": labels}, *rows[1:]])


def test_an_earlier_answer_counts_when_it_is_typed_into_a_new_download_and_not_from_an_old_one(client):
    upload(client, "ticket_id,text\nQ1,the courier never came\n")
    old = tagged_file(client)
    assert [ok(upload(client, retyped(old, name)))["checked"] for name in ("bug", "billing")] == [1, 1]
    assert "other answers since" in ok(upload(client, retyped(old, "bug")))["warnings"][0]
    assert tagged_file(client)[0]["labels"] == "billing"
    assert ok(upload(client, retyped(tagged_file(client), "bug"))) == {"queued": 0, "checked": 1}
    assert tagged_file(client)[0]["labels"] == "bug"


def test_an_old_download_brings_back_no_forgotten_row_and_no_retracted_answer(store, tmp_path):
    rows = [{"ticket_id": f"Q{at}", "text": f"parcel {at} is late"} for at in range(3)]
    with local_client(store, database := tmp_path / "own.db") as client:
        upload(client, as_csv(rows))
        send(client, rows[1:], labels=[["shipping"]] * 2)
        ok(client.post("/feedback?source=script", json={"instances": rows[:1], "labels": [["bug"]]}))
        old = tagged_file(client)
        cli("feedback", "retract", "--source", "script", "--feedback", database)
        cli("feedback", "forget", "Q2", "--feedback", database)
        assert ok(upload(client, as_csv(old))) == {"queued": 0, "warnings": ["Left out forgotten rows: 1."]}
        assert [(row["ticket_id"], row["checked"]) for row in tagged_file(client)] == [("Q0", "false"), ("Q1", "true")]
        assert ok(upload(client, retyped(old, "login")))["checked"] == 1


def test_rows_that_a_sheet_says_have_none_are_kept_when_untagged_rows_are_dropped(store, tmp_path):
    cli("next", INBOX, "-n", 4, "-o", sheet := tmp_path / "sheet.csv", "--store", store)
    pd.read_csv(sheet).assign(tags=["billing", "none", "-", ""]).to_csv(sheet, index=False)
    before = read(TICKETS, "tags", unlabelled="drop").size
    card = json.loads(cli("train", TICKETS, sheet, "--unlabelled", "drop", "--store", store, "--json").out)
    assert card["data"]["rows"] == before + 3


@pytest.mark.parametrize("answer", [{"labels": [["bug"]]}, {"known": [{"bug": True}]}])
@pytest.mark.parametrize("how", ["retracted", "taken back"])
def test_an_old_download_brings_back_no_answer_that_was_undone_in_any_way(client, database, answer, how):
    row = {"ticket_id": "007", "text": "the courier never came"}
    upload(client, as_csv([row]))
    send(client, [row], {"Idempotency-Key": "k"}, source="desk", **answer)
    whole = tagged_file(client)
    ok(client.put("/catalogue", json={"catalogue": [{"label": "fees"}]}))
    in_part = tagged_file(client)
    if how == "retracted":
        cli("feedback", "retract", "--source", "desk", "--feedback", database)
    else:
        ok(client.delete("/feedback", headers={"Idempotency-Key": "k"}))
    for old in (whole, in_part, [whole[0] | {"ticket_id": "7"}]):
        assert "checked" not in ok(upload(client, as_csv(old)))
    assert exported(database) == []


def test_an_answer_in_an_old_download_does_not_replace_one_that_was_given_since(client):
    row = {"ticket_id": "Q1", "text": "the courier never came"}
    upload(client, as_csv([row]))
    old = tagged_file(client)
    send(client, [row], labels=[["bug"]])
    for edited in (retyped(old, "billing"), as_csv([old[0] | {"checked": "true"}])):
        assert "other answers since" in ok(upload(client, edited))["warnings"][0]
    assert tagged_file(client)[0]["labels"] == "bug"


def test_a_download_whose_ids_lost_their_leading_zeros_answers_the_same_rows(client):
    upload(client, "ticket_id,text\n001,the courier never came\n002,I cannot sign in\n")
    first, second = tagged_file(client)
    saved = [first | {"ticket_id": "1", "labels": "bug"}, second | {"ticket_id": "2"}]
    assert ok(upload(client, as_csv(saved))) == {"queued": 0, "checked": 1}
    assert ok(upload(client, "ticket_id,text\n2,where is my refund\n")) == {"queued": 1}
    assert [row["checked"] for row in tagged_file(client)] == ["true", "false", "false"]


@pytest.mark.parametrize("deleted", [15, 19])
def test_a_few_renumbered_rows_do_not_take_each_others_tags(client, deleted):
    texts = [*(f"my parcel number {at} is late" for at in range(20)), "Please close the account"]
    truth = {text: ["shipping", "bug"][at % 2] for at, text in enumerate(texts[:20])}

    def numbered(some):
        return [{"ticket_id": f"Q{at}", "text": text} for at, text in enumerate(some)]

    upload(client, as_csv(numbered(truth)))
    send(client, numbered(truth), labels=[[name] for name in truth.values()])
    del texts[deleted]
    assert "of a different row" in ok(upload(client, as_csv(numbered(texts))))["warnings"][0]
    rows = tagged_file(client)
    assert {(row["text"], row["labels"]) for row in rows if row["checked"] == "true"} == set(truth.items())
    assert [row["text"] for row in rows if row["checked"] == "false"] == texts[-1:]


def test_a_slip_that_training_has_left_out_reopens_no_row(store, tmp_path):
    texts = [f"my parcel number {at} is late" for at in range(3)]
    with local_client(store, database := tmp_path / "own.db") as client:
        ok(client.post("/queue", json={"instances": texts}))
        send(client, texts[:2], labels=[["shipping"]] * 2)
        send(client, texts[2:], labels=[["Shipping"]])
    cli("train", TICKETS, "--store", store, "--feedback", database)
    with local_client(store, database) as client:
        assert [row["checked"] for row in tagged_file(client)] == ["true"] * 3


@pytest.mark.parametrize("is_workbook", [False, True])
def test_files_in_two_notations_make_a_download_that_reads_back_the_same(tmp_path, is_workbook):
    def stored():
        rows = ok(client.get("/queue/rows?state=waiting"))["rows"]
        return [(row["instance"]["gap"], row["instance"]["due"][:10]) for row in rows]

    first = "id;gap;due\n" + "".join(f"A{at};{at},25;1{at}/01/2025\n" for at in range(6))
    book = io.BytesIO()
    pd.read_csv(io.StringIO(first), sep=";", decimal=",").to_excel(book, index=False)
    with local_client(tmp_path, tmp_path / "f.db", may_lack_model=True) as client:
        ok(upload(client, book.getvalue(), content_type=XLSX) if is_workbook else upload(client, first))
        ok(upload(client, "id;gap;due\nB1;1.200;04/03/2025\n", "?decimal=,&date_order=mdy"))
        ok(upload(client, "id;gap;due\nC1;1.125;04/03/2025\n", "?decimal=.&date_order=dmy"))
        assert (before := stored())[6:] == [(1200, "2025-04-03"), (1.125, "2025-03-04")]
        download = client.get("/queue/export")
        ok(upload(client, download.content, content_type=download.headers["content-type"]))
        assert stored() == before


def test_a_workbooks_dates_of_arrival_are_stored_with_its_rows(tmp_path):
    table = pd.DataFrame(
        {"heat": [at * 7 % 11 / 2 for at in range(40)], "created": pd.date_range("2025-03-01", periods=40)}
    )
    table.to_excel(book := io.BytesIO(), index=False)
    with local_client(tmp_path, tmp_path / "f.db", may_lack_model=True) as client:
        ok(upload(client, book.getvalue(), content_type=XLSX))
        assert ok(client.get("/queue/rows?state=waiting"))["rows"][0]["instance"]["created"].startswith("2025-03-01")


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("Druck; hoch", ["Druck; hoch"]),
        ("bug;Druck; hoch", ["Druck; hoch", "bug"]),
        ("食品、飲料；bug", ["bug", "食品、飲料"]),
    ],
)
def test_a_known_tag_that_is_typed_into_a_download_stays_whole(client, database, typed, names):
    upload(client, "ticket_id,text\nQ1,the courier never came\nQ2,I cannot sign in\n")
    send(client, [{"ticket_id": "Q2", "text": "I cannot sign in"}], labels=[["Druck; hoch", "食品、飲料"]])
    ok(upload(client, retyped(tagged_file(client), typed)))
    assert sorted(exported(database)[-1]["labels"]) == names


def test_a_known_tag_that_is_typed_into_a_sheet_stays_whole(tmp_path):
    table = pd.DataFrame({"heat": [at * 7 % 11 / 2 for at in range(40)], "tags": [["heiß, stark"], ["E/A"]] * 20})
    model = jmllc.train(table, labels="tags", store=tmp_path)
    sheet = jmllc.next_rows(model, pd.DataFrame({"heat": [0.1, 0.2]})).assign(tags=["heiß, stark", "E/A;heiß, stark"])
    assert jmllc.train([table, sheet], store=tmp_path).label_names == model.label_names
