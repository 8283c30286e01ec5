"""uvicorn's HTTP connection, with a limit on how long a client may keep it waiting and on the size of its headers."""

import asyncio
import logging
import socket
import struct
import sys
from collections.abc import Callable
from typing import Any, cast

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from jmllc.api.responses import RefusalError
from jmllc.api.runtime.logs import log
from jmllc.api.runtime.memory_budget import STALLED

MOST_HEADER_BYTES = 2**16
LAST_REQUEST_SECONDS = 2
NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


class Connection(HttpToolsProtocol):
    """Progress is checked once a second, so that no request needs a timer of its own."""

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
        super().data_received(data)
        # Data that begins a request is not counted, since most of it may belong to the one before.
        self.header_bytes = self.header_bytes + len(data) if self.scope is request and self._within_headers else 0
        if self.header_bytes > MOST_HEADER_BYTES:
            self._refuse(431, "headers_too_large", f"The headers may have at most {MOST_HEADER_BYTES:,} bytes.")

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
        """A client whose request is on its way gets a moment to finish it, where uvicorn would reset the connection."""
        if self.cycle is None or self._within_headers:
            self.loop.call_later(LAST_REQUEST_SECONDS, super().shutdown)
        else:
            super().shutdown()

    def _drop_reader(self) -> None:
        log(logging.INFO, "Dropped a client that stopped reading", client=self.client and self.client[0])
        # Otherwise the kernel would keep what is unsent, and the connection, for minutes more.
        self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, NO_LINGER)
        self.transport.abort()

    def _interrupt_upload(self) -> None:
        """Wakes the route, which answers 408 in its own protocol's shape."""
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
