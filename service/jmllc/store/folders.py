"""A folder of stores, each of which goes by its own folder's name."""

import os
import re
from pathlib import Path

from jmllc.errors import InputError, StoreError
from jmllc.problems import use

# Such a name is safe in a path, an address and a page.
PLAIN_NAME = re.compile(r"\w[\w .-]*")
NAMING_RULE = "A store's name has only letters, digits, spaces and _ . -, and starts with a letter, a digit or _."
PLACEHOLDER = "{model}"  # in a path or an address, for each store's name


def store_names(folder: Path) -> tuple[list[str], list[str]]:
    """Those of the stores, and of the other folders that are not hidden."""
    try:
        with os.scandir(folder) as entries:
            names = sorted(one.name for one in entries if one.is_dir(follow_symlinks=False) or os.path.isdir(one))
    except OSError as error:
        raise StoreError(f"cannot read the folder of stores {folder}: {error.strerror}.") from None
    if os.path.isfile(folder / "CURRENT"):
        raise StoreError(f"{folder} is one store, not a folder of them.", use(store=str(folder)))
    plain = list(filter(PLAIN_NAME.fullmatch, names))
    return plain, sorted({name for name in names if not name.startswith(".")}.difference(plain))


def check_pattern(path: str) -> None:
    """Some models may have no such file, so a slip in a path for all of them would otherwise pass unseen."""
    if other := re.search(r"\{\w*\}", path.replace(PLACEHOLDER, "")):
        raise InputError(f"{path} has {other[0]}, but only {PLACEHOLDER} stands for a model's name.")
    if not os.path.isdir(folder := os.path.dirname(os.path.expanduser(path.partition(PLACEHOLDER)[0])) or "."):
        raise InputError(f"there is no folder {folder}, for {path}.")


def check_is_one_store(root: Path) -> None:
    """For one that has no model."""
    if inner := min(root.glob("*/CURRENT"), default=None):
        cure = (
            f"name one of them, such as {inner.parent}, or give it to `jmllc serve --stores` or `jmllc learn --stores`"
        )
        raise StoreError(f"{root} has no current model, but is a folder of stores.", cure)
