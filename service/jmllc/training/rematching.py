"""Find the row that a correction is about, in an export whose ids or columns have changed since it was made."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from jmllc.data.dataset import Batch, Dataset
from jmllc.data.tools import may_number_tasks
from jmllc.errors import WarningNote, listed
from jmllc.feedback.corrections import Correction
from jmllc.feedback.stored_rows import stored_rows
from jmllc.model.schema import Rows, content_keys, digest, id_key, matched_columns

FEWEST_RENUMBERED = 3  # rows

Cells = dict[str, Any]


def _rows_named(dataset: Dataset, wanted: set[str], parts: set[tuple[str, ...]]) -> dict[str, dict[str, Cells]]:
    """Return the distinct rows that go by each `wanted` name: an id, or a digest of one of these `parts` of a row."""
    found = defaultdict[str, dict[str, Cells]](dict)
    for batch in dataset.batches():
        for row in stored_rows(dataset, batch.rows, batch.ids, {}):
            digests = (digest({name: row.features[name] for name in part}) for part in parts)
            for name in wanted.intersection([id_key(row.id), *digests]):
                found[name][row.content_key] = row.features
    return found


def with_gained_cells(dataset: Dataset, corrections: list[Correction]) -> list[Correction]:
    """Return the corrections, each with its row's cells for any features that the data have gained since.

    The row is found by its id, or else by the cells that both have. Without a text, an id needs those cells too.
    """
    schema = dataset.schema
    headers = {tuple(one.row.features) for one in corrections if not schema.sparse}
    shared = {header: matched_columns(schema.names, header) for header in headers}
    lacking = {
        at: {name: one.row.features[own] for name, own in columns.items()}
        for at, one in enumerate(corrections)
        if 0 < len(columns := shared.get(tuple(one.row.features), {})) < len(schema.names)
    }
    if not lacking:
        return corrections
    has_ids = dataset.sample.ids is not None
    names = {at: (has_ids and id_key(corrections[at].row.id)) or digest(cells) for at, cells in lacking.items()}
    found = _rows_named(dataset, set(names.values()), set(map(tuple, lacking.values())))
    corrections = list(corrections)
    for at, cells in lacking.items():
        if len(rows := found[names[at]]) == 1:
            [features] = rows.values()
            if schema.has_text_among(cells) or features | cells == features:
                corrections[at] = replace(corrections[at], row=replace(corrections[at].row, features=features | cells))
    return corrections


def with_own_ids(dataset: Dataset, corrections: list[Correction], rows: Rows) -> Iterator[Correction]:
    """Yield the corrections, whose typed `rows` are given, each under the id that its row has in the data.

    That is another id where only leading zeros tell the two apart, or where its own names a different row, as after an
    export is numbered anew. Label Studio may have a task's number on either side. The cells must always be the same.
    """
    own = [(id_key(one.row.id), key) for one, key in zip(corrections, content_keys(rows).tolist(), strict=True)]
    contents = {given: set[int]() for given, _ in own if given}
    ids = {key: set[str]() for _, key in own}
    for batch in dataset.batches() if contents and dataset.sample.ids is not None else ():
        for given, key in zip(batch.id_keys, content_keys(batch.rows).tolist(), strict=True):
            contents.get(given, set()).add(key)
            ids.get(key, set()).add(given)
    numbers_tasks = (dataset.schema.id_column or "").lower() == "id" and may_number_tasks(dataset.schema.passed_over)
    for one, (given, key) in zip(corrections, own, strict=True):
        named, twins, id = contents.get(given, set()), ids[key], one.row.id
        # Label Studio's own corrections have the row's own id, and edit no cell.
        from_label_studio = (one.checked.source or "").startswith("label-studio")
        if numbers_tasks and named != {key} and (named if from_label_studio else given.isdigit() and twins):
            id = None
        elif named and key not in named and len(twins) == 1:
            id = min(twins) or None
        elif given.isdigit() and not named:
            id = max((twin for twin in twins if twin.lstrip("0") == given.lstrip("0") and twin), default=id)
        yield one if id == one.row.id else replace(one, row=replace(one.row, id=id))


def twin_warnings(data: Batch, added: Batch) -> list[WarningNote]:
    """Warn of corrections that were `added` as new rows, and may be rows of the `data` under other ids."""
    if not len(added) or added.ids is None:
        return []
    numbers = {given.lstrip("0") for given in data.id_keys if given.isdigit()}
    twins = [given for given in added.id_keys if given.isdigit() and given.lstrip("0") in numbers]
    sign = "those ids with other leading zeros, but with other cells too"
    if not twins:
        copies = Counter(content_keys(data.rows).tolist())
        twins = [given for given, key in zip(added.id_keys, content_keys(added.rows), strict=True) if copies[key] == 1]
        twins = twins if len(twins) >= max(FEWEST_RENUMBERED, len(added) / 2) else []
        sign = "the same cells under other ids"
    cause = f"The corrections of {listed(twins, 3)} were added as new rows. The data have {sign}."
    return [WarningNote(cause, "if they are the same rows, forget those ids and send the data's")] if twins else []
