// What to say when a person's answers have not reached the service.

import { follow, store } from "../review/store.js";
import { ask } from "../shared/dialog.js";
import { button, element, fill, save, say } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { discard, outbox, stranded, unsent } from "./outbox.js";
import { loop } from "./state.js";

/** None while all goes well, when each is gone in a moment. */
export const stuckAnswers = () => (outbox.problem ? unsent().filter(({ kind }) => kind === "answer") : []);

function saveAnswers() {
  const lines = [...stuckAnswers(), ...stranded()].map(({ instance, labels, known }) => ({
    ...instance,
    labels,
    ...known,
  }));
  save(new Blob(lines.map((line) => `${JSON.stringify(line)}\n`)), "not-sent.jsonl");
}

async function discardStranded() {
  const lost = stranded();
  const loss = `${counted(lost.length, "checked row")} will be lost, unless downloaded.`;
  if (await ask("Clear them from this browser?", loss, [[true, "Clear them"]])) discard(lost);
}

function trouble(stuck) {
  const rows = counted(stuck.length, "row");
  const safety = store.isDurable
    ? `This browser keeps ${rows} until the service is back.`
    : `This browser cannot keep ${rows} that it has not sent, so leave the page open.`;
  return `${safety} ${outbox.problem}`;
}

export function deliveryStatus() {
  const [waiting, lost] = [0, 1].map(() => element("p.note.warning", { role: "status" }));
  const clearing = button("Clear…", discardStranded);
  const actions = element("div.actions", {}, button("Download the rows that were not sent", saveAnswers), clearing);
  const node = fill(element("div.stack.tight.delivery"), waiting, lost, actions);

  function render() {
    const [stuck, others] = [stuckAnswers(), loop.queue ? stranded() : []];
    const reason = others.at(-1)?.refusal ?? "They were checked when this address served other work.";
    say(waiting, stuck.length > 0 && trouble(stuck));
    say(lost, others.length > 0 && `${counted(others.length, "row")} cannot be sent. ${reason}`);
    clearing.hidden = !others.length;
    node.hidden = !stuck.length && !others.length;
  }

  follow(node, render, [store, outbox, loop]);
  return node;
}
