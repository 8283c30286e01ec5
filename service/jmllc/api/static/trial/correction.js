// Correcting the answer for the row in the form. It joins the work done in "Review".

import { deliveryStatus } from "../review/delivery.js";
import { newDraft, tagsOf } from "../review/draft.js";
import { tagEditor } from "../review/editor.js";
import { keyHandler } from "../review/keys.js";
import { rowOf, workFor } from "../review/work.js";
import { button, card, element, quiet } from "../shared/dom.js";
import { remembered } from "../shared/memory.js";

export function correctionCard(model) {
  const work = workFor(model);
  const open = remembered("correction", { key: null, draft: null });
  const editor = tagEditor(model, work, { onChange: edit, onConfirm: save });
  const opener = button("Correct this answer", begin);
  const actions = element("div.actions", {}, button("Save correction", editor.confirm, { class: "primary" }), button("Cancel", end));
  const editing = element("div.stack", { onkeydown: keyHandler({ ...editor.keys, Escape: end }) }, quiet("Tick every tag that is right for this row."), editor.node, actions);
  const review = element("a", { href: "#review" }, "Review");
  const saved = element("div.stack.tight", { id: "corrected" }, element("p", {}, "Saved with your work in ", review, "."), deliveryStatus(model, work));
  saved.addEventListener("submit", () => opener.focus()); // the key's form, which then goes
  const node = card("Your correction", editing, saved);
  let [row, suggested] = [null, []];

  function render() {
    editing.hidden = !row || open.key !== row.key;
    saved.hidden = !editing.hidden || !row || !work.answerTo(row);
    node.hidden = editing.hidden && saved.hidden;
    opener.setAttribute("aria-disabled", !row);
    if (!editing.hidden) editor.show(row, open.draft);
  }

  function edit(draft) {
    Object.assign(open, { key: row.key, draft });
    render();
  }

  function begin() {
    if (!row) return;
    edit(newDraft(suggested, work.answerTo(row)?.labels));
    editor.focus();
    node.scrollIntoView({ block: "nearest" });
  }

  function end() {
    open.key = null;
    render();
    opener.focus();
  }

  function save(draft) {
    work.answer(row, tagsOf(draft));
    end();
  }

  return {
    node,
    opener,
    /** `instance` is null while the answer that is shown is not for the row in the form. */
    offer(instance, labels) {
      [row, suggested] = [instance && rowOf(instance), labels];
      render();
    },
  };
}
