"""The package as users install it. Its dependencies come from this environment, and its code must not."""

import json
import re
import shlex
import sys

import httpx
import pytest

from tests.processes import run, running
from tests.support import ROOT, clean_environment, eventually, free_port, program, unavailable

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def wheel(folder):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("jmllc-*.whl"))


def repository(_):
    program("git")
    if not (ROOT / ".git").exists():
        unavailable("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, repository])
def test_an_installed_package_runs_the_demo_outside_the_checkout(source, tmp_path):
    curl, site, output, port = program("curl"), tmp_path / "site", tmp_path / "output", free_port()
    run(*PIP, "install", "--no-deps", "--no-compile", "--target", site, source(tmp_path))
    environment = clean_environment(PYTHONPATH=str(site), PYTHONUNBUFFERED="1", TMPDIR=str(tmp_path), no_proxy="*")
    outside = {"cwd": tmp_path, "env": environment}
    assert run(sys.executable, "-c", "import jmllc; print(jmllc.__file__)", **outside).startswith(str(site))
    with (
        output.open("w") as out,
        running(site / "bin/jmllc", "demo", "--port", port, stdout=out, **outside) as demo,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        eventually(lambda: demo.poll() is not None or client.get("/readyz").is_success, seconds=180)
        (arguments,) = re.findall(r"^ *curl (.*)$", output.read_text(), re.MULTILINE)
        assert json.loads(run(curl, *shlex.split(arguments), **outside))["predictions"][0]["labels"]
        assert client.get("/").status_code == client.get("/docs").status_code == 200
