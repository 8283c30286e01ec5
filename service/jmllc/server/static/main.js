// Start-up: the key, the model being served, and the view that is open.

import { correlationsView } from "./correlations/view.js";
import { countsView } from "./counts/view.js";
import { finishView } from "./finish/view.js";
import { followModel, loop } from "./loop/state.js";
import { showPicker } from "./models/picker.js";
import { progressView } from "./progress/view.js";
import { qualityView } from "./quality/view.js";
import { storeIsOpen } from "./review/store.js";
import { reviewView } from "./review/view.js";
import { get, request, service } from "./shared/api.js";
import { byId, element, fill } from "./shared/dom.js";
import { keepFocus } from "./shared/focus.js";
import { counted } from "./shared/format.js";
import { keyForm } from "./shared/key-form.js";
import { describeLabels } from "./shared/labels.js";
import { tabs } from "./shared/tabs.js";
import { latestOnly } from "./shared/tasks.js";
import { tagsView } from "./tags/view.js";
import { trialView } from "./trial/view.js";

const POLL_MILLISECONDS = 3000;
const NOTICE_MILLISECONDS = 12_000;
// The first are built anew for each model. The others outlive it, so that nothing moves while someone works.
const MODEL_VIEWS = { try: trialView, correlations: correlationsView, quality: qualityView };
const LOOP_VIEWS = { review: reviewView, tags: tagsView, progress: progressView, counts: countsView, finish: finishView };

const loading = latestOnly(byId("summary"));
let model; // null if the service has none yet
let noticeTimer = null;

const panel = (name) => byId(`view-${name}`);
const openTab = tabs(byId("tabs"), open);

// Views are built when first opened, since a large model's matrices are megabytes. Later they hear "open".
function open(name) {
  byId("views").style.minHeight = "";
  if (panel(name).firstChild) panel(name).firstChild.dispatchEvent(new Event("open"));
  else if (model !== undefined) fill(panel(name), build(name));
}

function build(name) {
  if (name in LOOP_VIEWS) return LOOP_VIEWS[name]();
  if (model) return MODEL_VIEWS[name](model);
  return element("p.note", {}, "There is no model yet. It comes once you have started in ", element("a", { href: "#review" }, "Review"), ".");
}

function setLocked(locked) {
  byId("key-form").hidden = !locked;
  byId("tabs").hidden = byId("views").hidden = locked;
}

function announce(before, after) {
  const change = before === after ? `to another that is also called ${after}` : `from ${before} to ${after}`;
  fill(byId("notice"), `The model changed ${change}. This page now shows the new one.`);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => fill(byId("notice")), NOTICE_MILLISECONDS);
}

function show(description) {
  fill(byId("outage"));
  if (!byId("views").hidden && JSON.stringify(description) === JSON.stringify(model)) return;
  const isOfModel = openTab() in MODEL_VIEWS;
  if (model && description && isOfModel && model.model_id !== description.model_id) announce(model.model_version, description.model_version);
  if (model === undefined && !description && !location.hash) location.replace("#review");
  model = description;
  followModel(model);
  describeLabels((loop.isOn && loop.catalogue) || model || {});
  const sizes = model && [counted(model.label_names.length, "label"), counted(model.features.length, "feature")];
  fill(byId("summary"), model ? [`Model ${model.model_version}`, ...sizes].join(" · ") : "No model yet");
  setLocked(false);
  const height = byId("views").offsetHeight;
  for (const name of Object.keys(MODEL_VIEWS)) fill(panel(name));
  if (isOfModel || !panel(openTab()).firstChild) open(openTab());
  if (isOfModel) byId("views").style.minHeight = `${height}px`; // so that the page stays scrolled while the view fills
}

function reportOutage(error) {
  fill(byId("outage"), !error.wantsKey && `${error.message} Trying again…`);
}

function load() {
  const orNone = (error) => (error.type === "no_model" ? null : Promise.reject(error));
  const describe = async (signal) => (await Promise.all([get("model", { signal }).catch(orNone), storeIsOpen]))[0];
  loading.start(describe, show, reportOutage);
  showPicker();
}

const isIdle = () => !document.hidden && byId("key-form").hidden && !loading.isRunning();
const refresh = () => isIdle() && load();

// A service that went away may come back with other settings, so any failure leads to a full load.
async function poll() {
  if (!isIdle()) return;
  if (model === undefined || byId("outage").textContent) return load();
  const noticeFirstModel = ({ headers }) => !model && headers.has("X-Model-ID") && refresh();
  await request("readyz", { model, signal: AbortSignal.timeout(POLL_MILLISECONDS) }).then(noticeFirstModel, refresh);
}

service.addEventListener("changed", refresh);

keyForm({ onLocked: () => setLocked(true), onKey: load });

// A file dropped beside its target would replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
document.addEventListener("visibilitychange", refresh);
keepFocus(byId("views"));
setInterval(poll, POLL_MILLISECONDS);
load();
