"""What `train` prints of a model: the answer, within a screen. `models show` has the whole card."""

import shlex
from pathlib import Path
from typing import Any

from jmllc.cli.console import say
from jmllc.errors import listed
from jmllc.model.card import Card, agreement_sentence, headline, is_unmeasured
from jmllc.model.promise import USUAL_TARGET
from jmllc.model.trust_summary import shortfall_sentence, usual_promise
from jmllc.problems import quoted
from jmllc.store.options import DEFAULT_STORE

WEAKEST, MOST_NAMED = 3, 6
ENOUGH_UNAIDED = 0.5  # of the true tags. With less, the next step is more rows.


def _verdict(card: Card) -> list[str]:
    estimate, test = card["estimate"], card["test"]
    verdict = "It beats the baseline" if estimate["beats_baseline"] else "It does not beat the baseline"
    ours, theirs = (figures["micro_f1"] for figures in (estimate["measures"], estimate["baseline"]))
    lines = [f"{verdict}: micro-F1 is {ours:.2f} on held-out rows, against {theirs:.2f} without the features."]
    return lines + ([f"On the {test['rows']:,} test rows it is {test['micro_f1']:.2f}."] if test else [])


def _on_test_rows(card: Card) -> dict[str, Any]:
    return dict((card["test"] or {}).get("promise", {}))


def _unaided(card: Card) -> list[str]:
    line, start = usual_promise(card), f"At a precision of {USUAL_TARGET:.0%} overall,"
    assert line
    tested = _on_test_rows(card)

    def right(share: float | None, words: str) -> str:
        return "" if share is None else f" ({share:.0%} of those {words})"

    lines = [f"{start} it can apply no tag unaided yet."]
    if line["recall"]:
        lines = [
            f"{start} it applies {line['recall']:.0%} of the true tags unaided{right(line['reached'], 'were right')}.",
            f"  It may apply {listed([label['label'] for label in line['accepted_labels']], MOST_NAMED)}.",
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
    if is_unmeasured(card):
        return say(headline(version, card))
    if (tested := _on_test_rows(card)).get("falls_short"):
        say(f"{shortfall_sentence(tested)} This model therefore accepts no tag at that target.\n")
    say(
        "\n".join(
            [
                headline(version, card),
                *_verdict(card),
                *filter(None, [agreement_sentence(card)]),
                *_unaided(card),
                *_weakest(card),
            ]
        )
    )


def show_next_step(version: str, card: Card, store: Path, promoted: bool, is_declined: bool) -> None:
    where, line = "" if store == DEFAULT_STORE else f" --store {shlex.quote(str(store))}", usual_promise(card)
    if not promoted:
        step = f"make it current: jmllc models promote {version}"
        step = f"mend that, or train into another --store, or use --force, or {step}" if is_declined else step
    elif line and (line["recall"] or 0) >= ENOUGH_UNAIDED:
        step = f"tag new rows: jmllc predict NEW.csv --precision {USUAL_TARGET}"
    else:
        step = "choose more rows to tag: jmllc next UNTAGGED.csv -o sheet.csv"
    stored = f"Stored {version} in {store}{' as the current model' * promoted}."
    say(f"\n{stored} `jmllc models show {version}{where}` has its whole card.")
    say(f"Next, {step}{where}")
