"""Start a server on loopback, and put it under wrk."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.common import checkout_environment

SCRIPT = """
wrk.method, wrk.body = "POST", io.open("{body}"):read("*a")
wrk.headers["Content-Type"] = "application/json"
local paths, requests, sent = {{{paths}}}, {{}}, 0
function init()
  for at, path in ipairs(paths) do requests[at] = wrk.format(nil, path) end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
function done(summary, latency)
  local e = summary.errors
  print(string.format("[%f, %f, %d]", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def status_of(port: int, body: bytes | None = None, path: str | None = None) -> int:
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(
            "POST" if body else "GET",
            path or ("/predict" if body else "/readyz"),
            body,
            {"Content-Type": "application/json"},
        )
        response = connection.getresponse()
        response.read()
        return response.status
    except OSError:
        return 0
    finally:
        connection.close()


@contextmanager
def running(
    kind: str | list[str], model: Path, flag: str = "--store", more: Sequence = ()
) -> Iterator[tuple[int, float, int]]:
    """A server's port, the seconds that it took to be ready, and its process id. `kind` may be a command."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = (
        ["jmllc", "serve", flag, model, "--port", port, *more]
        if kind == "jmllc"
        else ["benchmarks.servers", kind, model, port]
    )
    # On small requests the peers are faster with one BLAS thread, which jmllc chooses for itself on two cores.
    environment = checkout_environment() | ({} if kind == "jmllc" else {"OPENBLAS_NUM_THREADS": "1"})
    quiet, started = subprocess.DEVNULL, time.perf_counter()
    command = list(map(str, [*kind, model, port] if isinstance(kind, list) else [sys.executable, "-m", *words]))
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


def wrk(
    port: int, instances: list, folder: Path, seconds: int, connections: int = 16, paths: Sequence[str] = ("/predict",)
) -> subprocess.Popen:
    (folder / "body.json").write_text(json.dumps({"instances": instances}))
    (folder / "post.lua").write_text(SCRIPT.format(body=folder / "body.json", paths=json.dumps(paths)[1:-1]))
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s", "-s", str(folder / "post.lua")]
    return subprocess.Popen(["wrk", *options, f"http://127.0.0.1:{port}"], stdout=subprocess.PIPE, text=True)


def result_of(run: subprocess.Popen) -> tuple[float, float]:
    rate, p99, errors = json.loads(run.communicate()[0].splitlines()[-1])
    if errors:
        sys.exit(f"{errors} requests failed.")
    return rate, p99


def peak_memory(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if "VmHWM" in line)
