"""What `evaluate` and `compare` found, for people."""

from typing import Any

from jmllc.cli.console import say, table
from jmllc.cli.reports import MOST_LINES, show_labels
from jmllc.errors import listed
from jmllc.model.trust_summary import SHARES, known_sentence, shortfall_sentence

MOST_ROWS = 10
Result = dict[str, Any]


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
    say(
        "\nThe tags of {count:,} rows changed: {better:,} now have fewer mistakes, and {worse:,} more.".format(
            **changed
        )
    )
    if lines := changed["first"][:MOST_ROWS]:
        columns = [name for name in ("file", "row", "id", "change", "added", "removed") if name in lines[0]]
        cells = ([line[name] for name in columns] for line in lines)
        say(table(columns, [[listed(c, 3) if isinstance(c, list) else str(c or "") for c in row] for row in cells]))
    if len(lines) < changed["count"]:
        say("  --changes FILE writes them all.")


def show_disagreement(result: Result, most: int = 20) -> None:
    found, old, new = result["disagreement"], result["old_version"], result["new_version"]
    say(f"{old} and {new} disagree on {found['rows']:,} of the {result['rows']:,} untagged rows of {result['data']}.")
    if labels := found["labels"]:
        say(
            "\n" + table(["label", "both", f"only {old}", f"only {new}"], [list(one.values()) for one in labels[:most]])
        )
        say(f"  and {len(labels) - most:,} more labels, which --json has.\n" * (len(labels) > most))
        say("Only a person can say which is right: --changes FILE writes those rows as a sheet to tag.")


def show_comparison(result: Result) -> None:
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
