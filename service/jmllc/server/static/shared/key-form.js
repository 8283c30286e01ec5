// The form that asks for the API key, whenever the service refuses the one that it was sent.

import { apiKey, service } from "./api.js";
import { byId, element, fill, quiet } from "./dom.js";

/** It stands before the views, and is hidden while no key is wanted. */
export function keyForm({ onLocked, onKey }) {
  const input = element("input", {
    id: "key",
    type: "password",
    autocomplete: "off",
    required: true,
    "aria-describedby": "key-error",
  });
  const error = element("p.error", { id: "key-error", role: "alert" });
  const form = element(
    "form.card",
    { id: "key-form", hidden: true, onsubmit },
    element("h2", {}, "This service needs an API key"),
    quiet("The key is kept in this tab until you close it."),
    element("label", { for: "key" }, "API key"),
    input,
    error,
    element("button.primary", {}, "Continue"),
  );

  function onsubmit(event) {
    event.preventDefault();
    apiKey.set(input.value.trim());
    input.value = "";
    fill(error);
    onKey();
  }

  service.addEventListener("locked", () => {
    if (apiKey.value) fill(error, "The service did not accept that key.");
    apiKey.set(null);
    form.hidden = false;
    onLocked();
    input.focus();
  });
  byId("views").before(form);
  return form;
}
