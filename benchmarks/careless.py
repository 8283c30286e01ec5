"""Every kind of careless client at once, beside ordinary traffic, on one worker with its defaults. Linux only."""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from scipy import sparse

from benchmarks.careless_clients import careless_clients, json_body, ordinary_row, post
from benchmarks.common import heading, row, timed
from benchmarks.load import peak_memory, running, status_of
from jmllc import JMLLC, load, save
from jmllc.store.versions import Store

SECONDS = 20
SMALL_CLIENTS = 4

TurnLimit = list[tuple[object, float]]  # what became of each request, and its seconds


def many_labels(folder: Path) -> Path:
    """Few labels vary, so that the fit is quick. Then every number gets all its digits, as a real model's have."""
    random = np.random.default_rng(0)
    X, Y = random.standard_normal((300, 10)), np.zeros((300, 2000), int)
    Y[:, :10] = X > 0
    save(JMLLC().fit(X, Y), folder / "plain")
    model, store = load(folder / "plain"), Store(folder / "labels")
    scorer = replace(model.scorer, coef=random.standard_normal((300, 2000)) / 100)
    store.promote(store.add(replace(model, scorer=scorer, single_precision=None, S=random.random((2000, 2000)))))
    return store.root


def many_columns(folder: Path) -> Path:
    X = sparse.random_array((500, 50_000), density=0.002, format="csr", rng=0)
    save(JMLLC(kernel="linear").fit(X, np.random.default_rng(0).integers(0, 2, (500, 50))), folder / "columns")
    return folder / "columns"


def repeated(request: Callable[[int], object], port: int, pause: float, until: Callable[[], bool]) -> TurnLimit:
    turns = []
    while not until():
        turns.append(timed(request, port))
        time.sleep(pause)
    return turns


def be_careless(store: Path, port: int) -> dict[str, TurnLimit]:
    """In a process of its own, so that the probes never wait for its interpreter."""
    clients, deadline = careless_clients(load(store)), time.monotonic() + SECONDS
    with ThreadPoolExecutor(100) as pool:
        runs = {
            name: [pool.submit(repeated, client, port, 0.5, lambda: time.monotonic() > deadline) for _ in range(count)]
            for name, (count, client) in clients.items()
        }
    return {name: [turn for run in some for turn in run.result()] for name, some in runs.items()}


def report(title: str, store: Path) -> None:
    small = partial(post, "/predict", json_body(instances=[ordinary_row(load(store))]))
    with running("jmllc", store) as (port, _, pid), ProcessPoolExecutor(1) as apart, ThreadPoolExecutor(10) as pool:
        before, careless = psutil.Process(pid).memory_info().rss, apart.submit(be_careless, store, port)
        health = pool.submit(repeated, partial(status_of, path="/healthz"), port, 0.02, careless.done)
        ordinary = [pool.submit(repeated, small, port, 0.02, careless.done) for _ in range(SMALL_CLIENTS)]
        results = {"`/healthz`": health.result(), "one row": [turn for run in ordinary for turn in run.result()]}
        results |= careless.result()
        grown = peak_memory(pid) - before
    heading(title, "what became of the requests", "median, ms", "slowest, ms")
    for name, turns in results.items():
        outcomes, seconds = zip(*turns, strict=True)
        counts = "; ".join(f"{count:,} × {outcome}" for outcome, count in Counter(outcomes).most_common())
        row(name, counts, f"{1000 * np.median(seconds):,.0f}", f"{1000 * max(seconds):,.0f}")
    print(f"\nAt its peak the worker had grown by {grown / 1e6:.0f} MB, from {before / 1e6:.0f} MB.")
    if any(str(outcome) != "200" for name in ("`/healthz`", "one row") for outcome, _ in results[name]):
        sys.exit("An ordinary request failed.")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        report("2,000 labels", many_labels(Path(folder)))
        report("50,000 columns", many_columns(Path(folder)))


if __name__ == "__main__":
    main()
