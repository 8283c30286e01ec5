// A request, as a line for a shell.

import { addressOf, apiKey } from "../shared/api.js";
import { button, card, element, fill, quiet } from "../shared/dom.js";
import { shellQuoted } from "../shared/format.js";

function curlLine(body) {
  return [
    `curl ${shellQuoted(addressOf("predict"))}`,
    "-H 'Content-Type: application/json'",
    ...(apiKey.value ? ['-H "X-API-Key: $JMLLC_API_KEY"'] : []),
    `-d ${shellQuoted(JSON.stringify(body))}`,
  ].join(" \\\n  ");
}

export function requestCard(title, advice) {
  const line = element("pre", { class: "curl", tabindex: 0 });
  const outcome = element("span.quiet", { role: "status" });

  async function copy() {
    try {
      await navigator.clipboard.writeText(line.textContent);
      fill(outcome, "Copied.");
    } catch {
      // Browsers withhold the clipboard from pages served over plain HTTP.
      getSelection().selectAllChildren(line);
      fill(outcome, "Selected, ready to copy.");
    }
  }

  const keyHint = apiKey.value && quiet("Set JMLLC_API_KEY in your shell to your key.");
  return {
    node: card(title, line, advice, keyHint, element("div.actions", {}, button("Copy", copy), outcome)),
    show(body) {
      fill(line, curlLine(body));
      fill(outcome);
    },
  };
}
