"""A model's card in words, for a terminal or a notebook."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from jmllc.errors import KEYWORDS, Problem, listed, option, quoted
from jmllc.model.card import (
    Card,
    ConstraintsReport,
    KnownReport,
    LabelAcceptance,
    PromiseReport,
    PromiseRow,
    WeakFigures,
    WeakReport,
    compared_figures,
    headline,
    measure_table,
    non_random_rows,
    provenance,
)
from jmllc.model.constraints import NamedConstraints
from jmllc.model.decisions import USUAL_TARGET, Scope
from jmllc.model.weak import FEWEST_COMPARED

SHARES = {
    "reached": "accepted tags right",
    "recall": "true tags accepted",
    "unreviewed": "rows without review",
    "unreviewed_right": "of those, all right",
}
PROMISE_HEADING = "With " + option("precision") + ", on held-out rows:"
MOST_NAMED, MOST_ACCEPTED = 5, 30


def usual_promise(card: Card) -> PromiseRow | None:
    """Return the card's overall results at the usual target precision, or None if it has none."""
    lines = card["promise"].get("overall", []) if "promise" in card else []
    return next((line for line in lines if line["precision"] == USUAL_TARGET), None)


def withdrawal_sentence(card: Card) -> str | None:
    """Say at which targets the test rows contradicted the promise, if they did."""
    lowest = card["promise"].get("withdrawn_from") if "promise" in card else None
    if not lowest:
        return None
    targets = " or ".join(f"from {100 * lowest[scope]:g}% {scope}" for scope in sorted(lowest, reverse=True))
    return (
        f"The test rows contradict the promised precision, so this model accepts no tag at a target {targets}. "
        "They differ from the training rows, or were tagged in another way. Train on rows like them."
    )


def shortfall_sentence(found: Mapping[str, Any]) -> str:
    """Say that the tags which were accepted on some rows were right too seldom."""
    return (
        f"The promise does not hold on the test rows: {found['reached']:.0%} of {found['accepted']:,} accepted tags "
        f"are right, against a target of {100 * found['precision']:g}%."
    )


def _by_scope(promise: PromiseReport) -> list[tuple[Scope, PromiseRow]]:
    scopes: dict[Scope, list[PromiseRow]] = {"overall": promise.get("overall", []), "each": promise["targets"]}
    return [(scope, row) for scope, rows in scopes.items() for row in rows]


def promise_table(promise: PromiseReport) -> tuple[list[str], list[list[Any]]]:
    """Return a table's header and a row of results for each scope and target precision."""

    def line(scope: Scope, row: PromiseRow) -> list[Any]:
        shares: list[Any] = [dict(row)[name] for name in ("precision", *SHARES)]
        never = len(row["too_little_evidence"]) + len(row["not_precise_enough"])
        return [scope, *("-" if share is None else f"{share:.1%}" for share in shares), never]

    header = ["promise", "target", *SHARES.values(), "labels never accepted"]
    return header, [line(scope, row) for scope, row in _by_scope(promise)]


def _and_more(count: int, shown: int, separator: str = ",") -> str:
    return f"{separator} and {count - shown:,} more" if count > shown else ""


def _accepted(scope: Scope, row: PromiseRow) -> list[str]:
    def figure(label: LabelAcceptance) -> str:
        right = "" if label["reached"] is None else f" ({label['reached']:.0%} of {label['accepted']:,} right)"
        return quoted(label["label"]) + right

    labels = row.get("accepted_labels", [])
    named = ", ".join(map(figure, labels[:MOST_ACCEPTED])) + _and_more(len(labels), MOST_ACCEPTED)
    return [f"At {row['precision']:.0%} {scope}, accepted: {named}."] if labels else []


def _shortfalls(row: PromiseRow) -> list[str]:
    lines = []
    target = f"At {row['precision']:.0%} each"
    if needed := row["too_little_evidence"]:
        nearest = ", ".join(f"{quoted(name)} {count:,}" for name, count in list(needed.items())[:MOST_NAMED])
        rest = _and_more(len(needed), MOST_NAMED)
        lines.append(f"{target}, too little evidence. More examples needed, roughly: {nearest}{rest}.")
    if row["not_precise_enough"]:
        lines.append(f"{target}, not precise enough: {listed(row['not_precise_enough'], MOST_NAMED)}.")
    return lines


def known_sentence(known: KnownReport) -> str:
    """Say how much knowing one of a row's true tags improves the ranking of the others."""
    before, after = known["average_precision"], known["with_known"]
    return (
        f"Knowing one true tag takes the average precision of the others from {before:.4f} to {after:.4f} "
        f"({after - before:+.4f}), on the {known['rows']:,} rows that have several."
    )


def _with_interval(share: float | None, bounds: list[float] | None) -> str:
    return "-" if share is None or bounds is None else f"{share:.0%} ({bounds[0]:.0%} to {bounds[1]:.0%})"


def _weak_shares(one: WeakFigures) -> list[str]:
    return [
        _with_interval(one["precision"], one["precision_interval"]),
        _with_interval(one["recall"], one["recall_interval"]),
    ]


def weak_table(weak: WeakReport) -> tuple[list[str], list[list[Any]]]:
    """Return a table's header and a row for how right each label's weak tags are, the most often wrong first."""

    def errors(one: WeakFigures) -> float:
        return one["given"] + one["true"] - 2 * (one["recall"] or 0) * one["true"]

    figures = sorted(weak["per_label"], key=errors, reverse=True)
    header = ["label", "weak tags", "checked tags", "weak tags right", "checked tags found"]
    return header, [[one["label"], one["given"], one["true"], *_weak_shares(one)] for one in figures]


def weak_lines(card: Card) -> list[str]:
    """Say what was learned from weak labels, how right they are, and what a row gains by having its own."""
    if "weak" not in card:
        return []
    weak = card["weak"]
    lines = [f"It learned from {weak['learned_rows']:,} of the {weak['rows']:,} rows that have only weak labels."]
    if weak["rows"] and not weak["learned_rows"]:
        lines = [f"It did not learn from the {weak['rows']:,} rows that have only weak labels."]
    if weak["compared_rows"]:
        right, found = _weak_shares(weak["overall"])
        lines.append(f"On {weak['compared_rows']:,} checked rows, {right} of the weak tags are right.")
        lines.append(f"  They find {found} of the checked tags. The intervals are of 95%.")
        if non_random_rows(card["data"], card["data"]["rows"]):
            lines.append("  Those rows were not all drawn at random, and may be harder than most.")
    if not (own := weak["with_own"]):
        return [*lines, f"Check {FEWEST_COMPARED} rows that have weak labels, and a row's own will improve its answer."]
    applied = next(line["recall"] for line in own["promise"]["overall"] if line["precision"] == USUAL_TARGET)
    gain = (
        f"micro-F1 is {own['micro_f1']:.2f}, and {applied or 0:.0%} of the true tags are applied at {USUAL_TARGET:.0%}"
    )
    return [*lines, f"For rows with their own weak labels, {gain}."]


def _described(constraints: NamedConstraints) -> list[str]:
    lines = []
    if parents := constraints["parents"]:
        some = "; ".join(f"{quoted(child)} needs {listed(parents[child], 3)}" for child in list(parents)[:MOST_NAMED])
        lines.append(f"  a hierarchy: {some}" + _and_more(len(parents), MOST_NAMED, ";"))
    groups = constraints["exclusive"]
    for group in groups[:MOST_NAMED]:
        lines.append(f"  {'exactly' if group['exactly_one'] else 'at most'} one of {listed(group['labels'])}")
    if len(groups) > MOST_NAMED:
        lines.append(f"  and {len(groups) - MOST_NAMED:,} more groups")
    return lines


def _constraint_lines(constraints: ConstraintsReport) -> list[str]:
    lines = ["Its labels obey these rules:", *_described(constraints["used"])] if constraints["used"] else []
    if constraints["found"]:
        lines.append("The training rows obey these rules, which the model was not given:")
        lines += _described(constraints["found"])
        lines.append(f"  To use them, train with {constraints['options']}")
    return lines


def trust_lines(card: Card) -> list[str]:
    """Return the lines below the promise's table: the labels accepted or not, known labels, and the constraints."""
    if "promise" not in card:
        return []
    lines = [f"  {line}" for pair in _by_scope(card["promise"]) for line in _accepted(*pair)]
    lines += [f"  {line}" for row in card["promise"]["targets"] for line in _shortfalls(row)]
    lines.append(f"  {card['promise']['assumes']}")
    if known := card.get("known"):
        lines += ["", known_sentence(known)]
    if "rules" in card and (constraints := _constraint_lines(card["rules"])):
        lines += ["", *constraints]
    return lines


# The card as HTML, for a notebook.


def _cell(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.3f}" if isinstance(value, float) else escape(str(value))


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
    """Return a model's card as an HTML fragment."""
    per_label = card["estimate"]["per_label"]
    warnings = map(Problem.from_plain, card["problems"]) if "problems" in card else card["warnings"]
    parts = [
        f"<p><b>{escape(headline(version, card))}</b></p>",
        f"<p>{escape(provenance(card['estimate']))}</p>",
        _table(*measure_table(compared_figures(card))),
        *_trust(card),
        *(f"<p>{escape(line)}</p>" for line in weak_lines(card)),
        _table(*weak_table(card["weak"])) if "weak" in card else "",
        "<details><summary>Held out, by label</summary>",
        _table(list(per_label[0]), [list(row.values()) for row in per_label]),
        "</details><details><summary>Settings</summary>",
        _table(["setting", "value"], list(card["settings"].items())),
        "</details>",
        *(f"<p>Warning: {escape(str(warning))}</p>" for warning in warnings),
    ]
    # The two classes keep MathJax from reading the $ signs in users' names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
