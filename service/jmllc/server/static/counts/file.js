// The counts as a file for a spreadsheet.

const COLUMNS = ["label", "group", "rows", "count", "low", "high", "share"];
const FORMULA = /^'*(\s*[=+\-@]|[\t\r\n])/;
const SIGNED_NUMBER = /^[+-][\d.,]+$/;

/** An apostrophe stops a spreadsheet from running a tag's or a group's name as a formula. */
function cell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = FORMULA.test(value) && !SIGNED_NUMBER.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

/** The table that `jmllc count` writes. The byte-order mark tells Excel that it is UTF-8. */
export function countsFile(counts) {
  const rows = [COLUMNS, ...counts.map((line) => COLUMNS.map((name) => cell(line[name])))];
  return new Blob(["\ufeff", ...rows.map((row) => `${row.join(",")}\r\n`)], { type: "text/csv" });
}
