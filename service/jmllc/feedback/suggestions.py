"""Queued rows as they are handed out, with what the model says of them."""

from typing import Any

from jmllc.feedback.queue import Queued
from jmllc.feedback.random_checks import accepted_up_to
from jmllc.feedback.rows import readable, stored_row
from jmllc.model.catalogue import Catalogue
from jmllc.model.inputs.identity import content_keys
from jmllc.model.model import Model
from jmllc.model.results import Record

UNTAGGED: Record = {"labels": [], "accepted": [], "needs_review": True}


def renamed(record: Record, catalogue: Catalogue) -> Record:
    """For edits that the model has not learned yet. The parts of a split are left out, and need a person."""
    if not catalogue.changed(record["labels"]):
        return record
    meanings = {name: catalogue.meaning(name) for name in record["labels"]}
    named = {
        field: list(dict.fromkeys(label for name in record[field] for label, sure in meanings[name].items() if sure))
        for field in ("labels", "accepted")
    }
    is_split = not all(all(meaning.values()) for meaning in meanings.values())
    return record | named | {"needs_review": record["needs_review"] or is_split}


def suggested(
    lines: list[Queued], model: Model | None, precision: float, catalogue: Catalogue
) -> tuple[list[Record], dict[int, dict[str, Any]]]:
    """Also what the queue must note of them, by place, before they are answered."""
    found = [
        {"key": line.key, "instance": line.row.instance, "row": line.cells, "random": line.drawn, **UNTAGGED}
        for line in lines
    ]
    changes: dict[int, dict[str, Any]] = {}
    if not model or not (fitting := readable(model.schema, (line.row for line in lines)))[0]:
        return found, changes
    records, rows = fitting
    decisions = model.decide(model.score(rows), model.postprocessing.usual_choice(precision))
    is_judged = model.postprocessing.promises_overall and any(line.drawn for line in lines)
    levels = accepted_up_to(decisions, model.label_names) if is_judged else [None] * len(rows)
    is_learned = model.was_trained_on(content_keys(rows, loose=True))
    for at, said, level, was_seen in zip(records, model.predictions(decisions), levels, is_learned, strict=True):
        line, own = lines[at], lines[at].row
        # The model's features may have changed since the row came, and with them the key that its answer will have.
        row = stored_row(model, records[at] | own.others | {model.schema.id_column or "": own.id})
        found[at] = renamed(found[at] | said | {"instance": row.instance}, catalogue)
        change: dict[str, Any] = {"content_key": row.content_key} if row.content_key != line.content_key else {}
        if line.drawn and level is not None and not was_seen:
            change["accepted"] = level
        if change:
            changes[line.place] = change
    return found, changes
