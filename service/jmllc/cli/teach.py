"""jmllc teach: the service and the trainer together, on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit

from jmllc.api.settings import Port, QueueLimit, Settings
from jmllc.cli.console import Printing, notice, say
from jmllc.cli.models import is_promoted_on_request
from jmllc.cli.serve import with_keys
from jmllc.cli.signals import exiting_on_sigterm
from jmllc.cli.train import DECLINED, ShowingColumns
from jmllc.errors import InputError, StoreError
from jmllc.options import Option
from jmllc.problems import FLAGS
from jmllc.store.job import TAUGHT_DATABASE, read_database
from jmllc.store.options import DEFAULT_STORE, StoreOption
from jmllc.store.versions import Store
from jmllc.workflow.options import Pace, Training

BAD_INPUT = 2
PATIENCE_SECONDS = 3
LARGEST_FILE = 2**27


def _learn(data: list[Path], options: Training, store: Path, parent: Connection) -> None:
    """In a process of its own, which ends with its parent even if that is killed."""
    from jmllc.workflow.loop.trainer import Trainer

    def end_with_parent() -> None:
        wait([parent])
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        with exiting_on_sigterm():
            Trainer(data, options, store, Pace(), Printing()).run(lambda status: parent.send(status.declined_version))
    except InputError as error:
        notice(f"error: {FLAGS.sentence(error.problem)}")
        sys.exit(BAD_INPUT)


@contextmanager
def _trainer(data: list[Path], options: Training, store: Path) -> Iterator[str | None]:
    """Run the trainer, again if it is killed. After its first round, yield the version that it declined, if any."""
    context, ended, processes = multiprocessing.get_context("spawn"), threading.Event(), list[Any]()
    own, theirs = context.Pipe()

    def start(options: Training) -> None:
        processes[:] = [context.Process(target=_learn, args=(data, options, store, theirs))]
        processes[0].start()

    def keep_alive() -> None:
        while not ended.wait(1):
            if processes[0].exitcode not in (None, BAD_INPUT):
                start(Training.of(options.values() | {"force": False, "fresh": False}))

    start(options)
    try:
        if own not in wait([own, processes[0].sentinel]):
            raise Exit(BAD_INPUT)
        threading.Thread(target=keep_alive, daemon=True).start()
        yield own.recv()
    finally:
        ended.set()
        own.close()
        processes[0].join(PATIENCE_SECONDS)
        processes[0].kill()


def _can_be_served(store: Store) -> bool:
    with suppress(StoreError):
        return not store.current() or bool(store.load())
    return False


def teach(
    file: Annotated[Path | None, Argument(help="Rows to tag. Tags that some have already count.")] = None,
    *,
    options: Training,
    store: StoreOption = DEFAULT_STORE,
    port: Port = Settings.port,
    queue_limit: QueueLimit = Settings.queue_limit,
    data: Annotated[
        list[Path] | None, Option("A file of tagged rows to learn from too. By default the store's.")
    ] = None,
    no_browser: Annotated[bool, Option("Do not open the page.")] = False,
) -> None:
    """Tag rows with a model that learns as you go: `serve` and `learn`, until Ctrl-C.

    The work is kept in feedback.db in the store, unless it has another database. Run it again to go on.
    """
    from jmllc.api.runtime import server
    from jmllc.api.runtime.listener import bound_listener
    from jmllc.workflow.loop.start import open_loop

    address = options.feedback or (not options.fresh and read_database(store).address) or str(store / TAUGHT_DATABASE)
    options = Training.of(options.values() | {"feedback": address})
    settings = Settings(
        store,
        port=port,
        feedback=address,
        queue_limit=queue_limit,
        max_rows=queue_limit,  # the page sends a whole file at once
        max_body_bytes=LARGEST_FILE,
        drain_seconds=0,
        may_lack_model=True,
    )
    settings = with_keys(settings)
    with closing(bound_listener(settings)):  # a port that is taken should not cost a first round
        open_loop(file, options, store, queue_limit, ShowingColumns(json=False))

    def announce(url: str) -> None:
        say(f"\nOpen {url}/#review to tag. Ctrl-C stops, and nothing is lost.\n")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[f"{url}/#review"], daemon=True).start()

    try:
        with _trainer(data or [], options, store) as declined:
            if declined and not is_promoted_on_request(store, declined) and not _can_be_served(Store(store)):
                notice(f"Give --force, or run `jmllc models promote {declined}` or `jmllc models rollback`.")
                raise Exit(DECLINED)
            server.serve(settings, announce)
    except KeyboardInterrupt:
        pass
