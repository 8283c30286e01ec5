// Why a row got one label's score.

import { post } from "../shared/api.js";
import { signedBar } from "../shared/bars.js";
import { element, fill, folded, named, quiet } from "../shared/dom.js";
import { chip, labelled } from "../shared/labels.js";
import { count } from "../shared/format.js";
import { latestOnly, wording } from "../shared/tasks.js";

const NO_EFFECTS = "Nothing moved this score from a typical row’s. Change the input to see what does.";

const NO_KNOWN_WORD = "The model has met none of these words in the rows that it learned from, so do not rely on this answer.";
const UNSPACED = /^[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}].{1,49}$/u;

/** The service has no dictionary for the scripts that put no spaces between words, and the browser has. */
function unspacedWords(row) {
  const text = Object.values(row).filter((cell) => typeof cell === "string").join("\n");
  const parts = [...new Intl.Segmenter(undefined, { granularity: "word" }).segment(text.slice(0, 20_000))];
  return [...new Set(parts.map(({ segment }) => segment).filter((word) => UNSPACED.test(word)))].slice(0, 500);
}

function effectBars(effects) {
  if (!effects.length) return quiet(NO_EFFECTS);
  const limit = Math.max(...effects.map(({ effect }) => Math.abs(effect)));
  const severalFeatures = new Set(effects.map(({ feature }) => feature)).size > 1;
  const nameOf = ({ feature, word }) => (word ? ["“", named(word), "”", severalFeatures && [" in ", named(feature)]] : named(feature));
  return [
    element("div.bars", {}, effects.map((one) => element("div.bar", {}, signedBar(nameOf(one), one.effect, limit)))),
    quiet("Bars to the right push towards the label, and bars to the left away from it."),
  ];
}

function omissions({ feature, words, tried, characters, read }) {
  const sentences = [
    read < characters && `The model reads only the first ${count(read)} of the ${count(characters)} characters of “${feature}”.`,
    tried < words && `Only ${count(tried)} of the ${count(words)} different words of “${feature}” were tested, so others may matter too.`,
  ];
  return element("p.note", {}, sentences.filter(Boolean).join(" "));
}

function similarRows(similar) {
  const tags = (labels) => (labels.length ? labels.map(chip) : element("span.quiet", {}, "no labels"));
  const line = ({ id, row, similarity, labels }) =>
    element(
      "li",
      {},
      named(id ?? `row ${row}`),
      element("span.chips.small", {}, labels && tags(labels)),
      element("span.value.quiet", {}, similarity.toFixed(2)),
    );
  return [element("h3", {}, "Most similar training rows"), element("ul.similar", { id: "similar" }, similar.map(line))];
}

export function explanationCard(model) {
  const node = element("section.card", { id: "explanation", hidden: true });
  const task = latestOnly(node);

  function render(title, ...children) {
    fill(node, element("h2", {}, title), ...children).hidden = false;
  }

  function explained({ meaning, explanations: [{ labels, similar, skipped, no_known_word: hasNoKnownWord }] }) {
    const [{ label, predicted, effects }] = labels;
    render(
      [`Why ${predicted ? "" : "not "}“`, labelled(label), "”"],
      hasNoKnownWord && element("p.note.warning", {}, NO_KNOWN_WORD),
      (effects.length > 0 || !hasNoKnownWord) && effectBars(effects),
      skipped?.map(omissions),
      similar?.length > 0 && similarRows(similar),
      folded("What these numbers mean", quiet(meaning)),
    );
  }

  const failed = (error) => render("No explanation", element("p.error", {}, wording(error)));
  return {
    node,
    cancel: task.cancel,
    show(row, label) {
      task.start((signal) => post("explain", { instances: [row], labels: [label], words: unspacedWords(row) }, { signal, model }), explained, failed);
    },
  };
}
