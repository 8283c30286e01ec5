// What has become of a person's answers, and the form for the key that sending them needs.

import { button, element, fill, quiet } from "../shared/dom.js";
import { count, counted } from "../shared/format.js";
import { outbox } from "./outbox.js";
import { follow, store } from "./store.js";
import { isUnsent } from "./work.js";

const OFF = "This service does not collect feedback, so download your work and pass the file on.";
const NOT_KEPT = "This browser cannot keep your work. Download it before you reload or close the page.";

function keyForm() {
  const input = element("input", { type: "password", autocomplete: "off", required: true, "aria-label": "Feedback key" });
  const error = element("p.error", { role: "alert" });
  function submit(event) {
    event.preventDefault();
    outbox.useKey(input.value.trim());
    input.value = "";
  }
  const row = element("div.beside", {}, input, element("button", {}, "Use key"));
  const prompt = "To send your work to the service, enter its feedback key. You can go on without it.";
  return { error, node: element("form.note", { onsubmit: submit }, element("p", {}, prompt), row, error) };
}

function summary(answers) {
  const [sent, waiting] = [answers.filter(({ state }) => state === "sent").length, answers.filter(isUnsent).length];
  if (!answers.length) return "Each row that you confirm is sent to the service, for its next training.";
  return `${count(sent)} sent to the service${waiting ? `, ${count(waiting)} waiting` : ""}.`;
}

export function deliveryStatus(model, work) {
  const [line, key] = [quiet(), keyForm()];
  const [trouble, refusals, fragile] = [0, 1, 2].map(() => element("p.note.warning", { role: "status" }));
  const node = element("div.stack.tight.delivery", {}, line, trouble, refusals, fragile, key.node);
  // Unchanged text is left alone, or a screen reader would repeat it at every step.
  const say = (paragraph, text) => paragraph.textContent !== (text || "") && fill(paragraph, text);

  function render() {
    const { answers } = work;
    const refused = answers.filter(({ state }) => state === "refused");
    say(line, model.feedback ? summary(answers) : OFF);
    say(trouble, model.feedback && outbox.problem && `Your work is safe here, but is not being sent. ${outbox.problem}`);
    const reason = refused.at(-1)?.problem;
    say(refusals, reason && `The service refused ${counted(refused.length, "row")}, which the download still has: ${reason}`);
    say(fragile, !store.isDurable && NOT_KEPT);
    say(key.error, outbox.keyWasRefused && "The service did not accept that key.");
    key.node.hidden = !model.feedback || !outbox.wantsKey();
  }

  follow(node, render, [store, outbox]);
  return node;
}

/** A few words for the top of the screen, since the status may be out of sight. They lead to the `card` that has it. */
export function deliveryReminder(model, work, card) {
  function reveal() {
    card.scrollIntoView({ block: "nearest" });
    card.querySelector("form:not([hidden]) input, .actions button").focus();
  }

  function trouble() {
    if (!store.isDurable) return "This browser cannot keep your work";
    if (!model.feedback) return "";
    if (outbox.wantsKey()) return "Enter the key to send your work";
    const isStuck = (answer) => answer.state === "refused" || (outbox.problem && isUnsent(answer));
    const stuck = work.answers.filter(isStuck).length;
    return stuck ? `${counted(stuck, "row")} not sent` : "";
  }

  const node = button("", reveal, { class: "link", id: "reminder" });
  follow(node, () => (node.hidden = !fill(node, trouble()).textContent), [store, outbox]);
  return node;
}
