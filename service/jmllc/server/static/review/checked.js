// Finding a checked row to change it, or a skipped one to bring it back.

import { outbox, release } from "../loop/outbox.js";
import { call, loop, read, refresh as refreshLoop } from "../loop/state.js";
import { ask } from "../shared/dialog.js";
import { button, card, element, fill, quiet, segments } from "../shared/dom.js";
import { chip } from "../shared/labels.js";
import { latestOnly, wording } from "../shared/tasks.js";
import { changeTags } from "./changing.js";
import { newDraft } from "./draft.js";
import { keyHandler } from "./keys.js";
import { rowSummary } from "./row.js";
import { follow } from "./store.js";

const PAGE = 10;
const TYPING_PAUSE = 250;
const TAKING_BACK = "The row gets the tags that it had before. If it had none, it is unchecked again.";

/** `history` is that of the Undo button. */
export function checkedCard(history) {
  const [list, failure] = [element("ul.rows", { id: "checked" }), element("p.error", { role: "alert" })];
  const prompt = "Find a row by its words, its id or a tag";
  const search = element("input", { type: "search", dir: "auto", placeholder: prompt, "aria-label": prompt, oninput });
  const newer = button("Newer", () => place.offset && turnTo({ offset: place.offset - PAGE }));
  const older = button("Older", () => hasMore && turnTo({ offset: place.offset + PAGE }));
  const pages = element("div.pager", {}, newer, older);
  const choices = Object.entries({ checked: "Checked", skipped: "Skipped" });
  const states = segments("Which rows", choices, "checked", (state) => turnTo({ state, offset: 0 }));
  const node = card("Earlier rows", states, search, failure, list, pages);
  const [task, place] = [latestOnly(list), { state: "checked", offset: 0 }];
  let [hasMore, timer] = [false, null];
  const failed = (error) => fill(failure, wording(error));

  async function takeBack({ key, number }) {
    if (!(await ask("Take these tags back?", TAKING_BACK, [[true, "Take them back"]]))) return;
    history.drop({ key });
    await call("DELETE", `feedback?number=${number}`).then(refreshLoop).then(refresh, failed);
  }

  function line(row) {
    const action = (text, onclick) => button(text, onclick, { "data-key": `${text} ${row.key}` });
    const actions = row.labels
      ? [
          action("Change", () => changeTags(row, newDraft(row), (_, undo) => history.add(row, undo))),
          action("Take back", () => takeBack(row)),
        ]
      : action("Bring back", () => release(row));
    const tags = row.labels && element("div.chips.small", {}, row.labels.length ? row.labels.map(chip) : "No tags");
    const about = element("div", {}, element("p", { dir: "auto" }, rowSummary(row)), tags);
    return element("li", {}, about, element("div.actions", {}, actions));
  }

  function show({ rows, more }) {
    if (!rows.length && place.offset) return turnTo({ offset: place.offset - PAGE });
    hasMore = more;
    const nothing = search.value.trim() ? "No such row." : `No row is ${place.state}.`;
    fill(list, rows.length ? rows.map(line) : element("li", {}, quiet(nothing)));
    fill(failure);
    newer.setAttribute("aria-disabled", !place.offset);
    older.setAttribute("aria-disabled", !more);
    pages.hidden = !place.offset && !more;
  }

  function refresh() {
    if (!node.offsetParent || !loop.queue.texts) return;
    const words = search.value.trim();
    const query = new URLSearchParams({ ...place, limit: PAGE, ...(words && { search: words }) });
    task.start((signal) => read(`queue/rows?${query}`, { signal }), show, failed);
  }

  function turnTo(change) {
    Object.assign(place, change);
    refresh();
  }

  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(() => turnTo({ offset: 0 }), TYPING_PAUSE);
  }

  node.addEventListener("keydown", keyHandler({ u: history.undo }));
  // Only after this person's own steps, or others' work would move the buttons.
  follow(node, refresh, [outbox]);
  return { node, refresh };
}
