// Start-up: the key, the model being served, and the view that is open.

import { get, hasKey, service, setKey } from "./api.js";
import { correlationsView } from "./correlations.js";
import { byId, fill } from "./dom.js";
import { counted } from "./format.js";
import { qualityView } from "./quality.js";
import { tabs } from "./tabs.js";
import { trialView } from "./trial.js";

const POLL_MILLISECONDS = 3000;
const VIEWS = { try: trialView, correlations: correlationsView, quality: qualityView };

const built = new Set();
let model = null;
let loading = false;

const openTab = tabs(byId("tabs"), build);

// Views are built when first opened, since a large model's matrices are megabytes.
function build(name) {
  if (!model || built.has(name)) return;
  built.add(name);
  fill(byId(`view-${name}`), VIEWS[name](model));
}

function setLocked(locked) {
  byId("key-form").hidden = !locked;
  byId("tabs").hidden = byId("views").hidden = locked;
}

function show(description) {
  if (model && model.model_version !== description.model_version) {
    const change = `The model changed from ${model.model_version} to ${description.model_version}.`;
    fill(byId("notice"), `${change} This page now shows the new one.`);
  }
  model = description;
  const sizes = [counted(model.label_names.length, "label"), counted(model.features.length, "feature")];
  fill(byId("summary"), [`Model ${model.model_version}`, ...sizes].join(" · "));
  setLocked(false);
  built.clear();
  build(openTab());
}

function reportOutage(error) {
  fill(byId("outage"), error.status !== 401 && `${error.message} Trying again…`);
}

async function load() {
  if (loading) return;
  loading = true;
  const description = await get("model").catch(reportOutage);
  loading = false;
  if (!description) return;
  fill(byId("outage"));
  show(description);
}

async function poll() {
  if (document.hidden || !byId("key-form").hidden) return;
  if (model) await get("readyz").then(() => fill(byId("outage")), reportOutage);
  else await load();
}

service.addEventListener("version", ({ detail }) => {
  if (model && detail !== model.model_version) load();
});

service.addEventListener("locked", () => {
  fill(byId("key-error"), hasKey() && "The service did not accept that key.");
  setKey(null);
  setLocked(true);
  byId("key").focus();
});

byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  setKey(byId("key").value.trim());
  byId("key").value = "";
  load();
});

document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL_MILLISECONDS);
load();
