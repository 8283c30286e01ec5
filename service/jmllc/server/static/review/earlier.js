// Work that release 0.2.0 kept in this browser. It can be downloaded, and is never sent.

import { ask } from "../shared/dialog.js";
import { button, card, element, fill, quiet, save } from "../shared/dom.js";
import { counted, listed } from "../shared/format.js";
import { trainingCommand, trainingFile } from "./export.js";
import { store } from "./store.js";

const NAMED_LABELS = 3;

function workOf([key, task]) {
  const id = key.replace("task ", "");
  const answers = store.startingWith(`${id} answer `).map(([, answer]) => answer);
  const used = new Set(answers.flatMap(({ labels }) => labels));
  return {
    task,
    keys: [key, ...store.startingWith(`${id} `).map(([name]) => name)],
    answers: answers.sort((one, other) => one.time - other.time),
    newTags: [...used].filter((name) => !task.label_names.includes(name)),
  };
}

function earlierCard(work) {
  const [advice, unsent] = [element("div.stack.tight"), work.answers.filter(({ state }) => state !== "sent").length];
  const risk = unsent ? `${counted(unsent, "row")} never reached the service.` : "All of it reached the service.";

  function download() {
    const { blob, name } = trainingFile(work);
    save(blob, name);
    const command = element("pre", {}, trainingCommand(work, name));
    fill(advice, quiet("Whoever trains the model can add it to the earlier data:"), command);
  }

  async function clear() {
    if (!(await ask("Clear this work from the browser?", risk, [[true, "Clear it"]]))) return;
    store.update(work.keys.map((key) => [key, undefined]));
    node.remove();
  }

  const tags = listed(work.task.label_names.slice(0, NAMED_LABELS).map((tag) => `“${tag}”`));
  const about = `This browser has ${counted(work.answers.length, "checked row")} from before, for tags such as ${tags}.`;
  const actions = element("div.actions", {}, button("Download training file", download), button("Clear…", clear));
  const node = card("Earlier work", element("p", {}, `${about} ${risk}`), actions, advice);
  return node;
}

export function earlierWork() {
  const works = store.startingWith("task ").map(workOf);
  return works.filter(({ answers }) => answers.length).map(earlierCard);
}
