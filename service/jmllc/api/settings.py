"""How the service runs."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from jmllc.errors import InputError

LogFormat = Literal["text", "json"]


@dataclass(frozen=True)
class Settings:
    store: Path = Path("model_store")
    fallback_store: Path | None = None  # served until `store` has a current model
    model: str | None = None  # a pinned version; by default the service follows CURRENT
    model_name: str = "jmllc"  # in the Open Inference Protocol
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    root_path: str = ""
    forwarded_allow_ips: str = "127.0.0.1"
    keep_alive: int = 75
    stall_seconds: int = 20
    drain_seconds: int = 1
    reload_interval: float = 0.25
    max_body_bytes: int = 16 * 2**20
    max_rows: int = 10_000
    max_pending: int = 256
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    feedback: str | None = field(default=None, repr=False)  # a database, whose URL may hold a password
    feedback_keys: tuple[str, ...] = field(default=(), repr=False)
    open_metrics: bool = False
    cors_origins: str = ""
    log_format: LogFormat = "text"
    access_log: bool = False

    @property
    def prefix(self) -> str:
        """`root_path` as /tags, however it was typed; empty if there is none."""
        return ("/" + self.root_path.strip("/")).rstrip("/")


def keys_of(variable: str, file: Path | None) -> tuple[str, ...]:
    """The keys that `variable` and `file` give. An empty setting is a secret that went missing, not "no keys"."""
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
