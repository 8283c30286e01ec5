// The front page of a server of several models.

import { addressOf, get } from "../shared/api.js";
import { byId, card, element, fill, quiet, withCode } from "../shared/dom.js";
import { keyForm } from "../shared/key-form.js";
import { table } from "../shared/tables.js";
import { latestOnly, wording } from "../shared/tasks.js";

const STATES = { loaded: "ready", stored: "ready", empty: "no model yet", broken: "cannot be loaded" };
const NONE = "There is none here. Train one with `jmllc train DATA --store DIR/NAME`.";

const loading = latestOnly(byId("views"));
const form = keyForm({ onLocked: () => fill(byId("views")), onKey: load });

function row({ name, model_version, state }) {
  const page = addressOf(`models/${encodeURIComponent(name)}/`);
  return [element("a", { href: page }, name), model_version ?? "–", STATES[state]];
}

function show({ models }) {
  form.hidden = true;
  const list = models.length ? table("Models", ["Name", "Version", "State"], models.map(row)) : quiet(withCode(NONE));
  fill(byId("views"), card("Models", list));
}

function showFailure(error) {
  fill(byId("views"), !error.wantsKey && element("p.note.warning", { role: "alert" }, wording(error)));
}

function load() {
  loading.start((signal) => get("models", { signal }), show, showFailure);
}

document.addEventListener("visibilitychange", () => document.hidden || !form.hidden || load());
load();
