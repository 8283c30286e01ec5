"""The queue's routes, on each kind of database."""

import csv
import io
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pandas as pd
import pytest

from jmllc.feedback import queue
from jmllc.server.responses import XLSX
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
    take,
    upload,
)
from tests.support import cli, eventually

ROWS = [{"ticket_id": f"Q{at}", "text": f"my parcel is late, order {at}", "town": "Köln"} for at in range(6)]


def add(client, rows):
    return ok(client.post("/queue", json={"instances": rows}))["queued"]


def ids(rows):
    return sorted(row["instance"]["ticket_id"] for row in rows)


def test_each_row_is_there_once_with_its_own_columns(client):
    assert [add(client, ROWS[:4]), add(client, ROWS[2:] * 2)] == [4, 2]
    assert add(client, [{"ticket_id": 7, "text": "a"}]) + add(client, [{"ticket_id": "7.0", "text": "b"}]) == 1
    assert add(client, ["no id at all", {"text": " no id at all"}]) == 1
    send(client, [{"ticket_id": "done", "text": "c"}], labels=[[]])
    assert add(client, [{"ticket_id": "done", "text": "c"}]) == 0
    rows = take(client, 100)
    assert len(rows) == 8
    assert all(row in [one["row"] for one in rows] for row in ROWS)
    predicted = ok(client.post("/predict", json={"instances": [row["instance"] for row in rows]}))["predictions"]
    assert [row["labels"] for row in rows] == [one["labels"] for one in predicted]


def test_two_people_never_get_the_same_row(client):
    assert ok(upload(client, INBOX.read_bytes())) == {"queued": 600}
    with ThreadPoolExecutor(5) as pool:
        taken = [row for rows in pool.map(lambda _: take(client, 31), range(20)) for row in rows]
    assert ids(taken) == sorted(pd.read_csv(INBOX)["ticket_id"])


def test_an_unanswered_row_comes_back_and_a_skipped_one_does_not(ticket_store, database):
    with local_client(ticket_store, database, lease_seconds=0.3) as client:
        add(client, ROWS[:3])
        answered, skipped, left = take(client, 3)
        send(client, [answered["instance"]], labels=[[]])
        assert ok(client.post("/queue/skip", json={"keys": [skipped["key"], answered["key"]]})) == {"skipped": 1}
    time.sleep(0.3)
    with local_client(ticket_store, database) as client:
        assert add(client, ROWS[:3]) == 0
        assert [ids(take(client, 3)), take(client, 3)] == [ids([left]), []]
        progress = ok(client.get("/progress"))
        assert [progress[name] for name in ("checked", "waiting", "skipped", "learned")] == [1, 1, 1, 0]
        ok(client.post("/queue/release", json={"keys": [skipped["key"], left["key"]]}))
        assert ids(take(client, 3)) == ids([skipped, left])


def test_every_tenth_row_is_a_check_of_the_promise(client):
    upload(client, INBOX.read_bytes())
    drawn = [row for _ in range(6) for row in review(client, 50) if row["random"]]
    new = [row for row in drawn if row["instance"]["text"] not in set(pd.read_csv(TICKETS)["text"])]
    assert len(drawn) == 30
    checks = ok(client.get("/progress"))["random_checks"]
    assert 0 < checks["rows"] <= len(new)
    assert 0 < checks["accepted"] <= sum(len(row["accepted"]) for row in new)
    assert (
        f'random_check_tags_total{{outcome="confirmed",precision="0.9"}} {checks["right"]}.0'
        in client.get("/metrics").text
    )


def test_random_checks_catch_a_broken_promise(client):
    add(client, [{"ticket_id": at, "text": f"my parcel is late. It is number {at}"} for at in range(200)])
    review(client, 200, lambda text: ["bug"])
    checks = ok(client.get("/progress"))["random_checks"]
    assert (checks["rows"], checks["accepted"], checks["precision"], checks["falls_short"]) == (20, 20, 0, True)


def test_checked_rows_can_be_listed_searched_and_changed(client):
    def found(query=""):
        return [(row["instance"]["ticket_id"], row["labels"]) for row in ok(client.get(f"/queue/rows?{query}"))["rows"]]

    add(client, ROWS)
    send(client, [{"ticket_id": row["ticket_id"], "text": row["text"]} for row in ROWS[:3]], labels=[["bug"], [], []])
    assert found() == [("Q2", []), ("Q1", []), ("Q0", ["bug"])]
    assert found("search=KÖLN+bug") == found("label=bug") == found("offset=2") == [("Q0", ["bug"])]
    [row] = ok(client.get("/queue/rows?search=order+1"))["rows"]
    send(client, [row["instance"]], labels=[["shipping"]])
    assert found("limit=1") == [("Q1", ["shipping"])]
    assert ids(ok(client.get("/queue/rows?state=waiting"))["rows"]) == ["Q3", "Q4", "Q5"]


@pytest.mark.parametrize("search", ["STRASSE", 'say "hi"', "a\\b", "1e-07", "007", "['x',", "true", "köln\tsay"])
def test_a_waiting_row_is_found_by_its_cells_and_not_by_their_json(client, search):
    cells = {
        "text": 'Köln Straße: say "hi"',
        "path": "a\\b",
        "tiny": 1e-7,
        "code": "007",
        "list": ["x", "y"],
        "on": True,
    }
    add(client, [{"ticket_id": "A", **cells}, {"ticket_id": "B", "text": "hi", "true": 7, "say": "b"}])
    assert ids(ok(client.get("/queue/rows", params={"state": "waiting", "search": search}))["rows"]) == ["A"]


def test_the_export_has_peoples_tags_where_there_are_some(client):
    upload(client, INBOX.read_bytes())
    checked = ids(review(client, 20, lambda text: ["by a person"]))
    query, headers = "?precision=0.9&promise=overall", {"Content-Type": "text/csv"}
    predicted = ok(client.post(f"/predict{query}", content=INBOX.read_bytes(), headers=headers))["predictions"]
    rows = zip(tagged_file(client), pd.read_csv(INBOX).to_dict("records"), predicted, strict=True)
    for row, own, said in rows:
        models = [";".join(said["labels"]), ";".join(said["accepted"]), json.dumps(said["needs_review"]), "false"]
        models += [models[0] or "none", ""]
        added = ["by a person", "by a person", "false", "true", "", ""] if own["ticket_id"] in checked else models
        assert list(row.values()) == [*own.values(), *added]


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-8-sig", ";"), ("cp1252", ";"), ("utf-16", "\t")])
def test_a_file_comes_back_whole_in_its_own_dialect(ticket_store, tmp_path, encoding, delimiter):
    lines = [["Größe", "ticket_id", "text"], ["1,50", "007", "my parcel\nis late"], ["", "8", "für Sie"]]
    csv.writer(file := io.StringIO(), delimiter=delimiter).writerows(lines := [*lines, lines[1]])
    with local_client(ticket_store, tmp_path / "f.db") as client:
        for queued in (2, 0):
            assert ok(upload(client, file.getvalue().encode(encoding), f"?charset={encoding}"))["queued"] == queued
        text = client.get("/queue/export").content.decode(encoding)
    assert [row[:3] for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)] == lines


def test_a_workbook_comes_back_as_one_and_texts_stay_text(ticket_store, tmp_path):
    table = pd.DataFrame({"text": ["search hangs", "x"], "day": datetime(2026, 3, 1, 9, 30), "sum": [1.5, 2]})
    table.to_excel(file := io.BytesIO(), index=False)
    with local_client(ticket_store, tmp_path / "f.db") as client:
        ok(upload(client, file.getvalue(), content_type=XLSX))
        back = pd.read_excel(io.BytesIO(client.get("/queue/export").content), engine="calamine")
        pd.testing.assert_frame_equal(back[[*table]], table)
        add(client, ["=1+1"])
        assert "'=1+1" in client.get("/queue/export", headers={"Accept": "text/csv"}).text


def test_a_tables_tags_count_only_when_they_are_named(client, database):
    table = b"ticket_id,text,tags\n1,search hangs,bug\n2,my card failed,\n"
    assert "labels=tags" in ok(upload(client, table))["warnings"][0]
    assert not exported(database)
    assert ok(upload(client, table, "?labels=tags"))["checked"] == 1
    send(client, [{"ticket_id": 1, "text": "search hangs"}], labels=[["login"]])
    upload(client, table + b"3,more,\n", "?labels=tags")
    assert [one["labels"] for one in exported(database)] == [["bug"], ["login"]]
    assert ids(take(client, 5)) == ["2", "3"]


@pytest.mark.parametrize("as_table", [False, True])
def test_predict_queues_the_rows_that_need_review(client, as_table):
    inbox, path = pd.read_csv(INBOX), "/predict?queue=true"
    if as_table:
        answer = client.post(path, content=inbox.assign(town="Bonn").to_csv(), headers={"Content-Type": "text/csv"})
    else:
        answer = client.post(path, json={"instances": inbox.to_dict("records")})
    doubtful = sorted(one["id"] for one in ok(answer)["predictions"] if one["needs_review"])
    assert 0 < len(doubtful) < 500
    eventually(lambda: ok(client.get("/progress"))["waiting"])
    rows = take(client, 500)
    assert set(ids([row for row in rows if not row["random"]])) <= set(doubtful) <= set(ids(rows))
    assert len(rows) <= 1.1 * len(doubtful) + queue.SPARE_CHECKS
    assert ("town" in rows[0]["row"]) == as_table


def test_random_checks_speak_for_all_traffic(client, monkeypatch):
    """Nine rows in ten need no review, so checks that came from the doubtful rows alone would accept nothing."""
    monkeypatch.setattr("jmllc.server.prediction.random", random.Random(0))
    inbox = pd.read_csv(INBOX).to_dict("records")
    answers = ok(client.post("/predict?precision=0.9", json={"instances": inbox}))["predictions"]
    sure = [row["text"] for row, answer in zip(inbox, answers, strict=True) if not answer["needs_review"]]
    texts = [sure[at % len(sure)] if at % 10 else f"zzz qqq {at}" for at in range(3000)]
    traffic = [{"ticket_id": at, "text": text} for at, text in enumerate(texts)]
    ok(client.post("/predict?queue=true", json={"instances": traffic}))
    eventually(lambda: ok(client.get("/progress"))["waiting"])
    rows = take(client, 300)
    checks = [row for row in rows if row["random"]]
    assert len(checks) == 30
    assert sum(not row["needs_review"] for row in checks) >= 20
    assert all(row["needs_review"] for row in rows if not row["random"])


def test_the_limit_refuses_a_request_whole_and_checked_rows_make_room(ticket_store, database):
    with local_client(ticket_store, database, queue_limit=4) as client:
        add(client, ROWS[:3])
        assert refusal(full := client.post("/queue", json={"instances": ROWS})) == (413, "queue_full")
        assert "at most 4" in full.text
        review(client, 2)
        assert add(client, ROWS) == 3
        assert ok(client.delete("/queue")) == {"removed": 6}
        assert (ok(client.get("/progress"))["checked"], tagged_file(client)) == (2, [])


def test_reading_takes_what_writing_takes(ticket_store, tmp_path):
    routes = [("GET", path) for path in ("/queue", "/queue/rows", "/queue/export", "/progress", "/catalogue")]
    routes += [("POST", path) for path in ("/queue", "/queue/next", "/queue/skip", "/queue/release")]
    routes += [
        ("DELETE", "/queue"),
        ("DELETE", "/feedback"),
        ("PUT", "/queue/trainer"),
        ("PUT", "/catalogue"),
        ("POST", "/predict?queue=true"),
    ]

    def statuses(headers):
        return {client.request(method, path, json={}, headers=headers).status_code for method, path in routes}

    with local_client(ticket_store, tmp_path / "f.db", api_keys=("reads",), feedback_keys=("writes",)) as client:
        assert [statuses({"X-API-Key": key}) for key in ("", "reads", "writes")] == [{401}, {403}, {200, 422}]
    with local_client(ticket_store, tmp_path / "f.db") as client:
        assert statuses({"Origin": "https://example.com"}) == statuses({"Host": "example.com"}) == {403}
    with local_client(ticket_store, None) as client:
        assert statuses({}) == {404}


def test_forgetting_covers_the_queue(ticket_store, tmp_path):
    with local_client(ticket_store, tmp_path / "f.db") as client:
        add(client, [ROWS[0] | {"town": "a secret place"}, ROWS[1]])
        assert "1 in the queue" in cli("feedback", "forget", "Q0", "--feedback", tmp_path / "f.db").out
        assert ids(take(client, 5)) == ["Q1"]
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())


def test_bad_requests_are_refused_and_queue_nothing(client):
    for response in (
        client.post("/queue", json={"instances": [ROWS[0], {"town": "no text"}]}),
        client.post("/queue", json={"instances": []}),
        client.post("/queue", json=[1]),
        client.post("/queue?labels=tags", json={"instances": ROWS}),
        upload(client, b"a,b\n1,2\n"),
        upload(client, b"ticket_id,text\n"),
        client.post("/queue/next", json={"rows": 0}),
        client.post("/queue/next", json={"row": 1}),
        client.post("/queue/skip", json={"keys": ["\0"]}),
        client.get("/progress?precision=2"),
    ):
        assert response.status_code == 422, response.text
    assert ok(client.get("/progress"))["waiting"] == 0


def test_different_rows_with_one_id_are_not_taken_for_one(client):
    def month(name):
        return "ticket_id,text\n" + "".join(f"{at},ticket {at} of {name}\n" for at in range(5))

    upload(client, month("May") + "4,another comment\n")
    assert len(review(client, 10, lambda text: ["bug"])) == 6
    answer = ok(upload(client, month("June")))
    assert answer["queued"] == 5
    assert "id=ticket_id" in answer["warnings"][0]
    assert [row["checked"] for row in tagged_file(client)] == ["true"] * 6 + ["false"] * 5
    assert ok(upload(client, month("July"), "?id=ticket_id"))["queued"] == 0
