"""A hundred small models behind one worker, against one model served alone. Linux only, and it needs wrk."""

import json
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

import pandas as pd
import psutil

from benchmarks.careless import repeated
from benchmarks.common import CACHE, ROOT, heading, row, timed
from benchmarks.load import result_of, running, status_of, wrk
from jmllc import load, train

MODELS, ENCODER_MODELS = 100, 10
TURNS, SECONDS, STARTS = 7, 2, 7
FLOOD_SECONDS, FLOOD_CONNECTIONS, FLOODERS = 15, 600, 24
KINDS = {
    "tables": ("pumps.csv", "faults", 200),
    "texts": ("tickets.csv", "tags", 120),
}  # the file, its labels, and a model's rows
NEW_ROWS = {"tables": "pumps-test.csv", "texts": "inbox.csv"}


def stores_of(kind: str, count: int = MODELS, **options: str) -> Path:
    """Each model is what `train` makes of its own sample of an example file. They are kept between runs."""
    folder, (file, labels, rows) = CACHE / "stores" / "-".join([kind, *options]), KINDS[kind]
    table = pd.read_csv(ROOT / "examples" / file)
    for at in range(count):
        if not (folder / f"m{at}/CURRENT").exists():
            train(table.sample(rows, random_state=at), labels=labels, store=folder / f"m{at}", **options)
    return folder


def path_of(at: int) -> str:
    return f"/models/m{at}/predict"


def instances_for(folder: Path, rows: int = 1) -> list:
    file = NEW_ROWS[folder.name.partition("-")[0]]
    table = pd.read_csv(ROOT / "examples" / file)[load(folder / "m0").schema.names].dropna()
    return table.sample(rows, replace=True, random_state=0).to_dict("records")


def body_for(folder: Path, rows: int = 1) -> bytes:
    return json.dumps({"instances": instances_for(folder, rows)}).encode()


def memory_of(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6


def rates(folder: Path, scratch: Path, connections: int, rows: int) -> list[float]:
    """The two servers take turns. The one alone serves another of the models each time, since they differ."""
    instances, alone, spread = instances_for(folder, rows), [], []
    paths, body = list(map(path_of, range(MODELS))), body_for(folder, rows)
    load_on = partial(wrk, instances=instances, folder=scratch, connections=connections)
    with running("jmllc", folder, "--stores") as (port, _, _):
        for path in paths:
            status_of(port, body, path)
        for turn in range(TURNS):
            spread.append(result_of(load_on(port, seconds=SECONDS, paths=paths))[0])
            with running("jmllc", folder / f"m{turn}") as (own_port, _, _):
                result_of(load_on(own_port, seconds=1))
                alone.append(result_of(load_on(own_port, seconds=SECONDS))[0])
    return [median(alone), median(spread)]


def report_rates(folders: dict[str, Path], scratch: Path) -> None:
    heading(
        "models of", "connections", "rows a request", "one model, requests a second", f"spread over {MODELS}", "ratio"
    )
    for kind, folder in folders.items():
        for connections, rows in ((1, 1), (16, 1), (16, 32)):
            alone, spread = rates(folder, scratch, connections, rows)
            row(kind, connections, rows, f"{alone:,.0f}", f"{spread:,.0f}", f"{spread / alone:.2f}")


def start_up(folder: Path, flag: str, path: str, body: bytes) -> list[float]:
    with running("jmllc", folder, flag) as (port, seconds, _):
        status, first = timed(status_of, port, body, path)
    assert status == 200
    return [seconds, seconds + first]


def report_start_up(folder: Path) -> None:
    servers, body = [(folder / "m0", "--store", "/predict"), (folder, "--stores", path_of(0))], body_for(folder)
    turns = [[start_up(*server, body) for server in servers] for _ in range(STARTS)]
    heading("seconds until", "one model", f"{MODELS} models", "ratio")
    for at, moment in enumerate(["the port answers", "the first prediction"]):
        alone, many = (median(turn[server][at] for turn in turns) for server in (0, 1))
        row(moment, f"{alone:.2f}", f"{many:.2f}", f"{many / alone:.2f}")


def report_memory(folders: dict[str, Path]) -> None:
    heading("models of", "count", "files, MB", "the worker with one loaded, MB", "with all", "median load, ms")
    for kind, folder in folders.items():
        count, body = len(list(folder.iterdir())), body_for(folder)
        with running("jmllc", folder, "--stores") as (port, _, pid):
            status_of(port, body, path_of(0))
            first = memory_of(pid)
            statuses, seconds = zip(*(timed(status_of, port, body, path_of(at)) for at in range(1, count)), strict=True)
            assert set(statuses) == {200}
            files = sum(file.stat().st_size for file in folder.glob("*/*/model.joblib")) / 1e6
            row(kind, count, f"{files:.0f}", f"{first:.0f}", f"{memory_of(pid):.0f}", f"{1000 * median(seconds):.0f}")


def report_flood(folder: Path, scratch: Path) -> None:
    """Model 0 gets more small and large requests than it may have waiting, while each of the others gets a few."""
    others, largest = cycle(range(1, MODELS)), body_for(folder, 10_000)

    def to_another(body: bytes, port: int) -> int:
        return status_of(port, body, path_of(next(others)))

    with running("jmllc", folder, "--stores") as (port, _, _), ThreadPoolExecutor(FLOODERS + 3) as pool:
        flood = wrk(port, instances_for(folder), scratch, FLOOD_SECONDS, FLOOD_CONNECTIONS, [path_of(0)])
        repeat = partial(pool.submit, repeated, port=port, pause=0.05, until=lambda: flood.poll() is not None)
        clients = {
            f"another model, {rows:,} at a time": [repeat(partial(to_another, body_for(folder, rows)))]
            for rows in (1, 256, 10_000)
        }
        large = [repeat(partial(status_of, body=largest, path=path_of(0))) for _ in range(FLOODERS)]
        results = {
            name: [turn for run in runs for turn in run.result()]
            for name, runs in (clients | {"the flooded model, 10,000 at a time": large}).items()
        }
    heading("requests to", "answers", "median, ms", "slowest, ms")
    for name, turns in results.items():
        statuses, seconds = zip(*turns, strict=True)
        counts = "; ".join(f"{count:,} × {status}" for status, count in Counter(statuses).most_common())
        row(name, counts, f"{1000 * median(seconds):,.0f}", f"{1000 * max(seconds):,.0f}")
    rate, _, refused = json.loads(flood.communicate()[0].splitlines()[-1])
    print(f"\nThe flooded model also got {rate * FLOOD_SECONDS:,.0f} one-row requests, and refused {refused:,}.")
    if any(status != 200 for name in clients for status, _ in results[name]):
        sys.exit("A request to another model failed.")


def main(*parts: str) -> None:
    folders = {kind: stores_of(kind) for kind in KINDS}
    with tempfile.TemporaryDirectory() as scratch:
        if "rates" in parts:
            report_rates(folders, Path(scratch))
        if "start" in parts:
            report_start_up(folders["tables"])
        if "memory" in parts:
            with_encoder = stores_of("texts", ENCODER_MODELS, encoder="Xenova/all-MiniLM-L6-v2")
            report_memory(folders | {"texts, with the encoder": with_encoder})
        if "flood" in parts:
            report_flood(folders["tables"], Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:] or ["rates", "start", "memory", "flood"])
