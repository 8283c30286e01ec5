"""With `reuse_settings`: what a job takes from the current model in place of a search."""

from dataclasses import dataclass, field, replace
from typing import Self

from jmllc.data.dataset import Dataset
from jmllc.model.card import is_unmeasured
from jmllc.model.model import Model
from jmllc.model.recipe import PartialRecipe, Recipe
from jmllc.problems import Message, Problem, option
from jmllc.training.options import TrainOptions

LAMBDAS = ("lambda1", "lambda2", "lambda3")


@dataclass(frozen=True)
class Reuse:
    """The options of a fit, and the recipe that spares it a search."""

    options: TrainOptions
    recipe: Recipe | None = None  # without one, the job searches for whatever the options leave open
    notes: list[Message] = field(default_factory=list)
    source: Model | None = None
    given: TrainOptions | None = None  # the job's own options, without any that the source's search chose

    def searching(self, note: str) -> Self:
        """Return the same job with a search after all, and with this note of why."""
        return replace(self, options=self.given, recipe=None, notes=[note]) if self.given else self

    def for_data(self, dataset: Dataset) -> Self:
        """Search after all if the data has other columns, or descriptions that only a linear model could use."""
        if not (source := self.source):
            return self
        if source.schema.kinds != dataset.schema.kinds:
            return self.searching(
                f"The features are not those of {source.version}, so its settings are searched for again."
            )
        is_described = dataset.catalogue.descriptions != source.catalogue.descriptions
        has_text = bool(dataset.schema.text_columns)
        if is_described and has_text and self.recipe and self.recipe.kernel != "linear":
            return self.searching(f"{source.version} could not use descriptions, so searching.")
        return self


def _from_part(model: Model, part: PartialRecipe, given: TrainOptions) -> Reuse:
    kept = part.settings if given.kernel in (None, part.kernel) and given.scale in (None, part.scale) else {}
    note = (
        f"{model.version} is in model format 1, which saved only part of a recipe. "
        f"Reusing its {', '.join(['loss', *kept])}, and searching for the rest."
    )
    return Reuse(given.or_else(kept), None, [note], model, given)


def _from_recipe(current: Model, recipe: Recipe, given: TrainOptions) -> Reuse:
    found = vars(recipe.method) | {"kernel": recipe.kernel, "scale": recipe.encoding.scale}
    for name in ("preset", "loss", "encoder", "kernel", "scale"):
        if getattr(given, name) not in (None, found[name]):
            cause = f" is not that of {current.version}, so the other settings are searched for again."
            return Reuse(given, notes=[Problem(option(name) + cause)])
    assert recipe.penalties
    penalties = replace(recipe.penalties, **{n: getattr(given, n) for n in LAMBDAS if getattr(given, n) is not None})
    recipe = replace(recipe, method=given.method, sigma=given.sigma or recipe.sigma, penalties=penalties)
    return Reuse(given, recipe, [f"Fitting with the settings of {current.version}."], current, given)


def reuse_of(current: Model | None, given: TrainOptions) -> Reuse:
    """Return a fit with the current model's recipe, which the job's own options outrank."""
    if current is None:
        return Reuse(given, notes=["There is no current model whose settings could be reused, so searching."])
    if is_unmeasured(current.card):
        return Reuse(given, notes=[f"{current.version} had no tagged rows, so searching."])
    if isinstance(current.recipe, Recipe):
        return _from_recipe(current, current.recipe, given)
    return _from_part(current, current.recipe, given)
