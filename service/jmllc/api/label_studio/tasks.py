"""Label Studio's tasks as rows, and its annotations as corrections."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from jmllc.api.decoding.instances import Instances, from_document
from jmllc.api.decoding.picked import typed_cell
from jmllc.api.label_studio.controls import Control
from jmllc.api.responses import RefusalError, too_many_rows
from jmllc.model.inputs.identity import digest
from jmllc.model.inputs.layout import Expecting
from jmllc.model.inputs.paths import flattened
from jmllc.model.inputs.schema import matched_columns

SOURCE = "label-studio"


def objects_at(document: dict[str, Any], name: str, most: int) -> list[dict[str, Any]]:
    """A webhook has one or a list, under the same name."""
    found = document.get(name)
    if not isinstance(found := [found] if isinstance(found, dict) else found, list) or not all(
        isinstance(one, dict) for one in found
    ):
        problem = f"The body has no {name}. A webhook must be set to send its payload."
        raise RefusalError(422, "missing_path", problem, ["body", name])
    if len(found) > most:
        raise too_many_rows(most)
    return found


def row_of(task: dict[str, Any], model: Expecting | None, controls: list[Control]) -> dict[str, Any]:
    """Only the columns that the model reads. The task's own id is not a row's, since every project counts from 1."""
    data, shown = task["data"] if isinstance(task.get("data"), dict) else {}, controls[0].shown
    text, data = shown.text(data), shown.columns(data)
    if model is None:
        return data if text is None else {shown.field or "text": text}
    schema, reading = model.schema, model.reading
    named = flattened(data, schema.paths)
    others = filter(None, [schema.id_column, reading.group_column, reading.time_column])
    columns = matched_columns([*schema.names, *others], named)
    row = {name: typed_cell(schema, name, named[column]) for name, column in columns.items()}
    if text is not None and len(schema.features) == 1 and schema.textual:  # whatever the project calls it
        row.setdefault(schema.names[0], text)
    return row


def readable_tasks(rows: list[dict[str, Any]], size: int, model: Expecting) -> tuple[list[int], Instances]:
    """The places of those that the model can score, and their rows. It raises if there are none."""

    def read(some: list[dict[str, Any]]) -> Instances:
        return from_document({"instances": some}, size, model, len(rows), {})

    def is_readable(row: dict[str, Any]) -> bool:
        with suppress(RefusalError):
            return bool(read([row]))
        return False

    with suppress(RefusalError):
        return list(range(len(rows))), read(rows)
    places = [at for at, row in enumerate(rows) if is_readable(row)]
    return places, read([rows[at] for at in places] or rows)


@dataclass(frozen=True)
class Annotation:
    fields: dict[str, Any]
    project: dict[str, Any]

    @property
    def key(self) -> str:
        """The time tells apart the first projects of two installations."""
        if self.fields.get("id") is None:
            raise RefusalError(422, "invalid_annotation", "An annotation needs its id.")
        return digest([SOURCE, *map(str, [self.project.get("id"), self.project.get("created_at"), self.fields["id"]])])

    @property
    def source(self) -> str:
        person = self.fields.get("completed_by")
        person = person.get("id") if isinstance(person, dict) else person
        return f"{SOURCE}:{person}" if isinstance(person, int) else SOURCE

    def task_among(self, tasks: list[dict[str, Any]]) -> dict[str, Any]:
        for task in tasks:
            if len(tasks) == 1 or task.get("id") == self.fields.get("task"):
                return task
        raise RefusalError(422, "missing_path", "The body lacks an annotation's task.", ["body", "task"])

    def as_feedback(
        self, row: dict[str, Any], model: Expecting | None, controls: list[Control], labels: set[str]
    ) -> bytes:
        """The body that /feedback would be sent. It says nothing of the labels that the person could not choose.

        An option that is not chosen is denied only if it is among the `labels` that the loop has already.
        """
        if not isinstance(results := self.fields.get("result"), list):
            raise RefusalError(422, "invalid_annotation", "An annotation needs its result, which is a list.")
        truths: dict[str, bool | None] = {}
        for control in controls:
            truths |= {name: true for name, true in control.checked(results).items() if not truths.get(name)}
        chosen = [name for name, true in truths.items() if true]
        if model:  # a parent that its child implies is true, whether or not it was ticked
            truths |= {name: True for label in chosen for name in _ancestors(model, label)}
        known = {name: true for name, true in truths.items() if true or (true is not None and name in labels)}
        is_whole = known.keys() >= labels
        checked = {"labels": [[name for name in known if known[name]]]} if is_whole else {"known": [known]}
        try:
            return orjson.dumps({"instances": [row], **checked})
        except orjson.JSONEncodeError:
            raise RefusalError(422, "value_type", "The task's data are nested too deeply.") from None


def _ancestors(model: Expecting, label: str) -> list[str]:
    """As far as each has only one parent."""
    line, parents = [label], model.reading.catalogue.parents
    while len(above := parents.get(line[-1], [])) == 1 and above[0] not in line:
        line += above
    return line[1:]
