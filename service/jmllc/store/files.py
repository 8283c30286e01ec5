"""model.joblib: written with a digest of its contents, and read without running any code from it."""

import hashlib
import io
import json
import pickle
from pathlib import Path
from typing import Any, BinaryIO

import joblib
import numpy as np
from joblib.numpy_pickle import NumpyUnpickler

from jmllc.errors import StoreError
from jmllc.model.model import Model
from jmllc.problems import quoted
from jmllc.store.layout import FORMAT_VERSION, from_plain, to_plain

ARRAY_GLOBALS = {("joblib.numpy_pickle", "NumpyArrayWrapper"), ("numpy", "ndarray"), ("numpy", "dtype")}
FIRST_KEY = b"format_version"


class _ForeignObjectError(pickle.UnpicklingError):
    pass


class _ArraysOnly(NumpyUnpickler):  # type: ignore[misc]
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ARRAY_GLOBALS:
            raise _ForeignObjectError(f"{module}.{name}")
        return super().find_class(module, name)


def _normalised(value: Any) -> Any:
    """With arrays as plain C-ordered ones, mapped or not, and NumPy scalars as Python's."""
    if isinstance(value, dict):
        return {key: _normalised(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if isinstance(item, str) and type(item) is str else _normalised(item) for item in value]
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            raise _ForeignObjectError(f"an array of {value.dtype}")
        return np.ascontiguousarray(value).view(np.ndarray)
    return value.item() if isinstance(value, np.generic) else value


def content_digest(contents: dict[str, Any]) -> str:
    def summary(array: np.ndarray[Any, Any]) -> list[Any]:
        return [array.dtype.str, array.shape, hashlib.sha256(array.reshape(-1).view(np.uint8).data).hexdigest()]

    signed = {key: value for key, value in contents.items() if key != "digest"}
    return hashlib.sha256(json.dumps(signed, sort_keys=True, default=summary).encode()).hexdigest()


def write_model(model: Model, file: BinaryIO) -> None:
    contents = _normalised(to_plain(model))
    joblib.dump(contents | {"digest": content_digest(contents)}, file, protocol=4)


def _unpickled(path: Path, mapped: bool) -> Any:
    with path.open("rb") as file:
        head = file.read(64)
        file.seek(0)
        if FIRST_KEY.startswith(head[14:]) and b"\x80\x04".startswith(head[:2]):
            raise StoreError(f"{path} is truncated: it has only {len(head)} bytes. Restore it, or roll back.")
        try:
            mode = "r" if mapped else None
            return _normalised(_ArraysOnly(str(path), file, ensure_native_byte_order=False, mmap_mode=mode).load())
        except Exception as error:  # damaged pickles raise almost anything
            if isinstance(error, _ForeignObjectError):
                problem = f"is a foreign file, not a jmllc model: it holds {quoted(error)}, which was not loaded"
            elif FIRST_KEY not in head:
                problem = "is a foreign file, not a jmllc model"
            elif not _ends_whole(file):
                problem = "is truncated: it ends before the model does"
            else:
                problem = "has been altered or damaged: it cannot be unpacked"
            raise StoreError(f"{path} {problem}. Restore it, or roll back.") from None


def _ends_whole(file: BinaryIO) -> bool:
    file.seek(max(0, file.seek(0, io.SEEK_END) - 3))
    return file.read() == pickle.MEMOIZE + pickle.SETITEMS + pickle.STOP


def read_model(path: Path, version: str, mapped: bool = True) -> Model:
    """Processes share the pages of `mapped` arrays, but each array keeps a file open, which must then not shrink."""
    try:
        contents = _unpickled(path, mapped)
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(contents, dict) or not isinstance(contents.get("format_version"), int):
        raise StoreError(f"{path} is a foreign file, not a jmllc model: it has no format_version.")
    if contents["format_version"] > FORMAT_VERSION:
        raise StoreError(
            f"{path} has a newer format ({contents['format_version']}) than this jmllc reads ({FORMAT_VERSION}). "
            "Upgrade jmllc."
        )
    try:
        if contents["digest"] != content_digest(contents):
            raise ValueError("its contents do not match its digest")
        return from_plain(contents, version)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise StoreError(f"{path} has been altered or damaged: {problem}. Restore it, or roll back.") from None
