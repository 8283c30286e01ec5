// What stands before any part of the loop: feedback must be on, and its key given.

import { follow } from "../review/store.js";
import { element, quiet, say, withCode } from "../shared/dom.js";
import { isReady, loop, useKey } from "./state.js";

const OFF =
  "This service does not collect corrections. To switch that on, start it with `jmllc teach`, " +
  "or with `jmllc serve --feedback feedback.db`.";

/** `content()` is built once the loop is first ready. It hears "open" whenever its tab is opened. */
export function gated(content) {
  const input = element("input", {
    type: "password",
    autocomplete: "off",
    required: true,
    "aria-label": "Feedback key",
  });
  const error = element("p.error", { role: "alert" });
  const form = element(
    "form.card",
    { onsubmit },
    element("p", {}, "To check and correct tags, enter this service’s feedback key."),
    element("div.beside", {}, input, element("button", {}, "Use key")),
    error,
  );
  const [off, waiting, inner] = [element("p.note", {}, withCode(OFF)), quiet(), element("div")];
  const open = () => inner.firstChild?.dispatchEvent(new Event("open"));
  const node = element("div.stack", { onopen: open }, off, form, waiting, inner);

  function onsubmit(event) {
    event.preventDefault();
    useKey(input.value.trim());
    input.value = "";
  }

  function render() {
    [off.hidden, form.hidden, inner.hidden] = [loop.isOn, !loop.isOn || !loop.wantsKey, !isReady()];
    say(error, loop.keyWasRefused && "The service did not accept that key.");
    say(waiting, loop.isOn && !loop.wantsKey && !isReady() && (loop.problem ?? "Loading…"));
    if (isReady() && !inner.firstChild) {
      inner.append(content());
      queueMicrotask(open);
    }
  }

  follow(node, render, [loop]);
  return node;
}
