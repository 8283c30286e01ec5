"""Time each feature through Python, the command, HTTP and the loop, beside a peer that tags the same rows."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import joblib
import pandas as pd

import jmllc
from benchmarks.common import checkout_environment, everyday_file, heading, row, timed
from benchmarks.load import running
from benchmarks.tuned import add_arguments, fitted_peer, tuned_peer, tuned_store
from jmllc.core.arrays import slices

# The rows of each set's large input. The code was profiled on the first three sets only.
LARGE = {
    "ai4i": 200_000,
    "boardgames": 200_000,
    "netflix": 10_000,
    "steel": 100_000,
    "cooking": 20_000,
    "reuters": 10_000,
}
SMALL, REQUEST_ROWS, MOST_POSTED, MOST_QUEUED = 1000, 256, 5000, 100_000
LEAST_SECONDS = 1.5  # for which each piece of work is repeated

Work = Callable[[], Any]
Line = tuple[str, Work, Work]  # the feature, our work, and the peer's


def seconds(work: Work) -> float:
    times, end = [], time.perf_counter() + LEAST_SECONDS
    while time.perf_counter() < end:
        times.append(timed(work)[1])
    return median(times)


class Trial:
    """One set's model, peer and input. Repeated rows are made distinct, so that nothing is worked out only once."""

    def __init__(self, name: str, stores: Path, folder: Path) -> None:
        self.name, self.store, self.folder = name, tuned_store(name, stores), folder
        self.model = jmllc.load(self.store)
        _, self.peer_file = tuned_peer(name, self.model, stores)
        self.peer = joblib.load(self.peer_file)
        rows = pd.read_csv(everyday_file(name, "test")).sample(LARGE[name], replace=True, random_state=0)
        self.labelled = rows.reset_index(drop=True)
        for feature in self.model.schema.features:
            if feature.type == "text":
                self.labelled[feature.name] += " " + self.labelled.index.astype(str)
            elif feature.type == "number":
                self.labelled[feature.name] = (self.labelled[feature.name] + self.labelled.index / 1e6).round(6)
        self.rows = self.labelled.drop(columns="labels")

    def records(self, count: int) -> list[dict]:
        rows = self.rows[:count]
        return rows.astype(object).where(rows.notna(), None).to_dict("records")

    def size(self, count: int) -> str:
        return "" if count == len(self.rows) else f", {count:,} {'row' if count == 1 else 'rows'}"

    def python(self) -> Iterator[Line]:
        model = self.model
        for count in (1, SMALL, len(self.rows)):
            rows = self.rows[:count]
            yield f"`model.tag`{self.size(count)}", partial(model.tag, rows), partial(self.peer.tag, rows)
        peer = partial(self.peer.tag, self.rows)
        features = {
            "`model.tag`, with `precision` and `keep`": partial(model.tag, self.rows, precision=0.9, keep="*"),
            "`model.predict_proba`": partial(model.predict_proba, self.rows),
            "`evaluate`": partial(jmllc.evaluate, model, self.labelled),
            "`compare`": partial(jmllc.compare, model, model, self.labelled),
            "`count`": partial(jmllc.count, model, self.rows),
            "`next_rows`": partial(jmllc.next_rows, model, self.rows),
        }
        yield from ((feature, work, peer) for feature, work in features.items())

    def command(self) -> Iterator[Line]:
        def run(*words: Any) -> Work:
            command = [sys.executable, "-m", *map(str, words)]
            return partial(subprocess.run, command, env=checkout_environment(), check=True, capture_output=True)

        train = "train", everyday_file(self.name, "train"), "--labels", "labels", "--store", self.folder / "trained"
        yield (
            "`jmllc train`, against one fit",
            run("jmllc", *train),
            partial(fitted_peer, self.name, self.model),
        )
        file, out = self.folder / "rows.csv", self.folder / "out"
        predict = partial(run, "jmllc", "predict", file, "--store", self.store, "-o")
        for count in (SMALL, len(self.rows)):
            self.rows[:count].to_csv(file, index=False)
            peer = run("benchmarks.peer_model", self.peer_file, file, f"{out}.csv")
            yield f"`jmllc predict`{self.size(count)}", predict(f"{out}.csv"), peer
        yield "`jmllc predict --keep '*'`", predict(f"{out}.csv", "--keep", "*"), peer
        yield from ((f"`jmllc predict` to .{kind}", predict(f"{out}.{kind}"), peer) for kind in ("jsonl", "parquet"))

    def http(self) -> Iterator[Line]:
        with running("jmllc", self.store) as (port, _, _), running("records", self.peer_file) as (other, _, _):
            ours, theirs = client(port), client(other)
            for count in (1, REQUEST_ROWS, MOST_POSTED):
                body = json.dumps({"instances": self.records(count)})
                peer = partial(theirs, "/predict", body)
                yield f"`/predict`{self.size(count)}", partial(ours, "/predict", body), peer
                if count == 1:
                    yield "`/explain`, 1 row", partial(ours, "/explain", body), peer
            table = self.rows[:count].to_csv(index=False)
            yield f"`/predict`{self.size(count)} of CSV", partial(ours, "/predict", table, "text/csv"), peer

    def loop(self) -> Iterator[Line]:
        rows = self.rows[:MOST_QUEUED]
        peer = partial(self.peer.tag, rows)
        store = shutil.copytree(self.store, self.folder / "store")  # since a store is paired with its database
        feedback = "--feedback", self.folder / "feedback.db"
        with running("jmllc", store, more=feedback) as (port, _, _):
            ours = client(port)
            tables = [rows[part].to_csv(index=False) for part in slices(len(rows), MOST_POSTED)]

            def fill() -> None:
                for table in tables:
                    ours("/queue?replace=true" if table is tables[0] else "/queue", table, "text/csv")

            yield "`POST /queue`", fill, peer
            yield from ((f"`{path}`", partial(ours, path), peer) for path in ("/queue/export", "/queue/counts"))
            yield "a search of the queue", partial(ours, "/queue/rows?state=waiting&search=nowhere"), peer

            def answer() -> None:
                [line] = ours("/queue/next", "{}").json()["rows"]
                ours("/feedback", json.dumps({"instances": [line["instance"]], "labels": [line["labels"]]}))

            yield "`/queue/next` and `/feedback`, 1 row", answer, partial(self.peer.tag, rows[:1])


def client(port: int) -> Callable[..., httpx.Response]:
    session = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False)

    def call(path: str, body: str | None = None, kind: str = "application/json") -> httpx.Response:
        headers = {"Content-Type": kind, "Accept": kind} if body else {}
        return session.request("POST" if body else "GET", path, content=body, headers=headers).raise_for_status()

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(LARGE))
    parser.add_argument("--through", nargs="+", default=["python", "command", "http", "loop"])
    add_arguments(parser)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    ratios = defaultdict[str, list[str]](list)
    for name in arguments.sets:
        with tempfile.TemporaryDirectory() as folder:
            trial, peer_seconds = Trial(name, arguments.stores, Path(folder)), cache(seconds)
            for interface in arguments.through:
                for feature, ours, peer in getattr(trial, interface)():
                    own, theirs = seconds(ours), peer_seconds(peer)
                    print(f"{name}: {feature}: {1000 * own:,.1f} ms, against {1000 * theirs:,.1f}", file=sys.stderr)
                    ratios[feature].append(f"{theirs / own:.{1 if theirs > own else 2}f}")
    heading("the peer's time over ours", *arguments.sets)
    for feature, figures in ratios.items():
        row(feature, *figures)


if __name__ == "__main__":
    main()
