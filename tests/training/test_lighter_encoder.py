"""A real encoder in 8 bits, cut short, and read token by token."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import numpy_helper

import jmllc
from jmllc.model.explanation import explain
from jmllc.model.sentences import NameBlock, TokenBlock
from jmllc.training.pretrained import fetch_sentence_encoder
from tests.support import ROOT, minilm_folder, serving

ROWS = pd.read_csv(ROOT / "examples/tickets.csv")[["text", "tags"]]
TRAIN, NEW = ROWS[:60], ROWS["text"][60:72].tolist()
JOB = {"labels": "tags", "encoder": "all-MiniLM-L6-v2"}


def trained(store, costs, **options):
    """With the search's costs for groups set so that it must keep or drop them."""
    minilm_folder()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jmllc.training.search.GROUP_COSTS", costs)
        jmllc.train(TRAIN, store=store, **JOB, **options)
    return jmllc.load(store)


@pytest.fixture(scope="module")
def cut_store(tmp_path_factory):
    trained(store := tmp_path_factory.mktemp("cut"), {" (encoder)": 10, " (tokens)": -0.3, " (names, by token)": -0.3})
    return store


def test_a_cut_encoder_is_small_and_the_stored_model_gives_the_scores_that_were_fitted(cut_store):
    model = jmllc.load(cut_store)
    assert (model.card["settings"]["encoder_bits"], model.card["settings"]["encoder_layers"]) == (8, 4)
    assert (cut_store / "v1/model.joblib").stat().st_size < 22e6
    assert {TokenBlock, NameBlock} <= set(map(type, model.encoder.blocks))
    assert jmllc.evaluate(model, ROWS[60:])["micro_f1"] > model.card["estimate"]["measures"]["micro_f1"] - 0.05


def test_a_text_gets_the_same_answer_in_any_batch(cut_store):
    model, texts = jmllc.load(cut_store), [*NEW, "", "word " * 400]
    alone = np.vstack([model.decision_function([text]) for text in texts])
    np.testing.assert_allclose(model.decision_function(texts), alone, atol=1e-5)


def test_no_pair_of_products_can_overflow_16_bits(cut_store):
    """That is how a processor without VNNI would come to differ."""
    graph = onnx.load_from_string(jmllc.load(cut_store).encoder.sentences.onnx.tobytes()).graph
    weights = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
    largest = [
        np.abs(weights[node.input[1]].astype(int)).max() for node in graph.node if node.op_type == "MatMulInteger"
    ]
    assert len(largest) == 4 * 6
    assert 2 * 255 * max(largest) < 2**15


def test_a_refit_keeps_the_encoder_and_the_scores(cut_store):
    model = jmllc.load(cut_store)
    again = jmllc.train(TRAIN, store=cut_store, reuse_settings=True, no_promote=True)
    assert again.encoder.sentences.layers == 4
    np.testing.assert_allclose(again.decision_function(NEW), model.decision_function(NEW), atol=1e-5)


def test_explanations_name_words(cut_store):
    model = jmllc.load(cut_store)
    [label] = explain(model, model.rows(["hello, my parcel again"]), ["shipping"], 1)["labels"]
    assert label["effects"][0]["word"] == "parcel"


def test_groups_that_the_search_drops_are_gone_and_an_exact_encoder_is_the_makers(tmp_path):
    model = trained(tmp_path, {" (encoder)": 10, " (tokens)": 10, " (names, by token)": 10}, exact_encoder=True)
    sentences = model.encoder.sentences
    assert (len(model.encoder.blocks), sentences.quantised, sentences.layers, sentences.token_output) == (
        2,
        False,
        None,
        None,
    )
    np.testing.assert_allclose(sentences.embed(NEW), fetch_sentence_encoder(JOB["encoder"]).embed(NEW), atol=1e-5)


def test_tokens_give_noise_no_skill(random):
    minilm_folder()
    noise = ROWS.assign(tags=[";".join(np.array(list("abcd"))[random.random(4) < 0.3]) for _ in range(len(ROWS))])
    card = jmllc.train(noise, **JOB).card
    assert not card["estimate"]["beats_baseline"]
    assert not any(line["accepted"] for line in card["promise"]["overall"])


def test_requests_at_once_each_get_their_own_answer(cut_store):
    texts, model = ROWS["text"][:96].tolist(), jmllc.load(cut_store)
    with serving(cut_store) as server, ThreadPoolExecutor(48) as clients:
        answers = list(clients.map(lambda text: server.client.post("/predict", json={"instances": [text]}), texts))
    scores = [answer.json()["predictions"][0]["scores"] for answer in answers]
    np.testing.assert_allclose(scores, model.decision_function(texts), atol=1e-5)
