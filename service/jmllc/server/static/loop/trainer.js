// Whether the model is keeping up with the checked rows, in plain words.

import { follow } from "../review/store.js";
import { button, element, fill, folded, withCode } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { call, loop, refresh } from "./state.js";

const DECLINED =
  "The newest model did worse on the rows that were checked before, or is not safe to use, so the earlier one " +
  "stays. Look through the latest checked rows for mistakes, or read the reason below.";

export async function wantEncoder(encoder) {
  await call("PUT", "queue/trainer", { json: { encoder } });
  await refresh();
}

/** A sentence, and whether it is about something that needs a person. */
function standing({ checked, learned, model_version: inUse, trainer: { state, outcome, version } }) {
  const behind = counted(checked - learned, "checked row");
  const unlearned = checked > learned ? ` The model in use has not learned ${behind}.` : "";
  if (state === "absent") {
    const kept = checked > learned ? `${behind} will be learned once it is.` : "Your work is kept all the same.";
    return [`The trainer is not running, so the suggestions will not improve. ${kept}`, true];
  }
  if (outcome === "declined" && version !== inUse) return [DECLINED + unlearned, true];
  if (outcome === "failed") return ["The trainer could not learn, and will try again. Your work is safe.", true];
  if (outcome === "waiting" && state === "idle") {
    const isEarly = !loop.model || checked < 2;
    return [isEarly ? "Learning starts once a few rows are checked." : "The trainer needs something first.", !isEarly];
  }
  if (unlearned && state === "idle" && version && version !== inUse) {
    const why = "After a rollback, that lasts until another row is checked.";
    return [
      `The newest model, ${version}, is not in use.${unlearned}${outcome === "promoted" ? ` ${why}` : ""}`,
      false,
    ];
  }
  if (checked > learned) return [`The trainer is ${behind} behind, and is catching up.`, false];
  return [checked ? "The model has learned every checked row." : "No row is checked yet.", false];
}

function howToStart(command) {
  if (!command) return ["Run `jmllc learn` with the `--store` and `--feedback` that the service has."];
  const password = command.includes("postgresql://") ? " Put the database’s password, if any, in PGPASSWORD." : "";
  return [`Run this where the service runs.${password}`, command];
}

export function trainerStatus({ onlyTrouble = false } = {}) {
  const node = element("div.stack.tight.trainer", { role: "status" });
  let shown = null;

  function render() {
    const [{ state, outcome, reason, command }, { wanted, used }] = [loop.progress.trainer, loop.queue.encoder];
    const [sentence, isTrouble] = standing(loop.progress);
    const [detail, line] = state === "absent" ? howToStart(command) : [isTrouble && reason];
    const mayBeEncoder = outcome === "failed" && wanted && !used;
    const now = JSON.stringify([sentence, detail, line, mayBeEncoder]);
    if (shown === now) return;
    shown = now;
    fill(
      node,
      (isTrouble || !onlyTrouble) && element(isTrouble ? "p.note.warning" : "p", {}, sentence),
      mayBeEncoder && button("Go on without the language model", () => wantEncoder(false).catch(refresh)),
      detail &&
        folded(
          "For whoever runs the service",
          element("p.quiet", {}, withCode(detail)),
          line && element("pre", {}, line),
        ),
    );
  }

  follow(node, render, [loop]);
  return node;
}
