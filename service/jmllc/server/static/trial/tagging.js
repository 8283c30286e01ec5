// A table goes in, and comes back with its predictions beside its own columns.

import { filePicker } from "../files/picker.js";
import { NEW_WORKBOOK, XLSX } from "../files/reading.js";
import { request, service } from "../shared/api.js";
import { button, card, download, element, fill } from "../shared/dom.js";

function taggedName({ name }, type) {
  const [, stem, ending] = name.match(/^(.*?)(\.[^.]*)?$/s);
  if (type === XLSX) return `${stem}-tagged.xlsx`;
  return `${stem}-tagged${/^\.(tsv|txt)$/i.test(ending) ? ending : ".csv"}`;
}

const CURES = { fields: () => "tick “Labels only”" };

function newCard(model) {
  const brief = element("input", { type: "checkbox", id: "labels-only", onchange: () => picker.send() });
  const [ready, again] = [element("span"), button("Tag it again", () => picker.send())];
  let [link, isWorkbook, answeredBy, shownModel] = [null, false, null, null];

  function render() {
    if (!link) return;
    if (answeredBy === shownModel) fill(ready, "Ready: ", link, isWorkbook && `. ${NEW_WORKBOOK}`);
    else fill(ready, `The model has changed since it made ${link.download}. `, again);
  }

  const picker = filePicker(model, {
    id: "tagging",
    cures: CURES,
    upload({ query, headers, ...file }) {
      const options = new URLSearchParams({ keep: "*", warning_details: true, ...(brief.checked && { fields: "labels" }), ...query });
      return request(`predict?${options}`, { ...file, method: "POST", headers: { ...headers, Accept: headers["Content-Type"] }, read: "blob" });
    },
    onAnswer(table, file, headers) {
      if (link) URL.revokeObjectURL(link.href);
      link = download(table, taggedName(file, table.type));
      [isWorkbook, answeredBy] = [table.type === XLSX, headers.get("X-Model-ID")];
      if (answeredBy !== shownModel) service.dispatchEvent(new Event("changed"));
      render();
      return ready;
    },
  });
  const choice = element("label.check", {}, brief, "Labels only, without each label’s numbers");
  return {
    node: card("Tag a file", picker.zone, choice, picker.outcome),
    follow({ model_id: id }) {
      shownModel = id;
      render();
    },
  };
}

const cards = new Map();

/** The same card for every model with these limits, so that a file stays in it when the model changes. */
export function taggingCard(model) {
  const key = JSON.stringify(model.limits);
  if (!cards.has(key)) cards.set(key, newCard(model));
  cards.get(key).follow(model);
  return cards.get(key).node;
}
