"""The body of POST /feedback: rows as /predict takes them, and the checked labels of each."""

import hashlib
import json
from typing import Any

from jmllc.api.decoding.instances import Instances, from_document
from jmllc.api.decoding.json_bodies import parse_json
from jmllc.api.options import FEEDBACK_OPTIONS
from jmllc.api.responses import RefusalError
from jmllc.feedback.corrections import CheckedLabels, RequestKey, new_label
from jmllc.feedback.rows import stored_row
from jmllc.model.inputs.identity import digest
from jmllc.model.inputs.layout import Expecting
from jmllc.model.inputs.schema import MOST_LABELS

CELL_BYTES = 100  # that Python takes for an entry of a dict


class _Names:
    """The model's own labels pass as they are. Others are checked, and counted before they can fill the memory."""

    def __init__(self, model: Expecting) -> None:
        self.catalogue = model.reading.catalogue
        self.spellings, self.all = {name: name for name in model.label_names}, set(model.label_names)

    def of(self, text: str, where: list[str | int]) -> str:
        if text not in self.spellings:
            try:
                self.spellings[text] = new_label(text)
            except ValueError as error:
                raise RefusalError(422, "invalid_label", f"row {where[-1]}: {error}", where) from None
            self.all.add(self.spellings[text])
            if len(self.all) > MOST_LABELS:
                raise RefusalError(422, "too_many_labels", f"A model may have at most {MOST_LABELS:,} labels.", where)
        return self.spellings[text]


def _checked_labels(entry: list[str] | dict[str, bool], names: _Names, where: list[str | int]) -> CheckedLabels:
    known: dict[str, bool] = {}
    for text, true in entry.items() if isinstance(entry, dict) else ((text, True) for text in entry):
        # A client that still sends an old name is not overruling the model.
        now = names.catalogue.current(text) if true else ()
        if known.setdefault(names.of(now[0] if len(now) == 1 else text, where), true) != true:
            raise RefusalError(422, "invalid_label", f"row {where[-1]}: one label is both true and false", where)
    return CheckedLabels(dict(sorted(known.items())), whole=isinstance(entry, list))


def stored_key_of(idempotency_key: bytes) -> str:
    return digest(idempotency_key.hex())


def _request_key(given: bytes, body: bytes, document: dict[str, Any]) -> RequestKey:
    payload = hashlib.sha256(given)
    for name, value in sorted(document.items()):
        for item in value if isinstance(value, list) else [value] * (value is not None):
            is_set = name == "labels" and isinstance(item, list)
            payload.update(json.dumps([name, sorted(map(str, item)) if is_set else item], sort_keys=True).encode())
    return RequestKey(
        stored_key_of(given), payload.hexdigest()[:32], digest([given.hex(), hashlib.sha256(body).hexdigest()])
    )


def corrected_instances(body: bytes, model: Expecting, most_rows: int, idempotency_key: bytes | None) -> Instances:
    """`per_row` has each one's stored "row" and its "checked"."""
    document = parse_json(body)
    request = _request_key(idempotency_key, body, document) if idempotency_key and isinstance(document, dict) else None
    records = document.get("instances") if isinstance(document, dict) else None
    instances = from_document(document, len(body), model, most_rows, FEEDBACK_OPTIONS)
    if len(instances.per_row) != 1:
        problem = "Send either labels, which settles every label of a row, or known, which settles those that it names."
        raise RefusalError(422, "invalid_option", problem, ["body", "labels"])
    [(field, entries)], names = instances.per_row.items(), _Names(model)
    instances.options["request"] = request
    instances.per_row = {
        "checked": [_checked_labels(entry, names, ["body", field, at]) for at, entry in enumerate(entries)],
        "row": [stored_row(model, record) for record in records or ()],
    }
    return instances


def size_in_memory(instances: Instances) -> int:
    """Of what `corrected_instances` adds."""
    rows, checks = instances.per_row["row"], instances.per_row["checked"]
    return CELL_BYTES * (sum(10 + len(row.features) for row in rows) + sum(len(one.known) for one in checks))
