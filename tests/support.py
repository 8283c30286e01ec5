"""What the tests share: the command line, real server processes, and what CI provides."""

import contextlib
import io
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import httpx
import pytest

from jmllc.cli.main import main
from jmllc.errors import FLAGS, InputError
from jmllc.training.pretrained import folder_of
from tests.processes import running

ROOT = Path(__file__).parent.parent
JMLLC = [sys.executable, "-m", "jmllc"]


def unavailable(reason):
    """Skip, except in CI, which must provide everything."""
    if os.environ.get("JMLLC_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    beside_python = str(Path(sys.executable).parent)
    return shutil.which(name) or shutil.which(name, path=beside_python) or unavailable(f"{name} is not installed")


def public_data(name):
    folder = os.environ.get("JMLLC_DATA_DIR")
    return Path(folder, name) if folder else unavailable("JMLLC_DATA_DIR does not name the public data")


def minilm_folder():
    try:
        return folder_of("Xenova/all-MiniLM-L6-v2")
    except InputError:
        return unavailable("all-MiniLM-L6-v2 cannot be downloaded")


def clean_environment(**extra):
    return {name: value for name, value in os.environ.items() if not name.startswith("JMLLC_")} | extra


@dataclass
class Outcome:
    code: int
    out: str
    err: str


def cli(*arguments, code=0):
    """Run `jmllc` in this process, and check its exit code."""
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["jmllc", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as stopped,
    ):
        main()
    outcome = Outcome(stopped.value.code or 0, out.buffer.getvalue().decode(), err.getvalue())
    assert outcome.code == code, outcome.err
    return outcome


def told(messages):
    """Notes or warnings, as the command line words them."""
    return FLAGS.sentences(messages)


@contextlib.contextmanager
def refused(pattern):
    """An InputError, whose wording on the command line has this pattern."""
    with pytest.raises(InputError) as refusal:
        yield
    sentence = FLAGS.sentence(refusal.value.problem)
    assert re.search(pattern, sentence), sentence


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=60):
    """The first true value of `condition()`, which may fail to connect at first."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            if value := condition():
                return value
        time.sleep(0.02)
    pytest.fail(f"still not so after {seconds} s")


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    client: httpx.Client
    log_path: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self.log_path.read_text()


@contextlib.contextmanager
def serving(store, *options, port=None, **environment):
    """A real `jmllc serve` on a loopback port."""
    port = port or free_port()
    command = [*JMLLC, "serve", "--store", str(store), "--port", str(port), *map(str, options)]
    with (
        tempfile.NamedTemporaryFile() as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
        subprocess.Popen(command, env=clean_environment(**environment), stderr=log, start_new_session=True) as process,
    ):
        server = Server(process, port, client, Path(log.name))
        try:
            eventually(lambda: process.poll() is not None or client.get("/readyz").is_success)
            assert process.poll() is None, server.log
            yield server
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def teaching(store, *options):
    """A real `jmllc teach`, and a client of it."""
    port = free_port()
    command = *JMLLC, "teach", *options, "--store", store, "--port", port, "--no-browser"
    with (
        running(*command, env=clean_environment(), stderr=subprocess.PIPE, text=True) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        eventually(lambda: process.poll() is not None or client.get("/progress").is_success)
        assert process.poll() is None, process.stderr.read()
        yield process, client
