// Deciding one row's tags. Those suggested or decided stay put, and the others follow in order of likelihood.

import { post } from "../shared/api.js";
import { element, fill, quiet } from "../shared/dom.js";
import { latestOnly, wording } from "../shared/tasks.js";
import { newDraft, ticksOf, withChoice } from "./draft.js";
import { tagFinder } from "./finder.js";
import { tagLine } from "./line.js";

const OTHERS = 5;
const UNFAMILIAR = "This row is unlike those that the model learned from, so trust its suggestions less.";

/** `onChange` gets the draft after each choice, and should `show` it. `onConfirm` gets the final one. */
export function tagEditor(model, work, { onChange, onConfirm }) {
  const places = new Map(model.label_names.map((tag, at) => [tag, at]));
  const [own, others, remark] = [element("div.tags.own"), element("div.tags.others"), quiet()];
  const finder = tagFinder({
    tags: () => [...new Set([...model.label_names, ...work.newTags, ...ticksOf(draft).keys()])],
    forbidden: model.label_layout?.column ? [] : [model.id_column, ...model.features.map(({ name }) => name)],
    onPick: (tag) => choose(tag, true),
    onLeave: () => moveTo(cursor),
  });
  const othersTitle = element("h3", {}, "Also possible");
  const lists = element("div.stack.tight", { role: "group", "aria-label": "Tags", tabindex: -1 }, own, othersTitle, others);
  const task = latestOnly(others);
  let [row, draft, asked] = [null, null, null];
  let chances = null; // for this row; null until they arrive
  let isOffline = false;
  let [shown, cursor] = [[], 0];

  function line(tag, at) {
    return tagLine(tag, {
      draft,
      key: at < 9 && at + 1,
      chance: chances?.[places.get(tag)],
      isNew: !places.has(tag),
      onChoose: (isRight) => choose(tag, isRight),
      onFocus: () => (cursor = at),
    });
  }

  function render() {
    const hadFocus = lists.contains(document.activeElement);
    const settled = [...ticksOf(draft).keys()];
    // While the service is away, the commonest tags are the best guess.
    const weights = chances ?? (isOffline && model.card.training_rates);
    const byWeight = (one, other) => weights[places.get(other)] - weights[places.get(one)];
    const likeliest = weights ? model.label_names.filter((tag) => !settled.includes(tag)).sort(byWeight).slice(0, OTHERS) : [];
    shown = [...settled, ...likeliest];
    const lines = shown.map(line);
    fill(own, settled.length ? lines.slice(0, settled.length) : quiet("The model is not sure of any tag."));
    fill(others, lines.slice(settled.length));
    othersTitle.hidden = settled.filter((tag) => places.has(tag)).length === places.size;
    others.style.setProperty("--lines", Math.min(OTHERS, places.size - settled.length)); // so that nothing jumps
    if (hadFocus) moveTo(cursor);
  }

  function moveTo(at) {
    cursor = Math.max(0, Math.min(at, shown.length - 1));
    (lists.querySelectorAll("input")[cursor] ?? lists).focus({ preventScroll: true });
  }

  function stepTo(at) {
    moveTo(at);
    document.activeElement.closest(".tag")?.scrollIntoView({ block: "nearest" });
  }

  function choose(tag, isRight, goOn = false) {
    if (tag === undefined) return;
    const next = withChoice(draft, tag, isRight);
    onChange(next);
    const at = [...ticksOf(next).keys()].indexOf(tag);
    if (goOn) stepTo(at + 1);
    else moveTo(at);
  }

  function predicted({ predictions: [{ labels, probabilities, unfamiliar }] }) {
    [chances, isOffline] = [probabilities, false];
    if (!draft.choices.length) draft = newDraft(labels); // the file may have been read by an earlier model
    fill(remark, unfamiliar && UNFAMILIAR);
    render();
  }

  function failed(error) {
    fill(remark, `The suggestions are not being updated, but you can go on. ${wording(error)}`);
    if (isOffline) return;
    isOffline = true;
    render();
  }

  function predict() {
    const known = model.supports?.known ? draft.choices.filter(([tag]) => places.has(tag)) : [];
    const body = { instances: [row.instance], ...(known.length > 0 && { known: [Object.fromEntries(known)] }) };
    task.start((signal) => post("predict", body, { signal, model }), predicted, failed);
  }

  function confirm() {
    if (!finder.input.value.trim()) return onConfirm(draft);
    fill(remark, "Add the tag that you typed, or clear it, before you go on.");
    finder.input.focus();
  }

  const toggle = (tag) => choose(tag, !ticksOf(draft).get(tag));
  const keys = {
    Enter: confirm,
    ArrowDown: () => stepTo(cursor + 1),
    ArrowUp: () => stepTo(cursor - 1),
    y: () => choose(shown[cursor], true, true),
    n: () => choose(shown[cursor], false, true),
    a: () => finder.input.focus(),
    "/": () => finder.input.focus(),
    ...Object.fromEntries(Array.from({ length: 9 }, (_, at) => [at + 1, () => toggle(shown[at])])),
  };

  return {
    node: element("div.stack.tight.editor", {}, lists, finder.node, remark),
    keys,
    confirm,
    focus: () => moveTo(cursor),
    show(nextRow, nextDraft) {
      const asking = JSON.stringify([nextRow.key, nextDraft]);
      if (asking === asked) return;
      if (nextRow.key !== row?.key) {
        [chances, cursor] = [null, 0];
        finder.clear();
        if (!isOffline) fill(remark);
      }
      [row, draft, asked] = [nextRow, nextDraft, asking];
      render();
      predict();
    },
  };
}
