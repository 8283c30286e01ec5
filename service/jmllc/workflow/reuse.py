"""With `reuse_settings`: what a job takes from the current model in place of a search."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from jmllc.data.catalogue.rules import still_matching
from jmllc.data.dataset import Dataset
from jmllc.model.blocks.sentences import SentenceEncoder
from jmllc.model.card import is_unmeasured
from jmllc.model.model import Model
from jmllc.model.recipe import PartialRecipe, Recipe
from jmllc.problems import Message, Problem, option
from jmllc.training.options import TrainOptions

LAMBDAS = ("lambda1", "lambda2", "lambda3")


@dataclass(frozen=True)
class Reuse:
    options: TrainOptions
    recipe: Recipe | None = None  # without one, the job searches for whatever the options leave open
    notes: list[Message] = field(default_factory=list)
    source: Model | None = None
    given: TrainOptions | None = None  # the user's own options
    sentences: SentenceEncoder | None = None  # the model's own, since its folder or its repository may be gone
    wants_whole_encoder: bool = False  # if it can still be had, for a search that may keep more of it
    inherits_groups: bool = False

    def searching(self, note: str) -> Self:
        """With only those of the model's options that are never searched for."""
        if not (self.source and self.given):
            return self
        return replace(self, options=_inheriting(self.given, _method(self.source)), recipe=None, notes=[note])

    def _why_search(self, dataset: Dataset) -> str | None:
        """A bandwidth and weights mean nothing for other columns, and only a linear model uses descriptions."""
        if not (source := self.source):
            return None
        if source.schema.kinds != dataset.schema.kinds:
            return f"The features are not those of {source.version}, so its settings are searched for again."
        is_described = dataset.catalogue.descriptions != source.catalogue.descriptions
        has_text = any(feature.type == "text" for feature in dataset.schema.features)
        if is_described and has_text and self.recipe and self.recipe.kernel != "linear":
            return f"{source.version} could not use descriptions, so searching."
        return None

    def for_data(self, dataset: Dataset) -> Self:
        reuse = self.searching(note) if (note := self._why_search(dataset)) else self
        if not self.inherits_groups:
            return reuse
        groups = still_matching(self.options.exclusive_groups or [], dataset)
        return replace(reuse, options=replace(reuse.options, exclusive_groups=groups or None))


def _inheriting(given: TrainOptions, settings: dict[str, Any]) -> TrainOptions:
    """With `settings` in place of the options that the user left alone."""
    if given.was_given("solver") or given.was_given("landmarks"):  # the two go together
        settings = {name: value for name, value in settings.items() if name not in ("solver", "landmarks")}
    options = given.or_else(settings)
    return replace(options, exact=not options.tuned)


def _method(model: Model) -> dict[str, Any]:
    return asdict(model.recipe.method)


def _from_part(model: Model, part: PartialRecipe, given: TrainOptions) -> Reuse:
    kept = part.settings if given.kernel in (None, part.kernel) and given.scale in (None, part.scale) else {}
    note = (
        f"{model.version} is in model format 1, which saved only part of a recipe. "
        f"Reusing its {', '.join(['loss', *kept])}, and searching for the rest."
    )
    return Reuse(_inheriting(given, _method(model) | kept), None, [note], model, given)


def _from_recipe(current: Model, recipe: Recipe, given: TrainOptions) -> Reuse:
    options = _inheriting(given, _method(current))
    found = _method(current) | {"kernel": recipe.kernel, "scale": recipe.encoding.scale}
    for name in ("preset", "loss", "encoder", "kernel", "scale"):
        if getattr(options, name) not in (None, found[name]):
            cause = f" is not that of {current.version}, so the other settings are searched for again."
            return Reuse(options, notes=[Problem(option(name) + cause)])
    assert recipe.penalties
    penalties = replace(recipe.penalties, **{n: getattr(given, n) for n in LAMBDAS if getattr(given, n) is not None})
    recipe = replace(recipe, method=options.method, sigma=given.sigma or recipe.sigma, penalties=penalties)
    return Reuse(options, recipe, [f"Fitting with the settings of {current.version}."], current, given)


def reuse_of(current: Model | None, given: TrainOptions) -> Reuse:
    """The user's own options outrank the recipe's."""
    if current is None:
        return Reuse(given, notes=["There is no current model whose settings could be reused, so searching."])
    inherits_groups = not given.exclusive_groups
    if inherits_groups and (constraints := current.postprocessing.constraints):
        groups = [group["labels"] for group in constraints.named(current.label_names)["exclusive"]]
        written = current.recipe.exclusive if isinstance(current.recipe, Recipe) else None
        given = replace(given, exclusive_groups=written or groups or None)
    if is_unmeasured(current.card):
        reuse = Reuse(
            _inheriting(given, _method(current)), notes=[f"{current.version} had no tagged rows, so searching."]
        )
    elif isinstance(current.recipe, Recipe):
        reuse = _from_recipe(current, current.recipe, given)
    else:
        reuse = _from_part(current, current.recipe, given)
    is_other_encoder = given.encoder or given.was_given("exact_encoder")
    return replace(
        reuse, sentences=None if is_other_encoder else current.encoder.sentences, inherits_groups=inherits_groups
    )
