// A file goes into the queue: the first one with its tags' names, and later ones beside it or in its place.

import { filePicker } from "../files/picker.js";
import { explained } from "../files/reading.js";
import { ENCODER_OFFER, encoderCost } from "../loop/encoder.js";
import { call, loop, refresh } from "../loop/state.js";
import { wantEncoder } from "../loop/trainer.js";
import { follow } from "../review/store.js";
import { ask } from "../shared/dialog.js";
import { button, element, errorText, fill, options, quiet, say, withCode } from "../shared/dom.js";
import { count, counted } from "../shared/format.js";
import { someChips } from "../shared/labels.js";
import { tagList } from "../tags/adding.js";
import { columnChoices } from "./columns.js";

const WELCOME = "Drop in the rows that you want tagged. You check a few hundred, and the model learns to tag the rest.";
const SEPARATORS = Object.entries({
  "": "Automatic",
  " ": "A space",
  ",": "A comma",
  ";": "A semicolon",
  "|": "A bar",
});
const UPLOAD_PATIENCE = 180_000;
const BLANK = "The rows with no tag are checked too";
const OVERWRITE = "Overwrite rows that have the same id";
const CURES = {
  id: (column) => column && `tick “${OVERWRITE}”`,
  ignore: (column) => column && `set ${column} to “Not read”`,
  labels: (column) => `set ${column ?? "the column"} to “Checked tags” or “Unchecked tags”`,
  label_separator: () => "choose what stands between the tags",
  unlabelled: (value) => value === "keep" && `tick “${BLANK}”`,
};
const READ_ANEW =
  "No row is checked yet, so this file decides anew how its columns are read. Check them, and then press the button.";
const UNCHANGED = "No row was added, and the queue is as it was.";
const UNCERTAIN = "The file may not have been stored. Press the button to try again: no row is added twice.";
const NAMES_ARE_KNOWN = "The tags’ names come from your file, so you need not type them.";

/** The value with which one of these warnings says to set this option alone. */
const advised = (warnings, name) =>
  warnings.flatMap(({ cures }) => cures).find(({ options }) => Object.keys(options).join() === name)?.options[name];

const checkbox = (text, attributes) => {
  const input = element("input", { type: "checkbox", ...attributes });
  return [input, element("label.check", {}, input, text)];
};

/** Null to cancel. */
function replacesQueue() {
  const unchecked = loop.progress.waiting + loop.progress.skipped;
  if (!unchecked) return false;
  const text =
    "Rows that you have checked stay learned either way. A file that is replaced is no longer in the download.";
  return ask(`The queue still has ${counted(unchecked, "unchecked row")}`, text, [
    [false, "Add this file to them"],
    [true, "Replace them with this file"],
  ]);
}

function firstModel(before, signal) {
  return new Promise((resolve) => {
    const hasSettled = ({ model_version: version, trainer: { state, outcome } }) =>
      version !== before || state === "absent" || outcome === "failed";
    loop.addEventListener("change", () => hasSettled(loop.progress) && resolve(), { signal });
    signal.addEventListener("abort", resolve);
  });
}

/** `onChange` hears when it stops being busy. No row should be taken before, since it would have no suggestions. */
export function startCard({ onReplaced, onChange }) {
  const columns = columnChoices(() => picker.send());
  const [blank, blankChoice] = checkbox(BLANK, { onchange: () => picker.send() });
  const [edited, editedChoice] = checkbox(OVERWRITE, { onchange: () => picker.send() });
  const separator = element("select", { onchange: () => picker.send() }, options(SEPARATORS));
  const separatorChoice = element("label.field", {}, "What stands between a row’s tags", separator);
  const restarting = button("Start again with other columns…", startAgain);
  const [encoder, encoderChoice] = checkbox(ENCODER_OFFER, { disabled: !loop.queue.encoder.installed });
  const [title, welcome, found, tags] = [element("h2"), element("p"), element("div.chips.small"), tagList("Your tags")];
  const offer = element("div.stack.tight", {}, encoderChoice, quiet(withCode(encoderCost(loop.queue.encoder))));
  const namesAreKnown = quiet();
  const firstSteps = element("div.stack", {}, namesAreKnown, tags.node, offer);
  const [notes, status] = [element("div.stack.tight"), element("p", { id: "starting", role: "status" })];
  const starting = button("", start, { class: "primary", "data-key": "start" });
  const impatience = button("Start without waiting", () => waiting.abort(), { hidden: true });
  const heading = element("h3", {}, "How its columns are read");
  const actions = element("div.actions", {}, starting, impatience);
  const details = element(
    "div.stack",
    { hidden: true },
    heading,
    columns.node,
    found,
    separatorChoice,
    notes,
    blankChoice,
    editedChoice,
    firstSteps,
    actions,
  );
  let [preview, idColumn, isBusy, waiting] = [null, null, false, null];
  let startsOver = false; // whether the file is to replace the queue's rows, and decide anew which columns are read

  const isFirst = () => !loop.queue.texts;

  function upload({ query, name, ...file }, more) {
    const chosen = { name, ...query, ...columns.query(), ...(blank.checked && { unlabelled: "keep" }), ...more };
    if (separator.value) chosen.label_separator = separator.value;
    if (edited.checked) chosen.id = idColumn;
    return call("POST", `queue?${new URLSearchParams(chosen)}`, file);
  }

  const picker = filePicker(loop.queue, {
    id: "opening",
    cures: CURES,
    upload: (file) => upload(file, { dry_run: true, replace: startsOver }),
    onChoose() {
      columns.reset();
      startsOver = false;
      [blank.checked, edited.checked, separator.value, details.hidden] = [false, false, "", true];
    },
    onSend() {
      show(null);
      fill(status);
      // Here, since a doubt about the separator refuses the file.
      separatorChoice.hidden = !columns.has("labels") && !columns.has("weak_labels");
    },
    onAnswer({ preview: read }, { name }) {
      show(read);
      const tagged = read.checked > 0 && ` ${count(read.checked)} of them count as checked, since they have tags.`;
      return [`${name} has ${counted(read.rows, "row")}.`, tagged];
    },
  });

  function show(read) {
    preview = read;
    render();
    if (!read) return;
    details.hidden = false;
    columns.show(read.columns, !isFirst() && !startsOver, Boolean(advised(read.warnings, "labels")));
    // The question stands in for the warning that tags were not read.
    const warnings = read.warnings.filter((warning) => !(columns.awaitsAnswer() && advised([warning], "labels")));
    const hasWeak = columns.has("weak_labels");
    fill(namesAreKnown, (hasWeak || read.checked > 0) && NAMES_ARE_KNOWN);
    fill(found, someChips(Object.keys(read.tags)));
    fill(
      notes,
      warnings.map((warning) => quiet(explained(warning, loop.queue.reading_options, CURES).text)),
    );
    blankChoice.hidden = !blank.checked && !(read.checked > 0 && read.checked < read.rows);
    const clashingId = advised(warnings, "id");
    [idColumn, editedChoice.hidden] = [clashingId ?? idColumn, !clashingId && !edited.checked];
    offer.hidden = !read.columns.some(({ role }) => role === "text");
  }

  const uploadOnce = async (options) => upload(await picker.request(AbortSignal.timeout(UPLOAD_PATIENCE)), options);

  /** Returns whether replacing the queue would read the columns in another way than is shown, and then shows that. */
  async function showsNewReading() {
    const roles = (read) => String(read.columns.map(({ role }) => role));
    const shown = roles(preview);
    const { body } = await uploadOnce({ dry_run: true, replace: true });
    if (roles(body.preview) === shown) return false;
    startsOver = true;
    picker.send();
    fill(status, READ_ANEW);
    return true;
  }

  async function store(isReplacing) {
    const [wasFirst, hasText, { checked }] = [isFirst(), !offer.hidden, preview];
    const versionBefore = loop.progress.model_version;
    if (wasFirst && !(await tags.save(Object.keys(preview.tags)))) return fill(status);
    if (wasFirst && hasText && encoder.checked) await wantEncoder(true);
    const { body } = await uploadOnce({ replace: isReplacing });
    await refresh();
    if (wasFirst && (checked > 1 || columns.has("weak_labels") || (hasText && loop.catalogue.catalogue.length))) {
      fill(status, encoder.checked ? "Getting the language model, which can take a minute…" : "Getting ready…");
      [waiting, impatience.hidden] = [new AbortController(), false];
      await firstModel(versionBefore, waiting.signal);
      waiting.abort();
    }
    if (isReplacing) await onReplaced();
    fill(status, `Added ${counted(body.queued, "row")} to the queue.`);
    picker.clear();
    [startsOver, details.hidden] = [false, true];
    scrollTo(0, 0);
  }

  async function startAgain() {
    const effect =
      "No row is checked yet. The queue is emptied and your tags stay, and then you drop in the file again.";
    if (!(await ask("Start again?", effect, [[true, "Start again"]]))) return;
    await call("DELETE", "queue")
      .then(onReplaced)
      .then(refresh, (error) => fill(status, errorText(error.message)));
    picker.clear();
    [startsOver, details.hidden] = [false, true];
  }

  async function start() {
    if (preview && columns.awaitsAnswer()) {
      fill(status, errorText("First say who made the tags."));
      return columns.focusQuestion();
    }
    const isReplacing = preview && !isBusy ? startsOver || (await replacesQueue()) : null;
    if (isReplacing === null) return;
    isBusy = true;
    render();
    fill(status, "Adding the rows…");
    try {
      const needsLook = isReplacing && !startsOver && loop.queue.provisional && (await showsNewReading());
      if (!needsLook) await store(isReplacing);
    } catch (error) {
      // With no answer, the service may have stored the file all the same.
      fill(status, errorText(error.temporary ? `${error.message} ${UNCERTAIN}` : UNCHANGED));
      if (!error.temporary) picker.refused(error);
    }
    [isBusy, impatience.hidden] = [false, true];
    render();
    onChange();
  }

  function render() {
    starting.setAttribute("aria-disabled", !preview || isBusy);
    if (isBusy) return;
    say(title, isFirst() ? "Start with your file" : "Add a file to check");
    say(welcome, isFirst() && WELCOME);
    const adding = startsOver ? "Replace the queue with these rows" : "Add these rows";
    say(starting, isFirst() ? "Start tagging" : adding);
    firstSteps.hidden = !isFirst();
    restarting.hidden = isFirst() || !loop.queue.provisional;
  }

  const node = element(
    "section.card.start",
    {},
    title,
    welcome,
    picker.zone,
    picker.outcome,
    details,
    status,
    restarting,
  );
  follow(node, render, [loop]);
  return { node, isBusy: () => isBusy };
}
