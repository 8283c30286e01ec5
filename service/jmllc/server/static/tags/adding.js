// A box in which to type or paste tags, which shows how it has understood them.

import { liveTags, meantName, parsedTags } from "../loop/names.js";
import { call, liveEntries, refresh } from "../loop/state.js";
import { ask } from "../shared/dialog.js";
import { element, fill, named, quiet } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { loose } from "../shared/labels.js";

const EXAMPLE = "billing: charges, invoices and refunds\nshipping: late or damaged parcels\nlogin";
const ADVICE = "One to a line, with a description after a colon if you like. For text, descriptions help it to start.";

/** As `meantName`, but an old name of another tag cannot be added, and the person is told so. */
async function tagToAdd(name, existing) {
  const heir = liveEntries().find(
    ({ label, was }) => loose(label) !== loose(name) && was.map(loose).includes(loose(name)),
  );
  if (!heir || existing.some((tag) => loose(tag) === loose(name))) return await meantName(name, existing);
  const effect = `The rows that had it now have “${heir.label}”. For a tag of its own, cancel and choose another name.`;
  return await ask(`“${name}” is an old name of “${heir.label}”`, effect, [[heir.label, "Leave it out"]]);
}

/** `onAdded` gets the names that were saved. */
export function tagList(title, onAdded = () => {}) {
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
        const label = await tagToAdd(entry.label, existing);
        if (label === null) return false;
        // A description that was typed for one name must not replace another tag's.
        if (loose(label) === loose(entry.label)) entries.set(label, { ...entry, label });
      }
      if (entries.size) await call("PUT", "catalogue", { json: { catalogue: [...entries.values()] } });
      input.value = "";
      render();
      await refresh();
      onAdded([...entries.keys()]);
      return true;
    },
  };
}
