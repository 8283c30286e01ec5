"""A text model is made smaller in ways that hardly move its scores."""

import numpy as np

import jmllc
from jmllc.model.schema import Rows
from jmllc.training.text_features import fit_text
from tests.generated import tickets


def invented_words(count):
    letters = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (count, 9))
    return ["".join(word) for word in letters]


def test_terms_that_come_together_share_a_column_and_rows_keep_their_likeness():
    texts = tickets(300, filler=invented_words(400))["text"].to_numpy(object)
    plain, shared = (fit_text(texts, 0, share).encode(Rows(np.zeros((300, 0)), texts[:, None])) for share in (0, 1))
    assert shared.shape[1] < 0.4 * plain.shape[1]
    errors = abs(shared @ shared.T - plain @ plain.T).toarray()
    assert np.triu(errors, 1).max() < 0.03
    assert errors.diagonal().mean() < 0.01


def test_dropping_the_weakest_terms_keeps_the_answers(monkeypatch, tmp_path):
    table, test = (tickets(300, seed, filler=invented_words(400)) for seed in (0, 1))
    whole = jmllc.train(table, labels="tags", kernel="linear")
    monkeypatch.setattr("jmllc.training.fitting.SMALL_MODEL", 0)
    jmllc.train(table, labels="tags", kernel="linear", store=tmp_path)
    pruned = jmllc.load(tmp_path)
    assert pruned.alpha.nbytes < 0.7 * whole.alpha.nbytes
    moved = pruned.decision_function(test) - whole.decision_function(test)
    assert moved.var() < 0.01 * whole.decision_function(test).var()
    assert np.mean(pruned.predict(test) == whole.predict(test)) > 0.995
