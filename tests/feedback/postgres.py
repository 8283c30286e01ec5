"""A real PostgreSQL server of the tests' own, which they may stop, freeze and kill."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg

from tests.processes import run
from tests.support import eventually, free_port, unavailable

PASSWORD = "pass-of-the-tests"


class Postgres:
    def __init__(self, programs, folder):
        self.programs, self.data, self.port, self.numbers = programs, folder / "data", free_port(), itertools.count()
        self.as_owner = {"cwd": folder}
        if os.geteuid() == 0:  # it refuses to run as root
            self.as_owner |= {"user": "nobody"}
            shutil.chown(folder, "nobody")
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        options = "--username=jmllc", "--pwfile=password", "--auth=md5", "--no-sync", "--encoding=UTF8", "--no-locale"
        run(programs / "initdb", *options, self.data, **self.as_owner)

    def url(self, name="postgres"):
        return f"postgresql://jmllc:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def answers(self):
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url(), connect_timeout=2):
            return True

    def start(self):
        # With commits not flushed by default, a crash shows whether jmllc asks for durable ones.
        options = "-p", str(self.port), "-h", "127.0.0.1", "-k", self.data, "-c", "synchronous_commit=off"
        command = [self.programs / "postgres", "-D", self.data, *options]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.as_owner)
        eventually(self.answers)

    def send(self, number):
        """To every process of the server. The first is stopped meanwhile, so that it starts no others."""
        first = psutil.Process(self.process.pid)
        first.suspend()
        family = [*first.children(), first]
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family

    def kill(self):
        *others, _ = self.send(signal.SIGKILL)
        self.process.wait()
        eventually(lambda: not any(map(is_alive, others)))

    def new_database(self):
        name = f"feedback_{next(self.numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@contextlib.contextmanager
def postgres_server():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    programs = Path(initdb or unavailable("PostgreSQL is not installed")).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(programs, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.process.send_signal(signal.SIGQUIT)
            server.process.wait()
