// A table goes in, and comes back with its predictions beside its own columns.

import { filePicker } from "../files/picker.js";
import { CSV } from "../files/reading.js";
import { card, download, element } from "../shared/dom.js";
import { remembered } from "../shared/memory.js";

function taggedName({ name }, type) {
  const [, stem, ending] = name.match(/^(.*?)(\.[^.]*)?$/s);
  if (type !== CSV) return `${stem}-tagged.xlsx`;
  return `${stem}-tagged${/^\.(tsv|txt)$/i.test(ending) ? ending : ".csv"}`;
}

export function taggingCard(model) {
  const wanted = remembered("tagging", { brief: false });
  const brief = element("input", { type: "checkbox", id: "labels-only", checked: wanted.brief, onchange });
  let link = null;

  function onchange() {
    wanted.brief = brief.checked;
    picker.send();
  }

  const picker = filePicker(model, {
    id: "tagging",
    asking: (type) => ({ query: brief.checked && { fields: "labels" }, accept: type, read: "blob" }),
    onAnswer(table, file, type) {
      if (link) URL.revokeObjectURL(link.href);
      link = download(table, taggedName(file, type));
      return ["Ready: ", link];
    },
  });
  const choice = element("label.check", {}, brief, "Labels only, without each label’s numbers");
  return card("Tag a file", picker.zone, choice, picker.outcome);
}
