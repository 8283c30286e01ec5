"""The commands that keep running: serve, demo, learn and teach."""

import gc
import json
import multiprocessing
import os
import shlex
import signal
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from jmllc.cli.console import Printing, exiting_on_sigterm, notice, say
from jmllc.cli.model_commands import DECLINED, ShowingColumns, is_promoted_on_request, train
from jmllc.commands import DEFAULT_STORE, Listener, Pace, StoreOption, StoresOption, Training
from jmllc.errors import FLAGS, InputError, StoreError, use
from jmllc.options import Option
from jmllc.server.settings import Host, Port, QueueLimit, Settings, keys_of
from jmllc.store.versions import TAUGHT_DATABASE, Store, read_database

DEMO_ROWS = 200

BAD_INPUT = 2
PATIENCE_SECONDS = 3
RESTART_SECONDS = 30  # after an error that the trainer has reported
LARGEST_FILE = 2**27


# jmllc serve, and jmllc demo


def with_keys(settings: Settings) -> Settings:
    """Return the settings with the API keys and feedback keys that the environment and the key files give."""
    api_keys = keys_of("JMLLC_API_KEYS", settings.api_keys_file)
    feedback_keys = keys_of("JMLLC_FEEDBACK_KEYS", settings.feedback_keys_file)
    return replace(settings, api_keys=api_keys, feedback_keys=feedback_keys)


def serve(settings: Settings) -> None:
    """Serve the current model over HTTP, and follow it when it changes. JMLLC_API_KEYS sets comma-separated keys."""
    settings = with_keys(settings)
    gc.disable()  # Imports make much that lasts and no garbage, and collecting takes a fifth of their time.
    from jmllc.server import process

    gc.freeze()
    gc.enable()
    process.serve(settings)


def _queue_sample(store: Path, feedback: str, folder: Path) -> None:
    """Queue some untagged rows of the bundled sample, if the store's model was trained on that sample."""
    from jmllc.data import sample
    from jmllc.loop.trainer import open_loop

    if Store(store).load().card["data"]["name"] == sample.NAME:
        file = sample.write_sample(folder, DEMO_ROWS, seed=1, is_tagged=False)
        open_loop(file, Training(feedback=feedback), store, Settings.queue_limit, DEMO_ROWS, Listener())


def demo(
    host: Host = Settings.host,
    port: Port = Settings.port,
    store: Annotated[Path | None, Option("Keep the model here; by default in a temporary folder.")] = None,
) -> None:
    """Train on a bundled synthetic sample of pump readings, and serve it with feedback on and rows in its queue."""
    from jmllc.server.access import is_loopback

    takes_feedback = "JMLLC_FEEDBACK_KEYS" in os.environ or (is_loopback(host) and "JMLLC_API_KEYS" not in os.environ)
    with tempfile.TemporaryDirectory(prefix="jmllc-demo-") as folder:
        store = store or Path(folder)
        if not Store(store).current():
            train(options=Training(), store=store, or_sample=True)
        body = json.dumps({"instances": [Store(store).load().schema.example()], "min_labels": 1})
        address = f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}"
        say(f"\nOpen {address}/ or try:\n\n  curl {address}/predict -d {shlex.quote(body)}\n")
        if not takes_feedback:
            say("Feedback is off, since it would need JMLLC_FEEDBACK_KEYS here.\n")
        feedback = read_database(store).address or str(store / TAUGHT_DATABASE) if takes_feedback else None
        if feedback:
            _queue_sample(store, feedback, Path(folder))
        serve(Settings(store, host=host, port=port, feedback=feedback))


# jmllc learn


def learn(
    data: Annotated[
        list[Path] | None, Argument(help="Files of tagged rows. By default the store's, if it has any.")
    ] = None,
    *,
    options: Training,
    pace: Pace,
    store: StoreOption = DEFAULT_STORE,
    stores: StoresOption = None,
) -> None:
    """Keep the store trained on the corrections in --feedback, and the queue in order.

    It takes and inherits options as `train` does, and stays running.
    With --once, it exits with 3 if it declines the model.
    With --stores it keeps them all, and {model} in the path of a file stands for each one's name.
    """
    from jmllc.loop.several_stores import Trainers
    from jmllc.loop.trainer import Status, Trainer

    overruled = False

    def offer_promotion(status: Status) -> None:
        nonlocal overruled
        overruled = bool(status.declined_version and is_promoted_on_request(store, status.declined_version))

    with exiting_on_sigterm():
        if stores:
            outcome = Trainers(data or [], options, stores, pace, Printing()).run()
        else:
            outcome = Trainer(data or [], options, store, pace, Printing()).run(offer_promotion)
    if outcome == "declined" and not overruled:
        raise Exit(DECLINED)


# jmllc teach: the service and the trainer together, on this machine.


def _learn(data: list[Path], options: Training, store: Path, parent: Connection) -> None:
    """Run the trainer in a child process, which ends with its parent even if the parent is killed."""
    from jmllc.loop.trainer import Trainer

    def end_with_parent() -> None:
        wait([parent])
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        with exiting_on_sigterm(), suppress(BrokenPipeError):  # The parent may end just before the first round does.
            Trainer(data, options, store, Pace(), Printing()).run(lambda status: parent.send(status.declined_version))
    except InputError as error:
        notice(f"error: {FLAGS.sentence(error.problem)}")
        sys.exit(BAD_INPUT)


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Block SIGINT within a `with` block. A child inherits that, and so is not interrupted while it imports."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # The first child would start it, and that unblocks the signal.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


@contextmanager
def _trainer(data: list[Path], options: Training, store: Path) -> Iterator[str | None]:
    """Run the trainer, and restart it if it ends. After its first round, yield any version that it declined."""
    context = multiprocessing.get_context("spawn")
    ended = threading.Event()
    own, theirs = context.Pipe()

    def start(options: Training) -> BaseProcess:
        child = context.Process(target=_learn, args=(data, options, store, theirs))
        with _ctrl_c_held_back():
            child.start()
        return child

    process = start(options)

    def keep_alive() -> None:
        nonlocal process
        while not ended.wait(1):
            code = process.exitcode
            if code is not None and not ended.wait(RESTART_SECONDS if code == BAD_INPUT else 0):
                process = start(Training.of(options.values() | {"force": False, "fresh": False}))

    try:
        if own not in wait([own, process.sentinel]):
            process.join()
            if process.exitcode == BAD_INPUT:  # It has said why.
                raise Exit(BAD_INPUT)
            cause = f"the trainer was stopped in its first round, with exit code {process.exitcode}."
            raise InputError(cause, "run this again", use("if memory ran out", memory_limit=None))
        threading.Thread(target=keep_alive, daemon=True).start()
        yield own.recv()
    finally:
        ended.set()
        own.close()
        process.join(PATIENCE_SECONDS)
        process.kill()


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
    from jmllc.loop.trainer import open_loop
    from jmllc.server import process

    address = options.feedback or (not options.fresh and read_database(store).address) or str(store / TAUGHT_DATABASE)
    options = Training.of(options.values() | {"feedback": address})
    settings = Settings(
        store,
        port=port,
        feedback=address,
        queue_limit=queue_limit,
        max_rows=2 * queue_limit,  # The page sends a whole file at once, and its tagged rows need no room.
        max_body_bytes=LARGEST_FILE,
        drain_seconds=0,
        may_lack_model=True,
    )
    settings = with_keys(settings)
    with closing(process.bound_listener(settings)):  # a port that is taken should not cost a first round
        open_loop(file, options, store, queue_limit, settings.max_rows, ShowingColumns(json=False))

    def announce(url: str) -> None:
        say(f"\nOpen {url}/#review to tag. Ctrl-C stops, and nothing is lost.\n")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[f"{url}/#review"], daemon=True).start()

    with suppress(KeyboardInterrupt), _trainer(data or [], options, store) as declined:
        if declined and not is_promoted_on_request(store, declined) and not _can_be_served(Store(store)):
            notice(f"Give --force, or run `jmllc models promote {declined}` or `jmllc models rollback`.")
            raise Exit(DECLINED)
        process.serve(settings, announce)
