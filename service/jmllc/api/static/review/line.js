// One tag in the editor: a tick, and either how likely it is or what the person said of it.

import { button, element } from "../shared/dom.js";
import { labelled } from "../shared/labels.js";
import { percent, share } from "../shared/format.js";
import { ticksOf } from "./draft.js";

function likelihood(chance, ticked) {
  if (chance == null) return null;
  const level = element(ticked ? "span.level.positive" : "span.level", { style: { width: share(chance) } });
  return [element("span.track", {}, level), element("span.value", {}, percent(chance))];
}

function verdict(isRight, wasSuggested, isNew) {
  if (wasSuggested) return isRight ? "confirmed" : "removed";
  if (!isRight) return "ruled out";
  return isNew ? "new tag" : "added";
}

export function tagLine(tag, { draft, key, chance, isNew, onChoose, onFocus }) {
  const [choice, ticked] = [new Map(draft.choices).get(tag), ticksOf(draft).get(tag) ?? false];
  const isOpen = choice === undefined;
  const handlers = { onchange: () => onChoose(!ticked), onfocus: onFocus };
  const label = element(
    "label",
    {},
    element("kbd", {}, key),
    element("input", { type: "checkbox", checked: ticked, "aria-label": tag, ...handlers }),
    element("span.name", {}, labelled(tag)),
    isOpen ? likelihood(chance, ticked) : element("span.verdict", {}, verdict(choice, draft.suggested.includes(tag), isNew)),
  );
  const agreeing = { class: "agree", tabindex: -1, "aria-label": `Confirm ${tag}`, title: "Confirm this tag (Y)" };
  const state = { class: `tag ${isOpen ? "open" : "decided"}${ticked ? " ticked" : ""}` };
  return element("div", state, label, isOpen && ticked && button("Yes", () => onChoose(true), agreeing));
}
