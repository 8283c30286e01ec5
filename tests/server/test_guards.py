import asyncio
import json
import mimetypes
import subprocess
import sys

import httpx
import pytest
from fastapi.testclient import TestClient

from jmllc import JMLLC, save
from jmllc.server.app import create_app
from jmllc.server.settings import Settings
from tests.generated import problem
from tests.support import JMLLC as COMMAND
from tests.support import clean_environment, cli, eventually, program, serving


@pytest.fixture(scope="module")
def guarded(pump_store):
    options = "--log-format", "json", "--access-log", "--root-path", "/tags", "--cors-origins", "https://app.example"
    with serving(
        pump_store, *options, JMLLC_API_KEYS="first-key, second-key", JMLLC_PORT="tcp://10.0.0.1:80"
    ) as server:
        yield server


@pytest.mark.parametrize("path", ["/model", "/correlations", "/metrics", "/v2/models/jmllc", "/v2", "/tags/model"])
def test_keys_cover_the_model(guarded, path):
    for headers in ({}, {"x-api-key": "first"}, {"authorization": "Basic first-key"}, {"x-api-key": "é".encode()}):
        response = guarded.client.get(path, headers=headers)
        assert (response.status_code, response.headers.get("x-model-version")) == (401, None)
    for headers in ({"x-api-key": "second-key"}, {"authorization": "bearer first-key"}):
        assert guarded.client.get(path, headers=headers).headers["x-model-version"] == "v1"
    assert guarded.client.post("/predict", json={}).status_code == 401


@pytest.mark.parametrize(
    "path", ["/healthz", "/readyz", "/v2/health/ready", "/", "/docs", "/openapi.json", "/static-docs/swagger-ui.css"]
)
def test_what_is_open_shows_nothing_of_the_model(guarded, path):
    response = guarded.client.get(path)
    assert response.status_code == 200
    assert not any(word in response.text for word in ("vibration", "cavitation"))


def test_logs_are_json_with_a_request_id_and_no_key_or_value(guarded):
    headers = {"x-api-key": "first-key", "x-request-id": "trace-1", "x-forwarded-for": "192.0.2.7"}
    response = guarded.client.post("/predict", json={"instances": [["A", 98.7654, 1, 1, 1, 1]]}, headers=headers)
    assert response.headers["x-request-id"] == "trace-1"
    eventually(lambda: "trace-1" in guarded.log)
    [line] = [line for line in map(json.loads, guarded.log.splitlines()) if line.get("request_id") == "trace-1"]
    assert (line["route"], line["status"], line["client"]) == ("/predict", 200, "192.0.2.7")
    assert not any(secret in guarded.log for secret in ("first-key", "98.7654"))


def test_the_prefix_reaches_the_docs_and_cors_is_off_unless_set(guarded, pump_server):
    assert guarded.client.get("/openapi.json").json()["servers"] == [{"url": "/tags"}]
    assert "/tags/openapi.json" in guarded.client.get("/docs").text
    preflight = {"origin": "https://app.example", "access-control-request-method": "POST"}
    allowed = [
        s.client.options("/predict", headers=preflight).headers.get("access-control-allow-origin")
        for s in (guarded, pump_server)
    ]
    assert allowed == ["https://app.example", None]


def test_a_key_file_and_open_metrics(pump_store, tmp_path):
    (tmp_path / "keys").write_text("one\ntwo\n")
    with serving(pump_store, JMLLC_API_KEYS_FILE=str(tmp_path / "keys"), JMLLC_OPEN_METRICS="1") as server:
        statuses = [server.client.get(path).status_code for path in ("/metrics", "/model")]
        assert [*statuses, server.client.get("/model", headers={"x-api-key": "two"}).status_code] == [200, 401, 200]


@pytest.mark.parametrize(
    ("name", "value"), [("JMLLC_API_KEYS", ""), ("JMLLC_API_KEYS", " , "), ("JMLLC_API_KEYS_FILE", "")]
)
def test_an_empty_key_setting_refuses_to_start(name, value, tmp_path, monkeypatch):
    monkeypatch.setenv(name, value)
    assert "set but empty" in cli("serve", "--store", tmp_path, code=2).err


@pytest.mark.parametrize("workers", ["1", "2"])
def test_with_no_model_serve_says_how_to_train_one(workers, tmp_path):
    environment = clean_environment(JMLLC_PORT="tcp://10.0.0.1:80", JMLLC_WORKERS=workers)
    result = subprocess.run(
        [*COMMAND, "serve", "--store", tmp_path], env=environment, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 2
    assert "jmllc train" in result.stderr


@pytest.mark.parametrize("rows", [1, 3000])
def test_overload_is_a_503_and_passes(pump_store, rows):
    async def burst():
        transport = httpx.ASGITransport(create_app(Settings(pump_store, max_pending=2)))
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            body = {"instances": [["A", 70, 3, 5, 120, 900]] * rows}
            together = await asyncio.gather(*(client.post("/predict", json=body) for _ in range(8)))
            return together, await client.post("/predict", json=body)

    together, later = asyncio.run(burst())
    assert {response.status_code for response in together} == {200, 503}
    assert all(response.headers["retry-after"] == "1" for response in together if response.status_code == 503)
    assert later.status_code == 200


def test_a_numeric_model_is_served_without_the_heavy_libraries(tmp_path):
    save(JMLLC().fit(*problem()), tmp_path)
    script = (
        "import sys, pathlib, jmllc.cli.main; from jmllc.server.process import Settings, worker_app;"
        "worker_app(Settings(pathlib.Path(sys.argv[1])));"
        "print({'pandas', 'sklearn', 'scipy', 'pyarrow', 'sqlalchemy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "set()\n"


def test_schemathesis_finds_no_server_error_or_misfit_response(pump_server, tmp_path):
    checks = "not_a_server_error,response_schema_conformance,status_code_conformance,content_type_conformance"
    command = [program("schemathesis"), "run", f"{pump_server.url}/openapi.json", "--seed", "1", "--checks", checks]
    options = "--max-examples", "25", "--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"
    result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:]


def test_scripts_have_their_media_type_whatever_the_system_says(pump_store, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    assert mimetypes.guess_type("main.js")[0] == "text/plain"
    with TestClient(create_app(Settings(pump_store))) as client:
        for path in ("/static/main.js", "/static-docs/swagger-ui-bundle.js"):
            assert client.get(path).headers["content-type"].startswith("text/javascript")
