"""Two real tabs, through the DevTools protocol alone, since Playwright makes every tab visible."""

import json
import time
from contextlib import closing

import httpx
import websocket

from tests.feedback.clients import INBOX, exported, upload
from tests.processes import running
from tests.support import eventually, free_port, program
from tests.web.browsing import QUIET


def command(tab, method, **parameters):
    with closing(websocket.create_connection(tab["webSocketDebuggerUrl"], 30, suppress_origin=True)) as connection:
        connection.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        return json.loads(connection.recv()).get("result", {})


def value(tab, expression):
    return command(tab, "Runtime.evaluate", expression=expression).get("result", {}).get("value")


def test_a_slip_is_undone_though_a_hidden_tab_sends_it_too(desk, tmp_path):
    def opened():
        tab = browser.put(f"/json/new?{desk.url}/%23review").json()
        eventually(lambda: value(tab, "document.querySelector('#row')?.textContent"))
        return tab

    def press(key):
        time.sleep(0.5)
        command(shown, "Input.dispatchKeyEvent", type="keyDown", key=key)

    upload(desk.client, INBOX.read_bytes())
    port, flags = (
        free_port(),
        ["--headless", "--no-sandbox", "--no-proxy-server", f"--user-data-dir={tmp_path / 'own'}"],
    )
    with (
        running(program("chromium"), *QUIET, *flags, f"--remote-debugging-port={port}", "about:blank"),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as browser,
    ):
        eventually(lambda: browser.get("/json/version").is_success)
        hidden, shown = opened(), opened()
        assert [value(tab, "document.hidden") for tab in (hidden, shown)] == [True, False]
        press("Enter")
        eventually(lambda: exported(desk.database))
        press("u")
        eventually(lambda: not exported(desk.database))
        time.sleep(5)  # for a late copy to do its harm
        assert not exported(desk.database)
        assert value(shown, "document.querySelector('#tally').textContent") == "0 checked · 600 waiting"
