"""Label Studio's ML back end. `label_studio/record.py` recorded the exchange with a real one."""

import json
import os
import shutil
import socket
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import jmllc
from jmllc.feedback.for_training import Stored
from jmllc.model.catalogue import Catalogue, Entry
from jmllc.model.reading import Reading
from jmllc.model.records import Layout
from jmllc.model.schema import Schema
from jmllc.server.label_studio import controls_of
from jmllc.training.corrected import corrected
from tests.data.examples import label_sets, read
from tests.feedback.clients import exported, local_client, ok, refusal, send
from tests.feedback.label_studio.record import EXCHANGE, KEYS, TEXTS
from tests.support import eventually, serving

CALLS = json.loads(EXCHANGE.read_text("utf-8"))["calls"]
TASK = {"id": 1, "data": {"text": TEXTS[0]}}


def configuration(*options, control='Choices choice="multiple"', others=""):
    inner = "".join(option if "<" in option else f'<Choice value="{option}"/>' for option in options)
    own = f'<{control} name="tags" toName="t">{inner}</{control.split()[0]}>'
    return f'<View><Text name="t" value="$text"/>{others}{own}</View>'


def predicted(client, config, *tasks):
    return client.post("/label-studio/predict", json={"tasks": tasks or [TASK], "label_config": config})


def annotation(values, kind="choices", number=1):
    return {"id": number, "result": [{"from_name": "tags", "to_name": "t", "type": kind, "value": {kind: values}}]}


def event(config, values, kind="choices", task=TASK):
    body = {"action": "ANNOTATION_CREATED", "annotation": annotation(values, kind, task.get("id", 1)), "task": task}
    return body | {"project": {"id": 1, "label_config": config}}


def annotated(client, config, values, kind="choices", task=TASK, **options):
    return client.post("/label-studio/webhook", json=event(config, values, kind, task), **options)


def without_order(answer):
    for result in answer.get("results", []):
        assert 0 <= result.pop("score") <= 1
        for values in (values for one in result["result"] for values in one["value"].values()):
            values.sort()
    return answer


def test_a_real_label_studios_exchange(ticket_store, database):
    keys = {f"JMLLC_{name.upper()}": key for name, [key] in KEYS.items()}
    with serving(ticket_store, "--feedback", database, "--access-log", **keys) as server:
        for call in CALLS:
            answer = server.client.request(call["method"], call["path"], json=call["body"], headers=call["headers"])
            assert without_order(ok(answer)) == without_order(json.loads(json.dumps(call["answer"])))
        server.client.post("/label-studio/setup", json=CALLS[1]["body"] | {"schema": "<View/>"}, auth=("x", "reader"))
        assert "needs a Choices or Taxonomy control" in server.log
        [token] = {call["body"]["access_token"] for call in CALLS if call["path"].endswith("setup")}
        assert token not in server.log + json.dumps(exported(database))
    offered = dict.fromkeys(["billing", "shipping", "login", "bug"], False)  # the second project lacks `legal`
    assert [(one["row"]["text"], one.get("labels") or one["known"], one["source"]) for one in exported(database)] == [
        (f"{TEXTS[0]} (choices)", ["billing", "shipping"], "label-studio:1"),
        (f"{TEXTS[0]} (choices)", ["billing", "legal"], "label-studio:1"),
        (f"{TEXTS[0]} (taxonomy)", offered | {"billing": True, "shipping": True}, "label-studio:1"),
        (f"{TEXTS[0]} (taxonomy)", offered | {"bug": True}, "label-studio:1"),
    ]


def test_basic_authentication_counts_only_there_and_only_a_feedback_key_writes(ticket_store, tmp_path):
    with local_client(ticket_store, tmp_path / "feedback.db", **KEYS) as client:
        logins = [None, ("reader", "x"), ("x", "reader"), ("x", "writer"), ("x", "wrong")]
        assert [client.get("/label-studio/health", auth=one).status_code for one in logins] == [401, 200, 200, 200, 401]
        assert client.get("/label-studio/health", headers={"authorization": "Basic %"}).status_code == 401
        assert client.get("/model", auth=("x", "reader")).status_code == 401
        answers = [annotated(client, configuration("bug"), ["bug"], auth=one) for one in logins[2:]]
        assert [answer.status_code for answer in answers] == [403, 200, 401]


@pytest.fixture
def studio(ticket_store, tmp_path):
    with local_client(ticket_store, tmp_path / "feedback.db") as client:
        client.stored = lambda: exported(tmp_path / "feedback.db")
        yield client


def test_an_annotation_says_nothing_of_labels_that_were_not_offered(studio):
    mood = '<Choices name="mood" toName="t"><Choice value="angry"/></Choices>'
    ok(annotated(studio, configuration("billing", "bug", "unused", others=mood), ["billing"]))
    assert studio.stored()[0]["known"] == {"billing": True, "bug": False}


def test_nor_of_one_that_only_a_correction_or_the_catalogue_has_so_far(studio):
    ok(studio.put("/catalogue", json={"catalogue": [{"label": "legal"}]}))
    ok(annotated(studio, configuration("billing", "bug", "login", "shipping"), ["billing"]))
    assert studio.stored()[0]["known"] == {"billing": True, "bug": False, "login": False, "shipping": False}


def test_nor_of_a_control_that_may_have_been_hidden(studio):
    hidden = (
        '<View visibleWhen="choice-selected"><Choices name="more" toName="t"><Choice value="bug"/></Choices></View>'
    )
    ok(annotated(studio, configuration("billing", others=hidden), ["billing"]))
    assert studio.stored()[0]["known"] == {"billing": True}


@pytest.mark.parametrize(
    ("shown", "data", "text"),
    [
        ('Text value="$ticket.body"', {"ticket": {"body": "late"}}, "late"),
        ('Text value="$subject: $body"', {"subject": "Parcel", "body": "late"}, "Parcel: late"),
        ('Table value="$row"', {"row": {"text": "late"}}, "late"),
        ('Text valueType="url" value="$text"', {"text": "s3://bucket/1.txt"}, None),
        ('Image value="$image"', {"image": "a.png"}, None),
    ],
)
def test_the_text_is_what_the_project_shows_and_never_an_address(studio, shown, data, text):
    config = configuration("bug").replace('Text name="t" value="$text"', f'{shown} name="t"')
    assert annotated(studio, config, ["bug"], task={"data": data}).status_code == (200 if text else 422)
    assert [one["row"]["text"] for one in studio.stored()] == [text] * bool(text)


def test_a_new_label_can_be_taken_off_again(studio):
    for values in (["legal"], []):
        ok(annotated(studio, configuration("bug", "legal"), values))
    assert [one["known"] for one in studio.stored()] == [{"bug": False, "legal": true} for true in (True, False)]


def test_a_control_of_one_choice_gets_the_likeliest(studio):
    [usual] = ok(studio.post("/predict", json={"instances": [TEXTS[0]]}))["predictions"]
    [answer] = ok(predicted(studio, configuration("billing", "shipping", control="Choices")))["results"]
    assert (len(usual["labels"]), answer["result"][0]["value"]["choices"]) == (2, usual["labels"][:1])


@pytest.mark.parametrize(
    ("control", "values", "known"),
    [
        ("Choices", ["billing"], {"billing": True}),
        ("Choices", [], {"billing": False, "shipping": False, "bug": False}),
        ('Choices choice="multiple" maxUsages="2"', ["billing", "bug"], {"billing": True, "bug": True}),
        ('Choices choice="multiple" maxUsages="2"', ["bug"], {"billing": False, "shipping": False, "bug": True}),
        ('Taxonomy maxUsages="1"', [["bug"]], {"bug": True}),
    ],
)
def test_a_full_control_does_not_deny_what_it_had_no_room_for(studio, control, values, known):
    config = configuration("billing", "shipping", "bug", control=control)
    ok(annotated(studio, config, values, control.split()[0].lower()))
    assert studio.stored()[0]["known"] == known


def test_but_it_denies_a_choice_that_the_person_has_changed(studio):
    for values in (["billing"], ["bug"]):
        ok(annotated(studio, configuration("billing", "shipping", "bug", control="Choices"), values))
    assert studio.stored()[1]["known"] == {"billing": False, "bug": True}


@pytest.mark.parametrize("options", [{}, {"exclusive": ["a,b,c"]}], ids=["found", "given"])
def test_and_the_labels_that_never_go_with_the_chosen_one(tmp_path, options):
    rows = pd.DataFrame({"x": [at % 3 + at / 1000 for at in range(150)], "tags": list("abc") * 50})
    jmllc.train(rows, labels="tags", preset="paper", store=tmp_path / "store", **options)
    with local_client(tmp_path / "store", tmp_path / "feedback.db") as client:
        ok(annotated(client, configuration("a", "b", control="Choices"), ["b"], task={"data": {"x": 0}}))
    assert exported(tmp_path / "feedback.db")[0]["known"] == {"a": False, "b": True}


@pytest.mark.parametrize("limit", [{"max_rows": 2}, {"max_body_bytes": 300}])
def test_too_many_tasks_get_the_one_result_that_makes_label_studio_send_them_singly(ticket_store, limit):
    with local_client(ticket_store, None, **limit) as client:
        assert ok(predicted(client, configuration("billing"), *[TASK] * 3)) == {"results": [[]]}
        assert ok(predicted(client, configuration("billing")))["results"][0]["result"]


def send_and_hang_up(server, path, body):
    content = json.dumps(body)
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
    with socket.create_connection(("127.0.0.1", server.port)) as sender:
        sender.sendall(f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{content}".encode())
        sender.shutdown(socket.SHUT_WR)
        assert sender.recv(1) == b""


def test_events_outlast_their_sender_a_model_that_is_loading_and_a_busy_database(ticket_store, tmp_path):
    current = shutil.copytree(ticket_store, tmp_path / "stores/desk") / "CURRENT"
    version, config = current.read_text(), configuration("billing", "bug")
    first, second = (event(config, ["bug"], task={"id": at, "data": {"text": TEXTS[at]}}) for at in (1, 2))
    deletion = {"action": "ANNOTATIONS_DELETED", "annotations": [{"id": 1}], "project": first["project"]}
    database, path = tmp_path / "feedback-desk.db", "/models/desk/label-studio/webhook"
    with serving("unused", "--stores", tmp_path / "stores", "--feedback", tmp_path / "feedback.db") as server:
        current.unlink()
        os.mkfifo(current)  # so that loading waits
        with closing(sqlite3.connect(database, isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            for body in first, deletion, second:
                send_and_hang_up(server, path, body)
            with current.open("w") as pipe:
                (tmp_path / "CURRENT").write_text(version)
                (tmp_path / "CURRENT").replace(current)
                pipe.write(version)
            eventually(lambda: "The feedback database failed" in server.log)
        ok(server.client.post(path, json={"action": "PROJECT_UPDATED"}))  # which waits its turn
    assert [one["row"]["text"] for one in exported(database)] == [TEXTS[2]]


def test_an_event_is_given_up_in_the_end(ticket_store, tmp_path, monkeypatch):
    monkeypatch.setattr("jmllc.server.middleware.EVENT_SECONDS", 0.5)
    with local_client(ticket_store, tmp_path / "absent/feedback.db") as client:
        assert refusal(annotated(client, configuration("bug"), ["bug"])) == (503, "feedback_unavailable")


def export_of(path, own_ids):
    """Twenty tasks, numbered from 1 and all tagged `a` or `b`, whose data have these ids."""
    tasks = [
        {"id": at + 1, "data": {"x": at / 8} | own, "annotations": [annotation(["ab"[at % 2]])]}
        for at, own in enumerate([{"id": one} for one in own_ids] or [{}] * 20)
    ]
    path.write_text(json.dumps(tasks))
    return tasks


@pytest.mark.parametrize("own_ids", [range(20, 0, -1), range(101, 121), ()], ids=["overlapping", "apart", "none"])
def test_a_correction_reaches_its_own_row_of_the_export_and_no_other(tmp_path, own_ids):
    tasks, database = export_of(path := tmp_path / "export.json", own_ids), tmp_path / "feedback.db"
    jmllc.train(path, labels="annotations", preset="paper", store=tmp_path / "store")
    config = configuration("a", "b")
    with local_client(tmp_path / "store", database) as client:
        ok(annotated(client, config, ["a", "b"], task=tasks[2]))
        ok(annotated(client, config, [], task={"id": 21, "data": {"x": 9, "id": 7}}))  # a new row with a number in use
        send(client, [{"id": 5, "x": tasks[4]["data"]["x"]}], labels=[["b"]])  # by the task's number
    dataset = corrected(read(path, "annotations"), Stored.at(str(database)), None, 0)
    expected = [["ab"[at % 2]] for at in range(20)] + [[]]
    expected[2], expected[4] = ["a", "b"], ["b"]
    assert label_sets(dataset) == expected
    assert list(map(int, dataset.sample.ids[:20])) == list(own_ids or range(1, 21))


@pytest.mark.parametrize("options", [{}, {"id": "id"}])
def test_a_tasks_number_does_not_replace_or_correct_the_row_of_another_file(tmp_path, options):
    export_of(export := tmp_path / "export.json", ())
    rows = pd.DataFrame({"id": range(1, 21), "x": [at / 8 + 5 for at in range(20)], "tags": ["a", "b"] * 10})
    rows.to_csv(table := tmp_path / "rows.csv", index=False)
    jmllc.train(table, labels="tags", preset="paper", store=tmp_path / "store")
    with local_client(tmp_path / "store", database := tmp_path / "feedback.db") as client:
        ok(annotated(client, configuration("a", "b"), [], task={"data": {"id": 1, "x": 5}}))
    dataset = corrected(read([table, export], "tags,annotations", **options), Stored.at(str(database)), None, 0)
    assert label_sets(dataset) == [[]] + [["ab"[at % 2]] for at in range(1, 40)]


def test_a_task_that_does_not_fit_gets_no_suggestion_and_spoils_no_other(studio):
    config, odd = configuration("billing"), {"data": {"picture": "a.png"}}
    first, second = ok(predicted(studio, config, odd, TASK))["results"]
    assert (first, second["result"][0]["value"]) == ([], {"choices": ["billing"]})
    assert refusal(predicted(studio, config, odd)) == (422, "missing_feature")
    assert refusal(annotated(studio, config, ["billing"], task=odd)) == (422, "missing_feature")


def test_a_table_is_read_from_the_texts_that_an_import_leaves(pump_store):
    row = {"pump": "B", "temperature": 88, "vibration": 2.5, "pressure": None, "flow": 120, "hours_since_service": 900}
    data = {name.title(): "" if cell is None else str(cell) for name, cell in row.items()} | {"note": "x"}
    with local_client(pump_store, None) as client:
        usual = ok(client.post("/predict", json={"instances": [row]}))
        [answer] = ok(predicted(client, configuration(*usual["label_names"]), {"data": data}))["results"]
        assert answer["result"][0]["value"]["choices"] == usual["predictions"][0]["labels"]
        assert refusal(annotated(client, configuration("x"), ["x"])) == (404, "feedback_off")


def test_it_can_start_a_loop_that_has_no_model(tmp_path):
    config = configuration("late", "lost")
    with local_client(tmp_path, tmp_path / "feedback.db", may_lack_model=True) as client:
        ok(client.post("/label-studio/setup", json={"schema": config}))
        assert ok(predicted(client, config))["results"] == [[]]
        ok(annotated(client, config, ["late"], task={"data": TASK["data"] | {"town": "Köln"}}))
    [stored] = exported(tmp_path / "feedback.db")
    assert (stored["row"], stored["labels"]) == (TASK["data"], ["late"])


TREE = [f'<Choice value="{top}"><Choice value="{own}"/><Choice value="Other"/></Choice>' for top, own in ("Aa", "Bb")]


@pytest.mark.parametrize(
    ("names", "catalogue", "labels"),
    [
        (["A/a", "B/Other"], Catalogue(), {("A", "a"): "A/a", ("B", "Other"): "B/Other"}),
        (["A :: Other"], Catalogue(levels=" :: "), {("A", "Other"): "A :: Other", ("B", "Other"): "B/Other"}),
        (["a", "Other"], Catalogue(), {("A", "a"): "a", ("A", "Other"): "A/Other"}),
        (["new"], Catalogue({"new": Entry(was=["B/b"])}), {("B", "b"): "new"}),
    ],
)
def test_an_option_is_a_label_by_its_path_its_own_name_or_an_old_name(names, catalogue, labels):
    [control] = controls_of(
        configuration(*TREE, control="Taxonomy"), Layout(Schema([]), Reading(catalogue=catalogue), names)
    )
    assert control.labels.items() >= labels.items()


def test_an_option_above_a_chosen_one_is_neither_suggested_nor_denied(studio):
    config = configuration('<Choice value="billing"><Choice value="shipping"/></Choice>', "bug", control="Taxonomy")
    assert ok(predicted(studio, config))["results"][0]["result"][0]["value"] == {"taxonomy": [["billing", "shipping"]]}
    ok(annotated(studio, config, [["billing", "shipping"]], "taxonomy"))
    assert studio.stored()[0]["known"] == {"bug": False, "shipping": True}


@pytest.mark.parametrize(
    ("schema", "kind"),
    [
        (configuration("cat", "dog"), "no_control"),
        (configuration("bug", control='Choices perRegion="true"'), "no_control"),
        (configuration(control='Choices value="$options"'), "no_control"),
        (
            configuration(
                "bug", others='<Text name="u" value="$u"/><Choices name="v" toName="u"><Choice value="bug"/></Choices>'
            ),
            "no_control",
        ),
        ("<View>" * 5000 + "</View>" * 5000, "no_control"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><View/>', "invalid_configuration"),
        ("<View>", "invalid_configuration"),
        (None, "invalid_configuration"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_setup_refuses_a_project_that_it_cannot_serve(studio, schema, kind):
    assert refusal(studio.post("/label-studio/setup", json={"schema": schema})) == (422, kind)


def places_in(value, path=()):
    yield path
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in inner:
        if path != ("project",) or key in ("id", "label_config"):
            yield from places_in(item, (*path, key))


def test_no_part_of_a_real_body_can_be_of_a_type_that_fails_the_service(studio):
    kinds = {(call["path"], call["body"].get("action")): call for call in CALLS if call["body"]}
    for call in (kinds[key] for key in kinds if key[1] in (None, "ANNOTATION_UPDATED", "ANNOTATIONS_DELETED")):
        for *way, last in filter(None, places_in(call["body"])):
            for odd in (None, [[]], {"id": {}}):
                body = holder = json.loads(json.dumps(call["body"]))
                for key in way:
                    holder = holder[key]
                holder[last] = odd
                assert studio.post(call["path"], json=body).status_code != 500, (way, last, odd)
