"""Requests a second, latency and start-up under wrk on loopback, with one worker for each server.

The text rows need the models that `python -m benchmarks.text` leaves behind.
"""

import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import joblib
import numpy as np
import psutil
from sklearn.kernel_ridge import KernelRidge

from benchmarks.common import Split, heading, row, timed
from benchmarks.text import TEXT_PIPELINE, TEXT_STORE
from jmllc import JMLLC, save

SECONDS = 6
SCRIPT = """
wrk.method, wrk.body = "POST", io.open("{body}"):read("*a")
wrk.headers["Content-Type"] = "application/json"
function done(summary, latency)
  local e = summary.errors
  print(string.format("[%f, %f, %d]", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def status_of(port: int, body: bytes | None = None) -> int:
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("POST" if body else "GET", "/predict" if body else "/readyz", body)
        response = connection.getresponse()
        response.read()
        return response.status
    except OSError:
        return 0
    finally:
        connection.close()


@contextmanager
def running(kind: str, model: Path) -> Iterator[tuple[int, float, int]]:
    """A server's port, the seconds that it took to be ready, and its process id."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = (
        ["jmllc", "serve", "--store", model, "--port", port]
        if kind == "jmllc"
        else ["benchmarks.servers", kind, model, port]
    )
    # On small requests the peers are faster with one BLAS thread, which jmllc chooses for itself on two cores.
    environment = os.environ | ({} if kind == "jmllc" else {"OPENBLAS_NUM_THREADS": "1"})
    quiet, started = subprocess.DEVNULL, time.perf_counter()
    command = [sys.executable, "-m", *map(str, words)]
    with subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet, start_new_session=True) as process:
        try:
            while status_of(port) != 200:
                if process.poll() is not None or time.perf_counter() > started + 60:
                    sys.exit(f"The {kind} server did not start.")
                time.sleep(0.005)
            yield port, time.perf_counter() - started, process.pid
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wrk(port: int, instances: list, folder: Path, seconds: int) -> subprocess.Popen:
    (folder / "body.json").write_text(json.dumps({"instances": instances}))
    (folder / "post.lua").write_text(SCRIPT.format(body=folder / "body.json"))
    options = ["-t1", "-c16", f"-d{seconds}s", "--timeout", "10s", "-s", str(folder / "post.lua")]
    return subprocess.Popen(["wrk", *options, f"http://127.0.0.1:{port}/predict"], stdout=subprocess.PIPE, text=True)


def result_of(run: subprocess.Popen) -> tuple[float, float]:
    rate, p99, errors = json.loads(run.communicate()[0].splitlines()[-1])
    if errors:
        sys.exit(f"{errors} requests failed.")
    return rate, p99


def compare(title: str, instances: list, servers: dict[str, tuple[str, Path]], folder: Path) -> None:
    results = {}
    for name, server in servers.items():
        with running(*server) as (port, _, _):
            result_of(wrk(port, instances, folder, 1))
            results[name] = result_of(wrk(port, instances, folder, SECONDS))
    best_rate, its_p99 = max(results[name] for name, (kind, _) in servers.items() if kind not in ("jmllc", "empty"))
    heading(title, "requests a second", "over the faster peer", "p99, ms", "over the faster peer")
    for name, (rate, p99) in results.items():
        row(name, f"{rate:,.0f}", f"{rate / best_rate:.1f}", f"{p99:.1f}", f"{p99 / its_p99:.2f}")


def largest_request(store: Path, new: np.ndarray, folder: Path) -> None:
    body = json.dumps({"instances": (np.resize(new, (10_000, new.shape[1])) / 3).round(11).tolist()}).encode()
    with running("jmllc", store) as (port, _, pid):
        before, load = psutil.Process(pid).memory_info().rss, wrk(port, new[:1].tolist(), folder, SECONDS)
        seconds = []
        while load.poll() is None:
            status, taken = timed(status_of, port, body)
            assert status == 200
            seconds.append(taken)
        peak = next(
            int(line.split()[1]) for line in Path(f"/proc/{pid}/status").read_text().splitlines() if "VmHWM" in line
        )
        rate, p99 = result_of(load)
    heading(
        f"beside one {len(body) / 1e6:.0f} MB request after another",
        "each takes, s",
        "one-row requests a second",
        "their p99, ms",
        "memory grows by, MB",
    )
    row(
        "jmllc",
        f"{statistics.median(seconds):.2f}",
        f"{rate:,.0f}",
        f"{p99:.1f}",
        f"{(peak * 1024 - before) / 1e6:.0f}",
    )


def start_up(store: Path) -> None:
    def seconds(kind: str) -> float:
        with running(kind, store) as (_, taken, _):
            return taken

    ours, bare = np.median([(seconds("jmllc"), seconds("empty")) for _ in range(7)], axis=0)
    heading("start-up", "jmllc, s", "bare FastAPI with NumPy, s", "ratio")
    row("median of 7", f"{ours:.2f}", f"{bare:.2f}", f"{ours / bare:.2f}")


def main() -> None:
    X, Y, new = Split("yeast").arrays
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        store, peer, ours = folder / "store", folder / "ridge.joblib", JMLLC().fit(X, Y)
        save(ours, store)
        joblib.dump(KernelRidge(alpha=0.51, kernel="rbf", gamma=0.5 / ours.sigma_**2).fit(X, 2.0 * Y - 1), peer)
        servers = {"jmllc": ("jmllc", store), "FastAPI + KernelRidge": ("ridge", peer), "LitServe": ("litserve", peer)}
        compare("one row", new[:1].tolist(), servers | {"an empty FastAPI route": ("empty", peer)}, folder)
        compare("256 rows", new[:256].tolist(), servers, folder)
        if TEXT_PIPELINE.exists():
            servers = {"jmllc": ("jmllc", TEXT_STORE), "FastAPI + scikit-learn": ("text", TEXT_PIPELINE)}
            compare("one text", ["thanks so much, this made my day and I am going to tell everyone"], servers, folder)
        largest_request(store, new, folder)
        start_up(store)


if __name__ == "__main__":
    main()
