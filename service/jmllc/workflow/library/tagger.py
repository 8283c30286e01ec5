"""A model as Python users get it."""

import os
from dataclasses import fields
from typing import Self

from jmllc.errors import InputError
from jmllc.model.model import Model
from jmllc.store import versions


class Tagger(Model):
    """A model that also reads frames as the command line reads files."""

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(**{field.name: getattr(model, field.name) for field in fields(Model)})


def load(path: str | os.PathLike[str] = "model_store", version: str | None = None) -> Tagger:
    """A stored model.

    Args:
        path: A store, a version's folder or a model.joblib.
        version: Of a store, such as "v3". By default its current one.
    """
    return Tagger.of(versions.load(path, version))


def model_at(given: object) -> Model:
    """A model, or the path of one."""
    if isinstance(given, str | os.PathLike):
        return load(given)
    if not isinstance(given, Model):
        raise InputError(
            f"a model comes from `train` or `load`, and this is a {type(given).__name__}. `save` stores an estimator."
        )
    return given
