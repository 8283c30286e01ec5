"""Real processes under load, while the store changes beneath them."""

import contextlib
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from jmllc import JMLLC, save
from jmllc.server.app import create_app
from jmllc.server.settings import Settings
from jmllc.store.versions import Store
from tests.generated import problem
from tests.support import eventually, serving

X, Y = problem()
MOST_REQUESTS = 50_000


@pytest.fixture
def store(tmp_path):
    for labels in (2, 3, 4):
        save(JMLLC(lambda2=labels).fit(X, Y[:, :labels]), tmp_path / "store")
    return Store(tmp_path / "store")


def metric(server, name, **labels):
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    return sum(s.value for f in families for s in f.samples if s.name == name and labels.items() <= s.labels.items())


def fresh_version(server):
    return httpx.get(f"{server.url}/readyz", trust_env=False).headers["x-model-version"]


@contextlib.contextmanager
def load_on(server, store, until_refused=False):
    """Checks every response against the version that it names. Yields the (version, rows) of each."""
    expected = {name: store.load(name).decision_function(X) for name in store.versions()}
    stop, answered = threading.Event(), []

    def hammer(rows):
        with httpx.Client(trust_env=False, timeout=60) as client:
            while not stop.wait(0.002) and len(answered) < MOST_REQUESTS:
                try:
                    response = client.post(f"{server.url}/predict", json={"instances": X[:rows].tolist()})
                except httpx.ConnectError:
                    assert until_refused
                    return
                answer = response.raise_for_status().json()
                scores = [one["scores"] for one in answer["predictions"]]
                np.testing.assert_allclose(scores, expected[answer["model_version"]][:rows], atol=1e-4)
                assert (len(answer["label_names"]), response.headers["x-model-version"]) == (
                    len(scores[0]),
                    answer["model_version"],
                )
                answered.append((answer["model_version"], rows))
                if until_refused and response.headers.get("connection") == "close":
                    return  # as a balancer does, once told that the server is going

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(hammer, rows) for rows in (1, 1, 3, 100)]
        try:
            yield answered
        finally:
            stop.set()
        for client in clients:
            client.result()


@pytest.mark.parametrize("workers", [1, 2])
def test_swaps_a_corrupt_version_and_a_prune_fail_no_request(store, workers):
    with serving(store.root, "--workers", workers, "--reload-interval", 0.01) as server:
        with load_on(server, store) as answered:
            for turn in range(50):
                wanted = store.rollback() if turn % 2 else store.promote(f"v{turn // 2 % 2 + 1}")
                eventually(lambda wanted=wanted: answered and answered[-1][0] == wanted)
            corrupt = store.add(store.load())
            (store.root / corrupt / "model.joblib").write_bytes(b"\x80\x04")
            (store.root / "CURRENT").write_text(corrupt)
            eventually(lambda: metric(server, "jmllc_model_reloads_total", outcome="failure") >= workers)
            assert (metric(server, "jmllc_model_version"), metric(server, "jmllc_model_stale")) == (3, 1)
            assert "truncated" in server.log
            store.promote("v1")
            assert store.prune(0)
            eventually(lambda: answered[-1][0] == "v1")
            shutil.rmtree(store.root)
            count = len(answered)
            eventually(lambda: len(answered) > count + 30 and "no current model" in server.log)
        assert metric(server, "jmllc_rows_total") == sum(rows for _, rows in answered)
        eventually(lambda: metric(server, "jmllc_requests_total", route="/predict", status="200") == len(answered))
        assert "breaks existing clients" in server.log


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_drains(store, workers):
    with serving(store.root, "--workers", workers, "--drain-seconds", 2) as server:
        with load_on(server, store, until_refused=True) as answered:
            eventually(lambda: len(answered) > 30)
            server.process.send_signal(signal.SIGTERM)
            count = len(answered)
            assert server.process.wait(60) == 0
        assert len(answered) > count


def test_a_killed_worker_is_replaced_even_while_the_current_version_is_bad(store):
    with serving(store.root, "--workers", 2) as server:

        def workers():
            return {
                child.pid
                for child in psutil.Process(server.process.pid).children()
                if child.status() != "zombie" and any("model.joblib" in area.path for area in child.memory_maps())
            }

        eventually(lambda: len(workers()) == 2)
        (store.root / "CURRENT").write_text("v99")
        before = workers()
        os.kill(min(before), signal.SIGKILL)

        def replaced():
            with contextlib.suppress(psutil.Error):
                return len(now := workers()) == 2 and now != before

        eventually(replaced)
        assert {fresh_version(server) for _ in range(20)} == {"v3"}


def test_a_pinned_version_does_not_follow(store):
    with serving(store.root, "--model", "v1", "--reload-interval", 0.01) as pinned, serving(store.root) as following:
        store.promote("v2")
        eventually(lambda: fresh_version(following) == "v2")
        assert fresh_version(pinned) == "v1"


def test_the_models_id_tells_two_v1s_apart_and_survives_a_copy(store, tmp_path):
    save(JMLLC(lambda2=9).fit(X, Y[:, :2]), tmp_path / "other")
    ids = []
    for root in (store.root, shutil.copytree(store.root, tmp_path / "copy"), tmp_path / "other"):
        with TestClient(create_app(Settings(root, "v1"))) as client:
            ids.append(client.get("/model").json()["model_id"])
            assert client.get("/readyz").headers["x-model-id"] == ids[-1]
    assert ids[0] == ids[1] != ids[2]
