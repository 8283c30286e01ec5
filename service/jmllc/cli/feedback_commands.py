"""The subcommands of `jmllc feedback`: export, stats, retract and forget."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Typer

from jmllc.cli.console import JsonOption, notice, say, say_json, show_table, with_flags
from jmllc.commands import database_option
from jmllc.errors import InputError, listed, use
from jmllc.feedback.agreement import OUTCOMES, figures_of
from jmllc.options import Option

if TYPE_CHECKING:
    from jmllc.feedback.database import Database

app = Typer(no_args_is_help=True, help="Export, count, retract and forget the stored corrections.")

DatabaseOption = Annotated[str, database_option("The database of corrections.")]
SHOWN_LABELS, SHOWN_VERSIONS = 20, 10
TICK = timedelta(microseconds=1)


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
    """Write every correction and weak label as JSON Lines, or each row's latest checked labels as CSV."""
    from jmllc.data.files import ending, whole_file
    from jmllc.feedback.catalogue_edits import loop_catalogue
    from jmllc.feedback.storing import selected
    from jmllc.loop.download import history_lines, latest_table

    format = output_format or (ending(output.name) if output and str(output) != "-" else "jsonl")
    if format not in ("jsonl", "csv"):
        raise InputError(f"end the name of {output} with .jsonl or .csv, or give --output-format.")
    target = whole_file(output, Path(feedback), format=format)
    with _opened(feedback) as database, target as file:
        with database.snapshot() as snapshot:  # not for as long as a slow pipe takes, since writers may have to wait
            labels = snapshot.labels()
            corrections = list(snapshot.corrections()) if format == "csv" else selected(snapshot)
            catalogue = loop_catalogue(snapshot, None)
        file.writelines(latest_table(corrections, labels, catalogue) if format == "csv" else history_lines(corrections))


def _show_outcomes(header: list[str], lines: list[list[Any]]) -> None:
    """Print any lines, which have a name and then the tags confirmed and removed, with the precision that follows."""
    if lines:
        say()
        rows = [[*line, line[1] / checked if (checked := line[1] + line[2]) else None] for line in lines]
        show_table([*header, "precision"], rows, SHOWN_LABELS)


def _show_version(version: dict[str, Any]) -> None:
    rows, overruled = version["rows"], version["overruled"]
    share = f" ({overruled / rows:.1%})" if rows else ""
    say(f"\nModel {version['model_version']}: people overruled {overruled:,} of the {rows:,} rows checked{share}.")
    if version["trained_on"]:
        say(f"Left out {version['trained_on']:,} more, which it was trained on.")
    accepted = [[f"{at['precision']:.0%}", at["confirmed"], at["removed"]] for at in version["accepted"]]
    _show_outcomes(["accepted at", "confirmed", "removed"], accepted)
    _show_outcomes(["label", *OUTCOMES], [list(label.values()) for label in version["labels"]])


def _show_sources(sources: list[dict[str, Any]]) -> None:
    header = ["source", "corrections", "agreement", "rows shared", "disputed", "first", "last"]
    keys = ["corrections", "agreement", "shared_rows", "disputed_rows"]
    lines = [[one["source"], *(one[key] for key in keys), one["first"][:19], one["last"][:19]] for one in sources]
    say()
    show_table(header, lines, SHOWN_LABELS)
    say("  Agreement is the model's micro-F1 against a source. Shared rows have other sources too. Times are UTC.")


@app.command()
@with_flags
def stats(feedback: DatabaseOption, json: JsonOption = False) -> None:
    """Count the corrections, and how often they overruled each version."""
    with _opened(feedback) as database, database.snapshot() as snapshot:
        figures = figures_of(list(snapshot.checks()), snapshot.labels())
    if json:
        return say_json(figures)
    say(f"{figures['corrections']:,} corrections of {figures['rows']:,} rows.")
    if figures["new_labels"]:
        say(f"They brought the labels {listed(figures['new_labels'])}.")
    if figures["sources"]:
        _show_sources(figures["sources"])
    for version in figures["versions"][:SHOWN_VERSIONS]:
        _show_version(version)
    if len(figures["versions"]) > SHOWN_VERSIONS:
        say(f"\n--json has {len(figures['versions']) - SHOWN_VERSIONS:,} earlier versions too.")
    if figures["versions"]:
        notice("These figures are of the rows that people checked. If they send only mistakes, a model looks worse.")


def _moment(text: str, is_end: bool = False) -> datetime:
    """Parse an ISO time, in UTC by default. With `is_end`, return the last instant of the day or second it names."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            "give a time such as 2026-03-01 or 2026-03-01T14:30:00, in UTC unless it has an offset."
        ) from None
    if not moment.tzinfo:
        moment = moment.replace(tzinfo=UTC)
    if is_end and len(text) <= len("2026-03-01"):
        return moment + (timedelta(days=1) - TICK)
    if is_end and "." not in text:
        return moment + (timedelta(seconds=1) - TICK)
    return moment


@app.command()
@with_flags
def retract(
    feedback: DatabaseOption,
    source: Annotated[str | None, Option("Who sent them, as `stats` has it. '' is for those with no source.")] = None,
    since: Annotated[Any, Option("The earliest time, in UTC.", parse=_moment, metavar="TIME")] = None,
    until: Annotated[Any, Option("The latest.", parse=partial(_moment, is_end=True), metavar="TIME")] = None,
    dry_run: Annotated[bool, Option("Say what would change, and change nothing.")] = False,
    undo: Annotated[bool, Option("Bring retracted corrections back.")] = False,
) -> None:
    """Withdraw some corrections, so that earlier ones of the same rows count again."""
    from jmllc.feedback import storing

    if source is None and not since and not until and not undo:
        raise InputError("say which corrections to retract.", use(source=None), use(since=None), use(until=None))
    with _opened(feedback) as database, database.snapshot() if dry_run else database.writing() as snapshot:
        chosen = storing.selected(snapshot, source, since, until, undo)
        if not chosen:
            cause = "no retracted correction fits." if undo else "no correction fits."
            raise InputError(cause, "see `jmllc feedback stats` for the sources")
        rows = len({one.row.key for one in chosen})
        shared = storing.rows_with_others(snapshot, chosen)
        if not dry_run:
            storing.retract(snapshot, chosen, undo)
    done = "Brought back" if undo else "Retracted"
    if dry_run:
        done = "Would bring back" if undo else "Would retract"
    say(f"{done} {len(chosen):,} corrections of {rows:,} rows, from {chosen[0].time} to {chosen[-1].time}.")
    if not undo:
        say(f"{shared:,} of those rows have other corrections, which stand. The next training follows.")


@app.command()
@with_flags
def forget(
    ids: Annotated[list[str], Argument(metavar="ID...", help="A row's id or, if it has none, its key in the export.")],
    feedback: DatabaseOption,
) -> None:
    """Delete all that is stored of some rows, in the queue too."""
    from jmllc.feedback import storing

    with _opened(feedback) as database:
        with database.writing() as snapshot:
            counts = storing.forget(snapshot, ids)
        is_overwritten = database.backend.scrub()
    if not is_overwritten:
        cause = f"the rows are deleted, but their text is still in {feedback}, because another program is reading it."
        raise InputError(cause, "close that program, and run this again")
    if found := [count for count in counts.values() if any(count)]:
        corrections, queued = map(sum, zip(*found, strict=True))
        also = f", and {queued:,} in the queue" if queued else ""
        say(f"Forgot {corrections:,} corrections of {len(found):,} rows{also}.")
        say("The next training leaves them out, and deletes the versions that hold them.")
        say("Delete them from your own files, exports and backups too.")
    if absent := [name for name, count in counts.items() if not any(count)]:
        hint = "if a training file has such a row, delete it there, train again and prune the store"
        raise InputError(f"nothing is stored under the id or key {listed(absent)}.", hint)
