"""Pickles of every release open whole, and new ones hold only public names. Never edit the samples."""

import ast
import copy
import gzip
import json
import pickle
import pickletools
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import jmllc
from jmllc.old_pickles import OLD_NAMES, PUBLIC_NAMES
from jmllc.store import versions
from jmllc.store.model_file import FORMAT_VERSION, content_digest
from tests.generated import problem
from tests.release.pickled import HERE, answers, last_step, opened, rows_of
from tests.support import clean_environment

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

SAMPLES = sorted(path for path in HERE.glob("pickles/*/*") if path.suffix != ".json")
FITTED = [path for path in SAMPLES if re.fullmatch(r"(fixed|tuned)(?!-unfitted).*\.gz", path.name)]
MODELS = [path for path in SAMPLES if path.name.startswith(("loaded", "trained"))]
PUBLIC = {("jmllc", "JMLLC"), ("jmllc", "JMLLCCV"), ("jmllc", "Tagger")}
OTHER_PACKAGES = {"builtins", "copyreg", "numpy", "scipy", "sklearn"}

OPEN_AND_PICKLE_AGAIN = """
import gzip, pickle, sys
assert "jmllc" not in sys.modules
def opened(path):
    return __import__("joblib").load(path) if path.endswith("joblib") else pickle.load(gzip.open(path))
things = list(map(opened, sys.argv[1:]))
pickle.dump((sys.modules["jmllc"].__file__, things), sys.stdout.buffer)
"""


def sample_id(path):
    return f"{path.parent.name}/{path.name}"


def recorded(path):
    record = json.loads(path.with_name(f"{path.name.partition('.')[0]}.json").read_text())
    return rows_of(record["rows"]), record["answers"]


def assert_answers_as_recorded(thing, path):
    X, expected = recorded(path)
    found = answers(thing, X)
    for name, value in expected.items():
        if name in ("decision_function", "predict_proba"):
            np.testing.assert_allclose(found[name], value, atol=1e-5, err_msg=sample_id(path))
        elif name == "parameters":
            assert value.items() <= found[name].items(), sample_id(path)
        else:
            assert found[name] == value, sample_id(path)


def opened_in_a_new_process(paths, package):
    environment = clean_environment(PYTHONPATH=str(package.parent))
    output = subprocess.check_output([sys.executable, "-c", OPEN_AND_PICKLE_AGAIN, *paths], env=environment)
    imported, things = pickle.loads(output)
    assert Path(imported).parent == package
    return things


def globals_in(thing):
    """Protocol 3 is the last to spell out each module and name in one opcode."""
    opcodes = pickletools.genops(pickle.dumps(thing, protocol=3))
    return {tuple(argument.split()) for opcode, argument, _ in opcodes if opcode.name == "GLOBAL"}


def assert_only_public_names(thing):
    assert {name for name in globals_in(thing) if name[0].partition(".")[0] not in OTHER_PACKAGES} <= PUBLIC


def test_both_releases_and_every_later_format_have_samples():
    formats = {f"format-{n}" for n in range(2, FORMAT_VERSION + 1)}
    assert {path.parent.name for path in SAMPLES} == {"0.1.0", "0.2.0"} | formats


def test_every_old_name_occurs_in_a_sample():
    seen = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            seen.add((module, name))
            return super().find_class(module, name)

    for path in HERE.glob("pickles/0.*/*.gz"):
        with gzip.open(path) as file:
            Watcher(file).load()
    listed = {(module, name) for module, names in OLD_NAMES.items() for name in names.split()}
    assert {pair for pair in seen if pair[0].startswith("jmllc")} == listed


@pytest.mark.parametrize("path", SAMPLES, ids=sample_id)
def test_a_pickle_answers_as_it_did_and_is_pickled_again_with_public_names(path):
    thing = opened(path)
    assert type(last_step(thing)) in (jmllc.JMLLC, jmllc.JMLLCCV, jmllc.Tagger)
    assert_answers_as_recorded(thing, path)
    assert_only_public_names(thing)
    assert_answers_as_recorded(pickle.loads(pickle.dumps(thing)), path)
    assert_answers_as_recorded(copy.deepcopy(thing), path)


@pytest.mark.parametrize("name", ["0.1.0/fixed.joblib", "0.1.0/loaded-text.pickle.gz", "0.2.0/tuned-frame.pickle.gz"])
def test_a_pickle_opens_where_nothing_has_been_imported(name):
    [thing] = opened_in_a_new_process([HERE / "pickles" / name], Path(jmllc.__file__).parent)
    assert_answers_as_recorded(thing, HERE / "pickles" / name)


@pytest.mark.parametrize("change", ["classes renamed", "packages moved"])
def test_pickles_open_after_the_internals_change(change, tmp_path):
    package = shutil.copytree(Path(jmllc.__file__).parent, tmp_path / "jmllc", ignore=shutil.ignore_patterns("*.pyc"))
    sources = [path for path in package.rglob("*.py") if path.name != "old_pickles.py"]
    if change == "classes renamed":
        nodes = (node for path in sources for node in ast.parse(path.read_text("utf-8")).body)
        names = {node.name for node in nodes if isinstance(node, ast.ClassDef)} - set(PUBLIC_NAMES.values())
        pattern, moved = rf"(?<!pa\.)\b({'|'.join(names.intersection(' '.join(OLD_NAMES.values()).split()))})\b", []
    else:
        moved = [path for path in package.iterdir() if (path / "__init__.py").exists()]
        pattern = rf"\b(jmllc\.(?:{'|'.join(path.name for path in moved)}))\b"
    for path in sources:
        path.write_text(re.sub(pattern, r"\1_new", path.read_text("utf-8")), "utf-8")
    for path in moved:
        path.rename(f"{path}_new")
    for thing, path in zip(opened_in_a_new_process(SAMPLES, package), SAMPLES, strict=True):
        assert_answers_as_recorded(thing, path)


@pytest.mark.parametrize("path", FITTED, ids=sample_id)
def test_an_estimator_can_be_saved_cloned_and_refitted(path, tmp_path):
    thing, (X, expected) = opened(path), recorded(path)
    own = last_step(thing)
    names = [f"new {at}" for at in range(len(own.S_))]
    jmllc.save(own, tmp_path, names)
    model = jmllc.load(tmp_path)
    scores = model.decision_function(X if own is thing else thing[:-1].transform(X))
    np.testing.assert_allclose(scores.ravel(), np.ravel(expected["decision_function"]), atol=1e-4)
    assert [figures["label"] for figures in model.card["estimate"]["per_label"]] == names
    assert not re.search(r'"(label\d|on|off)"|on,off', json.dumps(model.card))
    assert thing.score(X, np.array(expected["predict"])) == 1
    assert hasattr(own, "alpha_") != hasattr(own, "weights_")
    rows, Y = problem(rows=40, labels=2)
    np.testing.assert_array_equal(thing.fit(rows, Y).predict(rows), clone(thing).fit(rows, Y).predict(rows))


@pytest.mark.parametrize("path", MODELS, ids=sample_id)
def test_a_model_has_all_that_a_loaded_one_has(path, tmp_path):
    model, (X, expected) = opened(path), recorded(path)
    tagged = model.tag(X)
    assert tagged["labels"].tolist() == expected["predict_labels"]
    assert model.correlations("residual").shape == (len(model.label_names),) * 2
    assert model.version in model._repr_html_()
    store = versions.Store(tmp_path)
    pd.testing.assert_frame_equal(jmllc.load(tmp_path, store.add(model)).tag(X), tagged)


@pytest.mark.parametrize(("release", "format"), [("0.1.0", 1), ("0.2.0", 2)])
def test_a_pickled_model_holds_exactly_what_its_store_does(release, format):
    for store in HERE.glob(f"models/format-{format}/*"):
        model = opened(HERE / "pickles" / release / f"loaded-{store.name}.pickle.gz")
        assert content_digest(model.__getstate__()) == content_digest(jmllc.load(store).__getstate__())


def test_a_search_and_column_weights_are_pickled_with_public_names():
    X, Y = problem(rows=40)
    assert_only_public_names(GridSearchCV(jmllc.JMLLC(), {"lambda3": [1, 5]}, cv=2).fit(X, Y))
    best = opened(HERE / "pickles/0.2.0/tuned-weights.pickle.gz").best_params_
    assert repr(best["column_weights"]) == "<weights for 6 columns>"
    assert_only_public_names([best, jmllc.JMLLCCV(**best)])


def test_joblib_can_map_the_arrays(tmp_path):
    path = HERE / "pickles/0.2.0/tuned-sparse.pickle.gz"
    joblib.dump(opened(path), tmp_path / "model.joblib")
    assert_answers_as_recorded(joblib.load(tmp_path / "model.joblib", mmap_mode="r"), path)


def test_the_model_that_a_cluster_is_sent_stays_an_internal_one():
    model = versions.load(HERE / "models/format-2/kernel")
    assert type(pickle.loads(pickle.dumps(model))) is type(model)


def test_a_pickle_in_a_newer_format_is_refused(monkeypatch):
    model = jmllc.load(HERE / "models/format-2/kernel")
    with monkeypatch.context() as patch:
        patch.setattr("jmllc.store.model_file.FORMAT_VERSION", FORMAT_VERSION + 1)
        pickled = pickle.dumps(model)
    with pytest.raises(ValueError, match="Upgrade jmllc"):
        pickle.loads(pickled)


def test_an_old_name_is_of_no_use_to_new_code():
    schema = import_module("jmllc.model.inputs.schema")
    with pytest.raises(ImportError, match="moved or renamed"):
        schema.Schema([])
    assert not hasattr(schema, "header_key")


def test_importing_jmllc_imports_nothing_else_of_weight():
    code = "import sys, jmllc; print(*sorted(name for name in sys.modules if name.startswith(('jmllc', 'numpy'))))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["jmllc", "jmllc.old_pickles"]
