import json
import shutil
import subprocess
import unicodedata

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from jmllc import load
from jmllc.model.schema import Rows
from jmllc.model.words import folded, word_terms
from jmllc.training.text_features import fit_text
from tests.generated import TOPICS, tickets
from tests.support import JMLLC, clean_environment, cli, minilm_folder


def trained(table, tmp_path, *options):
    table.to_csv(tmp_path / "data.csv", index=False)
    cli("train", tmp_path / "data.csv", "--labels", "tags", "--store", tmp_path / "store", *options)
    return load(tmp_path / "store")


def test_tfidf_agrees_with_scikit_learn():
    texts = tickets(50)["text"].to_numpy(object)
    block = fit_text(texts, 0)
    ours = block.encode(Rows(np.zeros((50, 0)), texts[:, None])).toarray()
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, vocabulary=block.words).fit_transform(texts)
    pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, vocabulary=block.pieces)
    np.testing.assert_allclose(ours * 2**0.5, np.hstack([words.toarray(), pieces.fit_transform(texts).toarray()]))


def test_words_keep_their_marks():
    assert word_terms(folded("Don’t हिंदी 😀"))[:3] == ["don't", "हिंदी", "😀"]


def test_a_bare_string_is_a_row_and_any_text_can_be_scored(tmp_path):
    model = trained(tickets(), tmp_path)
    assert [
        set(found) for found in model.predict_labels(["Please REFUND my parcel", "help with my password today"])
    ] == [
        {"billing", "shipping"},
        {"login"},
    ]
    scores = model.decision_function(["", {"text": None}, "parcel " * 200_000, "\x00\u202e"])
    assert np.isfinite(scores).all()
    np.testing.assert_array_equal(scores[0], scores[1])


@pytest.mark.parametrize(
    ("topics", "filler", "space"),
    [
        ({"a": ["退款", "发票"], "b": ["密码", "登录"]}, ["你好", "请问", "我的", "今天", "问题", "帮忙"], ""),
        ({"a": ["คืนเงิน"], "b": ["รหัสผ่าน"]}, ["สวัสดี", "ช่วย", "วันนี้", "ปัญหา"], ""),
        ({"a": ["😡"], "b": ["🎉"]}, ["well", "so", "this", "is", "it"], " "),
        ({"a": ["été"], "b": ["ete"]}, ["le", "la", "un", "de", "et"], " "),
    ],
)
def test_other_scripts(topics, filler, space, tmp_path):
    model, test = trained(tickets(200, 0, topics, filler, space), tmp_path), tickets(50, 1, topics, filler, space)
    decomposed = [unicodedata.normalize("NFD", text) for text in test["text"]]
    assert [";".join(sorted(found)) for found in model.predict_labels(decomposed)] == test["tags"].tolist()


def test_neither_text_nor_numbers_drown_the_other(random, tmp_path):
    table = tickets(400).assign(amount=random.normal(5e4, 1e4, 400), note=tickets(400, seed=5)["text"])
    table["tags"] += np.where(table["amount"] > 5.2e4, ";large", "")
    per_label = trained(table, tmp_path).card["estimate"]["per_label"]
    assert min(row["f1"] for row in per_label) > 0.9


@pytest.mark.parametrize("solver", ["krylov", "eigen"])
def test_rows_that_taught_the_term_weights_do_not_judge_them(solver, random, tmp_path, monkeypatch):
    monkeypatch.setattr("jmllc.training.setup.TERM_WEIGHT_ROWS", 100)
    table = tickets(800, filler=[f"w{number}" for number in range(1500)])
    table["tags"] += np.where(random.random(800) < 0.5, ";chance", "")
    model = trained(table, tmp_path, "--solver", solver)
    estimate, [block] = model.card["estimate"], model.encoder.blocks
    assert 100 < estimate["rows"] < 220
    assert {row["label"]: row["precision"] > 0.7 for row in estimate["per_label"]} == dict.fromkeys(TOPICS, True) | {
        "chance": False
    }
    plain = fit_text(table["text"].to_numpy(object), 0)
    assert block.words[np.argmax((block.weights / plain.weights)[: len(block.words)])] in np.ravel(
        list(TOPICS.values())
    )


def test_the_vocabulary_is_bounded(monkeypatch):
    monkeypatch.setattr("jmllc.training.text_features.MOST_TERMS", 10)
    monkeypatch.setattr("jmllc.training.text_features.MOST_COUNTED", 100)
    assert fit_text(tickets()["text"].to_numpy(object), 0).width == 20


def test_a_pretrained_encoder_knows_synonyms_and_travels_with_the_model(tmp_path):
    folder = shutil.copytree(minilm_folder(), tmp_path / "encoder")
    model = trained(tickets(150), tmp_path, "--encoder", folder, "--preset", "paper")
    shutil.rmtree(folder)
    texts = [
        "the package was never shipped to me",
        "I cannot sign in, forgot my credentials",
        "charged twice on my bill",
    ]
    assert model.predict_labels(texts, top_k=1, min_labels=1) == [["shipping"], ["login"], ["billing"]]
    np.testing.assert_allclose(model.decision_function(texts[:1]), model.decision_function(texts)[:1], atol=1e-4)
    (tmp_path / "new.jsonl").write_text(json.dumps({"text": texts[0]}))
    offline = clean_environment(HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "empty"))
    command = [*JMLLC, "predict", tmp_path / "new.jsonl", "--store", tmp_path / "store", "--output-format", "jsonl"]
    record = json.loads(subprocess.run(command, env=offline, capture_output=True, check=True).stdout)
    np.testing.assert_allclose(record["scores"], model.decision_function(texts)[0], atol=1e-4)


def test_an_encoder_folder_without_a_model_is_refused(tmp_path):
    tickets().to_csv(tmp_path / "data.csv", index=False)
    refusal = cli(
        "train", tmp_path / "data.csv", "--labels", "tags", "--store", tmp_path / "s", "--encoder", tmp_path, code=2
    )
    assert "model.onnx" in refusal.err
