"""A model in a notebook: its card as HTML."""

from collections.abc import Sequence
from html import escape
from typing import Any

from jmllc.model.card import Card, compared_figures, headline, measure_table, provenance
from jmllc.model.trust_summary import PROMISE_HEADING, promise_table, trust_lines
from jmllc.problems import KEYWORDS, Problem


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else escape(str(value))


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    head = "".join(f"<th>{_cell(name)}</th>" for name in header)
    body = "".join("<tr>" + "".join(f"<td>{_cell(value)}</td>" for value in row) + "</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _trust(card: Card) -> list[str]:
    if "promise" not in card:
        return []
    lines = (f"<p>{escape(line)}</p>" for line in trust_lines(card) if line)
    return [f"<p>{KEYWORDS.text(PROMISE_HEADING)}</p>", _table(*promise_table(card["promise"])), *lines]


def card_html(version: str, card: Card) -> str:
    per_label = card["estimate"]["per_label"]
    warnings = map(Problem.from_plain, card["problems"]) if "problems" in card else card["warnings"]
    parts = [
        f"<p><b>{escape(headline(version, card))}</b></p>",
        f"<p>{escape(provenance(card['estimate']))}</p>",
        _table(*measure_table(compared_figures(card))),
        *_trust(card),
        "<details><summary>Held out, by label</summary>",
        _table(list(per_label[0]), [list(row.values()) for row in per_label]),
        "</details><details><summary>Settings</summary>",
        _table(["setting", "value"], list(card["settings"].items())),
        "</details>",
        *(f"<p>Warning: {escape(str(warning))}</p>" for warning in warnings),
    ]
    # The two classes keep MathJax from reading the $ signs in users' names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
