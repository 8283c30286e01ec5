"""Who may send feedback."""

import subprocess

import pytest

from tests.feedback.clients import exported, local_client, refusal
from tests.support import JMLLC, clean_environment

BODY = {"instances": ["my parcel is late"], "labels": [["shipping"]]}


def test_feedback_is_off_unless_asked_for(pump_server):
    assert refusal(pump_server.client.post("/feedback", json=BODY)) == (404, "feedback_off")
    assert pump_server.client.get("/model").json()["feedback"] is None


def test_with_no_keys_only_this_machines_programs_and_the_page_may_write(ticket_store, tmp_path):
    with local_client(ticket_store, tmp_path / "f.db", cors_origins="*") as client:
        assert client.get("/model").json()["feedback"]["needs_key"] is False
        for headers, expected in [
            ({"content-type": "text/plain"}, (415, "json_required")),
            ({"content-type": "text/plain; application/json"}, (415, "json_required")),
            ({"content-type": "application/x-www-form-urlencoded"}, (415, "json_required")),
            ({"origin": "https://other.example"}, (403, "cross_site")),
            ({"origin": "http://localhost:3000"}, (403, "cross_site")),
            ({"origin": "null"}, (403, "cross_site")),
            ({"sec-fetch-site": "cross-site"}, (403, "cross_site")),
            ({"host": "other.example:8000", "origin": "http://other.example:8000"}, (403, "not_loopback")),
            ({"host": "[:8000"}, (403, "not_loopback")),
            ({"x-forwarded-for": "203.0.113.7"}, (403, "not_loopback")),
        ]:
            assert refusal(client.post("/feedback", json=BODY, headers=headers)) == expected
        assert client.get("/feedback").json()["corrections"] == 0
        for host in ("localhost:8000", "127.0.0.1:8000", "[::1]:8000"):
            own = {"host": host, "origin": f"http://{host}", "sec-fetch-site": "same-origin"}
            assert client.post("/feedback", json=BODY, headers=own).status_code == 200


@pytest.mark.parametrize(("api_keys", "statuses"), [((), [401, 401, 200, 200]), (("read",), [401, 403, 200, 401])])
def test_where_keys_are_set_only_feedback_keys_write(ticket_store, tmp_path, api_keys, statuses):
    with local_client(ticket_store, tmp_path / "f.db", api_keys=api_keys, feedback_keys=("write",)) as client:
        answers = [client.post("/feedback", json=BODY, headers={"x-api-key": key}) for key in ("", "read", "write")]
        answers.append(client.get("/model", headers={"x-api-key": "write"}))
    assert [answer.status_code for answer in answers] == statuses
    assert len(exported(tmp_path / "f.db")) == 1


@pytest.mark.parametrize(
    ("name", "value"), [("JMLLC_HOST", "0.0.0.0"), ("JMLLC_API_KEYS", "read"), ("JMLLC_FEEDBACK_KEYS", "")]
)
def test_a_service_that_needs_feedback_keys_does_not_start_without(pump_store, tmp_path, name, value):
    command = [*JMLLC, "serve", "--store", pump_store, "--port", "0", "--feedback", tmp_path / "f.db"]
    ended = subprocess.run(command, env=clean_environment(**{name: value}), capture_output=True, text=True, timeout=60)
    assert ended.returncode == 2
    assert "JMLLC_FEEDBACK_KEYS" in ended.stderr
