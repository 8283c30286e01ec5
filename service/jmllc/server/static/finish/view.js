// The "Finish" view: the file with every row tagged, and the request that an application would send.

import { NEW_WORKBOOK, XLSX } from "../files/reading.js";
import { deliveryStatus } from "../loop/delivery.js";
import { gated } from "../loop/gate.js";
import { precisionChoice } from "../loop/precision.js";
import { call, loop, refresh, stampOf } from "../loop/state.js";
import { trainerStatus } from "../loop/trainer.js";
import { follow } from "../review/store.js";
import { button, card, download, element, errorText, fill, quiet, say } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { latestOnly, wording } from "../shared/tasks.js";
import { requestCard } from "../trial/request.js";

const PATIENCE = 600_000; // a language model may have many rows to read
const COLUMNS = {
  labels: "The tags: yours where you checked the row, and the model’s best guess elsewhere.",
  accepted: "Those of them that are safe to apply with no check.",
  needs_review: "“true” marks a doubtful row, where a tag may be wrong or missing.",
  checked:
    "“true” if a person answered for every tag. The model fills in any tag that was added after the row was checked.",
  jmllc_guessed: "The model’s guess again, so that tags which you type over it count if you send the file back.",
  jmllc_unanswered: "The tags that did not exist, or were retired, when a person checked the row.",
};
const USE = "It applies each row’s “accepted” tags, and sends the row to a person if it “needs_review”.";
const OUTDATED = "The model, the rows or the target have changed since your last download. Download the file again.";

/** It differs whenever the download may. */
const downloadStamp = () => `${stampOf(loop)} ${loop.precision}`;

function exampleRequest({ example, supports }) {
  const texts = loop.queue.texts.map((name) => [name, "The text to tag"]);
  const promise = supports.overall && { precision: loop.precision };
  return { instances: [{ ...example.instances[0], ...Object.fromEntries(texts) }], ...promise };
}

function content() {
  const [summary, outcome] = [element("p"), element("div.stack.tight", { id: "finished", role: "status" })];
  const request = requestCard("For an application", quiet(USE));
  const meanings = Object.entries(COLUMNS).map(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]);
  const saving = button("Download the tagged file", fetchFile, { class: "primary" });
  const steps = [precisionChoice(), trainerStatus(), deliveryStatus(), element("div.actions", {}, saving), outcome];
  const file = card("Your file, tagged", summary, element("dl.cells", {}, meanings), steps);
  const node = element("div.halves", {}, file, request.node);
  const task = latestOnly(outcome, PATIENCE);
  let [link, linkStamp, shown] = [null, null, null];

  function offer({ body, headers, stamp }) {
    if (link) URL.revokeObjectURL(link.href);
    link = download(body, headers.get("Content-Disposition").match(/"(.*)"/)[1]);
    fill(outcome, element("p", {}, "Ready: ", link), body.type === XLSX && quiet(NEW_WORKBOOK));
    linkStamp = stamp;
    render();
  }

  async function exported(signal) {
    await refresh();
    const stamp = downloadStamp();
    return { ...(await call("GET", `queue/export?precision=${loop.precision}`, { read: "blob", signal })), stamp };
  }

  function fetchFile() {
    fill(outcome, "Tagging every row…");
    task.start(exported, offer, (error) => fill(outcome, errorText(wording(error))));
  }

  function render() {
    if (outcome.contains(link) && linkStamp !== downloadStamp()) fill(outcome, quiet(OUTDATED));
    const unchecked = counted(loop.progress.waiting + loop.progress.skipped, "unchecked row");
    const rest = loop.model
      ? `The model tags the ${unchecked}, and fills in tags that came after a row was checked.`
      : `There is no model yet to tag the ${unchecked}.`;
    say(summary, `${rest} Every row keeps its own columns, and gets these too:`);
    const body = loop.model && loop.queue.texts && exampleRequest(loop.model);
    request.node.hidden = !body;
    if (body && shown !== JSON.stringify(body)) request.show(body);
    shown = JSON.stringify(body);
  }

  follow(node, render, [loop]);
  return node;
}

export const finishView = () => gated(content);
