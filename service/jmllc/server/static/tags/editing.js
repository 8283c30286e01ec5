// A dialog that describes, renames, merges or retires one tag, and first says how many rows that touches.

import { LONGEST_NAME, liveTags, meantName, tidied } from "../loop/names.js";
import { call, liveEntries, loop, refresh } from "../loop/state.js";
import { ask, modal } from "../shared/dialog.js";
import { button, element, fill, options } from "../shared/dom.js";

const CHANGED_MEANWHILE = "Someone else has just changed this tag. Close this, and look at it again.";
const CLIENTS = "Programs that look for the old name must change too.";

/** `rows` says in words how many have it. `onSaved` gets the name that they have afterwards. */
export function editTag(entry, rows, onSaved) {
  const [{ label }, { revision }] = [entry, loop.catalogue];
  const others = liveTags().filter((tag) => tag !== label);
  const name = element("input", { value: label, required: true, maxlength: LONGEST_NAME, dir: "auto" });
  const description = element("textarea", { rows: 3, maxlength: 2000, dir: "auto" }, entry.description);
  const target = element("select", { "aria-label": "Merge into" }, options(others.toSorted().map((tag) => [tag, tag])));
  const failure = element("p.error", { role: "alert" });

  async function send(change) {
    try {
      await call("PUT", "catalogue", { json: { revision, catalogue: [change] } });
      await refresh();
      node.close();
      onSaved(change.label);
    } catch (error) {
      fill(failure, error.type === "edited_meanwhile" ? CHANGED_MEANWHILE : (error.problem?.cause ?? error.message));
    }
  }

  async function confirmed(question, effect, verb, change) {
    if (await ask(question, effect, [[true, verb]])) await send(change);
  }

  function merge(into) {
    const { was = [], description: theirs } = liveEntries().find((other) => other.label === into) ?? {};
    const typed = description.value.trim();
    const isKept = typed && (!theirs || typed !== (entry.description ?? ""));
    const kept = isKept ? ` “${into}” gets the description that is here${theirs ? ", in place of its own" : ""}.` : "";
    const effect = `That changes ${rows}, and cannot be undone here.${kept} ${CLIENTS}`;
    const change = { label: into, was: [...was, label], ...(isKept && { description: typed }) };
    return confirmed(`Merge “${label}” into “${into}”?`, effect, "Merge", change);
  }

  function retire() {
    const effect = `It goes from ${rows}, and is no longer suggested. You can bring it back, with its rows.`;
    return confirmed(`Retire “${label}”?`, effect, "Retire", {
      label,
      retired: true,
      description: description.value.trim(),
    });
  }

  async function onsubmit(event) {
    event.preventDefault();
    const [typed, text] = [tidied(name.value), { description: description.value.trim() }];
    if (typed === label) return send({ label, ...text });
    const meant = typed && (await meantName(typed, others));
    if (!meant) return;
    if (others.includes(meant)) return merge(meant);
    const change = { label: meant, was: [label], ...text };
    await confirmed(`Rename “${label}” to “${meant}”?`, `That changes ${rows}. ${CLIENTS}`, "Rename", change);
  }

  const field = (title, control) => element("label.field", {}, title, control);
  const cancelling = button("Cancel", () => node.close());
  const actions = element(
    "div.actions",
    {},
    element("button.primary", {}, "Save"),
    cancelling,
    button("Retire…", retire),
  );
  const merging = button("Merge…", () => merge(target.value));
  const node = modal(
    `The tag “${label}”`,
    element("form", { onsubmit }, field("Name", name), field("Description", description), failure, actions),
    others.length > 0 && [element("h3", {}, "Or merge it into"), element("div.beside", {}, target, merging)],
  );
}
