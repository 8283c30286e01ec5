"""Today's public surface, as plain data."""

import inspect
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer

import jmllc
from jmllc.cli.main import app
from jmllc.server.app import create_app
from jmllc.server.settings import Settings
from jmllc.tagger import Tagger

# Each has its upgrade step in CHANGELOG.md.
CHANGED_ON_PURPOSE = (
    "promise/default",
    "/compare/options",
    "{'name': 'threshold', 'in': 'query', 'schema': {'type': 'number', 'minimum': 0, 'maximum': 1}}",
)
HERE = Path(__file__).parent
PROSE = {"description", "summary", "title", "info", "tags"}
MODEL_METHODS = ["predict", "decision_function", "predict_proba", "predict_labels", "correlations", "tag"]


def without_prose(value):
    """Wording may change. A property that happens to be called `description` is a schema, not a string, and stays."""
    if isinstance(value, dict):
        prose = {name for name in PROSE & set(value) if name == "info" or not isinstance(value[name], dict)}
        return {name: without_prose(item) for name, item in value.items() if name not in prose}
    return list(map(without_prose, value)) if isinstance(value, list) else value


def openapi(store):
    """With a key, so that it says nothing of one model."""
    return without_prose(create_app(Settings(store, api_keys=("key",))).openapi())


def choices(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in choices(part)]


def flags(command=None, name="jmllc"):
    command = command or typer.main.get_command(app)
    own = {
        option: {
            "default": str(parameter.default),
            "required": parameter.required,
            "variable": parameter.envvar,
            "choices": choices(parameter.type_descriptor.annotation),
        }
        for parameter in command.params
        for option in parameter.opts
    }
    found = {name: own}
    for word, inner in getattr(command, "commands", {}).items():
        found |= flags(inner, f"{name} {word}")
    return found


def signatures():
    public = {name: getattr(jmllc, name) for name in jmllc.__all__}
    public |= {f"{name}.fit": public[name].fit for name in ("JMLLC", "JMLLCCV")}
    public |= {f"model.{name}": getattr(Tagger, name) for name in MODEL_METHODS}
    return {
        name: {
            argument.name: {
                "default": "required" if argument.default is argument.empty else repr(argument.default),
                "place": None if argument.kind is argument.KEYWORD_ONLY else place,
            }
            for place, argument in enumerate(inspect.signature(function).parameters.values())
        }
        for name, function in public.items()
    }


def surface(store):
    return {"openapi": openapi(store), "flags": flags(), "python": signatures()}


def trusted_answers(store):
    """What a saved model says at a promised precision, and of known labels."""
    fields = ["labels", "accepted", "needs_review"]
    answers = jmllc.load(store).tag(store / "rows.csv", precision=0.5, promise="each", fields=fields)
    answers = answers[fields].to_dict("list")
    return answers | {"conditional": jmllc.load(store).correlations("conditional").round(3).tolist()}


def losses(old, new, place=""):
    """Where `new` no longer has something that `old` had. Additions are no loss."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, item in old.items():
            yield from losses(item, new[name], f"{place}/{name}") if name in new else [f"{place}/{name}"]
    elif isinstance(old, list) and isinstance(new, list):
        yield from (f"{place}/{item}" for item in old if all(any(losses(item, other)) for other in new))
    elif old != new and old != "required":  # an argument may become optional
        yield place or "/"


def loop_answers(client):
    """What a database holds beside its corrections."""
    paths = [f"/queue/rows?state={state}" for state in ("checked", "waiting", "skipped")]
    answers = {path: client.get(path).json() for path in [*paths, "/catalogue"]}
    return answers | {"random_checks": client.get("/progress").json()["random_checks"]}
