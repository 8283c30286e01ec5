"""With `reuse_settings`: what a job takes from the current model in place of a search."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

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

    def for_data(self, dataset: Dataset) -> Self:
        """A bandwidth and weights mean nothing for other columns, and only a linear model uses descriptions."""
        assert self.source
        assert self.given
        schema, described = dataset.schema, dataset.catalogue.descriptions != self.source.catalogue.descriptions
        if self.source.schema.kinds != schema.kinds:
            note = f"The features are not those of {self.source.version}, so its settings are searched for again."
        elif (
            described
            and self.recipe
            and self.recipe.kernel != "linear"
            and any(f.type == "text" for f in schema.features)
        ):
            note = f"{self.source.version} could not use descriptions, so searching."
        else:
            return self
        return replace(self, options=_inheriting(self.given, _method(self.source)), recipe=None, notes=[note])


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
    if constraints := current.postprocessing.constraints:
        groups = [group["labels"] for group in constraints.named(current.label_names)["exclusive"]]
        given = replace(given, exclusive_groups=given.exclusive_groups or groups or None)
    if is_unmeasured(current.card):
        reuse = Reuse(
            _inheriting(given, _method(current)), notes=[f"{current.version} had no tagged rows, so searching."]
        )
    elif isinstance(current.recipe, Recipe):
        reuse = _from_recipe(current, current.recipe, given)
    else:
        reuse = _from_part(current, current.recipe, given)
    return (
        reuse
        if given.encoder or given.was_given("exact_encoder")
        else replace(reuse, sentences=current.encoder.sentences)
    )
