"""Two models on rows that nobody has tagged: where they differ, by label and as a sheet to check."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import compress
from pathlib import Path
from typing import Any

from jmllc.commands import Comparison, Listener
from jmllc.core.arrays import slices
from jmllc.data.columns import label_file
from jmllc.data.files import Source, check_sheet_is_new, name_of
from jmllc.data.kept_columns import KeptInput
from jmllc.data.labelled import columns_to_fill_in
from jmllc.data.later_data import ModelInput, own_label_columns
from jmllc.data.read_options import SUGGESTED, ReadOptions, is_suggestion
from jmllc.data.values import spelt
from jmllc.errors import InputError
from jmllc.feedback.stored_rows import readable
from jmllc.judge.evaluate import csv_line, report_file
from jmllc.model.decisions import Choice
from jmllc.model.predictor import Model
from jmllc.model.results import LABEL_JOINER
from jmllc.model.schema import Rows

COMPARED_AT_A_TIME = 500


_Part = tuple[Sequence[Sequence[Any]], Rows, Rows]  # some rows' own cells, and the rows as each model reads them


def is_untagged(models: Iterable[Model], data: Source, options: Comparison) -> bool:
    """Return whether a file has no label columns for any of these models."""

    def has_tags(model: Model) -> bool:
        table = ModelInput.at(model, data, ReadOptions.of(options).dialect).tables[0]
        return bool(own_label_columns(model, table) or label_file(table, model.reading.options.get("labels")))

    return not options.labels and not any(map(has_tags, models))


def _disagreement(
    old: Model, new: Model, data: Source, header: list[str], parts: Iterable[_Part], options: Comparison
) -> dict[str, Any]:
    check_sheet_is_new(options.changes, options.overwrite)
    choice = options.part(Choice)
    blanks = columns_to_fill_in(new)
    counts = {side: Counter[str]() for side in ("both", "only_old", "only_new")}
    rows = changed = 0

    def tags(model: Model, some: Rows) -> list[list[str]]:
        """Return each row's labels under the new model's names, since renaming is no disagreement."""
        model.check(choice)
        return [new.catalogue.applied(names) for names in model.labels(model.decide(model.score(some), choice))]

    with report_file(options.changes, "changes", data) as file:
        if file:
            file.write(csv_line([*header, SUGGESTED, *blanks]))
        for lines, as_old, as_new in parts:
            for cells, before, after in zip(lines, tags(old, as_old), tags(new, as_new), strict=True):
                then, now = set(before), set(after)
                for counter, names in zip(counts.values(), (then & now, then - now, now - then), strict=True):
                    counter.update(names)
                rows += 1
                changed += then != now
                if file and then != now:
                    both = f"old: {LABEL_JOINER.join(before)} | new: {LABEL_JOINER.join(after)}"
                    texts = [cell if cell is None or isinstance(cell, str) else spelt(cell) for cell in cells]
                    file.write(csv_line([*texts, both, *[None] * len(blanks)]))
        if not rows:
            raise InputError(f"{name_of(data)} has no row that both models can read.")
    disputed = sorted((counts["only_old"] + counts["only_new"]).items(), key=lambda pair: (-pair[1], pair[0]))
    labels = [{"label": name, **{side: counter[name] for side, counter in counts.items()}} for name, _ in disputed]
    return {
        "old_version": old.version,
        "new_version": new.version,
        "rows": rows,
        "disagreement": {"rows": changed, "labels": labels},
        "data": name_of(data),
    }


def on_file(old: Model, new: Model, data: Source, options: Comparison, listener: Listener) -> dict[str, Any]:
    """Report where two models disagree on the rows of an untagged file."""
    source = ModelInput.at(new, data, ReadOptions.of(options).dialect)
    as_old = KeptInput(ModelInput.of(old, source.tables))
    as_new = KeptInput.keeping_all(source, but=source.tables[0].added)

    def parts() -> Iterator[_Part]:
        for before, after in zip(as_old, as_new, strict=True):
            cells = list(compress(after.kept, after.filled))
            for part in slices(len(cells), COMPARED_AT_A_TIME):
                yield cells[part], before.rows[part], after.rows[part]

    found = _disagreement(old, new, data, [text for _, text in as_new.headers], parts(), options)
    listener.tell(source.notes)
    return found


def on_queue(old: Model, new: Model, address: str, options: Comparison) -> dict[str, Any]:
    """Report where two models disagree on the queued rows that nobody has checked or skipped."""
    from jmllc.feedback import queue
    from jmllc.feedback.database import Database

    def parts() -> Iterator[_Part]:
        after = 0
        while True:
            with database.snapshot() as snapshot:
                lines = queue.page(snapshot, after, COMPARED_AT_A_TIME, "waiting") if snapshot.note("sheet") else []
            if not lines:
                return
            after = lines[-1].place
            for model in (old, new):
                lines = [lines[at] for at in readable(model.schema, (line.row for line in lines))[0]]
            if lines:
                as_old, as_new = (readable(model.schema, (line.row for line in lines))[1] for model in (old, new))
                yield [[line.cells.get(name) for name in headers] for line in lines], as_old, as_new

    with closing(Database(address)) as database:
        with database.snapshot() as snapshot:
            replaced = columns_to_fill_in(new)
            every = queue.sheet_of(snapshot).headers
            headers = {name: text for name, text in every.items() if name not in replaced and not is_suggestion(name)}
        return _disagreement(old, new, Path("the queue"), list(headers.values()), parts(), options)
