"""jmllc serve, and jmllc demo"""

import json
import os
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from jmllc.api.settings import Host, Port, Settings, keys_of
from jmllc.cli.console import say
from jmllc.cli.train import train
from jmllc.options import Option
from jmllc.store.job import TAUGHT_DATABASE, read_database
from jmllc.store.versions import Store
from jmllc.workflow.listener import Listener
from jmllc.workflow.options import Training

DEMO_ROWS = 200


def with_keys(settings: Settings) -> Settings:
    api_keys = keys_of("JMLLC_API_KEYS", settings.api_keys_file)
    feedback_keys = keys_of("JMLLC_FEEDBACK_KEYS", settings.feedback_keys_file)
    return replace(settings, api_keys=api_keys, feedback_keys=feedback_keys)


def serve(settings: Settings) -> None:
    """Serve the current model over HTTP, and follow it when it changes. JMLLC_API_KEYS sets comma-separated keys."""
    settings = with_keys(settings)
    from jmllc.api.runtime import server

    server.serve(settings)


def _queue_sample(store: Path, feedback: str, folder: Path) -> None:
    from jmllc.data import sample
    from jmllc.workflow.loop.start import open_loop

    if Store(store).load().card["data"]["name"] == sample.NAME:
        file = sample.write_sample(folder, DEMO_ROWS, seed=1, is_tagged=False)
        open_loop(file, Training(feedback=feedback), store, Settings.queue_limit, Listener())


def demo(
    host: Host = Settings.host,
    port: Port = Settings.port,
    store: Annotated[Path | None, Option("Keep the model here; by default in a temporary folder.")] = None,
) -> None:
    """Train on a bundled synthetic sample of pump readings, and serve it with feedback on and rows in its queue."""
    from jmllc.api.middleware.writers import is_loopback

    takes_feedback = "JMLLC_FEEDBACK_KEYS" in os.environ or (is_loopback(host) and "JMLLC_API_KEYS" not in os.environ)
    with tempfile.TemporaryDirectory(prefix="jmllc-demo-") as folder:
        store = store or Path(folder)
        if not Store(store).current():
            train(options=Training(), store=store, or_sample=True)
        body = json.dumps({"instances": [Store(store).load().schema.example()], "min_labels": 1})
        address = f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}"
        say(f"\nOpen {address}/ or try:\n\n  curl {address}/predict -d {shlex.quote(body)}\n")
        if not takes_feedback:
            say("Feedback is off, since it would need JMLLC_FEEDBACK_KEYS here.\n")
        feedback = read_database(store).address or str(store / TAUGHT_DATABASE) if takes_feedback else None
        if feedback:
            _queue_sample(store, feedback, Path(folder))
        serve(Settings(store, host=host, port=port, feedback=feedback))
