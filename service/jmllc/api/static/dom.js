// Building elements. Strings only ever become text nodes, so no name in a model can become markup.

const present = (children) => children.flat().filter((child) => child || child === 0);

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

export const byId = (id) => document.getElementById(id);
export const quiet = (...children) => element("p.quiet", {}, ...children);
export const card = (title, ...children) => element("section.card", {}, element("h2", {}, title), ...children);
export const button = (text, onclick, attributes = {}) =>
  element("button", { type: "button", onclick, ...attributes }, text);
