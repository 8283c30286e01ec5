"""Sentence encoders are read as their makers specify. The network here is a table of word vectors."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import jmllc
from jmllc.errors import InputError
from jmllc.model.sentences import SentenceEncoder
from jmllc.training import onnx_graph
from jmllc.training.pretrained import downloaded, fetch_sentence_encoder
from tests.generated import FILLER, TOPICS, tickets
from tests.support import cli, minilm_folder, refused

WORDS = ["[UNK]", "query", "passage", ":", "package", *FILLER, *np.ravel(list(TOPICS.values())).tolist()]
VECTORS = np.random.default_rng(0).standard_normal((len(WORDS), 32)).astype(np.float32)
TEXTS = ["please help with my invoice", "parcel today"]
MEAN = {"1_Pooling/config.json": {"pooling_mode_mean_tokens": True}}


def encoder_folder(folder, files=MEAN, external=None, output="last_hidden_state", more_inputs=()):
    graph = helper.make_graph(
        [helper.make_node("Gather", ["vectors", "input_ids"], [output])],
        "lookup",
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"])
            for name in ("input_ids", *more_inputs)
        ],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["texts", "tokens", 32])],
        [numpy_helper.from_array(VECTORS, "vectors")],
    )
    (folder / "onnx").mkdir(parents=True)
    network = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(network, folder / "onnx/model.onnx", save_as_external_data=bool(external), location=external)
    vocabulary = {"type": "WordLevel", "vocab": {word: at for at, word in enumerate(WORDS)}, "unk_token": "[UNK]"}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": vocabulary}
    for name, content in (files | {"tokenizer.json": tokenizer}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return str(folder)


def expected(texts, pool=np.mean):
    vectors = np.array([pool(VECTORS[[WORDS.index(word) for word in text.split()]], axis=0) for text in texts])
    return pytest.approx(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), abs=1e-6)


@pytest.mark.parametrize(
    ("configuration", "pool"),
    [
        ({"pooling_mode": "mean"}, np.mean),
        ({"pooling_mode": "cls"}, lambda states, axis: states[0]),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states, axis: states[0]),
        ({"pooling_mode_max_tokens": True}, np.max),
        ({"pooling_mode_lasttoken": True}, lambda states, axis: states[-1]),
        ({"pooling_mode": "weightedmean"}, lambda states, axis: np.arange(1, len(states) + 1) @ states),
    ],
)
def test_pooling_follows_the_configuration_whatever_the_padding(configuration, pool, tmp_path):
    folder = encoder_folder(tmp_path, {"1_Pooling/config.json": configuration})
    assert fetch_sentence_encoder(folder).embed(TEXTS) == expected(TEXTS, pool)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "does not say how its tokens are pooled"),
        ({"1_Pooling/config.json": {"pooling_mode": ["cls", "mean"]}}, "'cls', 'mean'"),
        (MEAN | {"modules.json": [{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}]}, "'Dense'"),
    ],
)
def test_what_cannot_be_followed_is_refused_and_an_option_settles_it(files, words, tmp_path):
    folder = encoder_folder(tmp_path, files)
    with refused(f"{words}.*--pooling"):
        fetch_sentence_encoder(folder)
    assert fetch_sentence_encoder(folder, "max").embed(TEXTS) == expected(TEXTS, np.max)


def test_an_export_takes_its_originals_pooling_and_a_failed_download_is_not_mean_pooling(tmp_path, monkeypatch):
    export = encoder_folder(tmp_path / "export", {"config.json": {"_name_or_path": "maker/original"}})
    hub = {"maker/original": encoder_folder(tmp_path / "original", {"1_Pooling/config.json": {"pooling_mode": "max"}})}
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: hub[name])
    assert fetch_sentence_encoder(export).embed(TEXTS) == expected(TEXTS, np.max)
    hub.clear()
    with refused(r"cannot download 'maker/original'.*--pooling"):
        fetch_sentence_encoder(export)


def test_the_prefix_and_the_longest_input_are_the_makers(tmp_path):
    prompts = {"prompts": {"query": "query: ", "passage": "passage: "}}
    files = MEAN | {"sentence_bert_config.json": {"max_seq_length": 4}}
    doubtful = encoder_folder(tmp_path / "a", files | {"config_sentence_transformers.json": prompts})
    with refused("--encoder-prefix"):
        fetch_sentence_encoder(doubtful)
    assert fetch_sentence_encoder(doubtful, prefix="passage: ").embed(TEXTS[:1]) == expected(["passage : please help"])
    prompts["default_prompt_name"] = "query"
    settled = encoder_folder(tmp_path / "b", files | {"config_sentence_transformers.json": prompts})
    assert fetch_sentence_encoder(settled).embed(TEXTS[:1]) == expected(["query : please help"])


@pytest.mark.parametrize("name", ["model.onnx_data", "weights.bin"])
def test_weights_in_a_second_file_travel_with_the_model(name, tmp_path):
    folder = encoder_folder(tmp_path / "encoder", external=name)
    assert (tmp_path / "encoder/onnx" / name).stat().st_size == VECTORS.nbytes
    model = jmllc.train(tickets(), labels="tags", encoder=folder, store=tmp_path / "store")
    shutil.rmtree(folder)
    np.testing.assert_array_equal(
        jmllc.load(tmp_path / "store").decision_function(TEXTS), model.decision_function(TEXTS)
    )
    assert list(model.recipe.encoding.emphasis) == ["text", "text (encoder)"]
    assert jmllc.train(tickets(), labels="tags", store=tmp_path / "store", reuse_settings=True).recipe == model.recipe


def test_each_text_is_embedded_once_and_retraining_pays_only_for_new_ones(tmp_path, monkeypatch):
    embedded, read = [], SentenceEncoder.read
    monkeypatch.setenv("JMLLC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(SentenceEncoder, "read", lambda self, texts: embedded.extend(texts) or read(self, texts))
    table, job = tickets(120), {"labels": "tags", "encoder": encoder_folder(tmp_path / "encoder")}
    jmllc.train(table[:100], **job)
    assert sorted(text for text in embedded if " " in text) == sorted(set(table["text"][:100]))
    embedded.clear()
    jmllc.train(table, **job)
    assert sorted(text for text in embedded if " " in text) == sorted(set(table["text"]) - set(table["text"][:100]))
    pool, model = tickets(200, seed=1)[["text"]], jmllc.train(table, **job)
    for expected_texts in (set(pool["text"]), set()):
        embedded.clear()
        jmllc.next_rows(model, pool, 10)
        assert sorted(embedded) == sorted(expected_texts - set(table["text"]))
    assert not any(b"please" in path.read_bytes() for path in (tmp_path / "cache").iterdir())


def test_an_encoder_is_advised_for_prose_alone(tmp_path):
    def said(table):
        table.to_csv(tmp_path / "data.csv", index=False)
        job = "--labels", "tags", "--text", "text", "--time-budget", 0, "--store", tmp_path / "store"
        return cli("train", tmp_path / "data.csv", *job).err

    assert "--encoder" in said(tickets(60))
    assert "--encoder" not in said(tickets(60, space="_"))


def test_the_encoder_and_descriptions_are_inherited_even_when_their_files_have_gone(tmp_path):
    tickets(60).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "described.csv").write_text("label,description\nlogin,password account\n")
    train = "train", tmp_path / "a.csv", "--labels", "tags", "--store", tmp_path / "store"
    cli(*train, "--encoder", encoder_folder(tmp_path / "encoder"), "--label-descriptions", tmp_path / "described.csv")
    shutil.rmtree(tmp_path / "encoder")
    (tmp_path / "described.csv").unlink()
    for options in (["--reuse-settings"], []):
        cli(*train, *options)
        model = jmllc.load(tmp_path / "store")
        assert model.encoder.sentences
        assert model.catalogue.descriptions == {"login": "password account"}
    cli(*train, "--encoder", "", "--label-descriptions", "")
    cli(*train)
    model = jmllc.load(tmp_path / "store")
    assert (model.version, model.encoder.sentences, model.catalogue.descriptions) == ("v5", None, {})


@pytest.mark.parametrize(
    ("graph", "words"),
    [({"output": "logits"}, "is a classifier"), ({"more_inputs": ["pixel_values"]}, "needs the inputs 'pixel_values'")],
)
def test_a_network_that_is_no_text_encoder_is_refused(graph, words, tmp_path):
    with refused(f"{words}.*feature-extraction"):
        fetch_sentence_encoder(encoder_folder(tmp_path, **graph))


def test_with_no_prefix_every_token_is_pooled(tmp_path):
    folder = encoder_folder(tmp_path, {"1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": False}})
    assert fetch_sentence_encoder(folder).pools_prefix
    assert not fetch_sentence_encoder(folder, prefix="query: ").pools_prefix


def test_a_graph_that_cannot_be_made_lighter_is_used_whole(tmp_path):
    tickets(60).to_csv(tmp_path / "a.csv", index=False)
    said = cli(
        "train",
        tmp_path / "a.csv",
        "--labels",
        "tags",
        "--encoder",
        encoder_folder(tmp_path / "e"),
        "--store",
        tmp_path,
    )
    assert "cannot be cut into layers or put in 8 bits" in said.err
    assert jmllc.load(tmp_path).encoder.sentences.embed(TEXTS) == expected(TEXTS)


@pytest.mark.parametrize("fault", ["header", "pages", "value", "full"])
def test_a_faulty_cache_gets_a_warning_and_the_same_model(fault, tmp_path, monkeypatch):
    monkeypatch.setenv("JMLLC_CACHE", str(tmp_path / "cache"))
    job = {"labels": "tags", "encoder": encoder_folder(tmp_path / "encoder")}
    before = jmllc.train(tickets(), **job).decision_function(TEXTS)
    [path] = (tmp_path / "cache").iterdir()
    if fault == "full":
        path.unlink()
        connect = sqlite3.connect
        monkeypatch.setattr(
            sqlite3, "connect", lambda *a, **k: connect(*a, **k).execute("PRAGMA max_page_count = 4").connection
        )
    elif fault == "value":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE texts SET vector = zeroblob(128)")
    else:
        kept = 0 if fault == "header" else 4096
        path.write_bytes(path.read_bytes()[:kept].ljust(path.stat().st_size, b"x"))
    model = jmllc.train(tickets(), **job)
    assert sum(str(path) in warning for warning in model.card["warnings"]) == 1
    np.testing.assert_array_equal(model.decision_function(TEXTS), before)


def test_a_graph_built_from_safetensors_gives_the_vectors_of_the_makers_export(tmp_path):
    minilm_folder()
    original = downloaded("sentence-transformers/all-MiniLM-L6-v2", ["*.json", "model.safetensors"])
    folder = shutil.copytree(original, tmp_path / "weights", ignore=shutil.ignore_patterns("onnx"))
    texts = ["My parcel is late, and the courier never came.", "x", "größe " * 300]
    built, exported = (fetch_sentence_encoder(name) for name in (str(folder), "english"))
    np.testing.assert_allclose(built.embed(texts), exported.embed(texts), atol=1e-5)


def test_another_architecture_is_refused_by_name(tmp_path):
    folder = encoder_folder(tmp_path, MEAN | {"config.json": {"model_type": "mpnet"}})
    (tmp_path / "onnx/model.onnx").unlink()
    with refused("cannot be built for its model_type mpnet"):
        fetch_sentence_encoder(folder)


def test_a_large_table_in_four_bits_keeps_its_directions(tmp_path, monkeypatch):
    monkeypatch.setattr("jmllc.training.onnx_graph.LARGE_TABLE", 2**20)
    exact = fetch_sentence_encoder(str(minilm_folder()), "mean")
    network = onnx_graph.as_bytes(onnx_graph.quantised(onnx_graph.parsed(exact)))
    assert len(network) < 0.21 * len(exact.onnx)
    texts = tickets(20)["text"].tolist()
    assert (replace(exact, onnx=network, quantised=True).embed(texts) * exact.embed(texts)).sum(axis=1).min() > 0.95


@pytest.mark.parametrize(("status", "may_pass"), [(403, False), (404, False), (503, True)])
def test_a_refusal_that_the_client_wraps_does_not_pass(status, may_pass, monkeypatch):
    def download(*_, **__):
        cause = OSError("refused")
        cause.response = SimpleNamespace(status_code=status)
        raise FileNotFoundError("not in the cache") from cause

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with pytest.raises(InputError) as error:
        fetch_sentence_encoder("some/encoder")
    assert error.value.may_pass == may_pass


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("my parcel is late and the courier never came", "english"),
        ("mobil ini sangat bagus dan harganya murah", "multilingual"),
        ("das Paket ist leider noch nicht angekommen", "multilingual"),
        ("посылка до сих пор не пришла", "multilingual"),
    ],
)
def test_the_advice_names_the_encoder_for_the_texts_language(text, name, tmp_path):
    tickets(40).assign(text=[f"{text} {at}" for at in range(40)]).to_csv(tmp_path / "data.csv", index=False)
    job = "--labels", "tags", "--text", "text", "--time-budget", 0, "--store", tmp_path / "store"
    assert f"--encoder {name}." in cli("train", tmp_path / "data.csv", *job).err
