// A place to drop a table, which the service reads.

import { service } from "../shared/api.js";
import { element, errorText, fill, quiet } from "../shared/dom.js";
import { count } from "../shared/format.js";
import { latestOnly, wording } from "../shared/tasks.js";
import { CSV, explained, readingChoices, SPLIT_IT, XLSX } from "./reading.js";

const PATIENCE = 60_000;
const OVER_THE_LIMITS = ["too_many_rows", "body_too_large"];
const OTHER_FORMAT = "The page reads only CSV files and workbooks. Save it as one, or use the jmllc command.";
const MISNAMED = "Despite its name, this is not a workbook. Save it as .xlsx or CSV.";

const isWorkbook = ({ name }) => /\.(xls[xmb]?|ods)$/i.test(name);
const isOtherFormat = ({ name }) =>
  /\.(jsonl?|ndjson|parquet|arrow|feather|arff|svm|mat|gz|bz2|xz|zip|pdf|docx?|numbers|png|jpe?g)$/i.test(name);

/**
 * `upload(request)` sends the file, with the `body`, `headers`, `query` and `signal` that it is given.
 * `onAnswer(body, file, headers)` returns what to show. Both are called again when the file is read another way.
 * `cures` are the view's own, as `explained` takes them.
 */
export function filePicker({ limits, reading_options: offered }, { id, cures, upload, onAnswer, onChoose, onSend }) {
  const mebibytes = `${Number((limits.body_bytes / 2 ** 20).toPrecision(3))} MiB`;
  const tooLarge = `It is over the limit of ${count(limits.rows)} rows and ${mebibytes}. ${SPLIT_IT}`;
  const [outcome, others] = [element("p", { id, role: "status" }), element("p.note.warning", { role: "status" })];
  const notes = element("div.stack.tight");
  const reading = readingChoices(offered, send);
  const task = latestOnly(outcome, PATIENCE, true);
  let [file, content, awaitsKey] = [null, null, false];

  function refuse(problem) {
    const { text, choice } = explained(problem, offered, cures);
    const isMisnamed = choice && !reading.offers(choice);
    fill(outcome, errorText(`${file.name}: ${isMisnamed ? MISNAMED : text}`));
    reading.askFor(isMisnamed ? null : choice);
    outcome.scrollIntoView({ block: "nearest" });
  }

  function refused(error) {
    awaitsKey = error.wantsKey;
    if (OVER_THE_LIMITS.includes(error.type)) return refuse({ cause: tooLarge });
    refuse(error.temporary || !error.problem?.cause ? { cause: wording(error) } : error.problem);
  }

  async function request(signal) {
    const headers = { "Content-Type": isWorkbook(file) ? XLSX : CSV };
    return { body: await content, name: file.name, headers, query: reading.chosen(), signal };
  }

  function answered({ body, headers }) {
    reading.askFor(null);
    const warnings = JSON.parse(headers.get("X-Warnings") ?? "[]");
    fill(
      notes,
      warnings.map((warning) => quiet(explained(warning, offered, cures).text)),
    );
    fill(outcome, onAnswer(body, file, headers));
  }

  function send() {
    if (!file) return;
    awaitsKey = false;
    task.cancel();
    fill(notes);
    onSend?.();
    if (isOtherFormat(file)) return refuse({ cause: OTHER_FORMAT });
    if (!content) return refuse({ cause: tooLarge });
    fill(outcome, `Reading ${file.name}…`);
    task.start(async (signal) => upload(await request(signal)), answered, refused);
  }

  function choose([chosen, ...rest]) {
    if (!chosen) return;
    // A copy, since the browser refuses a file that has been saved again since it was chosen.
    [file, content] = [chosen, chosen.size <= limits.body_bytes && chosen.arrayBuffer()];
    input.value = ""; // so that the same file, once mended, can be chosen again
    const names = rest.map(({ name }) => name).join(", ");
    fill(others, rest.length > 0 && `One file at a time: this is ${file.name}. Drop the rest afterwards: ${names}.`);
    reading.reset(isWorkbook(file));
    onChoose?.();
    send();
  }

  function clear() {
    [file, content, reading.node.hidden] = [null, null, true];
    for (const node of [outcome, notes]) fill(node);
  }

  function drag(event) {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") choose(event.dataTransfer.files);
  }

  service.addEventListener("key", () => awaitsKey && send());
  const accept = ".csv,.tsv,.txt,.xlsx,.xlsm";
  const input = element("input.unseen", { type: "file", accept, "data-key": id, onchange: () => choose(input.files) });
  const dragging = { ondragover: drag, ondragleave: drag, ondrop: drag };
  const prompt = ["Drop a CSV file or a workbook here, or ", element("u", {}, "choose one")];
  const zone = element("label.drop", dragging, input, prompt);
  const hint = quiet(`Up to ${count(limits.rows)} rows and ${mebibytes}.`);
  return { zone: [zone, hint], outcome: [others, outcome, notes, reading.node], send, request, refused, clear };
}
