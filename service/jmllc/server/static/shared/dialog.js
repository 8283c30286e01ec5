// Dialogs. They lie outside the views, so a new model leaves them as they are.

import { button, element } from "./dom.js";

/** Opens at once, and leaves the page when it closes. */
export function modal(title, ...children) {
  const heading = element("h2", {}, title);
  const node = element("dialog.card", { "aria-label": heading.textContent }, heading, children);
  node.addEventListener("close", () => node.remove());
  document.body.append(node);
  node.showModal();
  return node;
}

/** `choices` are pairs of a value and its title, the safest first. Gives the one that is chosen, or null. */
export function ask(title, text, choices) {
  return new Promise((resolve) => {
    function choose(value) {
      node.close();
      resolve(value);
    }
    const buttons = [...choices, [null, "Cancel"]].map(([value, name]) => button(name, () => choose(value)));
    const node = modal(title, element("p", {}, text), element("div.actions", {}, buttons));
    node.addEventListener("cancel", () => resolve(null));
  });
}
