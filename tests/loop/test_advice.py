"""What /progress advises, from the history that the trainer stores."""

from contextlib import closing

import pytest

from jmllc.feedback.agreement import PRECISION_STEPS
from jmllc.feedback.database import Database
from tests.feedback.clients import INBOX, ok, review, upload
from tests.loop.test_trainer import opened

CHECKED = range(100, 301, 50)


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("advice")
    with opened(folder / "store", folder / "f.db") as loop:
        upload(loop.client, INBOX.read_bytes())
        review(loop.client, CHECKED[-1])
        assert loop.learn()["expected"]["micro_f1"] > 0.8
        yield loop


def progress_after(loop, shares, micro_f1s, share_at_80=None):
    """Without `micro_f1s`, the history is as earlier releases stored it."""
    history = []
    for at, share in enumerate(shares):
        tags = [share_at_80 if share_at_80 and step <= 0.8 else share for step in PRECISION_STEPS]
        entry = {"checked": CHECKED[at], "model_version": "v1", "tags": tags, "rows": tags, "withheld": None}
        history.append(entry | ({"micro_f1": micro_f1s[at]} if micro_f1s else {}))
    with closing(Database(loop.database)) as database, database.writing() as snapshot:
        snapshot.set_note("history", history)
    return ok(loop.client.get("/progress"))


@pytest.mark.parametrize(
    ("shares", "micro_f1s", "advice"),
    [
        pytest.param([0] * 5, [0.4, 0.45, 0.5, 0.53, 0.56], "go_on", id="nothing applied, but learning"),
        pytest.param([0] * 5, [0.85] * 5, "go_on", id="only evidence is lacking"),
        pytest.param([0.55] * 5, [0.7, 0.72, 0.74, 0.76, 0.78], "go_on", id="a pause in the share"),
        pytest.param([0.3, 0.4, 0.5, 0.6, 0.7], [0.8] * 5, "go_on", id="the share rises"),
        pytest.param([0.7] * 5, [0.85] * 5, "levelled", id="both are level"),
        pytest.param([0] * 5, [0.5] * 5, "stuck", id="level and poor"),
        pytest.param([0] * 2, [0.5] * 2, "too_early", id="few rows"),
        pytest.param([0.7] * 5, None, "too_early", id="an earlier release's history"),
    ],
)
def test_stopping_is_advised_only_when_the_model_has_stopped_improving(loop, shares, micro_f1s, advice):
    progress = progress_after(loop, shares, micro_f1s)
    assert (progress["advice"], [entry["tags"] for entry in progress["history"]]) == (advice, shares)


def test_a_lower_target_is_suggested_only_where_it_applies_far_more(loop):
    assert progress_after(loop, [0.1], None, 0.6)["lower_target"] == {"precision": 0.8, "tags": 0.6}
    assert ok(loop.client.get("/progress?precision=0.8"))["lower_target"] is None
    assert progress_after(loop, [0.5], None, 0.6)["lower_target"] is None
