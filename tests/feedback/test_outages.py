"""Real processes, with databases that are killed, frozen, locked, full or gone."""

import contextlib
import os
import resource
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from tests.feedback.clients import exported, refusal, send
from tests.feedback.postgres import PASSWORD
from tests.support import eventually, serving

CELLS = {"pump": "A", "temperature": 61, "vibration": 2.1, "pressure": 5.4, "flow": 120, "hours_since_service": 700}
UNAVAILABLE = (503, "feedback_unavailable")


def body(*numbers):
    rows = [CELLS | {"reading": f"R{number}", "flow": number} for number in numbers]
    return {"instances": rows, "labels": [["leak"] if number % 3 else [] for number in numbers]}


def workers(server):
    return [child for child in psutil.Process(server.process.pid).children() if "spawn_main" in str(child.cmdline())]


def test_no_acknowledged_correction_is_lost(own_store, database, request):
    """Each request is sent until it is acknowledged, and never after."""
    acknowledged, failures, target = [], [], {}

    def sender(firsts):
        with httpx.Client(trust_env=False, timeout=60, limits=httpx.Limits(max_keepalive_connections=0)) as client:
            for first in firsts:
                for _ in range(3000):
                    with contextlib.suppress(httpx.TransportError):
                        response = client.post(f"{target['url']}/feedback", json=body(*range(first, first + 25)))
                        if response.status_code != 503:
                            break
                    failures.append(first)
                    time.sleep(0.05)
                assert response.status_code == 200
                acknowledged.append(first)

    def after(requests):
        eventually(lambda: len(acknowledged) >= requests, 180)

    with ThreadPoolExecutor(4) as pool:
        with serving(own_store, "--feedback", database, "--workers", 2) as server:
            target["url"] = server.url
            senders = [pool.submit(sender, range(25 * at, 10_000, 100)) for at in range(4)]
            after(60)
            workers(server)[0].kill()
            after(150)
            if "://" in database:
                postgres = request.getfixturevalue("postgres")
                postgres.kill()
                postgres.start()
            after(250)
        # All of the service has now had kill -9, which for SQLite is the database's own crash.
        with serving(own_store, "--feedback", database, "--workers", 2) as server:
            target["url"] = server.url
            for one in senders:
                one.result()
    assert failures
    stored = sorted((one["row"]["flow"], one["id"], one["labels"]) for one in exported(database))
    assert stored == [(number, f"R{number}", ["leak"] if number % 3 else []) for number in range(10_000)]


def assert_only_feedback_suffers(server):
    """Predictions are answered while feedback still waits, and feedback gives up long before a client would."""
    with ThreadPoolExecutor(8) as pool:
        waiting = [pool.submit(server.client.post, "/feedback", json=body(9), timeout=20) for _ in range(8)]
        time.sleep(0.2)
        for rows in (1, 600):
            assert server.client.post("/predict", json={"instances": [CELLS] * rows}).status_code == 200
        assert not any(one.done() for one in waiting)
        assert {refusal(one.result()) for one in waiting} == {UNAVAILABLE}


def recovers(server, number):
    return eventually(lambda: server.client.post("/feedback", json=body(number)).is_success)


def test_sqlite_locked_full_and_deleted(own_store, tmp_path):
    path = tmp_path / "feedback.db"
    with serving(own_store, "--feedback", path) as server:
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert_only_feedback_suffers(server)
        recovers(server, 1)
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as reader:  # as a long export is
            reader.execute("BEGIN").execute("SELECT * FROM jmllc_corrections").fetchall()
            send(server.client, body(2)["instances"], labels=[[]])
        if hasattr(resource, "prlimit"):
            before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2**17, before[1]))
            assert refusal(server.client.post("/feedback", json=body(*range(100, 1100)))) == UNAVAILABLE
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
        recovers(server, 3)
        assert [one["id"] for one in exported(path)] == ["R1", "R2", "R3"]
        path.unlink()
        assert refusal(server.client.post("/feedback", json=body(4))) == UNAVAILABLE


def test_postgresql_absent_and_frozen(own_store, postgres):
    database = postgres.new_database()
    postgres.kill()
    with serving(own_store, "--feedback", database) as server:
        try:
            assert refusal(server.client.post("/feedback", json=body(1))) == UNAVAILABLE
        finally:
            postgres.start()
        recovers(server, 2)
        postgres.send(signal.SIGSTOP)
        try:
            assert_only_feedback_suffers(server)
            os.kill(server.process.pid, signal.SIGTERM)
            assert server.process.wait(20) == 0
        finally:
            postgres.send(signal.SIGCONT)
        assert "127.0.0.1" in server.log
        assert PASSWORD not in server.log
    assert [one["id"] for one in exported(database)] == ["R2"]


def test_a_damaged_database_stops_only_feedback(own_store, tmp_path):
    (path := tmp_path / "feedback.db").write_bytes(damaged := b"not a database\n" * 1000)
    with serving(own_store, "--feedback", path) as server:
        assert server.client.post("/predict?queue=true", json={"instances": [CELLS]}).status_code == 200
        assert refusal(server.client.post("/feedback", json=body(1))) == UNAVAILABLE
        assert "not a database" in server.log
    assert path.read_bytes() == damaged


def test_rows_for_review_are_queued_once_a_locked_database_is_free(own_store, tmp_path):
    rows = {"instances": body(*range(40))["instances"], "precision": 0.99}
    with serving(own_store, "--feedback", tmp_path / "f.db") as server:
        with contextlib.closing(sqlite3.connect(tmp_path / "f.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            answers = server.client.post("/predict?queue=true", json=rows).json()["predictions"]
            eventually(lambda: "cannot be queued" in server.log)
        doubtful = sum(answer["needs_review"] for answer in answers)
        assert doubtful
        eventually(lambda: server.client.get("/progress").json()["waiting"] == doubtful)
