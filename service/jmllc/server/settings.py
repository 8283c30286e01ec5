"""The service's settings, and the keys that it accepts."""

import hashlib
import hmac
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from urllib.parse import quote

from jmllc.commands import DEFAULT_STORE, StoreOption, StoresOption, VersionOption
from jmllc.errors import InputError
from jmllc.feedback.corrections import address_for
from jmllc.options import Option
from jmllc.resources import byte_size

USUAL_PORT = 8000

LogFormat = Literal["text", "json"]

_setting = partial(Option, from_environment=True)


# The keys that a server takes, and the models that each is for.


class Key(NamedTuple):
    """An accepted key, its digest, and the models that it may be used for."""

    secret: bytes
    digest: bytes
    models: list[str]  # names or globs

    def is_for(self, model: str | None) -> bool:
        """Return whether the key is valid for a model. Every key is valid for None, the server's own routes."""
        return model is None or any(fnmatchcase(model, pattern) for pattern in self.models)


class Keys:
    """A set of accepted keys."""

    def __init__(self, lines: Iterable[str], name_models: bool) -> None:
        """With `name_models`, the words after a key are the models that it is limited to."""
        words = (line.split() if name_models else [line] for line in lines)
        self.keys = [
            Key(key.encode(), hashlib.sha256(key.encode()).digest(), models or ["*"]) for key, *models in words
        ]

    def among(self, sent: list[bytes], model: str | None = None) -> list[Key]:
        """Return the accepted keys that are among those sent and are valid for this model."""
        # Digests have one length, and every pair is compared, so timing reveals nothing of a key.
        digests = [hashlib.sha256(key).digest() for key in sent]
        found = [key for digest in digests for key in self.keys if hmac.compare_digest(digest, key.digest)]
        return [key for key in found if key.is_for(model)]


def check_limits(variable: str, lines: Sequence[str], models: list[str]) -> list[str]:
    """Check the models that each key is limited to, and return warnings, which never quote a key.

    This is for a server with several stores. A comma between two models would make the second a key to all of them. So
    if any key names models, one that names none raises InputError.
    """
    limits = [line.split()[1:] for line in lines]
    if any(limits) and not all(limits):
        cause = f"key {limits.index([]) + 1} of {variable} names no model, though others do."
        raise InputError(cause, "put spaces and not commas between a key's models, and * after a key that is for all")
    if taken := [at for at, line in enumerate(lines, 1) if line.split()[0] in models]:
        raise InputError(f"key {taken[0]} of {variable} is a model's name.", "write each key before its models")
    return [
        f"Key {at} of {variable} names a model that is not there."
        for at, patterns in enumerate(limits, 1)
        if not all(any(fnmatchcase(model, pattern) for model in models) for pattern in patterns)
    ]


# How the service runs.


def _port(text: str | int) -> int:
    if str(text).startswith("tcp://"):  # what Kubernetes puts in JMLLC_PORT for a Service named jmllc
        return USUAL_PORT
    if not str(text).isdecimal() or int(text) > 65535:
        raise ValueError("a port is a number from 0 to 65535.")
    return int(text)


Host = Annotated[str, _setting("The address to listen on.")]
Port = Annotated[int, _setting("The port to listen on.", parse=_port, metavar="PORT")]
OtherFeedback = Annotated[bool, _setting("Pair the database with the store, although either has had another.")]
QueueLimit = Annotated[int, _setting("The most unchecked rows in the queue.", least=1)]


@dataclass(frozen=True)
class Settings:
    """The options of `jmllc serve`, with the keys that were read for it."""

    store: StoreOption = DEFAULT_STORE
    fallback_store: Annotated[Path | None, _setting("A store to serve until the first has a model.")] = None
    model: VersionOption = None
    host: Host = "127.0.0.1"
    port: Port = USUAL_PORT
    workers: Annotated[int, _setting("Processes, which share the model's pages.", least=1)] = 1
    api_keys_file: Annotated[Path | None, _setting("A file of API keys, one a line.")] = None
    feedback: Annotated[
        str | None, _setting("Take corrections, into this SQLite file or postgresql:// URL.", metavar="DATABASE")
    ] = field(default=None, repr=False)  # the URL may hold a password
    feedback_keys_file: Annotated[
        Path | None, _setting("A file of the keys that may send corrections, one a line.")
    ] = None
    other_feedback: OtherFeedback = False
    queue_limit: QueueLimit = 100_000
    lease_seconds: Annotated[float, _setting("How long a row of the queue is one person's.", least=0.1)] = 300
    open_metrics: Annotated[bool, _setting("Serve /metrics without a key.")] = False
    cors_origins: Annotated[str, _setting("Comma-separated origins that browsers may call from.")] = ""
    max_body_bytes: Annotated[int, _setting("The largest body, as 32MiB.", parse=byte_size, metavar="SIZE")] = 2**24
    max_rows: Annotated[int, _setting("The most rows in a request.", least=1)] = 10_000
    max_pending: Annotated[int, _setting("Requests that may wait in a worker before a 503.", least=1)] = 256
    root_path: Annotated[str, _setting("The prefix under which an ingress serves this.")] = ""
    forwarded_allow_ips: Annotated[str, _setting("The proxies whose X-Forwarded-* headers are believed.")] = "127.0.0.1"
    keep_alive: Annotated[int, _setting("Seconds to keep an idle connection.", least=1)] = 75
    stall_seconds: Annotated[int, _setting("How long a client may stop sending or reading.", least=1)] = 20
    drain_seconds: Annotated[int, _setting("How long to go on accepting requests after SIGTERM.", least=0)] = 1
    reload_interval: Annotated[float, _setting("Seconds between looks at CURRENT.", least=0.01)] = 0.25
    model_name: Annotated[str, _setting("The model's name under /v2.")] = "jmllc"
    log_format: Annotated[LogFormat, _setting("How log lines are written.")] = "text"
    access_log: Annotated[bool, _setting("Log every request, not only the refused ones.")] = False
    stores: StoresOption = None
    model_memory: Annotated[
        int | None,
        _setting(
            "What a worker's models may take, with several stores. By default half of its share.",
            parse=byte_size,
            metavar="SIZE",
        ),
    ] = None
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    feedback_keys: tuple[str, ...] = field(default=(), repr=False)
    may_lack_model: bool = False  # under `jmllc teach`

    @property
    def prefix(self) -> str:
        """The `root_path` in the form /tags, however it was typed, or an empty string if there is none."""
        return ("/" + self.root_path.strip("/")).rstrip("/")

    def for_model(self, name: str) -> "Settings":
        """Return the settings for one of the `stores`, as if it were served alone."""
        assert self.stores
        return replace(
            self,
            store=self.stores / name,
            fallback_store=None,
            other_feedback=False,
            model_name=name,
            feedback=self.feedback and address_for(self.feedback, name),
            root_path=f"{self.prefix}/models/{quote(name)}",
        )


def keys_of(variable: str, file: Path | None) -> tuple[str, ...]:
    """Return the keys in an environment variable and in a file.

    A source that is set but empty raises InputError, since it is more likely a lost secret than a wish for no keys.
    """
    sources = {variable: os.environ[variable]} if variable in os.environ else {}
    if file is None and f"{variable}_FILE" in os.environ:
        sources[f"{variable}_FILE"] = ""
    if file is not None:
        try:
            sources[f"the key file {file}"] = file.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot read the key file {file}: {getattr(error, 'strerror', 'not UTF-8')}") from None
    keys: list[str] = []
    for source, text in sources.items():
        found = [key.strip() for line in text.splitlines() for key in line.split(",") if key.strip()]
        if not found:
            raise InputError(f"{source} is set but empty. Give at least one key, or unset it to serve without.")
        keys += found
    return tuple(keys)
