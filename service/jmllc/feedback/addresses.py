"""What kind of database an address names, and where each of several models has its own."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

from jmllc.errors import InputError
from jmllc.store.folders import PLACEHOLDER, check_pattern

# libpq's own form, which SQLAlchemy does not read.
_KEYWORDS = re.compile(r"(?:^|\s)(?:host|hostaddr|dbname|user|password|service)\s*=")
_MODEL = re.compile(r"[?&\s]model=([^?&@\s]+)$")


def is_url(address: str) -> bool:
    return bool(re.match(r"postgres(ql)?(\+\w+)?://", address))


def is_postgres(address: str) -> bool:
    return is_url(address) or bool(_KEYWORDS.search(address) and not os.path.exists(address))


def address_for(address: str, model: str) -> str:
    """An address like any other, so that every command can be given it."""
    if is_postgres(address):
        if PLACEHOLDER in address:
            return address.replace(PLACEHOLDER, quote(model) if is_url(address) else model.replace(" ", r"\ "))
        joint = " " if not is_url(address) else "&" if "?" in address.rpartition("@")[2] else "?"
        return f"{address}{joint}model={quote(model)}"
    if PLACEHOLDER in address or "://" in address:
        return address.replace(PLACEHOLDER, model)
    path = Path(address).expanduser()
    if path.is_dir() or address.endswith(("/", os.sep)):
        return str(path / f"{model}.db")
    return str(path.with_name(f"{path.stem}-{model}{path.suffix or '.db'}"))


def prepare_for_several(address: str) -> None:
    """At start-up, since each model's file is only made when it is first used."""
    if is_postgres(address) or "://" in address:
        return
    if address.endswith(("/", os.sep)) and PLACEHOLDER not in address:
        try:
            Path(address).expanduser().mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {address}: {error.strerror}.") from None
    check_pattern(address)


def split_model(address: str) -> tuple[str, str | None]:
    """PostgreSQL's own address, and the model that it ends with."""
    found = _MODEL.search(address)
    return (address[: found.start()], unquote(found[1])) if found else (address, None)
