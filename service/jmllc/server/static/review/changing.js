// A dialog for the tags of one row that is not the queue's next.

import { answer } from "../loop/outbox.js";
import { modal } from "../shared/dialog.js";
import { button, element } from "../shared/dom.js";
import { tagEditor } from "./editor.js";
import { keyHandler } from "./keys.js";
import { rowContent } from "./row.js";

/** `onSaved` gets the labels, and the function that takes them back. */
export function changeTags(row, draft, onSaved = () => {}) {
  const editor = tagEditor("changed tags", (labels) => {
    node.close();
    onSaved(labels, answer(row, { labels, seen: row.number }));
  });
  const saving = button("Save these tags", editor.confirm, { class: "primary" });
  const cancelling = button("Cancel", () => node.close());
  const actions = element("div.actions.steps", {}, saving, cancelling);
  const node = modal("Which tags does this row have?", rowContent(row), editor.node, actions);
  node.addEventListener("keydown", keyHandler(editor.keys));
  editor.show(draft);
  editor.focus();
}
