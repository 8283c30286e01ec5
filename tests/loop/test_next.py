"""jmllc next: which rows it picks, and that its sheet trains as it stands."""

import csv
import json
import shutil
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import jmllc
from jmllc.loop import choosing
from tests.feedback.clients import local_client, send
from tests.processes import run
from tests.support import ROOT, cli

EXAMPLES = ROOT / "examples"
TAGGED, INBOX = pd.read_csv(EXAMPLES / "tickets.csv"), pd.read_csv(EXAMPLES / "inbox.csv")


def test_a_filled_sheet_trains_and_its_rows_are_not_offered_again(ticket_store, tmp_path):
    store, sheet = shutil.copytree(ticket_store, tmp_path / "store"), tmp_path / "sheet.csv"
    cli("next", EXAMPLES / "inbox.csv", "-n", 20, "-o", sheet, "--store", store)
    rows = pd.read_csv(sheet)
    assert list(rows) == ["ticket_id", "text", "jmllc_suggested", "tags"]
    assert len(rows.merge(INBOX)) == 20
    assert rows["tags"].isna().all()
    suggested = jmllc.load(store).predict_labels(rows[["text"]], min_labels=1)
    assert rows["jmllc_suggested"].str.split(";").tolist() == suggested

    run(sys.executable, "-B", EXAMPLES / "fill_in.py", sheet)
    assert pd.read_csv(sheet)["tags"].str.contains("privacy").sum() >= 10  # the topic that the model has never met
    card = json.loads(cli("train", EXAMPLES / "tickets.csv", sheet, "--store", store, "--json").out)
    assert (card["data"]["rows"], card["data"]["features"], card["data"]["labels"]) == (170, 1, 5)
    assert any("20 were chosen" in warning and "promise of precision" in warning for warning in card["warnings"])
    assert not any("chosen" in warning for warning in jmllc.load(ticket_store).card["warnings"])
    assert set(jmllc.next_rows(store, INBOX, 1000)["text"]) == set(INBOX["text"]) - {*rows["text"], *TAGGED["text"]}


def test_a_first_batch_trains_as_it_stands(tmp_path):
    sheet, store = tmp_path / "sheet.csv", ("--store", tmp_path / "store")
    cli("next", EXAMPLES / "inbox.csv", "-n", 30, "-o", sheet, "--labels", "tags", *store)
    assert "Fill in its label column" in cli("train", sheet, *store, code=2).err
    run(sys.executable, "-B", EXAMPLES / "fill_in.py", sheet)
    pd.read_csv(sheet).assign(checked_by=["me", "you", "them"] * 10).to_csv(tmp_path / "noted.csv", index=False)
    assert "say which columns" in cli("train", tmp_path / "noted.csv", *store, code=2).err
    data = json.loads(cli("train", sheet, "--preset", "paper", "--json", *store).out)["data"]
    assert (data["rows"], data["chosen_rows"], data["features"], data["labels"]) == (30, 30, 1, 5)


@pytest.mark.parametrize("layout", ["second file", "flags first", "spread", "no header", "title"])
def test_a_sheet_trains_beside_a_file_of_any_layout(layout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = TAGGED[:60].dropna()
    own, flags, lists = rows[["ticket_id", "text"]], rows["tags"].str.get_dummies(";"), rows["tags"].str.split(";")
    rows[["ticket_id"]].assign(tag=lists).explode("tag").to_csv("tags.csv", index=False)
    frame, options = {
        "second file": (own, "--labels tags.csv"),
        "flags first": (flags.join(own), "--labels first:4"),
        "spread": (own.join(rows["tags"].str.split(";", expand=True).add_prefix("tag")), "--labels tag*"),
        "no header": (rows, "--labels last:1 --no-header"),
        "title": (rows, "--labels tags --header-row 2"),
    }[layout]
    for name, table in {"data.csv": frame, "pool.csv": INBOX[:60]}.items():
        text = table.to_csv(index=False, header=layout != "no header")
        (tmp_path / name).write_text("Tickets\n" * (layout == "title") + text, "utf-8")
    train = "train", *options.split(), "--preset", "paper", "--json", "data.csv"
    cli(*train)
    cli("next", "pool.csv", "-n", 10, "-o", "sheet.csv")
    sheet = pd.read_csv("sheet.csv")
    sheet[sheet.columns[3:]] = [1, 1, 0, 0] if layout == "flags first" else "billing;bug"
    sheet.to_csv("sheet.csv", index=False)
    card = json.loads(cli(*train, "sheet.csv").out)
    np.testing.assert_allclose(card["training_rates"], (flags.sum() + np.array([10, 10, 0, 0])) / (len(rows) + 10))


def test_duplicates_blanks_and_corrected_rows_are_skipped(ticket_store, tmp_path):
    texts = [TAGGED["text"][0].upper(), "a new one", "A  new one", None, "corrected", "edited since", "another"]
    pool = pd.DataFrame({"ticket_id": list("abcdefg"), "text": texts, "tags": "stale"}, index=[7] * 7)
    with local_client(ticket_store, tmp_path / "f.db") as client:
        send(client, ["corrected", {"ticket_id": "f", "text": "edited"}], labels=[[], []])
    sheet = jmllc.next_rows(ticket_store, pool, feedback=tmp_path / "f.db")
    assert (sorted(sheet["ticket_id"]), list(sheet.index), list(sheet["tags"])) == (["b", "g"], [7, 7], [None, None])
    assert "no row left" in cli("next", EXAMPLES / "tickets.csv", "--store", ticket_store, code=2).err


def test_with_no_model_the_first_batch_covers_every_kind_of_row(random):
    kinds = np.repeat(np.arange(8), [100, 100, 100, 40, 40, 40, 30, 30])
    points = np.eye(8)[kinds] * 10 + random.normal(size=(len(kinds), 8))
    words = [" ".join(f"{'abcdefgh'[kind] * 3}{n}" for n in random.integers(9, size=8)) for kind in kinds]
    for pool in (pl.DataFrame(points), pl.DataFrame({"note": words})):
        sheet = jmllc.next_rows(None, pool, 12, labels="tags")
        assert list(sheet)[-2:] == ["jmllc_suggested", "tags"]
        assert set(kinds[sheet.index]) == set(range(8))


def test_a_kernel_model_asks_about_the_region_that_it_has_not_seen(random):
    X = pd.DataFrame(random.uniform(-1, 1, (600, 2)), columns=["x", "y"])
    seen = X[X["x"] < 0][:150]
    model = jmllc.train(
        seen.assign(up=seen["y"] > 0, near=seen["x"] > -0.5), labels="up,near", kernel="rbf", scale="none"
    )
    sheet = jmllc.next_rows(model, X, 10)
    assert list(sheet) == ["x", "y", "jmllc_suggested", "up", "near"]
    assert (sheet["x"] > 0).sum() >= 8


def test_a_pool_of_embeddings_goes_round_the_loop(random, tmp_path):
    pool = pd.DataFrame({"embedding": [*random.normal(size=(60, 6)), None]})
    jmllc.next_rows(None, pool, 20, output=tmp_path / "sheet.csv")
    model = jmllc.train(pd.read_csv(tmp_path / "sheet.csv").assign(labels=["p", "q"] * 10), preset="paper")
    assert len(jmllc.next_rows(model, pool, 100)) == 40


def test_a_large_pool_is_sampled_from_end_to_end(ticket_store, tmp_path, monkeypatch):
    monkeypatch.setattr(choosing, "CANDIDATES", 300)
    monkeypatch.setattr("jmllc.loop.next_rows.SCORED", 1000)
    pool = pd.DataFrame({"ticket_id": range(70_000), "text": np.resize(INBOX["text"], 70_000)})
    pool["text"] += " Order " + pool["ticket_id"].astype(str)
    for part, rows in enumerate([pool[:40_000], pool[40_000:]]):
        rows.to_csv(tmp_path / f"part-{part}.csv", index=False)
    sheet = jmllc.next_rows(ticket_store, tmp_path, 40)
    assert sheet["text"].tolist() == pool["text"][sheet.index].tolist()
    assert set(sheet.index // 20_000) == {0, 1, 2, 3}


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl", "parquet"])
def test_a_sheet_keeps_the_users_cells(ticket_store, tmp_path, ending):
    pool, sheet = tmp_path / "pool.csv", tmp_path / f"sheet.{ending}"
    pool.write_text("\ufefftags;ticket_id;text;Größe\r\nold;007;=my parcel is late;1,50\r\n;;;\r\n", "utf-8")
    cli("next", pool, "-o", sheet, "--store", ticket_store)
    header, cells = ["ticket_id", "text", "Größe", "jmllc_suggested", "tags"], ["007", "=my parcel is late", "1,50"]
    if ending == "csv":
        assert sheet.read_bytes().startswith(b"\xef\xbb\xbf")
        lines = list(csv.reader(sheet.read_text("utf-8-sig").splitlines(), delimiter=";"))
        assert lines == [header, ["007", "'=my parcel is late", "1,50", "shipping", ""]]
    elif ending == "xlsx":
        assert list(map(list, openpyxl.load_workbook(sheet).active.values)) == [header, [*cells, "shipping", None]]
    else:
        frame = pl.read_ndjson(sheet) if ending == "jsonl" else pl.read_parquet(sheet)
        assert (frame.columns, frame.rows()) == (header, [(*cells, "shipping", None)])
