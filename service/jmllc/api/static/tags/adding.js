// A box in which to type or paste tags, which shows how it has understood them.

import { liveTags, meantName, parsedTags } from "../loop/names.js";
import { call, refresh } from "../loop/state.js";
import { element, fill, named, quiet } from "../shared/dom.js";
import { counted } from "../shared/format.js";

const EXAMPLE = "billing: charges, invoices and refunds\nshipping: late or damaged parcels\nlogin";
const ADVICE = "One to a line, with a description after a colon if you like. For text, descriptions help it to start.";

export function tagList(title) {
  const input = element("textarea", { rows: 4, dir: "auto", placeholder: EXAMPLE, oninput: render });
  const understood = element("div.chips.small.understood", { role: "status" });

  function render() {
    const entries = parsedTags(input.value);
    const chips = entries.map(({ label }) => element("span.chip.plain", {}, named(label)));
    fill(understood, entries.length > 0 && `${counted(entries.length, "tag")}:`, chips);
  }

  return {
    node: element("div.stack.tight", {}, element("label.field", {}, title, input), quiet(ADVICE), understood),
    /** `coming` are tags that will exist too. Returns false if the person cancels. */
    async save(coming = []) {
      const [existing, entries] = [[...liveTags(), ...coming], new Map()];
      for (const entry of parsedTags(input.value)) {
        const label = await meantName(entry.label, existing);
        if (label === null) return false;
        entries.set(label, { ...entry, label });
      }
      if (entries.size) await call("PUT", "catalogue", { json: { catalogue: [...entries.values()] } });
      input.value = "";
      render();
      await refresh();
      return true;
    },
  };
}
