"""The keys that a server takes, and the models that each is for."""

import hashlib
import hmac
from base64 import b64decode
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from jmllc.errors import InputError

EVERY_MODEL = ("*",)


class Key(NamedTuple):
    digest: bytes
    models: tuple[str, ...]  # names or globs

    def is_for(self, model: str | None) -> bool:
        """Every key is for the server's own routes, which have no model."""
        return model is None or any(fnmatchcase(model, pattern) for pattern in self.models)


def sent_keys(headers: dict[bytes, bytes], takes_basic: bool) -> list[bytes]:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    sent = [headers.get(b"x-api-key", b""), token.strip() if scheme.lower() == b"bearer" else b""]
    if takes_basic and scheme.lower() == b"basic":
        try:
            user, _, password = b64decode(token).partition(b":")
        except ValueError:
            return sent
        sent += [password, user]
    return sent


class Keys:
    def __init__(self, lines: Iterable[str], name_models: bool) -> None:
        """With `name_models`, the words after a key are the models that it is limited to."""
        words = (line.split() if name_models else [line] for line in lines)
        self.keys = [Key(hashlib.sha256(key.encode()).digest(), tuple(models) or EVERY_MODEL) for key, *models in words]

    def among(self, sent: list[bytes], model: str | None = None) -> list[Key]:
        """Those that were sent, and are for this model."""
        # Digests have one length, and every pair is compared, so timing reveals nothing of a key.
        digests = [hashlib.sha256(key).digest() for key in sent]
        found = [key for digest in digests for key in self.keys if hmac.compare_digest(digest, key.digest)]
        return [key for key in found if key.is_for(model)]


def check_limits(variable: str, lines: Sequence[str], models: list[str]) -> list[str]:
    """For several stores. Gives warnings, which never quote a key.

    A comma between two models would make the second a key to all of them, so such a key must then say that it is one.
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
