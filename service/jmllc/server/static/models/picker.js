// On a server of several models: the way from one model's page to the others'.

import { addressOf, apiKey, get } from "../shared/api.js";
import { button, byId, element, fill, options } from "../shared/dom.js";

const ownName = () => decodeURIComponent(addressOf("").split("/").at(-2));
let shown = null;

/** A pointer's choice opens at once. Keys change a list's value at every step, so their choice waits for Enter. */
function picker(names) {
  const choices = options(names.map((name) => [name, name]));
  const select = element("select", { "aria-label": "Model", onchange, onkeydown, onpointerdown }, choices);
  const opener = button("Open", go, { hidden: true });
  let usesKeys = false;

  function go() {
    location.assign(addressOf(`../${encodeURIComponent(select.value)}/`) + location.hash);
    [select.value, opener.hidden] = [ownName(), true]; // for when the Back button returns here
  }

  function onchange() {
    opener.hidden = select.value === ownName();
    if (!usesKeys && !opener.hidden) go();
  }

  function onpointerdown() {
    usesKeys = false;
  }

  function onkeydown(event) {
    usesKeys = true;
    if (event.key !== "Enter" || opener.hidden) return;
    event.preventDefault();
    go();
  }

  select.value = ownName();
  return element("div.beside", {}, select, opener);
}

export async function showPicker() {
  if (byId("models").hidden) return;
  document.title = `${ownName()} · jmllc`;
  const { models } = await get("../../models", { key: apiKey.value }).catch(() => ({ models: [] }));
  const names = [...new Set([...models.map(({ name }) => name), ownName()])];
  if (String(names) === shown) return;
  shown = String(names);
  fill(byId("models"), picker(names));
}
