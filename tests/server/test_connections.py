"""Clients that stop half way or offer another protocol, on real sockets."""

import contextlib
import json
import socket
import time
from pathlib import Path

import pytest

from tests.processes import run
from tests.support import eventually, program, serving

ROW = ["A", 70, 3, 5, 120, 900]
POST = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture(scope="module")
def impatient(pump_store):
    with serving(pump_store, "--stall-seconds", 1, "--max-rows", 50_000) as server:
        yield server


def connected(server, sent=b""):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**14)
    client.settimeout(20)
    client.connect(("127.0.0.1", server.port))
    client.sendall(sent)
    return client


def everything_from(client):
    with client, client.makefile("rb") as stream:
        return stream.read()


def test_every_way_of_going_quiet_ends_the_connection(impatient):
    health = b"GET /healthz HTTP/1.1\r\nHost: test\r\n\r\n"
    endings = {
        b"": b"",
        b"POST /pre": b"headers did not arrive",
        b"GET / HTTP/1.1\r\nHost: te": b"headers did not arrive",
        health + b"GET /he": b"headers did not arrive",
        POST % (b"/predict", 10): b'"upload_timeout"',
        POST % (b"/explain", 10) + b"{": b'"upload_timeout"',
        POST % (b"/v2/models/jmllc/infer", 10): b'{"error":"The body stopped',
    }
    clients = [connected(impatient, sent) for sent in endings]
    for client, ending in zip(clients, endings.values(), strict=True):
        answer = everything_from(client)
        assert ending in answer
        assert (b"HTTP/1.1 408" in answer) == bool(ending)


def test_an_idle_connection_and_a_slow_but_steady_upload_are_kept(impatient):
    body = json.dumps({"instances": [ROW]}).encode()
    request = POST % (b"/predict", len(body))
    with connected(impatient, request + body) as idle, connected(impatient, request) as slow:
        for byte in body:
            time.sleep(3.5 / len(body))
            slow.sendall(bytes([byte]))
        assert slow.recv(12) == b"HTTP/1.1 200"
        idle.sendall(b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert everything_from(idle).count(b"HTTP/1.1 200") == 2


def test_endless_headers_are_refused(impatient):
    with connected(impatient, b"GET / HTTP/1.1\r\nCookie: ") as client:
        with contextlib.suppress(ConnectionError):
            for _ in range(100):
                client.sendall(b"a" * 2**14)
                time.sleep(0.005)
        assert client.recv(12) == b"HTTP/1.1 431"


def test_clients_that_never_read_hold_nobody_up_and_are_dropped(impatient):
    body = json.dumps({"instances": [ROW] * 20_000}).encode()
    with contextlib.ExitStack() as stack:
        for _ in range(9):
            client = stack.enter_context(connected(impatient, POST % (b"/predict", len(body)) + body))
            assert client.recv(12) == b"HTTP/1.1 200"
        assert len(impatient.client.post("/predict", json={"instances": [ROW] * 2000}).json()["predictions"]) == 2000
        eventually(lambda: impatient.log.count("stopped reading") == 9, 20)
        with pytest.raises(ConnectionResetError):
            everything_from(client)


@pytest.mark.parametrize("rows", [1, 5000])
@pytest.mark.parametrize("name", ["java", "curl"])
def test_a_client_that_offers_http_2_gets_the_usual_answer(pump_server, tmp_path, name, rows):
    (body := tmp_path / "body.json").write_text(json.dumps({"instances": [ROW] * rows}))
    url = f"{pump_server.url}/predict"
    arguments = {
        "java": [Path(__file__).with_name("Post.java"), url, body],
        "curl": ["--http2", "--noproxy", "*", "-H", "Expect: 100-continue", "-w", r"\n", "-d", f"@{body}", url, url],
    }
    answers = run(program(name), *arguments[name]).splitlines()
    assert answers == [pump_server.client.post("/predict", content=body.read_bytes()).text] * 2
    assert "upgrade" not in pump_server.log


@pytest.mark.parametrize("piece", [1, 10_000])
def test_requests_that_offer_an_upgrade_may_follow_each_other_in_any_pieces(pump_server, piece):
    body = json.dumps({"instances": [ROW]}).encode()
    offer = b"POST /predict HTTP/1.1\r\nUpgrade: %s\r\nConnection: %s\r\nContent-Length: %d\r\n\r\n%s"
    sent = offer % (b"h2c", b"Upgrade", len(body), body) + offer % (b"websocket", b"upgrade, close", len(body), body)
    client = connected(pump_server)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for start in range(0, len(sent), piece):
        client.sendall(sent[start : start + piece])
    assert everything_from(client).count(pump_server.client.post("/predict", content=body).content) == 2


@pytest.mark.parametrize("line", [b"CONNECT localhost:1 HTTP/1.1", b"CONNECT /predict HTTP/1.1", b"no request"])
def test_a_tunnel_or_nonsense_is_refused(pump_server, line):
    assert everything_from(connected(pump_server, line + b"\r\n\r\n")).startswith(b"HTTP/1.1 400")
