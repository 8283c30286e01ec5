"""A model as Python users get it."""

import dataclasses
import os
from typing import Annotated, Any, Self

from jmllc.errors import InputError
from jmllc.model.model import Model
from jmllc.old_pickles import upgraded_model
from jmllc.options import Option
from jmllc.store import versions
from jmllc.store.layout import from_plain, to_plain
from jmllc.workflow.library.keywords import PythonListener, method_takes
from jmllc.workflow.options import Prediction

Data = Annotated[Any, Option("A path, or a pandas, Polars or Arrow frame.")]


@dataclasses.dataclass(frozen=True)
class _Tag(Prediction):
    data: Data


class Tagger(Model):
    """A model that also reads frames as the command line reads files."""

    __module__ = "jmllc"  # the name that pickles hold
    __reduce__ = object.__reduce__

    def __getstate__(self) -> dict[str, Any]:
        return to_plain(self) | {"version": self.version}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(from_plain(upgraded_model(state), state["version"])))

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(**{field.name: getattr(model, field.name) for field in dataclasses.fields(Model)})

    @method_takes(_Tag)
    def tag(self, call: _Tag) -> Any:
        """Tag every row, as `jmllc predict` does.

        Returns a frame of the same kind as `data`, or of pandas for a path. It has the index of a pandas frame, and
        the columns of `predict`'s CSV, with `labels` and `accepted` as lists. With an `output`, the rows are written
        as they come, and it returns None. The keywords that describe labels are for `known`.
        """
        from jmllc.workflow import predict  # with pandas, which a program that only loads a model does not need

        if not call.output:
            return predict.predict_frame(self, call.data, call, PythonListener())
        predict.predict(self, call.data, call, PythonListener())
        return None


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
