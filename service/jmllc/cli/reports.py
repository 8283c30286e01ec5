"""A model and its figures, for people."""

from typing import Any

from jmllc.cli.console import say, table
from jmllc.core.measures import ZERO_RULE, LabelFigures
from jmllc.errors import listed
from jmllc.model.card import (
    Card,
    SearchReport,
    Trial,
    agreement_sentence,
    compared_figures,
    headline,
    measure_table,
    provenance,
)
from jmllc.model.inputs.schema import Schema
from jmllc.model.trust_summary import PROMISE_HEADING, promise_table, trust_lines
from jmllc.problems import FLAGS

MOST_LINES = 30


def show_columns(schema: Schema, most: int = 40) -> None:
    say("Features, which callers must send" + (" (an absent number is 0):" if schema.sparse else ":"))
    by_type: dict[str, list[str]] = {}
    for feature in schema.features:
        by_type.setdefault(f"vector of {feature.width:,} numbers" if feature.width else feature.type, []).append(
            feature.name
        )
    for kind, names in by_type.items():
        say(f"  {kind} ({len(names):,}): {listed(names, most if len(names) <= most else min(most, 12))}")
    if schema.id_column:
        say(f"Id, echoed if sent: {listed([schema.id_column])}")
    if schema.passed_over:
        say(f"Not features, and passed over if sent: {listed(schema.passed_over, min(most, 12))}")


def show_measures(columns: dict[str, Any]) -> None:
    say(table(*measure_table(columns)))


def show_labels(per_label: list[LabelFigures], agreement: dict[str, float] | None = None) -> None:
    shown = (
        per_label if len(per_label) <= MOST_LINES else sorted(per_label, key=lambda row: -row["positives"])[:MOST_LINES]
    )
    alike = len({row.get("checked") for row in per_label}) == 1  # every label is known on every row
    lines = [{name: value for name, value in row.items() if not (alike and name == "checked")} for row in shown]
    for line, row in zip(lines, shown, strict=True) if agreement else ():
        line["people agreed"] = (agreement or {}).get(row["label"])
    say(table(list(lines[0]), [list(line.values()) for line in lines]))
    if len(shown) < len(per_label):
        say(f"  ... and {len(per_label) - len(shown):,} rarer labels, which --json lists.")
    say(f"  {ZERO_RULE}")


def _show_search(search: SearchReport) -> None:
    trials = search["trials"]
    cut_short = "" if search["finished"] else ", until the time budget ran out"
    say(f"\nTried {len(trials)} settings on {search['rows']:,} rows{cut_short}. The best of each kind:")
    best: dict[Any, Trial] = {}
    for trial in sorted(trials, key=lambda trial: not trial["won"]):
        best.setdefault((trial["scale"], trial["kernel"], bool(trial["relevance_rounds"])), trial)
    rows = [
        [*kind[:2], "yes" if kind[2] else "no", one["error"], "won" if one["won"] else ""] for kind, one in best.items()
    ]
    say(table(["scaling", "kernel", "columns weighted", "error (base rates: 1)", ""], rows))


def _show_settings(card: Card) -> None:
    settings: dict[str, Any] = dict(card["settings"])
    say("  {preset} preset: {loss} loss, {kernel} kernel, {scale} scaling".format(**settings))
    numbers = {name: settings[name] for name in ("sigma", "lambda1", "lambda2", "lambda3")}
    values = ", ".join(f"{name} {value:.4g}" for name, value in numbers.items() if value is not None)
    say(f"  {values}; thresholds {'for ' + settings['optimize'] if settings['optimize'] else 'at 0'}")
    if settings["encoder"]:
        names = ", and the labels' names" if settings.get("name_strength") else ""
        lighter = " in 8 bits" * (settings.get("encoder_bits") == 8)
        lighter += f", its first {layers} layers" if (layers := settings.get("encoder_layers")) else ""
        say(f"  texts read by {settings['encoder']}{lighter}{names}")
    landmarks = f" ({settings['landmarks']:,})" if settings["landmarks"] else ""
    manner = ("exact" if settings["exact"] else "approximate") + (", streamed" if settings["streamed"] else "")
    outcome = "objective {objective:.2f} after {alternations} alternations, in {seconds:.1f} s".format(**card)
    say(f"  solver {settings['solver']}{landmarks}, {manner}: {outcome}")
    if (kept := settings.get("support_rows")) and kept < card["data"]["rows"] and not landmarks:
        say(f"  {kept:,} support rows are kept, which give nearly the same scores in less time")


def show_card(version: str, card: Card) -> None:
    estimate = card["estimate"]
    say(headline(version, card))
    _show_settings(card)
    if card["search"]:
        _show_search(card["search"])
    say(f"\n{provenance(estimate)}")
    show_measures(compared_figures(card))
    say("\nHeld out, by label:")
    show_labels(estimate["per_label"], card["data"]["agreement"]["per_label"] if "agreement" in card["data"] else {})
    if sentence := agreement_sentence(card):
        say(f"  {sentence}")
    if "promise" in card:
        say(f"\n{FLAGS.text(PROMISE_HEADING)}")
        say(table(*promise_table(card["promise"])))
        say("\n".join(trust_lines(card)))
