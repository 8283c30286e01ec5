"""Real processes that cannot start, that are told to stop, or that are several."""

import os
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import JMLLC, clean_environment, eventually, serving

BODY = b'{"instances": [["A", 70, 3, 5, 120, 900]]}'
REQUEST = b"POST /predict HTTP/1.1\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
UNUSABLE_MODEL = """
import jmllc.errors, jmllc.model.encoding
def encode(*_): raise jmllc.errors.InputError("install the extra")
jmllc.model.encoding.Encoder.encode = encode
"""
KILLED_WHILE_LOADING = """
import os, sys, jmllc.store.versions
if "--multiprocessing-fork" in sys.argv:
    jmllc.store.versions.Store.load = lambda *_: os._exit(137)
"""


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(UNUSABLE_MODEL, "error: install the extra"), (KILLED_WHILE_LOADING, "error: the workers cannot start")],
    ids=["unusable", "killed"],
)
def test_workers_that_cannot_start_end_the_service(pump_store, tmp_path, fault, cause):
    (tmp_path / "sitecustomize.py").write_text(fault)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    command = [*JMLLC, "serve", "--store", pump_store, "--port", "0", "--workers", "2"]
    done = subprocess.run(command, env=clean_environment(PYTHONPATH=path), capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr.count(cause)) == (2, 1)


def worker_memory(server):
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return {int(s.labels["pid"]): s.value for s in samples if s.name == "process_resident_memory_bytes"}


@pytest.mark.skipif(not psutil.LINUX, reason="process metrics come from /proc")
def test_each_worker_has_its_process_metrics(pump_store):
    with serving(pump_store, "--workers", 2) as server:
        eventually(lambda: len(worker_memory(server)) == 2)
        for pid, size in worker_memory(server).items():
            assert psutil.Process(pid).ppid() == server.process.pid
            assert size == pytest.approx(psutil.Process(pid).memory_info().rss, rel=0.3)


@pytest.mark.parametrize("workers", [1, 2])
def test_connections_that_open_while_it_drains_are_answered_and_then_the_port_closes(pump_store, workers):
    def answer(pause):
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as client:
            time.sleep(pause)
            client.sendall(REQUEST)
            return client.recv(12)

    with serving(pump_store, "--workers", workers, "--drain-seconds", 2) as server, ThreadPoolExecutor(4) as pool:
        server.process.send_signal(signal.SIGTERM)
        time.sleep(0.2)
        assert set(pool.map(answer, [0, 0, 0.1, 2.5])) == {b"HTTP/1.1 200"}
        assert server.process.wait(60) == 0
        with pytest.raises(ConnectionRefusedError):
            answer(0)
