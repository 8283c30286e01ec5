"""jmllc models"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Typer, confirm

from jmllc.cli.console import notice, say, say_json, table, warn
from jmllc.cli.flags import JsonOption, with_flags
from jmllc.cli.reports import show_card, show_columns
from jmllc.options import Option
from jmllc.store.options import DEFAULT_STORE, StoreOption, VersionOption
from jmllc.store.versions import Store

app = Typer(no_args_is_help=True, help="List, show, promote, roll back and prune the stored versions.")


def _change(store: Store, change: Callable[[], str]) -> None:
    from jmllc.workflow.gate import change_current

    version, warnings = change_current(store, change)
    for warning in warnings:
        warn(warning)
    say(f"{version} is now the current model.")


def is_promoted_on_request(store: Path, version: str) -> bool:
    """Ask the person at the terminal, if there is one, whether to promote a declined version all the same."""
    is_attended = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    if not is_attended or not confirm(f"Make {version} the current model all the same?", err=True):
        return False
    from jmllc.workflow.gate import change_current

    versions = Store(store)
    change_current(versions, lambda: versions.promote(version))
    notice(f"{version} is now the current model.")
    return True


@app.command("list")
@with_flags
def list_versions(json: JsonOption = False, store: StoreOption = DEFAULT_STORE) -> None:
    """List the versions. A star marks the current one."""
    versions = Store(store)
    cards, current = {name: versions.card(name) for name in versions.versions()}, versions.current()
    if json:
        return say_json(
            {"current": current, "versions": [card or {"model_version": name} for name, card in cards.items()]}
        )
    if not cards:
        return say(f"{store} has no models. Train one with `jmllc train DATA`.")
    rows: list[list[Any]] = []
    for name, card in cards.items():
        about: list[Any] = ["its card cannot be read", *[None] * 6]
        if card:
            figures = (part and part["micro_f1"] for part in (card["estimate"]["measures"], card["test"]))
            about = [
                card["created"],
                card["data"]["name"],
                card["data"]["rows"],
                card["data"]["labels"],
                card["settings"]["preset"],
                *figures,
            ]
        rows.append(["*" if name == current else "", name, *about])
    say(
        table(
            ["", "version", "created", "data", "rows", "labels", "preset", "held-out micro-F1", "test micro-F1"], rows
        )
    )


@app.command()
@with_flags
def show(
    version: Annotated[str | None, Argument(help="By default the current one.")] = None,
    json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
    model: VersionOption = None,
) -> None:
    """Print a version's card."""
    loaded = Store(store).load(version or model)
    if json:
        return say_json({"model_version": loaded.version, **loaded.card})
    show_columns(loaded.schema)
    say()
    show_card(loaded.version, loaded.card)
    for warning in loaded.card["warnings"]:
        warn(warning)


@app.command()
@with_flags
def promote(version: str, store: StoreOption = DEFAULT_STORE) -> None:
    """Make a version the current one. A running service follows."""
    versions = Store(store)
    name = versions.resolve(version)
    _change(versions, lambda: versions.promote(name, by_hand=True))


@app.command()
@with_flags
def rollback(store: StoreOption = DEFAULT_STORE) -> None:
    """Undo the latest promotion."""
    versions = Store(store)
    _change(versions, versions.rollback)


@app.command()
@with_flags
def prune(
    keep: Annotated[int, Option("How many of the newest versions to keep.", least=0)],
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Delete old versions, but never the current one or the one that a rollback would restore."""
    removed = Store(store).prune(keep)
    say(f"Removed {', '.join(removed)}." if removed else "Nothing to remove.")
