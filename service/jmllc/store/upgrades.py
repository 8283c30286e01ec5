"""What older models kept elsewhere, such as on their cards, moved on loading to where today's models keep it."""

from typing import Any

from jmllc.model.catalogue import Catalogue, describing
from jmllc.model.inputs.reading import Dialect, LabelLayout, Reading
from jmllc.model.recipe import Goal, Method, PartialRecipe, Recipe
from jmllc.options import spec_of


def reading_of(saved: dict[str, Any]) -> Reading:
    reading, data = saved["reading"], saved["card"]["data"]
    labels = LabelLayout(**reading["labels"])
    group, time = (reading.get(name, data.get(name)) for name in ("group_column", "time_column"))
    if (options := reading.get("options")) is None:  # format 1 saved only what the options did
        ignored = [name for name in saved["schema"]["passed_over"] if name not in (*labels.columns, group, time)]
        options = {"group": group, "time": time, "ignore": spec_of(ignored), "blank_labels": labels.blank}
        options["unlabelled"] = "drop" if labels.unlabelled == "drop" else None
    described = saved["recipe"]["method"].get("label_descriptions") if saved.get("recipe") else None  # in format 2
    catalogue = Catalogue.from_plain(reading["catalogue"]) if "catalogue" in reading else describing(described or {})
    return Reading(Dialect(**reading["dialect"]), labels, options, group, time, catalogue)


def recipe_of(saved: dict[str, Any]) -> Recipe | PartialRecipe:
    if recipe := saved.get("recipe"):
        method = {name: value for name, value in recipe["method"].items() if name != "label_descriptions"}
        return Recipe.from_plain(recipe | {"method": method})
    settings, search = saved["card"]["settings"], saved["card"]["search"]
    won = [trial for trial in (search["trials"] if search else []) if trial["won"]]
    names = ["kernel"]
    if not settings["relevance_weights"]:  # a given scaling would keep the search from weighing the columns
        weighted = any(weight != 1 for trial in won for weight in trial["group_weights"].values())
        names += ["scale"] if weighted else ["scale", "sigma", "lambda1", "lambda2", "lambda3"]
    encoder = None if settings["encoder"] == "tfidf" else settings["encoder"]
    goal: Goal = settings["optimize"] or "micro-f1"
    given = Method(settings["preset"], settings["loss"], "auto", None, goal, settings["seed"], encoder)
    kept = {name: settings[name] for name in names if settings[name] is not None}
    return PartialRecipe(given, settings["kernel"], settings["scale"], kept)
