"""jmllc serve, and jmllc demo"""

import json
import os
import shlex
import tempfile
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from jmllc.api.settings import LogFormat, Settings, keys_of
from jmllc.cli.console import say
from jmllc.cli.flags import common
from jmllc.cli.train import train
from jmllc.data.options import ReadOptions
from jmllc.store.versions import Store
from jmllc.training.options import TrainOptions


def setting(name: str, text: str, **settings: Any) -> Any:
    return Option(f"--{name.replace('_', '-')}", envvar=f"JMLLC_{name.upper()}", help=text, **settings)


def _port(text: str | int) -> int:
    if str(text).startswith("tcp://"):  # what Kubernetes puts in JMLLC_PORT for a Service named jmllc
        return Settings.port
    if not str(text).isdecimal() or int(text) > 65535:
        raise BadParameter("a port is a number from 0 to 65535.")
    return int(text)


Host = Annotated[str, setting("host", "The address to listen on.")]
Port = Annotated[int, setting("port", "The port to listen on.", parser=_port, metavar="PORT")]


def serve(
    store: common.StoreOption = common.DEFAULT_STORE,
    fallback_store: Annotated[
        Path | None, setting("fallback_store", "Another store, to serve until the first has a current model.")
    ] = None,
    model: common.ModelOption = None,
    host: Host = Settings.host,
    port: Port = Settings.port,
    workers: Annotated[int, setting("workers", "Processes, which share the model's pages.", min=1)] = Settings.workers,
    api_keys_file: Annotated[Path | None, setting("api_keys_file", "A file of API keys, one a line.")] = None,
    feedback: Annotated[
        str | None,
        setting("feedback", "Take corrections, into this SQLite file or postgresql:// URL.", metavar="DATABASE"),
    ] = None,
    feedback_keys_file: Annotated[
        Path | None, setting("feedback_keys_file", "A file of the keys that may send corrections, one a line.")
    ] = None,
    open_metrics: Annotated[bool, setting("open_metrics", "Serve /metrics without a key.")] = False,
    cors_origins: Annotated[str, setting("cors_origins", "Comma-separated origins that browsers may call from.")] = "",
    max_body_bytes: Annotated[
        int, setting("max_body_bytes", "The largest request, such as 32MiB.", parser=common.byte_size, metavar="SIZE")
    ] = Settings.max_body_bytes,
    max_rows: Annotated[int, setting("max_rows", "The most rows in a request.", min=1)] = Settings.max_rows,
    max_pending: Annotated[
        int, setting("max_pending", "The requests that may wait in a worker before it answers 503.", min=1)
    ] = Settings.max_pending,
    root_path: Annotated[str, setting("root_path", "The prefix under which an ingress serves this.")] = "",
    forwarded_allow_ips: Annotated[
        str, setting("forwarded_allow_ips", "The proxies whose X-Forwarded-* headers are believed.")
    ] = Settings.forwarded_allow_ips,
    keep_alive: Annotated[
        int, setting("keep_alive", "Seconds to keep an idle connection.", min=1)
    ] = Settings.keep_alive,
    stall_seconds: Annotated[
        int, setting("stall_seconds", "How long to wait for a client that has stopped sending or reading.", min=1)
    ] = Settings.stall_seconds,
    drain_seconds: Annotated[
        int, setting("drain_seconds", "How long to go on accepting requests after SIGTERM.", min=0)
    ] = Settings.drain_seconds,
    reload_interval: Annotated[
        float, setting("reload_interval", "Seconds between looks at CURRENT.", min=0.01)
    ] = Settings.reload_interval,
    model_name: Annotated[str, setting("model_name", "The model's name under /v2.")] = Settings.model_name,
    log_format: Annotated[LogFormat, setting("log_format", "How log lines are written.")] = Settings.log_format,
    access_log: Annotated[bool, setting("access_log", "Log every request, not only the refused ones.")] = False,
) -> None:
    """Serve the current model over HTTP, and follow it when it changes. JMLLC_API_KEYS sets comma-separated keys."""
    given = dict(locals())
    for keys in ("api_keys", "feedback_keys"):
        given[keys] = keys_of(f"JMLLC_{keys.upper()}", given.pop(f"{keys}_file"))
    settings = Settings(**given)
    from jmllc.api.runtime import server

    server.serve(settings)


def demo(
    host: Host = Settings.host,
    port: Port = Settings.port,
    store: Annotated[Path | None, Option(help="Keep the model here; by default in a temporary folder.")] = None,
) -> None:
    """Train on a bundled synthetic sample of pump readings, and serve it with feedback on."""
    from jmllc.api.middleware.writers import is_loopback

    takes_feedback = "JMLLC_FEEDBACK_KEYS" in os.environ or (is_loopback(host) and "JMLLC_API_KEYS" not in os.environ)
    with tempfile.TemporaryDirectory(prefix="jmllc-demo-") as folder:
        store = store or Path(folder)
        train(or_sample=True, skip_unchanged=True, store=store, reading=ReadOptions(), fitting=TrainOptions())
        body = json.dumps({"instances": [Store(store).load().schema.example()], "min_labels": 1})
        address = f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}"
        say(f"\nOpen {address}/ or try:\n\n  curl {address}/predict -d {shlex.quote(body)}\n")
        if not takes_feedback:
            say("Feedback is off, since it would need JMLLC_FEEDBACK_KEYS here.\n")
        serve(store=store, host=host, port=port, feedback=str(store / "feedback.db") if takes_feedback else None)
