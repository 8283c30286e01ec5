// Opening a file for review. The service reads it, so that it means here what it means everywhere else.

import { filePicker } from "../files/picker.js";
import { card, element, withCode } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { looseHeader } from "./export.js";
import { START } from "./session.js";
import { follow } from "./store.js";
import { rowOf } from "./work.js";

const INTRODUCTION =
  "You will see one row at a time, with the tags that the model suggests. Put them right, and it learns from you " +
  "when it is next trained. The sheet from `jmllc next` has the rows that teach it most.";

export function openingCard(model, work, onOpen) {
  const inputs = new Set([model.id_column ?? [], model.features.map(({ name }) => name)].flat().map(looseHeader));

  function reviewed({ row, instance, labels }) {
    const cells = Object.entries(row).filter(([name]) => !inputs.has(looseHeader(name)));
    return { ...rowOf(instance, Object.fromEntries(cells)), suggested: labels };
  }

  const picker = filePicker(model, {
    id: "opening",
    asking: () => ({ query: { fields: "labels", echo: true }, accept: "application/json" }),
    onAnswer({ predictions }, { name }) {
      const rows = predictions.filter(({ instance }) => instance).map(reviewed); // an empty line has no instance
      const done = rows.filter((row) => work.answerTo(row)).length;
      work.openFile({ name, rows }, START);
      onOpen();
      return `Read ${counted(rows.length, "row")} from ${name}.${done ? ` You had checked ${counted(done, "row")} before.` : ""}`;
    },
  });
  const introduction = element("p", {}, withCode(INTRODUCTION));
  const node = card("", introduction, picker.zone, picker.outcome);
  follow(node, () => {
    node.firstChild.textContent = work.file ? "Review another file" : "Check the model’s tags";
    introduction.hidden = Boolean(work.file);
  });
  return node;
}
