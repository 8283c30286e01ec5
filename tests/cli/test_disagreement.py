"""`jmllc compare` on untagged rows, against each model's own predictions."""

import json

import pandas as pd
import pytest

import jmllc
from tests.feedback.clients import INBOX, TICKETS, local_client, true_tags, upload
from tests.support import cli


@pytest.mark.parametrize("source", ["file", "queue"])
def test_it_says_where_two_versions_disagree_and_writes_a_sheet(source, tmp_path):
    store, sheet, inbox = tmp_path / "store", tmp_path / "sheet.csv", pd.read_csv(INBOX)
    models = [
        jmllc.train(pd.read_csv(TICKETS).head(rows), labels="tags", text="text", store=store) for rows in (15, 150)
    ]
    with local_client(store, tmp_path / "f.db") as client:
        upload(client, INBOX.read_bytes())
    command = (
        "compare",
        "v1",
        "v2",
        *([INBOX] if source == "file" else ["queue", "--feedback", tmp_path / "f.db"]),
        "--store",
        store,
    )
    found = json.loads(cli(*command, "--changes", sheet, "--json").out)["disagreement"]
    pairs = list(zip(*(map(set, model.predict_labels(inbox[["text"]])) for model in models), strict=True))
    differing = inbox[[old != new for old, new in pairs]]
    assert found["rows"] == len(differing) > 0
    for label in found["labels"]:
        given = [(label["label"] in old, label["label"] in new) for old, new in pairs]
        assert list(label.values())[1:] == [given.count(pair) for pair in ((1, 1), (1, 0), (0, 1))]
    assert f"disagree on {len(differing)} of the 600" in cli(*command).out

    written = pd.read_csv(sheet)
    assert list(written["ticket_id"]) == list(differing["ticket_id"])
    written.assign(tags=written["text"].map(true_tags).str.join(";")).to_csv(sheet, index=False)
    assert json.loads(cli("train", TICKETS, sheet, "--store", store, "--json").out)["data"]["rows"] == 150 + len(
        written
    )
