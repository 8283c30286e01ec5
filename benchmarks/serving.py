"""Requests a second, latency and start-up under wrk on loopback, with one worker for each server.

The text rows need the models that `python -m benchmarks.text` leaves behind.
"""

import json
import statistics
import tempfile
from pathlib import Path

import joblib
import numpy as np
import psutil
from sklearn.kernel_ridge import KernelRidge

from benchmarks.common import Split, heading, row, timed
from benchmarks.load import peak_memory, result_of, running, status_of, wrk
from benchmarks.text import TEXT_PIPELINE, TEXT_STORE
from jmllc import JMLLC, save

SECONDS, ROUNDS = 3, 3


def measured(server: tuple, instances: list, folder: Path) -> tuple[float, float]:
    with running(*server) as (port, _, _):
        result_of(wrk(port, instances, folder, 1))
        return result_of(wrk(port, instances, folder, SECONDS))


def compare(title: str, instances: list, servers: dict[str, tuple], folder: Path) -> None:
    """The servers take turns, so that all meet the same load on the machine."""
    rounds = [[measured(server, instances, folder) for server in servers.values()] for _ in range(ROUNDS)]
    results = dict(zip(servers, np.median(rounds, axis=0).tolist(), strict=True))
    best_rate, its_p99 = max(results[name] for name, (kind, *_) in servers.items() if kind not in ("jmllc", "empty"))
    heading(title, "requests a second", "over the faster peer", "p99, ms", "over the faster peer")
    for name, (rate, p99) in results.items():
        row(name, f"{rate:,.0f}", f"{rate / best_rate:.1f}", f"{p99:.1f}", f"{p99 / its_p99:.2f}")


def largest_request(store: Path, new: np.ndarray, folder: Path) -> None:
    body = json.dumps({"instances": (np.resize(new, (10_000, new.shape[1])) / 3).round(11).tolist()}).encode()
    with running("jmllc", store) as (port, _, pid):
        before, load = psutil.Process(pid).memory_info().rss, wrk(port, new[:1].tolist(), folder, ROUNDS * SECONDS)
        seconds = []
        while load.poll() is None:
            status, taken = timed(status_of, port, body)
            assert status == 200
            seconds.append(taken)
        peak = peak_memory(pid)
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
        f"{(peak - before) / 1e6:.0f}",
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
