// A person's work: the file under review, their place in it, and their answers.
// Work belongs to a task, which a retrained model inherits and an unrelated one at the same address does not.

import { store } from "./store.js";

export const SUGGESTED_COLUMN = "jmllc_suggested";

const randomId = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");

/** Pairs of a column and its cell, less the blanks and what `jmllc next` added. */
export const ownCells = (cells) => Object.entries(cells).filter(([name, cell]) => name !== SUGGESTED_COLUMN && (cell ?? "") !== "");

export const isUnsent = ({ state }) => state === "waiting" || state === "tried";

/** `instance` is as the service takes it, and `cells` are the file's other columns. Equal rows share a key. */
export function rowOf(instance, cells = {}) {
  return { instance, cells, key: JSON.stringify([instance, ownCells(cells)]) };
}

function taskOf({ features, id_column, label_names, label_layout, passed_over }) {
  const described = features.map(({ name, type, required }) => ({ name, type, required }));
  return { features: described, id_column, label_names, label_layout, passed_over };
}

function isSameTask(one, other) {
  const columns = ({ features }) => JSON.stringify(features.map(({ name }) => name).sort());
  const [labels, fewest] = [new Set(one.label_names), Math.min(one.label_names.length, other.label_names.length)];
  return columns(one) === columns(other) && 2 * other.label_names.filter((name) => labels.has(name)).length > fewest;
}

class Work {
  constructor(id, task) {
    Object.assign(this, { id, task });
  }

  #get(name) {
    return store.get(`${this.id} ${name}`);
  }

  #save(records) {
    const changes = Object.entries(records).map(([name, value]) => [`${this.id} ${name}`, value]);
    const isNew = JSON.stringify(store.get(`task ${this.id}`)) !== JSON.stringify(this.task);
    store.update(isNew ? [[`task ${this.id}`, this.task], ...changes] : changes);
  }

  /** {name, rows}. Each row has the model's `suggested` tags too. */
  get file() {
    return this.#get("file");
  }

  get progress() {
    return this.#get("progress");
  }

  /** Oldest first. `state` is "waiting", "tried", "sent" or "refused". */
  get answers() {
    const found = store.startingWith(`${this.id} answer `).map(([, answer]) => answer);
    return found.sort((one, other) => one.time - other.time);
  }

  /** The tags that people have used and the model lacks. */
  get newTags() {
    const old = new Set(this.task.label_names);
    return [...new Set(this.answers.flatMap(({ labels }) => labels))].filter((name) => !old.has(name));
  }

  answerTo(row) {
    return this.#get(`answer ${row.key}`);
  }

  openFile(file, progress) {
    this.#save({ file, progress });
  }

  move(progress) {
    this.#save({ progress });
  }

  answer({ key, instance, cells }, labels, progress = this.progress) {
    const answer = { key, instance, cells, labels, id: randomId(), time: Date.now(), state: "waiting" };
    this.#save({ [`answer ${key}`]: answer, progress });
  }

  withdraw(row, progress) {
    this.#save({ [`answer ${row.key}`]: undefined, progress });
  }

  /** Notes what became of an answer, unless it has been withdrawn or replaced since. */
  mark(answer, state, problem) {
    if (this.answerTo(answer)?.id === answer.id) this.#save({ [`answer ${answer.key}`]: { ...answer, state, problem } });
  }

  clear() {
    store.update(store.startingWith(`${this.id} `).map(([key]) => [key, undefined]));
  }
}

const allWork = () => store.startingWith("task ").map(([key, task]) => new Work(key.replace("task ", ""), task));

export function workFor(model) {
  const task = taskOf(model);
  return new Work(allWork().find((work) => isSameTask(work.task, task))?.id ?? model.model_id, task);
}

export const workBesides = (own) => allWork().filter((work) => work.id !== own.id && work.answers.length);
