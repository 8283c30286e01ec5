"""Run the application under uvicorn, in one process or several."""

import asyncio
import gc
import logging
import logging.config
import os
import signal
import socket
import struct
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import Any, cast

import uvicorn
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from starlette.types import ASGIApp, Scope
from threadpoolctl import threadpool_limits
from uvicorn import Server
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from jmllc.errors import InputError, option, use
from jmllc.feedback.corrections import address_for, prepare_for_several
from jmllc.resources import processors
from jmllc.server.access import check_writers
from jmllc.server.app import create_app
from jmllc.server.feedback_client import check_database, open_database
from jmllc.server.follower import ready_model, store_to_serve
from jmllc.server.limits import STALLED, prepare_heap
from jmllc.server.metrics import log, logging_config
from jmllc.server.responses import RefusalError
from jmllc.server.settings import Settings, check_limits
from jmllc.store.versions import Store, store_names

MOST_HEADER_BYTES = 2**16
LAST_REQUEST_SECONDS = 2
NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)

UNSENT_BYTES = 2**19  # that the kernel takes for a client. Megabytes there would hide a slow reader's progress.

FINISH_SECONDS = 20  # for the requests in flight, after the drain
# uvloop accepts one connection for each listener in a turn, so one model's flood would keep others' clients waiting.
ACCEPTED_A_TURN = 16


class Connection(HttpToolsProtocol):
    """uvicorn's HTTP connection, with limits on how long a client may stall and on the size of its headers.

    Progress is checked once a second, so that no request needs a timer of its own. An offer to upgrade, which Java's
    client makes by default, is declined by answering in HTTP/1.1.
    """

    def __init__(self, *arguments: Any, stall_seconds: int, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.stall_seconds = stall_seconds
        self.received = self.header_bytes = self.seconds_stalled = 0
        self.progress: int | None = None  # any number that changes when the client does its part

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.next_check = self.loop.call_later(1, self._check_progress)

    @property
    def _within_headers(self) -> bool:
        return self.scope is not None and (self.cycle is None or self.cycle.scope is not self.scope)

    def data_received(self, data: bytes) -> None:
        self.received += len(data)
        request = self.scope
        self._unset_keepalive_if_required()
        unread = memoryview(data)
        try:
            while unread:
                unread = self._parse(unread)
        except (HttpParserError, HttpParserUpgrade):
            self.logger.warning(problem := "Invalid HTTP request received.")
            self.send_400_response(problem)
        # Data that begins a request is not counted, since most of it may belong to the one before.
        self.header_bytes = self.header_bytes + len(data) if self.scope is request and self._within_headers else 0
        if self.header_bytes > MOST_HEADER_BYTES:
            self._refuse(431, "headers_too_large", f"The headers may have at most {MOST_HEADER_BYTES:,} bytes.")

    def _should_upgrade(self) -> bool:
        return True  # so that uvicorn starts no request from headers that `_parse` will feed again

    def _parse(self, data: memoryview) -> memoryview:
        """Feed data to the parser, and return what it has not read.

        It stops at the body of a request that offers an upgrade, so a new parser gets the headers without the offer.
        """
        try:
            self.parser.feed_data(data)
        except HttpParserUpgrade as offer:
            start = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
            headers = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
            self.parser = HttpRequestParser(self)
            self.parser.feed_data(b"\r\n".join([start, *headers, b"\r\n"]))
            return data[offer.args[0] :]
        return data[:0]

    def _check_progress(self) -> None:
        self.next_check = self.loop.call_later(1, self._check_progress)
        cycle, timeout = self.cycle, self.stall_seconds
        give_up: Callable[[], None]
        if unsent := self.transport.get_write_buffer_size():
            progress, give_up = -unsent, self._drop_reader
        elif self._within_headers:  # which must arrive whole in that time, however they trickle
            progress, give_up = self.received - self.header_bytes, self._refuse_slow_headers
        elif cycle is None:
            progress, give_up = self.received, self.transport.close
        elif cycle.response_complete:  # uvicorn forgets its keep-alive timer when the rest of a refused body arrives
            progress, give_up, timeout = self.received, self.transport.close, self.timeout_keep_alive
        elif cycle.more_body and not self.flow.read_paused:
            progress, give_up = self.received, self._interrupt_upload
        else:  # the client is waiting for us
            self.progress = None
            return
        self.seconds_stalled = self.seconds_stalled + 1 if progress == self.progress else 0
        self.progress = progress
        if self.seconds_stalled >= timeout:
            give_up()

    def shutdown(self) -> None:
        """Give a client whose request is on its way a moment to finish it. uvicorn would reset the connection."""
        if self.cycle is None or self._within_headers:
            self.loop.call_later(LAST_REQUEST_SECONDS, super().shutdown)
        else:
            super().shutdown()

    def _drop_reader(self) -> None:
        log.info("Dropped a client that stopped reading", client=self.client and self.client[0])
        # Otherwise the kernel would keep what is unsent, and the connection, for minutes more.
        self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, NO_LINGER)
        self.transport.abort()

    def _interrupt_upload(self) -> None:
        """Wake the route that is reading the body, so that it answers 408 in its own protocol's format."""
        cast(Scope, self.cycle.scope)[STALLED] = True
        self.cycle.message_event.set()

    def _refuse_slow_headers(self) -> None:
        self._refuse(408, "upload_timeout", f"The headers did not arrive within {self.stall_seconds} seconds.")

    def _refuse(self, status: int, kind: str, problem: str) -> None:
        body = RefusalError(status, kind, problem, ["header"]).response("/").body
        headers = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n" % len(body)
        if self.cycle is None or self.cycle.response_complete:  # never in the middle of another response
            self.transport.write(STATUS_LINE[status] + headers + body)
        self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self.next_check.cancel()
        super().connection_lost(exc)


def bound_listener(settings: Settings) -> socket.socket:
    """Return a socket that is bound to the configured host and port, or raise InputError if that fails."""
    try:
        addresses = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = addresses[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        problem = f"cannot listen on {settings.host} port {settings.port}: {error.strerror}."
        raise InputError(problem, use(host=None), use("with another value", port=None)) from None
    with suppress(AttributeError, OSError):  # Windows has no such option
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT_BYTES)
    return listener


class Supervisor(Multiprocess):
    """uvicorn's supervisor of several workers, which gives up if they cannot start."""

    deaths = 0  # since any worker was last seen serving

    @property
    def gave_up(self) -> bool:
        """Whether more workers have died, with none serving in between, than are meant to run."""
        return self.deaths > self.processes_num

    def keep_subprocess_alive(self) -> None:
        """Replace the workers that have died, and stop if too many die while none is serving."""
        before = set(self.processes)
        super().keep_subprocess_alive()
        serving = any(process.is_ready(timeout=1) for process in before.intersection(self.processes))
        self.deaths = 0 if serving else self.deaths + len(before.difference(self.processes))
        if self.gave_up:
            self.should_exit.set()

    def terminate_all(self) -> None:
        """Tell the workers to stop, and leave the port to them, so that it closes once they have drained."""
        super().terminate_all()
        for listener in self.sockets:
            listener.close()


def worker_app(settings: Settings) -> ASGIApp:
    """Build the application for one worker process, and tune that process's heap, threads and garbage collector."""
    prepare_heap()
    app = create_app(settings)
    # One of a worker's processors is left to its event loop: a spinning BLAS thread there slows every request.
    threadpool_limits(max(1, processors() // settings.workers - 1), "blas")
    sys.setswitchinterval(0.0002)  # a thread busy with a large request yields to the event loop this often
    gc.freeze()  # or each full collection would walk every imported module
    return app


def _check_stores(settings: Settings, folder: Path) -> None:
    """Check the settings of a server with several stores at start-up, and log warnings about its keys."""
    if settings.model:
        raise InputError(option("model") + " pins a version of one store, and cannot go with " + option("stores") + ".")
    names, _ = store_names(folder)
    for variable, keys in (("JMLLC_API_KEYS", settings.api_keys), ("JMLLC_FEEDBACK_KEYS", settings.feedback_keys)):
        for warning in check_limits(variable, keys, names):
            log.warning(warning)
    if settings.feedback:
        prepare_for_several(settings.feedback)
        open_database(address_for(settings.feedback, "any"), Store(folder), settings)  # which checks the address


def serve(settings: Settings, on_listening: Callable[[str], None] | None = None) -> None:
    """Run the service until it is stopped. `on_listening` is called with its URL once the port is open."""
    logs = logging_config(settings.log_format)
    logging.config.dictConfig(logs)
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
        timeout_lame_duck=settings.drain_seconds,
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
            log.warning("Feedback is off, since no database is named")
        if not settings.api_keys and not ip_address(host).is_loopback:
            log.warning("Listening beyond loopback with no API key. Set JMLLC_API_KEYS.", host=host)
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        log.info("Serving", url=url, workers=settings.workers)
        if on_listening:
            listener.listen()
            on_listening(url)
        copies = range(ACCEPTED_A_TURN - 1 if settings.stores else 0)
        listeners = [listener, *(stack.enter_context(listener.dup()) for _ in copies)]
        if several:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="jmllc-"))
            supervisor = Supervisor(config, listeners)
            supervisor.run()
            if supervisor.gave_up:
                raise InputError(
                    "the workers cannot start. The log says why, unless they were killed for their memory."
                )
        else:
            # uvicorn raises the signal again once it has drained, and a drained service should exit with 0.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            Server(config).run(listeners)
