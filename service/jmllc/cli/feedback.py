"""jmllc feedback"""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Typer

from jmllc.cli.console import notice, say, say_json, table, warn
from jmllc.cli.flags import JsonOption, with_flags
from jmllc.errors import InputError, listed
from jmllc.feedback.export import history_lines, latest_table
from jmllc.feedback.overruling import OUTCOMES, overruling
from jmllc.options import Option
from jmllc.workflow.options import database_option

if TYPE_CHECKING:
    from jmllc.feedback.database import Database

app = Typer(no_args_is_help=True, help="Export, count and forget the stored corrections.")

DatabaseOption = Annotated[str, database_option("The database of corrections.")]
SHOWN_LABELS = 20


def _opened(address: str) -> "closing[Database]":
    from jmllc.feedback.database import Database

    return closing(Database(address))


@app.command()
@with_flags
def export(
    feedback: DatabaseOption,
    output: Annotated[Path | None, Option("Where to write; stdout by default.", short="-o")] = None,
    output_format: Annotated[
        Literal["jsonl", "csv"] | None, Option("By default the output's ending, or JSON Lines.")
    ] = None,
) -> None:
    """Write every correction as JSON Lines, or each row's latest labels as CSV."""
    from jmllc.data.files.source import ending
    from jmllc.workflow.outputs import whole_file

    format = output_format or (ending(output.name) if output and str(output) != "-" else "jsonl")
    if format not in ("jsonl", "csv"):
        raise InputError(f"end the name of {output} with .jsonl or .csv, or give --output-format.")
    target = whole_file(output, Path(feedback), format=format)
    with _opened(feedback) as database, target as file, database.snapshot() as snapshot:
        labels, corrections = snapshot.labels(), snapshot.corrections()
        file.writelines(latest_table(corrections, labels) if format == "csv" else history_lines(corrections))


def _live_precision(counts: dict[str, Any]) -> float | None:
    checked = counts["confirmed"] + counts["removed"]
    return counts["confirmed"] / checked if checked else None


def _show_version(version: dict[str, Any]) -> None:
    rows, overruled, labels = version["rows"], version["overruled"], version["labels"]
    share = f" ({overruled / rows:.1%})" if rows else ""
    say(f"\nModel {version['model_version']}: people overruled {overruled:,} of the {rows:,} rows checked{share}.")
    if version["trained_on"]:
        say(f"Left out {version['trained_on']:,} more, which it was trained on.")
    if version["accepted"]:
        lines = [
            [f"{at['precision']:.0%}", at["confirmed"], at["removed"], _live_precision(at)]
            for at in version["accepted"]
        ]
        say("\n" + table(["accepted at", "confirmed", "removed", "precision"], lines))
    if labels:
        lines = [[*label.values(), _live_precision(label)] for label in labels[:SHOWN_LABELS]]
        say("\n" + table(["label", *OUTCOMES, "precision"], lines))
    if len(labels) > SHOWN_LABELS:
        say(f"  and {len(labels) - SHOWN_LABELS:,} labels that were overruled no more often. --json has them all.")


@app.command()
@with_flags
def stats(feedback: DatabaseOption, json: JsonOption = False) -> None:
    """Count the corrections, and how often they overruled each version."""
    with _opened(feedback) as database, database.snapshot() as snapshot:
        figures = overruling(snapshot.checks(), snapshot.labels())
    if json:
        return say_json(figures)
    say(f"{figures['corrections']:,} corrections of {figures['rows']:,} rows.")
    if figures["new_labels"]:
        say(f"They brought the labels {listed(figures['new_labels'])}.")
    for version in figures["versions"]:
        _show_version(version)
    if figures["versions"]:
        notice("These figures are of the rows that people checked. If they send only mistakes, a model looks worse.")


@app.command()
@with_flags
def forget(
    ids: Annotated[list[str], Argument(metavar="ID...", help="A row's id or, if it has none, its key in the export.")],
    feedback: DatabaseOption,
) -> None:
    """Delete all that is stored of some rows."""
    with _opened(feedback) as database:
        counts = database.forget(ids)
    if found := [count for count in counts.values() if count]:
        say(f"Forgot {sum(found):,} corrections of {len(found):,} rows.")
        warn(
            "A model that was trained on a forgotten row still holds it. Train again, then delete the older versions "
            "(`jmllc models prune` spares the one that a rollback would restore). Exports and backups hold it too."
        )
    if absent := [name for name, count in counts.items() if not count]:
        raise InputError(f"no correction has the id or key {listed(absent)}.")
