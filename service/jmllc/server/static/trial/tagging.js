// A table goes in, and comes back with its predictions beside its own columns.

import { filePicker } from "../files/picker.js";
import { NEW_WORKBOOK, XLSX } from "../files/reading.js";
import { request } from "../shared/api.js";
import { card, download, element } from "../shared/dom.js";

function taggedName({ name }, type) {
  const [, stem, ending] = name.match(/^(.*?)(\.[^.]*)?$/s);
  if (type === XLSX) return `${stem}-tagged.xlsx`;
  return `${stem}-tagged${/^\.(tsv|txt)$/i.test(ending) ? ending : ".csv"}`;
}

function newCard(model) {
  const brief = element("input", { type: "checkbox", id: "labels-only", onchange: () => picker.send() });
  let link = null;

  const picker = filePicker(model, {
    id: "tagging",
    upload({ query, headers, ...file }) {
      const options = new URLSearchParams({ keep: "*", warning_details: true, ...(brief.checked && { fields: "labels" }), ...query });
      return request(`predict?${options}`, { ...file, method: "POST", headers: { ...headers, Accept: headers["Content-Type"] }, read: "blob" });
    },
    onAnswer(table, file) {
      if (link) URL.revokeObjectURL(link.href);
      link = download(table, taggedName(file, table.type));
      return ["Ready: ", link, table.type === XLSX && `. ${NEW_WORKBOOK}`];
    },
  });
  const choice = element("label.check", {}, brief, "Labels only, without each label’s numbers");
  return card("Tag a file", picker.zone, choice, picker.outcome);
}

const cards = new Map();

/** The same card for every model with these limits, so that a file stays in it when the model changes. */
export function taggingCard(model) {
  const key = JSON.stringify(model.limits);
  if (!cards.has(key)) cards.set(key, newCard(model));
  return cards.get(key);
}
