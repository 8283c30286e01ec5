"""Compose, run on the project's file with none of the user's own settings."""

import functools
import json
import os
import shutil
import subprocess

from tests.support import ROOT, program

# These only find the engine and the base image.
INHERITED = ("PATH", "HOME", "BASE_IMAGE", "DOCKER_", "XDG_")


@functools.cache
def executable():
    if shutil.which("docker") and subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0:
        return ["docker", "compose"]
    return [program("docker-compose")]


def compose(*arguments, variables, must_succeed=True):
    """The finished process of one Compose command."""
    command = [*executable(), "--file", "docker-compose.yml", "--env-file", os.devnull, *map(str, arguments)]
    environment = {name: value for name, value in os.environ.items() if name.startswith(INHERITED)}
    environment |= {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        command, cwd=ROOT, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1200
    )
    assert done.returncode == 0 or not must_succeed, done.stdout + done.stderr
    return done


def services(*profiles, **variables):
    """The services of these profiles, as Compose resolves them."""
    chosen = [f"--profile={name}" for name in profiles]
    return json.loads(compose(*chosen, "config", "--format", "json", variables=variables).stdout)["services"]
