"""`serve --stores`: many models behind one server."""

import asyncio
import gc
import json
import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import httpx
import psutil
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from jmllc import load
from jmllc.server.app import create_app
from jmllc.server.follower import ModelMemory
from jmllc.server.settings import Settings
from jmllc.store.versions import Store
from tests.generated import tickets
from tests.support import ROOT, cli, eventually, serving
from tests.training.test_encoders import encoder_folder

PUMP, TICKET = {"instances": [["A", 70, 3, 5, 120, 900]]}, {"instances": ["my parcel is late"]}
DESK = "Help désk"


@pytest.fixture(scope="module")
def two_stores(pump_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    shutil.copytree(pump_store, folder / "pumps")
    cli("train", ROOT / "examples/tickets.csv", "--labels", "tags", "--kernel", "linear", "--store", folder / DESK)
    return folder


@pytest.fixture
def stores(two_stores, tmp_path):
    return shutil.copytree(two_stores, tmp_path / "stores")


@pytest.fixture(scope="module")
def server(two_stores):
    with serving("unused", "--stores", two_stores) as server:
        yield server


def client_of(folder, **settings):
    return TestClient(create_app(Settings(stores=folder, reload_interval=0.02, **settings)))


def states(client, **headers):
    return {one["name"]: one["state"] for one in client.get("/models", headers=headers).json()["models"]}


def refusal(response):
    return response.status_code, response.json()["detail"][0]["type"]


def samples(response, name):
    families = text_string_to_metric_families(response.text)
    return {one.labels["model"]: one.value for family in families for one in family.samples if one.name == name}


def test_each_model_answers_as_it_does_alone(server, pump_server):
    for method, path in [("POST", "/predict"), ("POST", "/explain"), ("GET", "/correlations"), ("GET", "/model")]:
        alone, among = (
            client.request(method, prefix + path, json=PUMP)
            for client, prefix in [(pump_server.client, ""), (server.client, "/models/pumps")]
        )
        assert (among.status_code, among.json()) == (200, alone.json())
        assert among.headers["x-model-id"] == alone.headers["x-model-id"]
    assert server.client.post(f"/models/{DESK}/predict", json=TICKET).json()["predictions"][0]["labels"] == ["shipping"]
    assert refusal(server.client.post(f"/models/{DESK}/predict", json=PUMP)) == (422, "wrong_width")
    assert pump_server.client.get("/models").status_code == 404
    assert "model=" not in pump_server.client.get("/metrics").text


def test_each_has_its_name_under_v2(server):
    assert server.client.get(f"/v2/models/{DESK}").json()["name"] == DESK
    body = {"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1], "data": ["my parcel is late"]}]}
    assert server.client.post(f"/v2/models/{DESK}/versions/1/infer", json=body).json()["model_name"] == DESK
    assert server.client.get("/v2/models/pumps/ready").json() == {"name": "pumps", "ready": True}
    missing = server.client.get("/v2/models/jmllc/ready")
    assert (missing.status_code, list(missing.json())) == (404, ["error"])
    assert server.client.get("/v2/health/ready").is_success


def test_the_servers_own_routes_say_where_the_models_are(server):
    assert "/models/NAME" in server.client.post("/predict", json=PUMP).json()["detail"][0]["msg"]
    assert server.client.get("/openapi.json").json()["servers"][0]["url"] == "/models/{model}"
    own = server.client.get("/models/pumps/openapi.json")
    assert (own.json()["servers"], "vibration" in own.text) == ([{"url": "/models/pumps"}], True)
    assert "/models/pumps/openapi.json" in server.client.get("/models/pumps/docs").text


@pytest.mark.parametrize(
    "name",
    [
        "..",
        ".",
        "%2e%2e",
        "..%2Fstores%2Fpumps",
        ".hidden",
        "pumps%00",
        "pumps%5C..",
        "PUMPS",
        "pumps.",
        "x" * 5000,
        "%3Cb%3E",
    ],
)
def test_only_a_listed_name_is_a_model(server, name):
    for path in (f"/models/{name}/model", f"/models/{name}/", f"/v2/models/{name}"):
        connection = HTTPConnection("127.0.0.1", server.port)  # which leaves the dots as they are
        connection.request("GET", path)
        assert connection.getresponse().status == 404
        connection.close()
    assert set(samples(server.client.get("/metrics"), "jmllc_requests_total")) <= {"", "pumps", DESK}


def test_under_an_ingress_prefix(stores):
    with client_of(stores, root_path="/tags") as client:
        assert all(client.post(f"{start}/models/pumps/predict", json=PUMP).is_success for start in ("", "/tags"))
        assert '"/tags/models/pumps/static/main.js"' in client.get("/tags/models/pumps").text


def test_folders_are_followed_as_they_appear_change_and_go(stores, pumps):
    (stores / "notes.txt").touch()
    for name in ("empty", ".git", "lost+found"):
        (stores / name).mkdir()
    with client_of(stores) as client:

        def version():
            return client.post("/models/new/predict", json=PUMP).json().get("model_version")

        assert states(client) == {DESK: "stored", "empty": "empty", "pumps": "stored"}
        assert refusal(client.post("/models/empty/predict", json=PUMP)) == (503, "model_unavailable")
        assert version() is None
        shutil.copytree(stores / "pumps", stores / "new")
        assert (version(), states(client)["new"]) == ("v1", "loaded")
        cli("train", pumps, "--labels", "faults", "--preset", "paper", "--store", stores / "new")
        eventually(lambda: version() == "v2")
        Store(stores / "new").rollback()
        eventually(lambda: version() == "v1")
        shutil.rmtree(stores / "new")
        eventually(lambda: client.get("/models/new/model").status_code == 404)
        assert "new" not in samples(client.get("/metrics"), "jmllc_model_stale")
        shutil.copytree(stores / DESK, stores / "new")
        assert client.post("/models/new/predict", json=TICKET).is_success
        shutil.rmtree(stores / "new")
        (stores / "new").mkdir()
        eventually(lambda: states(client)["new"] == "empty")


def test_a_broken_store_harms_no_other_and_heals(stores):
    file = shutil.copytree(stores / "pumps", stores / "broken") / "v1/model.joblib"
    whole = file.read_bytes()
    file.write_bytes(whole[:500])
    with serving("unused", "--stores", stores) as server:
        client = server.client
        assert refusal(answer := client.post("/models/broken/predict", json=PUMP)) == (503, "model_unavailable")
        assert str(stores) not in answer.text
        assert 'model="broken"' in server.log
        before = client.post("/models/pumps/predict", json=PUMP).json()
        assert samples(client.get("/metrics"), "jmllc_model_stale") == {"broken": 1, "pumps": 0}
        assert states(client) == {DESK: "stored", "broken": "broken", "pumps": "loaded"}
        # A mapped file that shrinks would end the process.
        (stores / "pumps/v1/model.joblib").write_bytes(b"")
        file.write_bytes(whole)
        eventually(lambda: samples(client.get("/metrics"), "jmllc_model_stale") == {"broken": 0, "pumps": 1})
        assert [client.post(f"/models/{name}/predict", json=PUMP).json() for name in ("pumps", "broken")] == [
            before
        ] * 2


def test_a_damaged_version_gives_way_to_the_one_before_it(stores):
    store = Store(stores / "pumps")
    store.promote(store.add(store.load()))
    (store.root / "v2/model.joblib").write_bytes(b"")
    with client_of(stores) as client:
        assert client.post("/models/pumps/predict", json=PUMP).json()["model_version"] == "v1"
        assert samples(client.get("/metrics"), "jmllc_model_stale") == {"pumps": 1}


def test_keys_are_limited_to_their_models(stores):
    keys = {name: {"x-api-key": name} for name in ("all", "plant", "desk", "none")}
    with client_of(stores, api_keys=("all", "plant pumps other", "desk Help*")) as client:
        assert [list(states(client, **keys[name])) for name in ("all", "plant", "desk")] == [
            [DESK, "pumps"],
            ["pumps"],
            [DESK],
        ]
        for path in (
            "/models/{}/model",
            "/v2/models/{}",
            "/models/{}/metrics",
            "/models/{}/readyz",
            "/v2/models/{}/ready",
        ):
            for name in ("pumps", "nowhere"):  # a refusal does not tell which exists
                answers = [client.get(path.format(name), headers=keys[key]) for key in ("none", "desk")]
                assert [(one.status_code, one.headers.get("x-model-id")) for one in answers] == [
                    (401, None),
                    (403, None),
                ]
        for path in ("/", "/openapi.json", "/docs", "/healthz"):
            there, absent = (
                client.get(f"/models/{name}{path}").text.replace(name, "") for name in ("pumps", "nowhere")
            )
            assert there == absent
        assert set(states(client, **keys["all"]).values()) == {"stored"}
        assert client.get("/models").status_code == 401
        assert client.post("/models/pumps/predict", json=PUMP, headers=keys["plant"]).is_success
        assert client.post(f"/models/{DESK}/predict", json=TICKET, headers=keys["desk"]).is_success
        seen = [
            set(samples(client.get(path, headers=keys[key]), "jmllc_rows_total"))
            for path, key in [("/metrics", "all"), ("/metrics", "desk"), ("/models/pumps/metrics", "all")]
        ]
        assert seen == [{DESK, "pumps"}, {DESK}, {"pumps"}]


def test_with_one_store_a_key_may_still_hold_spaces(pump_store):
    with TestClient(create_app(Settings(pump_store, api_keys=("open sesame",)))) as client:
        statuses = [client.get("/model", headers={"x-api-key": key}).status_code for key in ("open", "open sesame")]
    assert statuses == [401, 200]


def test_the_model_used_longest_ago_makes_room_and_is_freed(stores):
    for name in "abc":
        shutil.copytree(stores / "pumps", stores / name)
    memory = ModelMemory(2**30)
    each = memory.taken_by([memory.load(Store(stores / "a"), None)])
    with client_of(stores, model_memory=int(2.5 * each)) as client:
        for name in "aba":
            client.post(f"/models/{name}/predict", json=PUMP).raise_for_status()
        model = weakref.ref(client.app.state.registry.services["b"].follower.model)
        client.post("/models/c/predict", json=PUMP).raise_for_status()
        assert [states(client)[name] for name in "abc"] == ["loaded", "stored", "loaded"]
        gc.collect()
        assert model() is None
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda name: client.post(f"/models/{name}/predict", json=PUMP), "abc" * 20))
        assert {answer.status_code for answer in answers} == {200}
        assert samples(client.get("/metrics"), "jmllc_rows_total") == {"a": 22, "b": 21, "c": 21}


def test_a_model_beyond_the_limit_is_refused_with_its_cure(stores):
    with serving("unused", "--stores", stores, "--model-memory", "1kB") as server:
        assert refusal(server.client.post("/models/pumps/predict", json=PUMP)) == (503, "model_unavailable")
        assert "--model-memory" in server.log


def test_models_with_the_same_encoder_share_it(tmp_path):
    same, other = (
        encoder_folder(tmp_path / "same"),
        encoder_folder(tmp_path / "other", {"1_Pooling/config.json": {"pooling_mode": "cls"}}),
    )
    for seed, encoder in enumerate([same, same, other]):
        tickets(60, seed).to_csv(file := tmp_path / "rows.csv", index=False)
        cli(
            "train",
            file,
            "--labels",
            "tags",
            "--kernel",
            "linear",
            "--encoder",
            encoder,
            "--store",
            tmp_path / f"s/m{seed}",
        )
    with client_of(tmp_path / "s") as client:
        for seed in range(3):
            [answer] = client.post(f"/models/m{seed}/predict", json=TICKET).json()["predictions"]
            assert answer["scores"] == pytest.approx(
                load(tmp_path / f"s/m{seed}").decision_function(TICKET["instances"])[0]
            )
        first, second, third = (
            one.follower.model.encoder.sentences for one in client.app.state.registry.services.values()
        )
    assert first is second is not third


@pytest.mark.parametrize("rows", [1, 3000])
def test_a_flood_is_refused_and_the_others_are_not(stores, rows):
    async def flood():
        app = create_app(Settings(stores=stores, max_pending=4, max_body_bytes=2**17))
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as client:
            calls = [("pumps", PUMP)] * 80 + [(DESK, TICKET)] * 2
            for name, body in calls[-3:]:
                await client.post(f"/models/{name}/predict", json=body)
            return await asyncio.gather(
                *(
                    client.post(f"/models/{name}/predict", json={"instances": body["instances"] * rows})
                    for name, body in calls
                )
            )

    statuses = [answer.status_code for answer in asyncio.run(flood())]
    assert (set(statuses[:80]), statuses[80:]) == ({200, 503}, [200, 200])


def test_many_models_cost_no_threads_or_open_files(stores, tmp_path):
    for at in range(30):
        shutil.copytree(stores / DESK, stores / f"m{at}")
    with serving("unused", "--stores", stores, "--feedback", tmp_path / "feedback.db") as server:
        for at in range(30):
            server.client.post(f"/models/m{at}/predict?queue=true", json=TICKET).raise_for_status()
            server.client.get(f"/models/m{at}/progress")
        worker = psutil.Process(server.process.pid)
        eventually(lambda: worker.num_threads() < 30 and worker.num_fds() < 60)


def test_several_workers_add_up_each_models_metrics_and_stop_cleanly(stores):
    with serving("unused", "--stores", stores, "--workers", "2", "--log-format", "json") as server:
        for name, body in [("pumps", PUMP)] * 5 + [(DESK, TICKET)] * 3:
            server.client.post(f"/models/{name}/predict", json=body, headers={"connection": "close"}).raise_for_status()
        assert samples(server.client.get("/metrics"), "jmllc_rows_total") == {"pumps": 5, DESK: 3}
        server.process.terminate()
        assert server.process.wait(30) == 0
        assert {line.get("model") for line in map(json.loads, server.log.splitlines())} == {None, "pumps", DESK}


@pytest.mark.parametrize(
    ("place", "options", "words"),
    [
        ("absent", [], "cannot read the folder"),
        ("pumps", [], "is one store"),
        ("", ["--model", "v1"], "pins a version"),
    ],
)
def test_a_wrong_start_says_why(stores, place, options, words):
    assert words in cli("serve", "--stores", stores / place, *options, code=2).err


@pytest.mark.parametrize(
    ("keys", "words"), [("secret a,b", "key 2 of JMLLC_API_KEYS names no model"), ("pumps secret", "a model's name")]
)
def test_a_slip_in_the_keys_does_not_make_a_guessable_one(stores, keys, words, monkeypatch):
    monkeypatch.setenv("JMLLC_API_KEYS", keys)
    said = cli("serve", "--stores", stores, code=2).err
    assert (words in said, "secret" in said) == (True, False)


@pytest.mark.parametrize(("address", "words"), [("absent/feedback.db", "no folder"), ("{name}.db", "only {model}")])
def test_a_slip_in_the_databases_path_stops_the_start(stores, address, words):
    for command in ("serve", "learn"):
        assert words in cli(command, "--stores", stores, "--feedback", stores.parent / address, code=2).err


def test_a_folder_of_stores_is_not_taken_for_one(stores):
    for command in ("serve", "learn"):
        assert "--stores" in cli(command, "--store", stores, "--feedback", stores.parent / "feedback.db", code=2).err
