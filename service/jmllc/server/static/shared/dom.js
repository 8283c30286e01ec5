// Building elements. Strings only ever become text nodes, so no name in a model can become markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `element("p.quiet", {id: "x", onclick}, ...children)`. False and null attributes and children are left out. */
export function element(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value); // the policy forbids the attribute
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...present(children));
  return node;
}

/** Text that has not changed is left alone, or a screen reader would repeat it. */
export const say = (node, text) => node.textContent !== (text || "") && fill(node, text || null);

export const byId = (id) => document.getElementById(id);
export const quiet = (...children) => element("p.quiet", {}, ...children);
export const card = (title, ...children) => element("section.card", {}, element("h2", {}, title), ...children);
export const button = (text, onclick, attributes = {}) =>
  element("button", { type: "button", onclick, ...attributes }, text);
export const errorText = (message) => element("span.error", {}, message);
export const folded = (summary, ...children) => element("details", {}, element("summary", {}, summary), ...children);
export const options = (pairs) => pairs.map(([value, text]) => element("option", { value }, text));

/** A user's name for something. It keeps its own writing direction, and can wrap after its separators. */
export function named(name) {
  const parts = String(name).split(/(?<=[_./])(?=\p{L})/u);
  return element("bdi", {}, parts.flatMap((part, at) => [at > 0 && element("wbr"), part]));
}

/** The service's own prose, in which commands stand between backticks. */
export const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? element("code.command", {}, part) : part));

/** Buttons of which one is pressed. `choices` are pairs of a value and its title. */
export function segments(name, choices, chosen, onChoose) {
  const buttons = choices.map(([value, title]) => button(title, () => choose(value)));
  const press = (value) => buttons.forEach((one, at) => one.setAttribute("aria-pressed", choices[at][0] === value));
  function choose(value) {
    press(value);
    onChoose(value);
  }
  press(chosen);
  return element("div.segments", { role: "group", "aria-label": name }, buttons);
}

/** Starts a download, and returns a link that repeats it. The caller revokes the link's address when done with it. */
export function download(blob, name) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name }, name);
  link.click();
  return link;
}

/** Starts a download that need not be repeated. */
export function save(blob, name) {
  const { href } = download(blob, name);
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
