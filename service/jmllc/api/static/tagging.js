// A CSV file goes in, and its predictions are downloaded.

import { request } from "./api.js";
import { card, element, fill, quiet } from "./dom.js";
import { count } from "./format.js";

export function taggingCard({ limits }) {
  const mebibytes = `${Number((limits.body_bytes / 2 ** 20).toPrecision(3))} MiB`;
  const outcome = element("p", { id: "tagging", role: "status" });
  let address = null;

  async function tagged(file) {
    if (file.size > limits.body_bytes) throw new Error(`It is over ${mebibytes}. Use jmllc predict for large files.`);
    const headers = { "Content-Type": "text/csv", Accept: "text/csv" };
    return (await request("predict", { method: "POST", headers, body: file })).blob();
  }

  async function tag(file) {
    if (!file) return;
    fill(outcome, `Tagging ${file.name}…`);
    try {
      const table = await tagged(file);
      if (address) URL.revokeObjectURL(address);
      address = URL.createObjectURL(table);
      const name = `${file.name.replace(/\.[^.]*$/, "")}-tagged.csv`;
      const link = element("a", { href: address, download: name }, name);
      fill(outcome, "Ready: ", link);
      link.click();
    } catch (error) {
      fill(outcome, element("span.error", {}, `${file.name}: ${error.message}`));
    }
    picker.value = ""; // so that the same file, once mended, can be chosen again
  }

  function drag(event) {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") tag(event.dataTransfer.files[0]);
  }

  const picker = element("input.unseen", { type: "file", accept: ".csv,.tsv", onchange: () => tag(picker.files[0]) });
  const dragging = { ondragover: drag, ondragleave: drag, ondrop: drag };
  const zone = element("label.drop", dragging, picker, "Drop a CSV file here, or ", element("u", {}, "choose one"));
  const hint = quiet(`One column for each feature. Up to ${count(limits.rows)} rows and ${mebibytes}.`);
  return card("Tag a file", zone, hint, outcome);
}
