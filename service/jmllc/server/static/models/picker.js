// On a server of several models: the way from one model's page to the others'.

import { addressOf, apiKey, get, passKeyTo } from "../shared/api.js";
import { byId, element, fill, options } from "../shared/dom.js";

const ownName = () => decodeURIComponent(addressOf("").split("/").at(-2));
let shown = null;

function go(name) {
  const page = addressOf(`../${encodeURIComponent(name)}/`);
  passKeyTo(page);
  location.assign(page + location.hash);
}

export async function showPicker() {
  if (byId("models").hidden) return;
  document.title = `${ownName()} · jmllc`;
  const { models } = await get("../../models", { key: apiKey.value }).catch(() => ({ models: [] }));
  const names = [...new Set([...models.map(({ name }) => name), ownName()])];
  if (String(names) === shown) return;
  shown = String(names);
  const select = element("select", { "aria-label": "Model", onchange }, options(names.map((name) => [name, name])));

  function onchange() {
    go(select.value);
    select.value = ownName(); // for when the Back button returns here
  }

  select.value = ownName();
  fill(byId("models"), select);
}
