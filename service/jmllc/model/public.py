"""A model's description without anything that was copied from a training row, for callers who may not see those."""

import re
from dataclasses import replace
from typing import Any, cast

from jmllc.model.card import Card
from jmllc.model.inputs.schema import Schema
from jmllc.model.model import Model
from jmllc.problems import quoted

_QUOTATION = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1).)*\1""")


def public_schema(schema: Schema) -> Schema:
    """Return the features without their categories. The medians of numbers stay, and a text's example is our own."""
    features = [
        replace(feature, typical=None, categories=[]) if feature.type in ("category", "set") else feature
        for feature in schema.features
    ]
    return replace(schema, features=features)


def public_card(model: Model) -> Card:
    """Return the card without rows' ids, and without the messages that quote anything but a label or a column."""
    names = set(map(quoted, [*model.label_names, *model.schema.names, *model.schema.other_names]))

    def is_public(text: str) -> bool:
        return all(found[0] in names for found in _QUOTATION.finditer(text))

    card: dict[str, Any] = dict(model.card)
    kept = [at for at, text in enumerate(card["warnings"]) if is_public(text)]
    card |= {key: [card[key][at] for at in kept] for key in ("warnings", "problems") if key in card}
    if "rules" in card:
        card["rules"] = card["rules"] | {"breaking": []}
    if card["test"]:
        card["test"] = card["test"] | {"notes": list(filter(is_public, card["test"].get("notes", [])))}
    return cast(Card, card)
