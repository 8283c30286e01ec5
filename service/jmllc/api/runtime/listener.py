"""The listening socket."""

import ctypes
import socket
import struct
import sys
from contextlib import suppress

from jmllc.api.settings import Settings
from jmllc.errors import InputError
from jmllc.problems import use

UNSENT_BYTES = 2**19  # that the kernel takes for a client. Megabytes there would hide a slow reader's progress.
SO_ATTACH_FILTER = 26
DROP_OPENING_SEGMENTS = [  # classic BPF: the operation, the jumps if true and if false, and the operand
    (0x30, 0, 0, 13),  # load the TCP header's flags
    (0x45, 0, 1, 0x02),  # if SYN is set,
    (0x06, 0, 0, 0),  # drop the segment,
    (0x06, 0, 0, 0xFFFFFFFF),  # and otherwise keep all of it
]


def bound_listener(settings: Settings) -> socket.socket:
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


def ignore_new_connections(listener: socket.socket) -> None:
    """Closing a listener resets the connections that the kernel has opened and no worker has yet accepted.

    So, on Linux, it first stops opening any. A client that tries now is refused when it repeats its first segment,
    and knows that its request was never sent.
    """
    if sys.platform == "linux":
        program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in DROP_OPENING_SEGMENTS))
        header = struct.pack("HP", len(DROP_OPENING_SEGMENTS), ctypes.addressof(program))
        with suppress(OSError):  # some sandboxes have no socket filters
            listener.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, header)
