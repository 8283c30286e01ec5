// A place to drop a table, which the service reads and tags.

import { request } from "../shared/api.js";
import { element, errorText, fill, quiet } from "../shared/dom.js";
import { count } from "../shared/format.js";
import { latestOnly, wording } from "../shared/tasks.js";
import { CSV, SPLIT_IT, XLSX, explained, readingChoices } from "./reading.js";

const PATIENCE = 20_000;
const OVER_THE_LIMITS = ["too_many_rows", "body_too_large"];
const OTHER_FORMAT = "The page reads only CSV files and workbooks. Save it as one, or use the jmllc command.";

const isWorkbook = ({ name }) => /\.(xls[xmb]?|ods)$/i.test(name);
const isOtherFormat = ({ name }) => /\.(jsonl?|ndjson|parquet|arrow|feather|arff|svm|mat|gz|bz2|xz|zip|pdf|docx?|numbers)$/i.test(name);

/**
 * `asking(type)` gives the `query` of the request for a file of that media type, and its `accept` and `read`.
 * `onAnswer(body, file, type)` returns what to show. It is called again when the file is read another way.
 */
export function filePicker(model, { id, asking, onAnswer }) {
  const { rows, body_bytes: mostBytes } = model.limits;
  const mebibytes = `${Number((mostBytes / 2 ** 20).toPrecision(3))} MiB`;
  const tooLarge = `It is over the limit of ${count(rows)} rows and ${mebibytes}. ${SPLIT_IT}`;
  const outcome = element("p", { id, role: "status" });
  const notes = element("div.stack.tight");
  const reading = readingChoices(model.reading_options, send);
  const task = latestOnly(outcome, PATIENCE);
  let [file, content] = [null, null];

  function refuse(problem) {
    const { text, choice } = explained(problem, model.reading_options);
    fill(outcome, errorText(`${file.name}: ${text}`));
    reading.askFor(choice);
  }

  function refused(error) {
    if (OVER_THE_LIMITS.includes(error.type)) return refuse({ cause: tooLarge });
    refuse(error.temporary || !error.problem.cause ? { cause: wording(error) } : error.problem);
  }

  function send() {
    if (!file) return;
    task.cancel();
    fill(notes);
    if (isOtherFormat(file)) return refuse({ cause: OTHER_FORMAT });
    if (!content) return refuse({ cause: tooLarge });
    const type = isWorkbook(file) ? XLSX : CSV;
    const { query, accept, read } = asking(type);
    const path = `predict?${new URLSearchParams({ keep: "*", warning_details: true, ...query, ...reading.chosen() })}`;
    const headers = { "Content-Type": type, Accept: accept };
    function answered({ body, headers: given }) {
      reading.askFor(null);
      const warnings = JSON.parse(given.get("X-Warnings") ?? "[]");
      fill(notes, warnings.map((warning) => quiet(explained(warning, model.reading_options).text)));
      fill(outcome, onAnswer(body, file, type));
    }
    fill(outcome, `Reading ${file.name}…`);
    const upload = async (signal) => request(path, { method: "POST", headers, body: await content, read, signal, model });
    task.start(upload, answered, refused);
  }

  function choose(chosen) {
    if (!chosen) return;
    // A copy, since the browser refuses a file that has been saved again since it was chosen.
    [file, content] = [chosen, chosen.size <= mostBytes && chosen.arrayBuffer()];
    input.value = ""; // so that the same file, once mended, can be chosen again
    reading.reset(isWorkbook(file));
    send();
  }

  function drag(event) {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") choose(event.dataTransfer.files[0]);
  }

  const accept = ".csv,.tsv,.txt,.xlsx,.xlsm";
  const input = element("input.unseen", { type: "file", accept, "data-key": id, onchange: () => choose(input.files[0]) });
  const dragging = { ondragover: drag, ondragleave: drag, ondrop: drag };
  const zone = element("label.drop", dragging, input, "Drop a CSV file or a workbook here, or ", element("u", {}, "choose one"));
  const hint = quiet(`It needs the columns that the model learned from. Up to ${count(rows)} rows and ${mebibytes}.`);
  return { zone: [zone, hint], outcome: [outcome, notes, reading.node], send };
}
