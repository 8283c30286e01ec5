// Start-up: the key, the model being served, and the view that is open.

import { correlationsView } from "./correlations/view.js";
import { qualityView } from "./quality/view.js";
import { deliverTo } from "./review/outbox.js";
import { storeIsOpen } from "./review/store.js";
import { reviewView } from "./review/view.js";
import { apiKey, get, service } from "./shared/api.js";
import { byId, fill } from "./shared/dom.js";
import { keepFocus } from "./shared/focus.js";
import { counted } from "./shared/format.js";
import { describeLabels } from "./shared/labels.js";
import { tabs } from "./shared/tabs.js";
import { latestOnly } from "./shared/tasks.js";
import { trialView } from "./trial/view.js";

const POLL_MILLISECONDS = 3000;
const VIEWS = { try: trialView, correlations: correlationsView, quality: qualityView, review: reviewView };

const loading = latestOnly(byId("summary"));
let model = null;

const panel = (name) => byId(`view-${name}`);
const openTab = tabs(byId("tabs"), open);

// Views are built when first opened, since a large model's matrices are megabytes. Later they hear "open".
function open(name) {
  byId("views").style.minHeight = "";
  if (panel(name).firstChild) panel(name).firstChild.dispatchEvent(new Event("open"));
  else if (model) fill(panel(name), VIEWS[name](model));
}

function setLocked(locked) {
  byId("key-form").hidden = !locked;
  byId("tabs").hidden = byId("views").hidden = locked;
}

function announce(before, after) {
  const change = before === after ? `to another that is also called ${after}` : `from ${before} to ${after}`;
  fill(byId("notice"), `The model changed ${change}. This page now shows the new one.`);
}

function show(description) {
  fill(byId("outage"));
  if (!byId("views").hidden && JSON.stringify(description) === JSON.stringify(model)) return;
  if (model && model.model_id !== description.model_id) announce(model.model_version, description.model_version);
  model = description;
  describeLabels(model);
  const sizes = [counted(model.label_names.length, "label"), counted(model.features.length, "feature")];
  fill(byId("summary"), [`Model ${model.model_version}`, ...sizes].join(" · "));
  setLocked(false);
  deliverTo(model);
  const height = byId("views").offsetHeight;
  for (const name of Object.keys(VIEWS)) fill(panel(name));
  open(openTab());
  byId("views").style.minHeight = `${height}px`; // so that the page stays scrolled while the view fills
}

function reportOutage(error) {
  fill(byId("outage"), error.status !== 401 && `${error.message} Trying again…`);
}

function load() {
  const describe = async (signal) => (await Promise.all([get("model", { signal }), storeIsOpen]))[0];
  loading.start(describe, show, reportOutage);
}

const isIdle = () => !document.hidden && byId("key-form").hidden && !loading.isRunning();
const refresh = () => isIdle() && load();

// A service that went away may come back with other settings, so any failure leads to a full load.
async function poll() {
  if (!isIdle()) return;
  if (!model || byId("outage").textContent) load();
  else await get("readyz", { model, signal: AbortSignal.timeout(POLL_MILLISECONDS) }).catch(refresh);
}

service.addEventListener("changed", refresh);

service.addEventListener("locked", () => {
  if (apiKey.value) fill(byId("key-error"), "The service did not accept that key.");
  apiKey.set(null);
  setLocked(true);
  byId("key").focus();
});

byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  apiKey.set(byId("key").value.trim());
  byId("key").value = "";
  fill(byId("key-error"));
  load();
});

// A file dropped beside its target would replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
document.addEventListener("visibilitychange", refresh);
keepFocus(byId("views"));
setInterval(poll, POLL_MILLISECONDS);
load();
