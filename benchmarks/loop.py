"""Play a reviewer through the routes, on banking, from the labels' names. Name some parts to run only those."""

import io
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil

from benchmarks.common import checkout_environment, everyday_file, heading, row, timed
from benchmarks.load import peak_memory
from benchmarks.scale import command
from benchmarks.text import ENCODER
from tests.feedback.clients import exported
from tests.feedback.postgres import postgres_server
from tests.support import eventually, free_port

CHECKED, AT_A_TIME = 300, 5
WAYS = {"words": [], "with the encoder": ["--encoder", ENCODER]}


def inbox(size: int | None = None, seed: int = 0) -> pd.DataFrame:
    """Banking's training part. A larger inbox has pairs of its texts, with the tags of both."""
    rows = pd.read_csv(everyday_file("banking", "train"), keep_default_na=False).sample(frac=1, random_state=seed)
    rows["tags"] = [set(filter(None, cell.split(";"))) for cell in rows["labels"]]
    if size:
        one, other = (rows.sample(size, replace=True, random_state=seed + at).reset_index() for at in (0, 1))
        rows = pd.DataFrame({"text": one["text"] + ". " + other["text"], "tags": map(set.union, one.tags, other.tags)})
    return rows.set_index(pd.Index([f"B{at}" for at in range(len(rows))], name="id"))


def started(*words) -> subprocess.Popen:
    quiet, words = subprocess.DEVNULL, [sys.executable, "-m", "jmllc", *map(str, words)]
    return subprocess.Popen(words, env=checkout_environment(), stdout=quiet, stderr=quiet, start_new_session=True)


def kill(process: subprocess.Popen) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@dataclass
class Loop:
    rows: pd.DataFrame
    folder: Path
    client: httpx.Client
    process: subprocess.Popen

    @property
    def trainer(self) -> psutil.Process:
        return next(one for one in psutil.Process(self.process.pid).children() if "spawn_main" in str(one.cmdline()))

    def take(self, count: int) -> list[dict]:
        return [one["instance"] for one in self.post("/queue/next", {"rows": count})["rows"]]

    def post(self, path: str, body: dict) -> dict:
        return self.client.post(path, json=body).raise_for_status().json()

    def answer(self, taken: list[dict]) -> None:
        self.post("/feedback", {"instances": taken, "labels": [sorted(self.rows.tags[one["id"]]) for one in taken]})

    def wait(self) -> dict:
        """Until the serving model has learned every checked row, or the trainer has settled on not promoting it."""
        refused_since = None
        while (progress := self.client.get("/progress").json())["learned"] < progress["checked"]:
            trainer = progress["trainer"]
            is_refused = trainer["state"] == "idle" and trainer["outcome"] in ("declined", "failed")
            refused_since = (refused_since or time.monotonic()) if is_refused else None
            if refused_since and time.monotonic() > refused_since + 5:
                print(f"At {progress['checked']} rows: {trainer['reason']}", file=sys.stderr)
                break
            time.sleep(0.05)
        return progress

    def check(self, total: int, at_a_time: int) -> dict:
        while (progress := self.wait())["checked"] < total:
            self.answer(self.take(at_a_time))
        return progress


@contextmanager
def teaching(rows: pd.DataFrame, *options) -> Iterator[Loop]:
    port = free_port()
    with (
        tempfile.TemporaryDirectory() as name,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as client,
    ):
        folder = Path(name)
        rows[["text"]].to_csv(folder / "inbox.csv")
        pd.DataFrame({"label": sorted(set().union(*rows.tags))}).to_csv(folder / "tags.csv", index=False)
        files = folder / "inbox.csv", "--catalogue", folder / "tags.csv", "--store", folder / "store"
        process = started("teach", *files, "--port", port, "--no-browser", *options)
        try:
            eventually(lambda: process.poll() is not None or client.get("/progress").is_success, 900)
            yield Loop(rows, folder, client, process)
        finally:
            kill(process)


def accepted(loop: Loop, precision: float) -> tuple[float, float]:
    """Of the unchecked rows: the share of the true tags that are accepted, and the share of those that are right."""
    table = pd.read_csv(io.BytesIO(loop.client.get(f"/queue/export?precision={precision}").content), index_col="id")
    rest = table[~table["checked"].astype(bool)]
    said, true = (
        [set(filter(None, cell.split(";"))) for cell in rest["accepted"].fillna("")],
        loop.rows.tags[rest.index],
    )
    right = sum(len(ours & theirs) for ours, theirs in zip(said, true, strict=True))
    return right / sum(map(len, true)), right / max(1, sum(map(len, said)))


def quality() -> None:
    heading(f"{CHECKED} checked", "expected", "accepted at 0.9", "right", "at a true precision of 0.9", "random checks")
    for way, options in WAYS.items():
        for seed in range(3):
            with teaching(inbox(seed=seed), *options) as loop:
                progress = loop.check(CHECKED, AT_A_TIME)
                shares = {target: accepted(loop, target / 100) for target in range(80, 97)}
            best = max((share for share, right in shares.values() if right >= 0.9), default=0.0)
            checks = "{right} of {accepted}".format(**progress["random_checks"])
            row(way, progress["expected"]["tags"], *shares[90], best, checks)


def pace() -> None:
    heading("10,000 waiting", "median, s", "slowest, s", "`train` and `next`, s", "ratio")
    for way, options in WAYS.items():
        with teaching(inbox(10_000 + CHECKED), *options) as loop:
            loop.check(CHECKED, 50)
            waits, store = [], ("--store", loop.folder / "store")
            for _ in range(20):
                taken = loop.take(1)
                time.sleep(3)  # the person reads
                waits.append(timed(lambda taken=taken: (loop.answer(taken), loop.wait()))[1])
            checked = [one["id"] for one in exported(loop.folder / "store/feedback.db")]
            kill(loop.process)
            tagged = loop.rows.loc[checked].assign(tags=lambda rows: rows.tags.map(";".join))
            tagged[["text", "tags"]].to_csv(file := loop.folder / "tagged.csv")
            by_hand = "train", file, "--labels", "tags", "--reuse-settings", "--feedback", "", "--force"
            commands = by_hand, ("next", loop.folder / "inbox.csv")
            theirs = min(sum(command(*words, *store)[0] for words in commands) for _ in range(3))
        ours = statistics.median(waits)
        row(way, *(f"{value:.2f}" for value in (ours, max(waits), theirs, ours / theirs)))


def mail(size: int, seed: int = 0) -> pd.DataFrame:
    """An inbox of texts of about 5 KB: a banking question, and below it news that stands for a quoted thread."""
    rows, news = inbox(size, seed), pd.read_csv(everyday_file("reuters", "train"))["text"].dropna().to_numpy()
    threads = np.random.default_rng(seed).choice(news, (size, 16))
    return rows.assign(
        text=[f"{text}\n\n{' '.join(more)}"[:5000] for text, more in zip(rows.text, threads, strict=True)]
    )


def long_texts() -> None:
    heading("2,000 waiting, 50 checked", "median, s", "slowest, s", "ratio of the medians")
    medians = []
    for name, rows in (("short texts", inbox(2050)), ("texts of 5 KB", mail(2050))):
        with teaching(rows) as loop:
            loop.check(50, 25)
            waits = []
            for _ in range(12):
                taken = loop.take(1)
                time.sleep(1)
                waits.append(timed(lambda taken=taken: (loop.answer(taken), loop.wait()))[1])
        medians.append(statistics.median(waits))
        row(name, *(f"{value:.2f}" for value in (medians[-1], max(waits), medians[-1] / medians[0])))
    heading("48 MB of them", "the port opens, s", "peak memory, MB: the service", "the trainer")
    with ExitStack() as stack:
        loop, start = timed(stack.enter_context, teaching(mail(9600)))
        eventually(lambda: loop.client.get("/progress").json()["expected"], 600)
        row("with names", f"{start:.1f}", *(peak_memory(one.pid) // 10**6 for one in (loop.process, loop.trainer)))


def size() -> None:
    heading("waiting", "start, s", "/queue/next, ms", "/progress, ms", "the trainer's peak memory, MB")
    for count in (1000, 100_000):
        with ExitStack() as stack:
            loop, start = timed(stack.enter_context, teaching(inbox(count)))
            loop.check(CHECKED, 50)
            time.sleep(15)  # for the trainer to finish
            taking = statistics.median(timed(loop.take, AT_A_TIME)[1] for _ in range(60))
            asking = statistics.median(timed(loop.client.get, "/progress")[1] for _ in range(20))
            peak = peak_memory(loop.trainer.pid) / 1e6
            row(f"{count:,}", *(f"{value:.1f}" for value in (start, 1e3 * taking, 1e3 * asking, peak)))


def rounds() -> None:
    """The same 300 rows are corrected back and forth, so that only a leak would grow."""
    heading("round", "the trainer's memory, MB", "versions", "their size, MB")
    with teaching(inbox()) as loop:
        loop.check(CHECKED, 50)
        [one] = loop.client.get("/queue/rows?limit=1").json()["rows"]
        for number in range(1, 201):
            loop.post("/feedback", {"instances": [one["instance"]], "known": [{"loan": bool(number % 2)}]})
            loop.wait()
            if number in (10, 50, 100, 150, 200):
                time.sleep(15)
                versions = list((loop.folder / "store").glob("v*"))
                stored = sum(file.stat().st_size for version in versions for file in version.iterdir())
                row(number, f"{loop.trainer.memory_info().rss / 1e6:.0f}", len(versions), f"{stored / 1e6:.1f}")


def survive(database: str, rows: pd.DataFrame) -> None:
    with teaching(rows, "--feedback", database) as loop:
        kill(loop.process)
        both, acknowledged = ("--store", loop.folder / "store", "--feedback", database), []
        commands = [("serve", *both, "--workers", 2, "--port", loop.client.base_url.port), ("learn", *both)]
        processes, kills = [started(*words) for words in commands], 0

        def review() -> None:
            while len(acknowledged) < CHECKED:
                try:
                    loop.answer(taken := loop.take(1))
                    acknowledged.extend(one["id"] for one in taken)
                except httpx.HTTPError:
                    pass
                time.sleep(0.5)

        try:
            with ThreadPoolExecutor(5) as pool:
                reviewers = [pool.submit(review) for _ in range(5)]
                for pause in np.random.default_rng(0).uniform(3, 8, 100):
                    if all(one.done() for one in reviewers):
                        break
                    time.sleep(pause)
                    kill(processes[kills % 2])
                    processes[kills % 2], kills = started(*commands[kills % 2]), kills + 1
            progress = eventually(loop.wait)
        finally:
            for process in processes:
                kill(process)
    lost, twice = set(acknowledged) - {one["id"] for one in exported(database)}, pd.Index(acknowledged).duplicated()
    kind = "PostgreSQL" if "://" in database else "SQLite"
    row(kind, kills, len(acknowledged), len(lost), int(twice.sum()), "{learned} of {checked}".format(**progress))


def kills() -> None:
    heading("five reviewers, two workers", "kills", "acknowledged", "lost", "checked twice", "learned")
    with tempfile.TemporaryDirectory() as folder, postgres_server() as postgres:
        for database in (f"{folder}/feedback.db", postgres.new_database()):
            survive(database, inbox())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, pace, long_texts, size, rounds, kills)}
    for name in sys.argv[1:] or parts:
        parts[name]()
