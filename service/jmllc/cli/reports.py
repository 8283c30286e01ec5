"""Print models, their figures and their comparisons for people to read."""

import shlex
import textwrap
from pathlib import Path
from typing import Any

from jmllc.cli.console import notice, say, show_records, show_table
from jmllc.commands import DEFAULT_STORE
from jmllc.core.measures import ZERO_RULE, LabelFigures
from jmllc.errors import FLAGS, listed, quoted
from jmllc.model.card import (
    Card,
    SearchReport,
    Trial,
    agreement_sentence,
    compared_figures,
    headline,
    is_unmeasured,
    measure_table,
    provenance,
)
from jmllc.model.card_text import (
    PROMISE_HEADING,
    SHARES,
    known_sentence,
    promise_table,
    shortfall_sentence,
    trust_lines,
    usual_promise,
    weak_lines,
    weak_table,
)
from jmllc.model.decisions import USUAL_TARGET
from jmllc.model.schema import Schema

LINE_WIDTH = 100
MOST_LINES = 30
MOST_PRINTED_ROWS = 10
MOST_PRINTED_NAMES = 6
WEAKEST = 3
ENOUGH_UNAIDED = 0.5  # of the true tags. With less, the next step is more rows.

Result = dict[str, Any]


# A model's columns and its whole card, as `models show` prints them.


def show_columns(schema: Schema, most: int = 40) -> None:
    """Print a schema's features by type, its id column and its ignored columns, with up to `most` names in a list."""
    say("Features, which callers must send" + (" (an absent number is 0):" if schema.sparse else ":"))
    by_type: dict[str, list[str]] = {}
    for feature in schema.features:
        kind = f"vector of {feature.width:,} numbers" if feature.width else feature.type
        by_type.setdefault(kind, []).append(feature.name)
    for kind, names in by_type.items():
        say(f"  {kind} ({len(names):,}): {listed(names, most)}")
    if schema.id_column:
        say(f"Id, echoed if sent: {listed([schema.id_column])}")
    if schema.passed_over:
        say(f"Not features, and passed over if sent: {listed(schema.passed_over, most)}")


def show_labels(per_label: list[LabelFigures], agreement: dict[str, float] | None = None) -> None:
    """Print each label's figures, with how far people agreed if that is given. Of many labels, print the commonest."""
    if len(per_label) > MOST_LINES:
        per_label = sorted(per_label, key=lambda row: -row["positives"])
    lines: list[Result] = [dict(row) for row in per_label]
    is_all_known = len({line.get("checked") for line in lines}) == 1  # every label is known on every row
    for line in lines:
        if is_all_known:
            line.pop("checked", None)
        if agreement:
            line["people agreed"] = agreement.get(line["label"])
    show_records(lines, list(lines[0]), MOST_LINES)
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
    show_table(["scaling", "kernel", "columns weighted", "error (base rates: 1)", ""], rows)


def _show_settings(card: Card) -> None:
    settings = ", ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in card["settings"].items()
        if value is not None
    )
    say(textwrap.indent(textwrap.fill(settings, LINE_WIDTH, break_on_hyphens=False, break_long_words=False), "  "))
    say("  objective {objective:.2f} after {alternations} alternations, in {seconds:.1f} s".format(**card))


def show_card(version: str, card: Card) -> None:
    """Print a model's whole card: its settings, its search, its measures and its promised precision."""
    estimate = card["estimate"]
    say(headline(version, card))
    _show_settings(card)
    if card["search"]:
        _show_search(card["search"])
    say(f"\n{provenance(estimate)}")
    show_table(*measure_table(compared_figures(card)))
    say("\nHeld out, by label:")
    show_labels(estimate["per_label"], card["data"]["agreement"]["per_label"] if "agreement" in card["data"] else {})
    if sentence := agreement_sentence(card):
        say(f"  {sentence}")
    if "promise" in card:
        say(f"\n{FLAGS.text(PROMISE_HEADING)}")
        show_table(*promise_table(card["promise"]))
        say("\n".join(trust_lines(card)))
    if "weak" in card:
        say("\n".join(["", *weak_lines(card)]))
        header, rows = weak_table(card["weak"])
        if rows:
            show_table(header, rows, MOST_LINES)


# The summary that `train` prints, which fits on one screen.


def _of_those(share: float | None, words: str = "were right") -> str:
    return "" if share is None else f" ({share:.0%} of those {words})"


def _show_unaided(card: Card, tested: Result | None) -> None:
    """Print how much the model tags without review at the usual precision, also on any test rows."""
    line = usual_promise(card)
    assert line
    start = f"At a precision of {USUAL_TARGET:.0%} overall,"
    if line["recall"]:
        say(f"{start} it applies {line['recall']:.0%} of the true tags unaided{_of_those(line['reached'])}.")
        say(f"  It may apply {listed([label['label'] for label in line['accepted_labels']], MOST_PRINTED_NAMES)}.")
        if tested:
            say(f"  On the test rows it applied {tested['accepted']:,} tags{_of_those(tested['reached'])}.")
    else:
        say(f"{start} it can apply no tag unaided yet.")
    if line["unreviewed"]:
        right = _of_those(line["unreviewed_right"], "were entirely right")
        say(f"  {line['unreviewed']:.0%} of rows need no review{right}.")
    else:
        say("  Every row needs a review, since a tag may be missing.")


def show_summary(version: str, card: Card) -> None:
    """Print how good a new model is: against the baseline, what it tags unaided, and its weakest labels."""
    if is_unmeasured(card):
        return say("\n".join([headline(version, card), *weak_lines(card)]))
    estimate, test = card["estimate"], card["test"]
    tested = test and test.get("promise")
    if tested and tested.get("falls_short"):
        say(f"{shortfall_sentence(tested)} This model therefore accepts no tag at that target.\n")
    say(headline(version, card))
    verdict = "It beats the baseline" if estimate["beats_baseline"] else "It does not beat the baseline"
    ours, theirs = estimate["measures"]["micro_f1"], estimate["baseline"]["micro_f1"]
    say(f"{verdict}: micro-F1 is {ours:.2f} on held-out rows, against {theirs:.2f} without the features.")
    if test:
        say(f"On the {test['rows']:,} test rows it is {test['micro_f1']:.2f}.")
    if sentence := agreement_sentence(card):
        say(sentence)
    _show_unaided(card, tested)
    measured = [label for label in estimate["per_label"] if label["positives"] and label["f1"] < 1]
    if weakest := sorted(measured, key=lambda label: (label["f1"], -label["positives"]))[:WEAKEST]:
        named = (f"{quoted(label['label'])} {label['f1']:.2f} ({label['positives']:,} rows)" for label in weakest)
        say(f"Weakest labels, by F1: {', '.join(named)}.")
    for line in weak_lines(card):
        say(line)


def show_next_step(version: str, card: Card, store: Path, promoted: bool, is_declined: bool) -> None:
    """Print where a new version was stored, and the command to run next."""
    where = "" if store == DEFAULT_STORE else f" --store {shlex.quote(str(store))}"
    line = usual_promise(card)
    if not promoted:
        step = f"make it current: jmllc models promote {version}"
        step = f"mend that, or train into another --store, or use --force, or {step}" if is_declined else step
    elif line and (line["recall"] or 0) >= ENOUGH_UNAIDED:
        step = f"tag new rows: jmllc predict NEW.csv --precision {USUAL_TARGET}"
    else:
        step = "choose more rows to tag: jmllc next UNTAGGED.csv -o sheet.csv"
    stored = f"Stored {version} in {store}{' as the current model' if promoted else ''}."
    say(f"\n{stored} `jmllc models show {version}{where}` has its whole card.")
    say(f"Next, {step}{where}")


# The results of `evaluate` and `compare`.


def _span(bounds: list[float] | None, form: str = ".4f") -> str | None:
    return f"{bounds[0]:{form}} to {bounds[1]:{form}}" if bounds else None


def _promised(result: Result) -> str:
    choice = result["choice"]
    return f"a precision of {choice['precision']:g} {'overall' if choice['promise'] == 'overall' else 'for each label'}"


def _show_figures(figures: Result, names: dict[str, str]) -> None:
    rows = [[names.get(name, name), figures[name], _span(bounds)] for name, bounds in figures["intervals"].items()]
    if any(figures["intervals"].values()):
        return show_table(["", "", "95% interval"], rows)
    show_table(["", "expected"], [row[:2] for row in rows])


def show_evaluation(result: Result) -> None:
    """Print the result of `jmllc evaluate`: the overall measures, the accepted tags and each label's figures."""
    heading = "Model {model_version} on {rows:,} rows of {data}".format(**result)
    if result.get("withheld"):
        return say(f"{heading}: the expected figures are withheld.")
    how = ", as its own probabilities predict" if result.get("expected") else f" ({result['ranked_rows']:,} ranked)"
    if result.get("promise", {}).get("falls_short"):
        say(shortfall_sentence(result["promise"]) + "\n")
    say(f"{heading}{how}:")
    _show_figures(result, {})
    if promise := result.get("promise"):
        say(f"\nAt {_promised(result)}, {promise['accepted']:,} tags are accepted:")
        _show_figures(promise, SHARES)
        if short := [label["label"] for label in promise["per_label"] if label["falls_short"]]:
            say(f"  Significantly short of it: {listed(short, MOST_LINES)}.")
        if labels := sorted(promise["per_label"], key=lambda label: -label["accepted"]):
            say()
            show_records(labels, ["label", "accepted", "right", "reached"], MOST_LINES)
    if "known" in result:
        say(f"\n{known_sentence(result['known']) if result['known'] else 'No row has several tags to reveal one of.'}")
    say()
    show_labels(result["per_label"])


def _show_differences(result: Result, heading: str, differences: Result) -> None:
    rows = [
        [name, found["old"], found["new"], found["difference"], _span(found["interval"], "+.4f"), found["verdict"]]
        for name, found in differences.items()
    ]
    say(heading)
    show_table(["", result["old_version"], result["new_version"], "difference", "95% interval", ""], rows, MOST_LINES)


def _show_changed_rows(changed: Result) -> None:
    sentence = "\nThe tags of {count:,} rows changed: {better:,} now have fewer mistakes, and {worse:,} more."
    say(sentence.format(**changed))
    if lines := changed["first"][:MOST_PRINTED_ROWS]:
        columns = [name for name in ("file", "row", "id", "change", "added", "removed") if name in lines[0]]
        cells = ([line[name] for name in columns] for line in lines)
        show_table(columns, [[listed(c, 3) if isinstance(c, list) else str(c or "") for c in row] for row in cells])
    if len(lines) < changed["count"]:
        say("  --changes FILE writes them all.")


def show_disagreement(result: Result) -> None:
    """Print on how many untagged rows two models disagree, with counts for each label."""
    found, old, new = result["disagreement"], result["old_version"], result["new_version"]
    say(f"{old} and {new} disagree on {found['rows']:,} of the {result['rows']:,} untagged rows of {result['data']}.")
    if labels := found["labels"]:
        say()
        show_table(["label", "both", f"only {old}", f"only {new}"], [list(one.values()) for one in labels], MOST_LINES)
        say("\nOnly a person can say which is right: --changes FILE writes those rows as a sheet to tag.")


def show_comparison(result: Result) -> None:
    """Print how two models differ on labelled rows: in their measures, by label, and in the rows that changed."""
    heading = "{new_version} against {old_version} on {rows:,} rows of {data}:".format(**result)
    _show_differences(result, heading, result["measures"])
    for kind, lacking in (("added_labels", "old_version"), ("removed_labels", "new_version")):
        if result[kind]:
            say(f"  {result[lacking]} lacks {listed(result[kind])}, and is counted as missing those tags.")
    if result["on_shared_labels"]:
        _show_differences(result, "\nOn the labels that both have:", result["on_shared_labels"])
    if promise := result.get("promise"):
        heading = f"\nAt {_promised(result)}:"
        _show_differences(result, heading, {SHARES[name]: found for name, found in promise.items()})
    for kind, verb in (("better_labels", "rose"), ("worse_labels", "fell")):
        if labels := {found["label"]: found for found in result[kind]}:
            _show_differences(result, f"\nLabels whose F1 {verb}:", labels)
    _show_changed_rows(result["changed_rows"])


def show_counts(result: Result, with_table: bool) -> None:
    """Print the result of `jmllc count`: any table to stdout, and what it rests on to stderr."""
    if with_table:
        first = result["counts"][0]
        show_records(result["counts"], [name for name in first if name != "group" or first[name] is not None])
    notice("Counted {rows:,} rows with model {model_version}, of which {checked_rows:,} are checked.".format(**result))
    if result["random_rows"] and result["random_rows_to_halve"]:
        sentence = (
            "{random_rows:,} random rows correct it. About {random_rows_to_halve:,} more would halve the intervals."
        )
        notice(sentence.format(**result))
        notice(result["assumes"])
