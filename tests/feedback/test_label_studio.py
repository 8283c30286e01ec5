"""Label Studio's ML back end. `label_studio/record.py` recorded the exchange with a real one."""

import json

import pytest

from jmllc.model.catalogue import Catalogue, Entry
from jmllc.model.reading import Reading
from jmllc.model.records import Layout
from jmllc.model.schema import Schema
from jmllc.server.label_studio import controls_of
from tests.feedback.clients import exported, local_client, ok, refusal
from tests.feedback.label_studio.record import EXCHANGE, KEYS, TEXTS
from tests.support import serving

CALLS = json.loads(EXCHANGE.read_text("utf-8"))["calls"]
TASK = {"id": 1, "data": {"text": TEXTS[0]}}


def configuration(*options, control='Choices choice="multiple"', others=""):
    inner = "".join(option if "<" in option else f'<Choice value="{option}"/>' for option in options)
    own = f'<{control} name="tags" toName="t">{inner}</{control.split()[0]}>'
    return f'<View><Text name="t" value="$text"/>{others}{own}</View>'


def predicted(client, config, *tasks):
    return client.post("/label-studio/predict", json={"tasks": tasks or [TASK], "label_config": config})


def annotated(client, config, values, kind="choices", task=TASK, **options):
    result = [{"from_name": "tags", "to_name": "t", "type": kind, "value": {kind: values}}]
    body = {"action": "ANNOTATION_CREATED", "annotation": {"id": 1, "result": result}, "task": task}
    return client.post("/label-studio/webhook", json=body | {"project": {"id": 1, "label_config": config}}, **options)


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
