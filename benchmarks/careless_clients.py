"""Clients that keep within the stated limits, and are careless in every other way. Each is one turn of a loop."""

import json
import select
import socket
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection

import numpy as np

from jmllc.model.predictor import Model

INFER = "/v2/models/jmllc/infer"
HEAD = b"POST /predict HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n"
PATIENCE = 45

Client = Callable[[int], str]  # from a port to what became of the request


def post(path: str, body: bytes, port: int, content_type: str = "application/json") -> str:
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request("POST", path, body, {"Content-Type": content_type})
        response = connection.getresponse()
        while response.read(2**20):
            pass
        return str(response.status)
    except OSError as error:
        return type(error).__name__
    finally:
        connection.close()


def go_quiet(sent: bytes, port: int) -> str:
    """Send this, read nothing, and wait for the server to hang up."""
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**14)
        client.connect(("127.0.0.1", port))
        client.sendall(sent)
        poller = select.poll()
        poller.register(client, select.POLLRDHUP)
        is_closed = bool(poller.poll(1000 * PATIENCE))
        status = client.recv(12)[9:].decode() if sent and select.select([client], [], [], 0)[0] else ""
        return ", ".join(filter(None, [status, "closed" if is_closed else "left open"]))


def json_body(**fields: object) -> bytes:
    return json.dumps(fields).encode()


def ordinary_row(model: Model) -> dict[str, float]:
    return dict.fromkeys(model.schema.names[:10], 0.25)


def wide_table(row: dict[str, float], unused: int) -> bytes:
    names = [*row, *(f"u{at}" for at in range(unused))]
    return f"{','.join(names)}\n{','.join('1' * len(names))}\n".encode()


def careless_clients(model: Model) -> dict[str, tuple[int, Client]]:
    """How many there are of each kind."""
    row, width = ordinary_row(model), len(model.schema.names)
    count = min(10_000, 4_000_000 // width)
    tensor = {
        "name": "input",
        "datatype": "FP64",
        "shape": [count, width],
        "data": np.ones(count * width, int).tolist(),
    }
    empty = json_body(inputs=[tensor | {"data": None}]).replace(b"null", b"[" + b"[]," * 5_000_000 + b"[]]")
    many, matrix = json_body(instances=[row] * 2000), json_body(instances=[row], include_correlations=True)
    misspelt = json_body(instances=[{model.schema.names[-1] + "_": 1}])

    def csv(body: bytes, parameters: str = "") -> Client:
        return partial(post, "/predict", body, content_type="text/csv" + parameters)

    clients: dict[str, tuple[int, Client]] = {
        "a CSV with 300,000 unused columns": (1, csv(wide_table(row, 300_000))),
        "a CSV with 9,000 unused columns": (1, csv(wide_table(row, 9_000))),
        "2,000 rows, never read": (8, partial(go_quiet, HEAD % len(many) + many)),
        "headers and no body": (10, partial(go_quiet, HEAD % 100)),
        "half a request line": (10, partial(go_quiet, b"POST /pre")),
        "silence": (10, partial(go_quiet, b"")),
        "the most rows, to `/v2`": (1, partial(post, INFER, json_body(inputs=[tensor]))),
        "15 MB of empty lists, to `/v2`": (1, partial(post, INFER, empty)),
        "a misspelt feature": (1, partial(post, "/predict", misspelt)),
        "`charset=undefined`": (1, csv(b"a\n1\n", "; charset=undefined")),
        "a CSV with no header": (1, csv(b"7,7,7\n1,2,3\n")),
        "2,000 rows, read as they come": (1, partial(post, "/predict", many)),
    }
    if len(model.label_names) > 1000:  # a smaller answer is all sent at once, and the connection is merely idle
        clients["`include_correlations`, never read"] = 10, partial(go_quiet, HEAD % len(matrix) + matrix)
    return clients
