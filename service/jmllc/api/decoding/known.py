"""The option `known`. It stays as the caller's objects until its rows are scored, which takes less memory."""

from jmllc.api.decoding.instances import Instances
from jmllc.api.responses import RefusalError
from jmllc.core.targets import Targets
from jmllc.errors import suggestion
from jmllc.model.known import KnownError, check_known, known_targets
from jmllc.model.model import Model
from jmllc.problems import quoted

KNOWN_BYTES = 64  # in memory, for each label that is named


def checked_size(model: Model, instances: Instances) -> int:
    """The bytes that the option takes up, once it has been checked."""
    statements = instances.per_row["known"]
    try:
        check_known(statements, model)
    except KnownError as error:
        raise RefusalError(422, error.kind, error.problem, ["body", "known", error.row]) from None
    return KNOWN_BYTES * sum(map(len, filter(None, statements)))


def known_of(model: Model, instances: Instances) -> Targets | None:
    return known_targets(instances.per_row["known"], model) if "known" in instances.per_row else None


def check_label(model: Model, name: str, where: list[str], status: int = 422) -> None:
    if name not in model.label_names:
        problem = f"The model has no label {quoted(name)}.{suggestion(name, model.label_names)}"
        raise RefusalError(status, "unknown_label", problem, where)
