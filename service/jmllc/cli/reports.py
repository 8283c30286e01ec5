"""Print models, their figures and their comparisons for people to read."""

import shlex
from pathlib import Path
from typing import Any

from jmllc.cli.console import notice, say, table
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
        say(f"  {kind} ({len(names):,}): {listed(names, most if len(names) <= most else min(most, 12))}")
    if schema.id_column:
        say(f"Id, echoed if sent: {listed([schema.id_column])}")
    if schema.passed_over:
        say(f"Not features, and passed over if sent: {listed(schema.passed_over, min(most, 12))}")


def show_measures(columns: dict[str, Any]) -> None:
    """Print a table of measures, with a column for each named set of figures."""
    say(table(*measure_table(columns)))


def show_labels(per_label: list[LabelFigures], agreement: dict[str, float] | None = None) -> None:
    """Print each label's figures, with how far people agreed if that is given. Of many labels, print the commonest."""
    shown = per_label
    if len(per_label) > MOST_LINES:
        shown = sorted(per_label, key=lambda row: -row["positives"])[:MOST_LINES]
    alike = len({row.get("checked") for row in per_label}) == 1  # every label is known on every row
    lines = [{name: value for name, value in row.items() if not (alike and name == "checked")} for row in shown]
    if agreement:
        for line, row in zip(lines, shown, strict=True):
            line["people agreed"] = agreement.get(row["label"])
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
        lighter = " in 8 bits" if settings.get("encoder_bits") == 8 else ""
        if layers := settings.get("encoder_layers"):
            lighter += f", its first {layers} layers"
        say(f"  texts read by {settings['encoder']}{lighter}{names}")
    landmarks = f" ({settings['landmarks']:,})" if settings["landmarks"] else ""
    manner = ("exact" if settings["exact"] else "approximate") + (", streamed" if settings["streamed"] else "")
    outcome = "objective {objective:.2f} after {alternations} alternations, in {seconds:.1f} s".format(**card)
    say(f"  solver {settings['solver']}{landmarks}, {manner}: {outcome}")
    if (kept := settings.get("support_rows")) and kept < card["data"]["rows"] and not landmarks:
        say(f"  {kept:,} support rows are kept, which give nearly the same scores in less time")


def show_card(version: str, card: Card) -> None:
    """Print a model's whole card: its settings, its search, its measures and its promised precision."""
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
    if "weak" in card:
        say("\n".join(["", *weak_lines(card)]))
        header, rows = weak_table(card["weak"])
        if rows:
            say(table(header, rows[:MOST_LINES]))
        if len(rows) > MOST_LINES:
            say(f"  ... and {len(rows) - MOST_LINES:,} labels with fewer mistakes, which --json lists.")


# The summary that `train` prints, which fits on one screen.


def _verdict(card: Card) -> list[str]:
    estimate, test = card["estimate"], card["test"]
    verdict = "It beats the baseline" if estimate["beats_baseline"] else "It does not beat the baseline"
    ours, theirs = (figures["micro_f1"] for figures in (estimate["measures"], estimate["baseline"]))
    lines = [f"{verdict}: micro-F1 is {ours:.2f} on held-out rows, against {theirs:.2f} without the features."]
    return lines + ([f"On the {test['rows']:,} test rows it is {test['micro_f1']:.2f}."] if test else [])


def _on_test_rows(card: Card) -> dict[str, Any]:
    return dict((card["test"] or {}).get("promise", {}))


def _unaided(card: Card) -> list[str]:
    """Return the lines that say how much the model tags without review, at the usual precision."""
    line = usual_promise(card)
    start = f"At a precision of {USUAL_TARGET:.0%} overall,"
    assert line
    tested = _on_test_rows(card)

    def right(share: float | None, words: str) -> str:
        return "" if share is None else f" ({share:.0%} of those {words})"

    lines = [f"{start} it can apply no tag unaided yet."]
    if line["recall"]:
        lines = [
            f"{start} it applies {line['recall']:.0%} of the true tags unaided{right(line['reached'], 'were right')}.",
            f"  It may apply {listed([label['label'] for label in line['accepted_labels']], MOST_PRINTED_NAMES)}.",
        ]
        if tested:
            applied = f"{tested['accepted']:,} tags{right(tested['reached'], 'were right')}"
            lines.append(f"  On the test rows it applied {applied}.")
    if not line["unreviewed"]:
        return [*lines, "  Every row needs a review, since a tag may be missing."]
    passed = f"{line['unreviewed']:.0%} of rows need no review{right(line['unreviewed_right'], 'were entirely right')}"
    return [*lines, f"  {passed}."]


def _weakest(card: Card) -> list[str]:
    measured = [label for label in card["estimate"]["per_label"] if label["positives"] and label["f1"] < 1]
    weakest = sorted(measured, key=lambda label: (label["f1"], -label["positives"]))[:WEAKEST]
    named = (f"{quoted(label['label'])} {label['f1']:.2f} ({label['positives']:,} rows)" for label in weakest)
    return [f"Weakest labels, by F1: {', '.join(named)}."] if weakest else []


def show_summary(version: str, card: Card) -> None:
    """Print how good a new model is: against the baseline, what it tags unaided, and its weakest labels."""
    if is_unmeasured(card):
        return say("\n".join([headline(version, card), *weak_lines(card)]))
    tested = _on_test_rows(card)
    if tested.get("falls_short"):
        say(f"{shortfall_sentence(tested)} This model therefore accepts no tag at that target.\n")
    lines = [headline(version, card), *_verdict(card)]
    if sentence := agreement_sentence(card):
        lines.append(sentence)
    say("\n".join([*lines, *_unaided(card), *_weakest(card), *weak_lines(card)]))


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
        return say(table(["", "", "95% interval"], rows))
    say(table(["", "expected"], [row[:2] for row in rows]))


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
        if labels := sorted(promise["per_label"], key=lambda label: -label["accepted"])[:MOST_LINES]:
            columns = ["label", "accepted", "right", "reached"]
            say("\n" + table(columns, [[label[name] for name in columns] for label in labels]))
    if "known" in result:
        say(f"\n{known_sentence(result['known']) if result['known'] else 'No row has several tags to reveal one of.'}")
    say()
    show_labels(result["per_label"])


def _show_differences(result: Result, heading: str, differences: Result) -> None:
    rows = [
        [name, found["old"], found["new"], found["difference"], _span(found["interval"], "+.4f"), found["verdict"]]
        for name, found in list(differences.items())[:MOST_LINES]
    ]
    say(heading)
    say(table(["", result["old_version"], result["new_version"], "difference", "95% interval", ""], rows))
    if len(rows) < len(differences):
        say(f"  ... and {len(differences) - len(rows):,} more, which --json lists.")


def _show_changed_rows(changed: Result) -> None:
    sentence = "\nThe tags of {count:,} rows changed: {better:,} now have fewer mistakes, and {worse:,} more."
    say(sentence.format(**changed))
    if lines := changed["first"][:MOST_PRINTED_ROWS]:
        columns = [name for name in ("file", "row", "id", "change", "added", "removed") if name in lines[0]]
        cells = ([line[name] for name in columns] for line in lines)
        say(table(columns, [[listed(c, 3) if isinstance(c, list) else str(c or "") for c in row] for row in cells]))
    if len(lines) < changed["count"]:
        say("  --changes FILE writes them all.")


def show_disagreement(result: Result, most: int = 20) -> None:
    """Print on how many untagged rows two models disagree, with counts for up to `most` labels."""
    found, old, new = result["disagreement"], result["old_version"], result["new_version"]
    say(f"{old} and {new} disagree on {found['rows']:,} of the {result['rows']:,} untagged rows of {result['data']}.")
    if labels := found["labels"]:
        rows = [list(one.values()) for one in labels[:most]]
        say("\n" + table(["label", "both", f"only {old}", f"only {new}"], rows))
        say(f"  and {len(labels) - most:,} more labels, which --json has.\n" if len(labels) > most else "")
        say("Only a person can say which is right: --changes FILE writes those rows as a sheet to tag.")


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
        is_grouped = result["counts"][0]["group"] is not None
        columns = [name for name in result["counts"][0] if is_grouped or name != "group"]
        say(table(columns, [[line[name] for name in columns] for line in result["counts"]]))
    notice("Counted {rows:,} rows with model {model_version}, of which {checked_rows:,} are checked.".format(**result))
    if result["random_rows"] and result["random_rows_to_halve"]:
        sentence = (
            "{random_rows:,} random rows correct it. About {random_rows_to_halve:,} more would halve the intervals."
        )
        notice(sentence.format(**result))
        notice(result["assumes"])
