"""Run the application under uvicorn, in one process or several."""

import asyncio
import gc
import logging.config
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import cast

import uvicorn
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits

from jmllc.api.app import create_app
from jmllc.api.keys import check_limits
from jmllc.api.middleware.writers import check_writers
from jmllc.api.runtime.connection import Connection
from jmllc.api.runtime.feedback_client import check_database, open_database
from jmllc.api.runtime.follower import ready_model, store_to_serve
from jmllc.api.runtime.heap import prepare_heap
from jmllc.api.runtime.listener import bound_listener
from jmllc.api.runtime.logs import log, logging_config
from jmllc.api.runtime.processes import LoneWorker, Supervisor
from jmllc.api.settings import Settings
from jmllc.errors import InputError
from jmllc.feedback.addresses import address_for, prepare_for_several
from jmllc.machine import processors
from jmllc.problems import option
from jmllc.store.folders import store_names
from jmllc.store.versions import Store

FINISH_SECONDS = 20  # for the requests in flight, after the drain
# After the drain, for the connections that are open to be accepted. A supervisor looks at its signals twice a second.
ACCEPT_SECONDS = 1
# uvloop accepts one connection for each listener in a turn, so one model's flood would keep others' clients waiting.
ACCEPTED_A_TURN = 16


def worker_app(settings: Settings) -> ASGIApp:
    prepare_heap()
    app = create_app(settings)
    # One of a worker's processors is left to its event loop: a spinning BLAS thread there slows every request.
    threadpool_limits(max(1, processors() // settings.workers - 1), "blas")
    sys.setswitchinterval(0.0002)  # a thread busy with a large request yields to the event loop this often
    gc.freeze()  # or each full collection would walk every imported module
    return app


def _check_stores(settings: Settings, folder: Path) -> None:
    if settings.model:
        raise InputError(option("model") + " pins a version of one store, and cannot go with " + option("stores") + ".")
    names, _ = store_names(folder)
    for variable, keys in (("JMLLC_API_KEYS", settings.api_keys), ("JMLLC_FEEDBACK_KEYS", settings.feedback_keys)):
        for warning in check_limits(variable, keys, names):
            log(logging.WARNING, warning)
    if settings.feedback:
        prepare_for_several(settings.feedback)
        open_database(address_for(settings.feedback, "any"), Store(folder), settings)  # which checks the address


def serve(settings: Settings, on_listening: Callable[[str], None] | None = None) -> None:
    logging.config.dictConfig(logs := logging_config(settings.log_format))
    several = settings.workers > 1
    if settings.stores:
        _check_stores(settings, settings.stores)
    elif several:
        ready_model(store_to_serve(settings), settings.model)  # so that an unusable model fails here, and once
    config = uvicorn.Config(
        partial(worker_app, settings) if several else worker_app(settings),
        factory=several,
        workers=settings.workers,
        http=cast(type[asyncio.Protocol], partial(Connection, stall_seconds=settings.stall_seconds)),
        ws="none",
        log_config=logs,
        log_level="warning",
        access_log=False,
        server_header=False,
        forwarded_allow_ips=settings.forwarded_allow_ips,
        timeout_keep_alive=settings.keep_alive,
        timeout_lame_duck=settings.drain_seconds + ACCEPT_SECONDS,
        timeout_graceful_shutdown=FINISH_SECONDS,
        timeout_worker_healthcheck=30,
    )
    with ExitStack() as stack:
        listener = stack.enter_context(bound_listener(settings))
        host, port = listener.getsockname()[:2]
        check_writers(settings, host)
        if settings.feedback and not settings.stores:  # each of several is made when it is first used
            check_database(settings.feedback, store_to_serve(settings), settings)
        elif settings.feedback == "":
            log(logging.WARNING, "Feedback is off, since no database is named")
        if not settings.api_keys and not ip_address(host).is_loopback:
            log(logging.WARNING, "Listening beyond loopback with no API key. Set JMLLC_API_KEYS.", host=host)
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        log(logging.INFO, "Serving", url=url, workers=settings.workers)
        if on_listening:
            listener.listen()
            on_listening(url)
        copies = range(ACCEPTED_A_TURN - 1 if settings.stores else 0)
        listeners = [listener, *(stack.enter_context(listener.dup()) for _ in copies)]
        if several:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="jmllc-"))
            supervisor = Supervisor(config, listeners, settings.drain_seconds)
            supervisor.run()
            if supervisor.gave_up:
                raise InputError(
                    "the workers cannot start. The log says why, unless they were killed for their memory."
                )
        else:
            # uvicorn raises the signal again once it has drained, and a drained service should exit with 0.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            LoneWorker(config, listener, settings.drain_seconds).run(listeners)
