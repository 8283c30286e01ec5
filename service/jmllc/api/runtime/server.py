"""Run the application under uvicorn, in one process or several."""

import asyncio
import gc
import logging.config
import os
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from functools import partial
from ipaddress import ip_address
from typing import cast

import numpy as np
import uvicorn
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits
from uvicorn.supervisors import Multiprocess

from jmllc.api.runtime.connection import Connection
from jmllc.api.runtime.logs import log, logging_config
from jmllc.api.settings import Settings
from jmllc.errors import InputError
from jmllc.machine import processors
from jmllc.store.versions import Store

FINISH_SECONDS = 20  # for the requests in flight, after the drain
UNSENT_BYTES = 2**19  # that the kernel takes for a client. Megabytes there would hide a slow reader's progress.


def worker_app(settings: Settings) -> ASGIApp:
    # Imported here because prometheus_client looks for PROMETHEUS_MULTIPROC_DIR as it loads.
    from jmllc.api.app import create_app

    app = create_app(settings)
    # One of a worker's processors is left to its event loop: a spinning BLAS thread there slows every request.
    threadpool_limits(max(1, processors() // settings.workers - 1), "blas")
    sys.setswitchinterval(0.0002)  # a thread busy with a large request yields to the event loop this often
    # Once glibc has freed a block this large it keeps smaller ones, and spares each request its page faults.
    np.empty(2**24, np.uint8)
    gc.freeze()  # or each full collection would walk every imported module
    return app


def _bound(settings: Settings) -> socket.socket:
    try:
        addresses = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = addresses[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if hasattr(socket, "TCP_NOTSENT_LOWAT"):
            with suppress(OSError):
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT_BYTES)
        listener.bind(address)
    except OSError as error:
        problem = f"cannot listen on {settings.host} port {settings.port}: {error.strerror}."
        raise InputError(f"{problem} Choose another --host or --port.") from None
    return listener


def serve(settings: Settings) -> None:
    logging.config.dictConfig(logs := logging_config(settings.log_format))
    several = settings.workers > 1
    if several:
        Store(settings.store).load(settings.model)  # so that a store with no usable model fails here, and once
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
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=FINISH_SECONDS,
        timeout_worker_healthcheck=30,
    )
    with ExitStack() as stack:
        listener = stack.enter_context(_bound(settings))
        host, port = listener.getsockname()[:2]
        if not settings.api_keys and not ip_address(host).is_loopback:
            log(logging.WARNING, "Listening beyond loopback with no API key. Set JMLLC_API_KEYS.", host=host)
        log(
            logging.INFO,
            "Serving",
            url=f"http://{f'[{host}]' if ':' in host else host}:{port}",
            workers=settings.workers,
        )
        if several:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="jmllc-"))
            Multiprocess(config, sockets=[listener]).run()
        else:
            # uvicorn raises the signal again once it has drained, and a drained service should exit with 0.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            uvicorn.Server(config).run([listener])
